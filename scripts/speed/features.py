"""Times each feature on a small and a large input: as a command, in Python, and written by hand.

A command's time includes starting Python and importing. The other two times do not.
"""

import logging
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import uqbench
from uqbench.backends.flops import count_flops
from uqbench.model.seeding import isolated
from uqbench.plugins.registry import Registry

from . import by_hand, inputs
from .commands import ROOT, core_seconds
from .plain import users_lenet

METHOD = "plain-ensemble"
TRAINING = {"members": by_hand.MEMBERS, "steps": by_hand.STEPS, "batch_size": by_hand.BATCH}
Work = Callable[[], object]
Row = tuple[str, str, float, float, float]


@dataclass(frozen=True)
class Feature:
    name: str
    size: str
    command: Sequence[object] = ()
    python: Work | None = None
    by_hand: Work | None = None


def features() -> pd.DataFrame:
    logging.getLogger("uqbench").setLevel(logging.ERROR)
    rows: list[Row] = []
    warm = set()
    with tempfile.TemporaryDirectory() as folder, isolated(0):
        rows += _benchmarks()
        for one in _features(Path(folder)):
            works = one.python, one.by_hand
            if (kind := one.name.rpartition(" ")[2]) not in warm:  # a first call imports much
                warm.add(kind)
                for work in works:
                    _seconds(work)
            command = [sys.executable, "-m", "uqbench", *one.command]
            seconds = core_seconds(command) if one.command else math.nan
            rows.append((one.name, one.size, seconds, _seconds(one.python), _seconds(one.by_hand)))
            print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["feature", "size", "command", "python", "by_hand"])


def _features(folder: Path) -> Iterator[Feature]:
    text = {"network": f"hf:{by_hand.ENCODER}"}
    yield from _training("table", inputs.table, by_hand.read_table, (1000, 100_000), folder)
    yield from _training("images", inputs.images, by_hand.read_images, (400, 10_000), folder)
    yield from _training("text", inputs.texts, by_hand.read_texts, (200, 2000), folder, **text)
    yield from _after_a_run(folder)
    yield from _scoring(folder)
    yield from _folders(folder)


def _clock() -> float:
    """The CPU time of this process and of its ended workers, since the gate trains in a worker."""
    return sum(os.times()[:4])


def _seconds(work: Work | None) -> float:
    """Core-seconds in an empty folder, which holds any cache."""
    if work is None:
        return math.nan
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start = _clock()
        work()
        return _clock() - start


def _request(path: Path, **more: Any) -> tuple[list[str], dict[str, Any]]:
    """One ensemble on one split of the data, as a command's options and as keywords."""
    settings = {f"{METHOD}.{name}": value for name, value in TRAINING.items()}
    settings |= {"own-data.splits": 1, "own-data.select": False, "own-data.references": False}
    shared = {"data": path, "jobs": 1, **more} | ({"target": "label"} if path.is_file() else {})
    words = [f"--methods={METHOD}", "--benchmarks=calibration"]
    words += [f"--{name}={value}" for name, value in shared.items()]
    words += [f"--set={name}={str(value).lower()}" for name, value in settings.items()]
    lists = {"methods": [METHOD], "benchmarks": ["calibration"]}
    return words, shared | lists | {"settings": settings}


def _training(
    kind: str,
    make: Callable[[Path, int], Path],
    read: Callable[[Path], by_hand.Data],
    sizes: Sequence[int],
    folder: Path,
    **network: Any,
) -> Iterator[Feature]:
    for rows in sizes:
        path, size = make(folder, rows), f"{rows:,}"
        words, keywords = _request(path, **network)
        compare = partial(uqbench.compare, **keywords, cache_dir="cache")
        plain = partial(by_hand.run, read, path)
        yield Feature(f"run, {kind}", size, ["run", *words, "--no-report"], compare, plain)
        settings = TRAINING | {"own-data.select": False}
        fit = partial(uqbench.fit, METHOD, settings=settings, **network)
        if path.is_file():
            works = partial(fit, path, target="label"), partial(by_hand.fit_file, read, path)
        else:  # `fit` takes images as arrays
            works = partial(fit, *(data := read(path))), partial(by_hand.fit, *data)
        yield Feature(f"fit, {kind}", size, (), *works)


