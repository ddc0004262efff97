import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from uqbench import InputError
from uqbench.backends.flops import count_flops
from uqbench.datasets.mnist_5k import MNIST5k
from uqbench.memory import keep_freed_memory
from uqbench.model.seeding import isolated
from uqbench.runner.machine import available_devices, choose_device, describe_environment

from . import __doc__ as description
from . import peers
from .clock import seconds
from .commands import COMMANDS, side_by_side
from .contests import LENET, Contest, Sizes, contests
from .features import features
from .scaling import scaling

PARTS = ("passes", "scaling", "features", "commands")


def race(contest: Contest, repeats: int, peer_names: Sequence[str]) -> dict[str, object]:
    others = {name: work for name, work in contest.peers.items() if name in peer_names}
    contest.check(others)  # which also compiles, and warms the caches
    # Taking turns, so that a slow spell of the machine falls on both.
    turns = [(seconds(contest.ours), seconds(contest.yardstick)) for _ in range(repeats)]
    own, yardstick = map(min, zip(*turns, strict=True))
    row = {"seconds": own, "yardstick_seconds": yardstick, "speedup": yardstick / own}
    for name in peer_names:
        row[f"{name}_seconds"] = seconds(others[name]) if name in others else math.nan
    print(f"{contest.name}: {yardstick / own:.2f} times as fast", flush=True)
    return {"work": contest.name, **row}


def rate(predict_seconds: float, sizes: Sizes) -> pd.DataFrame:
    side = 1024 if torch.empty(0).is_cpu else 8192
    matrix = torch.randn(side, side)
    peak = 2 * side**3 / min(seconds(lambda: matrix @ matrix) for _ in range(20)) / 1e9
    lenet, image = LENET.module(), torch.zeros(1, *LENET.input_shape)
    achieved = (
        count_flops(lambda: lenet(image)) * sizes.draws * sizes.images / predict_seconds / 1e9
    )
    row = {"predict_gflops": achieved, "matmul_gflops": peak, "share": achieved / peak}
    return pd.DataFrame([row])


def machine(device: str) -> dict[str, str]:
    hardware = describe_environment(device).hardware
    return {
        "cpu": hardware["cpu"].rpartition(" (")[0],
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "runs_on": hardware.get("gpu") or device,
    }


def write(path: Path, table: pd.DataFrame, facts: dict[str, str]) -> None:
    """Rows from other machines, or other instruction sets, stay in the file."""
    print(table.round(2).to_string(index=False, na_rep=""), end="\n\n")
    table = table.round(2).assign(**facts)
    if path.exists():
        earlier = pd.read_csv(path)
        if not {*facts} <= {*earlier.columns}:
            raise SystemExit(f"{path} is not a table of this script; move it, or pass --out")
        table = pd.concat([earlier[(earlier[[*facts]] != [*facts.values()]).any(axis=1)], table])
    table.to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.speed", description=description)
    parser.add_argument("--out", type=Path, default=Path("results/speed"), help="a folder")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, help="measure only these parts"
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=3,
        choices=range(1, 21),
        metavar="N",
        help="turns for each side",
    )
    parser.add_argument("--device", default="cpu", help="cpu, cuda or mps")
    parser.add_argument(
        "--peers", nargs="*", choices=peers.NAMES, help="time these too; without names, all of them"
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="DIR",
        help="time the `--commands` side by side with those of this checkout, which needs a .venv",
    )
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=["quick", "table"])
    options = parser.parse_args()
    try:
        device = choose_device(options.device, available_devices())
    except InputError as error:
        parser.error(str(error))
    peer_names = () if options.peers is None else options.peers or peers.NAMES
    options.out.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()
    facts = machine(device)
    print(", ".join(facts.values()), flush=True)
    if "passes" in options.only:
        digits = MNIST5k(None).load(Path(), 0).train.to(device)
        with isolated(0, device):
            rows = [race(one, options.repeats, peer_names) for one in contests(digits, Sizes())]
            write(options.out / "speed.csv", speed := pd.DataFrame(rows), facts)
            write(options.out / "speed-rate.csv", rate(speed["seconds"][0], Sizes()), facts)
    if "scaling" in options.only:
        write(options.out / "speed-scaling.csv", scaling(device), facts)
    if "features" in options.only and device == "cpu":
        write(options.out / "speed-features.csv", features(), facts)
    if "commands" in options.only and options.against:
        for name in options.commands:
            times = side_by_side(name, options.against.resolve())
            write(options.out / "speed-commands.csv", times, facts | {"command": name})


if __name__ == "__main__":
    main()
