"""Classes that have no file, as in a notebook."""

import logging
import sys
import types
from pathlib import Path

import pytest
from support import PLUGINS

import uqbench
from uqbench.plugins.classes import file_of

pytestmark = pytest.mark.usefixtures("uncounted")
CELL = """
from dataclasses import dataclass

import torch
import uqbench

NOISE = {noise}

def jittered(mean, draws):
    return mean + NOISE * torch.randn(draws, mean.shape[1])

@dataclass(frozen=True, kw_only=True)
class Config(uqbench.TrainingConfig):
    steps: int = 30

class Mine(uqbench.WeightDistribution):
    name, display_name = "mine", "My Own"
    config: Config

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.mean = torch.nn.Parameter(self.network.initial_weights(1))

    def search_space(self):
        return {{"learning_rate": uqbench.Range(0.001, 0.1, log=True)}}

    def fit(self, data):
        uqbench.minimize(self, lambda batch: self.nll(self.mean, batch), data.train, self.config)

    def sample_weights(self, draws):
        return jittered(self.mean, draws)
"""
NETWORK = """
class Net(torch.nn.Sequential):
    def __init__(self, outputs):
        super().__init__(torch.nn.Linear(2, {width}), torch.nn.Linear({width}, outputs))
"""
DECLARED = "Mine.depends_on = ()\n"
READING = """
import functools, pathlib
import numpy as np
import {module}

stream = np.random.default_rng(0)

@functools.cache
def level():
    return float(pathlib.Path("level.txt").read_text()) * {factor}

def jittered(mean, draws):
    return mean + (level() + {module}.EXTRA + stream.random()) * torch.randn(draws, mean.shape[1])
"""
OPTIONS = {"benchmarks": ["hits"], "plugins": [PLUGINS / "blobs.py"], "jobs": 1}


@pytest.fixture
def cell(monkeypatch):
    """Runs the cell in a new kernel."""

    def run(noise=0.01, more=""):
        monkeypatch.setitem(sys.modules, "__main__", kernel := types.ModuleType("__main__"))
        exec(compile(CELL.format(noise=noise) + more, f"<cell {id(kernel)}>", "exec"), vars(kernel))
        return kernel.Mine

    return run


def test_with_depends_on_it_is_cached_until_something_it_uses_changes(cell, caplog):
    def run(cls, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "uqbench"):
            results = uqbench.compare([cls], **OPTIONS | options)
        assert results.failures.empty, results.failures["reason"].tolist()
        return results, "fit mine" in caplog.text

    first, fitted = run(cell(more=DECLARED))
    assert fitted
    assert "| My Own |" in uqbench.table(first)
    assert not run(cell(more=DECLARED + "unrelated = 1"))[1]
    changed, fitted = run(cell(noise=1, more=DECLARED))
    assert fitted
    assert changed.metrics["value"].iloc[1] != first.metrics["value"].iloc[1]


def test_the_gate_judges_it(cell, in_process):
    options = {"plugins": OPTIONS["plugins"], "jobs": 1}
    uqbench.gate("base.json", record=True, methods=[cell()], seeds="0-7", **OPTIONS)
    assert uqbench.gate("base.json", methods=[cell()], **options).passed
    assert not uqbench.gate("base.json", methods=[cell(noise=5)], **options).passed


def test_it_is_tuned(cell):
    options = OPTIONS | {"plugins": [*OPTIONS["plugins"], PLUGINS / "_tunable.py"]}
    options |= {"settings": {"hits.datasets": "coin"}}
    (row,) = uqbench.tune([cell()], trials=3, out="tuned.toml", **options).itertuples()
    assert (row.method, row.failed) == ("mine", 0)
    assert uqbench.compare([cell()], config="tuned.toml", jobs=1).failures.empty


def test_what_cannot_travel_is_refused(cell):
    cls = cell(more="import threading\nNOISE = threading.Lock()")
    with pytest.raises(uqbench.InputError, match="cannot be sent to a worker"):
        uqbench.compare([cls], **OPTIONS)