def _after_a_run(folder: Path) -> Iterator[Feature]:
    for rows in (1000, 100_000):
        path, size, out = inputs.table(folder, rows), f"{rows:,}", folder / f"run-{rows}"
        words, keywords = _request(path)
        uqbench.compare(**keywords, cache_dir=folder / "cache", out=out, report=False)
        export = ["export", out, f"--method={METHOD}", f"--out={folder}/{rows}.safetensors"]
        yield Feature("export", size, export, None, partial(by_hand.export, path))

        model = folder / f"{rows}.safetensors"
        predict = partial(lambda file, table: uqbench.predict(uqbench.load(file), table), model)
        works = partial(predict, path), partial(by_hand.predict, path)
        yield Feature("predict", size, ["predict", model, path], *works)

        plain = partial(by_hand.run, by_hand.read_table, path)
        tune = partial(uqbench.tune, **keywords, trials=4, cache_dir="cache", out="tuned.toml")
        command = ["tune", *words, "--trials=4", "--out=tuned.toml"]
        yield Feature("tune, four trials", size, command, tune, partial(plain, 4))

        baseline = folder / f"{rows}.json"
        uqbench.gate(baseline, **keywords, seeds=range(5), record=True)
        command = ["gate", f"--baseline={baseline}", "--jobs=1"]
        yield Feature("gate", size, command, partial(uqbench.gate, baseline, jobs=1), plain)


def _scoring(folder: Path) -> Iterator[Feature]:
    for rows in (1000, 300_000):
        path = inputs.predictions(folder, rows)
        works = partial(uqbench.score, path), partial(by_hand.score, path)
        yield Feature("score", f"{rows:,}", ["score", path], *works)


def _folders(folder: Path) -> Iterator[Feature]:
    for name in ("text", "paper"):
        shutil.copytree(ROOT / "results/published" / name, run := folder / name)
        command = ["merge", run, "--out=merged", "--no-report"]
        yield Feature("merge", f"`{name}`", command, None, partial(by_hand.merge, run))
        works = partial(_plot, run), partial(by_hand.plot, run, len(uqbench.plot(run)))
        yield Feature("plot", f"`{name}`", ["plot", run, "--out=plotted"], *works)


def _plot(run: Path) -> None:
    for name, figure in uqbench.plot(run).items():
        for suffix in ("pdf", "png"):
            figure.savefig(f"{name}.{suffix}", dpi=200)


def _benchmarks() -> Iterator[Row]:
    """Each benchmark of a barely trained `mc-dropout`, with few and with many draws.

    By hand, a benchmark of digits takes at least as long as its passes do in a plain LeNet.
    """
    lenet, x = users_lenet().requires_grad_(False), torch.rand(256, 1, 28, 28)
    rate = 40 * count_flops(lambda: lenet(x)) / _seconds(lambda: [lenet(x) for _ in range(40)])
    with tempfile.TemporaryDirectory() as cache:  # to import and compile
        brief = {"mc-dropout.steps": 2, "calibration.draws": 2}
        uqbench.compare(["mc-dropout"], ["calibration"], settings=brief, jobs=1, cache_dir=cache)
    for name in Registry().benchmarks:
        for draws in (4, 40):
            settings = {"mc-dropout.steps": 20, "hmc.steps": 20, f"{name}.draws": draws}
            with tempfile.TemporaryDirectory() as cache:
                start = _clock()
                found = uqbench.compare(
                    ["mc-dropout"], [name], settings=settings, jobs=1, cache_dir=cache
                )
                seconds = _clock() - start
            flops = found.costs.query("dataset == 'mnist-5k'")["prediction_flops"].sum()
            print(*(row := (name, f"{draws} draws", math.nan, seconds, flops / rate or math.nan)))
            yield row
