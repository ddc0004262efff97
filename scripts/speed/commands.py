"""The core-seconds and memory of whole commands, at their usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

ROOT = Path(__file__).resolve().parents[2]
_QUICK = "calibration,fgsm,notmnist-cdf,toy-regression,turning-mnist"


def commands(checkouts: Sequence[Path], with_tests: bool) -> pd.DataFrame:
    """Each command in each checkout. The short ones are the best of three."""
    rows = []
    for checkout in checkouts:
        commit = subprocess.check_output(["git", "rev-parse", "--short=7", "@"], cwd=checkout)
        named = {
            "import torch": (3, ["-c", "import torch"]),
            "table": (3, ["-m", "uqbench", "table", "published:paper", "--columns=accuracy,NLL"]),
            "list": (3, ["-m", "uqbench", "list"]),
            "quick run": (1, ["-m", "uqbench", "run", f"--benchmarks={_QUICK}", "--jobs=1"]),
            "make test": (int(with_tests), ["-m", "pytest", "-q", str(checkout / "tests")]),
        }
        for name, (repeats, arguments) in named.items():
            if repeats:
                cost = min(_cost(arguments, checkout) for _ in range(repeats))
                rows.append((name, commit.decode().strip(), *cost))
    return pd.DataFrame(rows, columns=["command", "commit", "core_seconds", "peak_memory_mb"])


def growth() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            (name, size, *_cost(["-m", "uqbench", *arguments], ROOT))
            for factor in (1, 10)
            for name, size, arguments in _jobs(Path(folder, str(factor)), factor)
        ]
    return pd.DataFrame(sorted(rows), columns=["command", "size", "core_seconds", "peak_memory_mb"])


def _jobs(folder: Path, factor: int) -> Iterator[tuple[str, int, list[str]]]:
    """A later job may read what an earlier one wrote."""
    folder.mkdir()
    random = np.random.RandomState(0)

    def predictions(count: int, rows: int) -> list[str]:
        labels = random.randint(10, size=rows)
        files = [str(folder / f"{rows}-{number}.csv") for number in range(count)]
        for file in files:
            logits = random.randn(rows, 10) + 3 * np.eye(10)[labels]
            pd.DataFrame(logits).add_prefix("logit_").assign(label=labels).to_csv(file, index=False)
        return files

    rows, methods, seeds = 10_000 * factor, 10 * factor, 100 * factor
    yield "score --out: rows", rows, ["score", *predictions(2, rows), "--out=scored"]
    many = f"{folder}/many"
    yield "score --out: methods", methods, ["score", *predictions(methods, 500), f"--out={many}"]
    yield "merge: methods", methods, ["merge", many, "--out=merged"]
    yield "run --dry-run: seeds", seeds, ["run", f"--seeds=1-{seeds}", "--dry-run"]


def _cost(arguments: list[str], checkout: Path) -> tuple[float, float]:
    """Of Python with these arguments, in an empty folder and with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"PYTHONPATH": str(checkout), "UQBENCH_CACHE": f"{folder}/cache"}
        command, before, peak = [sys.executable, *arguments], os.times(), 0
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
                process.wait(0.05)
    if process.returncode:
        raise SystemExit(f"python {' '.join(arguments)} failed")
    after = os.times()
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, peak / 1e6
