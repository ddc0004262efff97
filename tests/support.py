"""Small runs and problems that several test files use."""

import ast
import hashlib
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from uqbench import LayeredNetwork, Problem, Rows
from uqbench.data.config import DataConfig
from uqbench.data.own import OwnData
from uqbench.model.state import build
from uqbench.plugins.registry import Registry
from uqbench.report.figures import Drawing
from uqbench.results.describe import describe
from uqbench.results.manifest import BenchmarkRecord, Protocol

ROOT = Path(__file__).resolve().parent.parent
PLUGINS = ROOT / "tests" / "sample_plugins"
PAPER_METHODS = ["adversarial-hypernet", "bbb", "bbh", "deep-ensemble", "map", "mc-dropout", "mnf"]
NEEDS_DIGITS = pytest.mark.skipif(
    not Path(os.environ.get("UQBENCH_DATA", "absent"), "notMNIST").is_dir(),
    reason="needs MNIST and notMNIST in UQBENCH_DATA",
)
RESIDUAL = ROOT / "studies" / "residual.py"
NETWORKS = runpy.run_path(str(PLUGINS / "_networks.py")) | runpy.run_path(str(RESIDUAL))


def tiny(methods="jitter", *more, out="out", jobs=1, plugins=PLUGINS):
    """The arguments of a run that takes a fraction of a second."""
    files = [f"--plugin={path}" for path in sorted(plugins.glob("[!_]*.py"))]
    choices = [f"--methods={methods}", "--benchmarks=hits", f"--out={out}", f"--jobs={jobs}"]
    return ["run", *files, *choices, "--no-report", *map(str, more)]


def reported(*arguments, **options):
    """The same run with its figures and report."""
    return [*tiny(*arguments, **options), "--report"]


def capped_training(most=20):
    """Within this context, no fit or candidate in this process takes more steps or trees."""

    def capped(cls, problem, settings):
        lengths = {k: min(settings[k], most) for k in ("steps", "trees") if k in settings}
        return build(cls, problem, settings | lengths)

    return mock.patch("uqbench.model.fit.build", capped)


def only_figures(*names):
    """Within this context, every other figure is left out, as if it had nothing to show."""
    draw = Drawing.figure
    return mock.patch.object(Drawing, "figure", lambda d: draw(d) if d.name in names else None)


def copy_plugins():
    return Path(shutil.copytree(PLUGINS, "plugins", ignore=shutil.ignore_patterns("__pycache__")))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def result_files(folder):
    """The bytes of every CSV file that must be repeatable."""
    files = {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}
    del files["costs.csv"]
    return files