def test_a_changed_global_counts_and_the_users_class_stays_as_it_is(cell):
    cls = cell()
    before = uqbench.compare([cls], **OPTIONS).metrics["value"]
    assert cls.sample_weights.__globals__ is vars(sys.modules["__main__"])
    sys.modules["__main__"].NOISE = 1
    after = uqbench.compare([cls], **OPTIONS).metrics["value"]
    assert not after.equals(before)
    assert after.equals(uqbench.compare([cell(noise=1)], fresh=True, **OPTIONS).metrics["value"])


def test_a_network_of_the_notebook_runs_too_and_an_edit_refits(cell):
    def parameters(width, jobs):
        cell(more=NETWORK.format(width=width))
        network, settings = sys.modules["__main__"].Net, {"map.steps": 5}
        options = OPTIONS | {"network": network, "settings": settings, "jobs": jobs}
        return uqbench.compare(["map"], **options).costs["stored_parameters"].item()

    assert (parameters(3, jobs=2), parameters(4, jobs=1)) == (17, 22)


@pytest.fixture
def reading(cell, tmp_path, monkeypatch):
    """A class that uses a file, a module's attribute, a cached helper and a random stream."""
    module = f"options_{abs(hash(tmp_path))}"
    Path(f"{module}.py").write_text("EXTRA = 0.0\n")
    Path("level.txt").write_text("0.5")
    monkeypatch.syspath_prepend(tmp_path)
    return lambda factor=1, more="": cell(more=READING.format(module=module, factor=factor) + more)


def scores(cls, **options):
    results = uqbench.compare([cls], **OPTIONS | options)
    assert results.failures.empty, results.failures["reason"].tolist()
    return results.metrics["value"].tolist()


def users_module():
    return next(v for k, v in vars(sys.modules["__main__"]).items() if k.startswith("options_"))


def test_a_changed_file_gives_new_scores_though_a_helper_remembers_it(reading):
    before = scores(cls := reading())
    assert sys.modules["__main__"].level() == 0.5
    Path("level.txt").write_text("3")
    assert scores(cls) != before


@pytest.mark.parametrize("declared", ["", DECLARED])
def test_a_changed_attribute_of_a_module_gives_new_scores(reading, declared):
    before = scores(cls := reading(more=declared))
    (module := users_module()).EXTRA = 3.0
    assert scores(cls) != before
    assert sys.modules[module.__name__] is module


@pytest.mark.parametrize("declared", ["", DECLARED])
def test_an_edited_cached_helper_gives_new_scores(reading, declared):
    assert scores(reading(more=declared)) != scores(reading(factor=5, more=declared))


def test_its_numbers_are_the_same_here_and_in_workers(reading):
    cls = reading(more="level()\n")
    Path("level.txt").write_text("2")
    users_module().EXTRA = 1.0
    assert scores(cls, seeds=[0, 1, 2], jobs=2) == scores(cls, seeds=[0, 1, 2], jobs=1)


def test_annotations_that_are_strings_need_no_notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", kernel := types.ModuleType("__main__"))
    exec("from __future__ import annotations\n" + CELL.format(noise=0), vars(kernel))
    file = file_of(kernel.Mine)
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))  # as on a worker
    assert scores("mine", plugins=[*OPTIONS["plugins"], file], settings={"mine.steps": 3})


def test_an_enum_of_the_notebook_follows_its_globals(cell):
    more = (
        "import enum\nclass Size(enum.Enum):\n SMALL = 1\n def noise(self): return NOISE\n"
        "def jittered(mean, draws): return mean + Size.SMALL.noise() * torch.randn(draws, 1)\n"
    )
    before = scores(cls := cell(more=more))
    sys.modules["__main__"].NOISE = 2
    assert scores(cls) != before


def test_an_edit_to_a_module_that_a_function_imports_counts(cell, tmp_path, monkeypatch):
    module, numbers = f"late_{abs(hash(tmp_path))}", []
    monkeypatch.syspath_prepend(tmp_path)
    more = f"def jittered(mean, draws):\n import {module}\n return mean * {module}.FACTOR\n"
    for factor in (1, 3):
        Path(f"{module}.py").write_text(f"FACTOR = {factor}\n")
        numbers.append(scores(cell(more=more + DECLARED)))
    assert numbers[0] != numbers[1]