def start(arguments, **options):
    """The command line as a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "uqbench", *arguments], **pipes, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def problem_and_rows(kind, network=None, rows=32):
    """A random problem: 16x16 images of three classes, or regression on two features."""
    if kind == "classification":
        shape, outputs, y = (1, 16, 16), 3, torch.arange(rows) % 3
    else:
        shape, outputs, y = (2,), 1, torch.randn(rows, 1)
    name = network or ("lenet" if kind == "classification" else "mlp-8")
    problem = Problem(kind, LayeredNetwork(name, shape, outputs), rows, "quick")
    return problem, Rows(torch.rand(rows, *shape), y)


def _csv(table, **options):
    return table.to_csv(**{"index": False} | options).encode()


SAVED_FORMS = {
    "semicolons and decimal commas": lambda t: _csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: _csv(t, decimal=","),
    "tabs": lambda t: _csv(t, sep="\t"),
    "byte-order mark": lambda t: b"\xef\xbb\xbf" + _csv(t),
    "UTF-16": lambda t: _csv(t, sep="\t").decode().encode("utf-16"),
    "Windows line ends": lambda t: _csv(t, lineterminator="\r\n"),
    "title": lambda t: b"Results, final version\n\n" + _csv(t),
    "blank rows": lambda t: _csv(t).replace(b"\n", b"\n\n,,,\n", 5),
    "case and spaces": lambda t: _csv(t.rename(columns=lambda name: f" {name.upper()} ")),
    "pandas index": lambda t: _csv(t, index=True),
    "pandas index, saved twice": lambda t: _csv(t.reset_index(names="Unnamed: 0"), index=True),
    "reordered columns": lambda t: _csv(t.iloc[:, ::-1]),
    "trailing delimiter": lambda t: _csv(t).replace(b"\n", b",\n"),
}
"""Functions from a data frame to the bytes of a file, as people save them."""


class Called(nn.Sequential):
    """Its `forward` is its own, so uqbench must call it."""

    def forward(self, x):
        return super().forward(x)


def lenet(channels=1, features=320):
    return nn.Sequential(
        *(nn.Conv2d(channels, 10, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(10, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(features, 50), nn.ReLU(), nn.Linear(50, 10)),
    )


def load(path, split=0, **settings):
    """The task that `--data` makes of a file."""
    return OwnData(DataConfig(path=str(path), **settings)).load(None, split)


def said(task):
    return " ".join([*task.notes, *task.warnings])


def houses():
    random = np.random.RandomState(0)
    area, town = random.uniform(30, 200, 150), random.choice(["Bern", "Chur", "Sion"], 150)
    price = 2 * area + 100 * (town == "Bern") + 5 * random.randn(150)
    table = pd.DataFrame({"area": area, "town": town, "age": random.randint(90, size=150) + 0.5})
    table.loc[::10, ["age"]], table.loc[3, "town"] = np.nan, None
    return table.assign(price=price)


def bars(count, upright, size=20):
    images = np.random.RandomState(count).randint(60, size=(count, size, size), dtype=np.uint8)
    images[:, 8:12] = 255
    return images.swapaxes(1, 2) if upright else images


def save_images(folder, images):
    Path(folder).mkdir(parents=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{folder}/{index}.png")


def manifest(folder="out"):
    return json.loads(Path(folder, "manifest.json").read_text())


def describe_benchmarks(manifest, *names):
    """Enter these benchmarks in a made-up manifest, with the headlines of any built-in ones."""
    protocol = Protocol(settings={}, data={}, networks={})
    manifest.benchmarks = {name: BenchmarkRecord(protocol=protocol, tables=[]) for name in names}
    describe(manifest, _built_ins())


_built_ins = cache(lambda: Registry(for_jobs=False))


def edit_manifest(folder, change):
    change(document := manifest(folder))
    Path(folder, "manifest.json").write_text(json.dumps(document))


def reseal(folder, name="metrics.csv"):
    """As if uqbench had written the file as it now stands."""
    digest = hashlib.sha256(Path(folder, name).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    edit_manifest(folder, lambda document: document["files"].update({name: digest}))


def snapshot(folder):
    """Every file of a folder that a user sees, with its content."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".uqbench.lock"}


def computed(result):
    """The jobs that a run reports having done."""
    assert result.status == 0, result.err
    return sorted(re.findall(r"^\[\d+/\d+\] (.+?) on \S+ seed (\d+)", result.err, re.MULTILINE))


def both(method, seed="0"):
    return [(f"fit {method}", seed), (f"hits: {method}", seed)]


def documented(*pages, about=""):
    """Runs a test with the code blocks of these pages: today's, and a release's if any are gone.

    The test gets `blocks(page, language)`. `releases/` holds what each release's docs showed.
    Only blocks that match the pattern `about` can count as gone, and comments make no difference.
    """

    def programs(blocks):
        relevant = ((kind, code) for kind, code in blocks if re.search(about, code))
        return {
            ast.unparse(ast.parse(code)) if kind == "python" else code for kind, code in relevant
        }

    today = {}
    for page in pages:
        text = (ROOT / ("" if page == "README.md" else "docs") / page).read_text(encoding="utf-8")
        found = re.findall(
            r"^```(python|sh|toml|yaml|latex)\n(.*?)^```", text, re.MULTILINE | re.DOTALL
        )
        today[page] = [list(block) for block in found]
    versions, covered = {"today": today}, {page: programs(today[page]) for page in pages}
    for file in sorted((ROOT / "tests/releases").glob("*.json")):
        released = json.loads(file.read_text())
        shown = {page: released.get(page) for page in pages}
        if all(shown.values()) and any(programs(shown[p]) - covered[p] for p in pages):
            versions[file.stem] = shown
            covered = {page: covered[page] | programs(shown[page]) for page in pages}

    def reader(shown):
        return lambda page, *kinds: [code for kind, code in shown[page] if kind in kinds]

    return pytest.mark.parametrize("blocks", [*map(reader, versions.values())], ids=versions)
