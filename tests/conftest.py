import gc
import math
import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import hypothesis
import pytest
import torch
import typer
from support import capped_training, only_figures

from uqbench.cli import main
from uqbench.memory import YOUNG_OBJECTS
from uqbench.plugins.modules import import_tracked
from uqbench.runner.local import InProcess

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
gc.set_threshold(YOUNG_OBJECTS)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all of torch, pandas and matplotlib


@pytest.fixture(autouse=True, scope="session")
def _set_up_once():
    """Each of some thousand commands would reread the built-ins and rebuild the parser."""
    once = cache(lambda name: import_tracked(name, {}, name, ""))

    def tracked(name, roots, *rest):
        return import_tracked(name, roots, *rest) if roots else once(name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqbench.plugins.registry.import_tracked", tracked)
        patch.setattr("typer.main.get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    """Each test has its own seed, working folder and cache."""
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UQBENCH_CACHE", str(tmp_path / "cache"))
    yield
    # Once a test's default device is unset, torch 2.6 fails in `get_default_device`.
    if not getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", True):
        del torch._GLOBAL_DEVICE_CONTEXT.device_context


@pytest.fixture
def unrendered(monkeypatch):
    """For tests of a report's text and files: figures are made, but not laid out or saved."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    for method in ("savefig", "draw_without_rendering"):
        monkeypatch.setattr(f"matplotlib.figure.Figure.{method}", lambda *_, **__: None)
    for function in ("_png", "Picture.webp"):
        monkeypatch.setattr(f"uqbench.report.figures.{function}", lambda _: b"")


@pytest.fixture
def draw_only():
    """After `draw_only(*names)`, the test draws no other figure."""
    with ExitStack() as stack:
        yield lambda *names: stack.enter_context(only_figures(*names))


@pytest.fixture
def no_figures(draw_only):
    """For tests of a report's text and tables: the report is written without any figure."""
    draw_only()


@pytest.fixture
def brief_training():
    """For tests that do not look at the quality of a fit. See `capped_training`."""
    with capped_training():
        yield


@pytest.fixture
def no_report(cli):
    """Adds --no-report to the test's commands that take it, such as those copied from the docs."""
    cli.report = False


@pytest.fixture(scope="module")
def uncounted():
    """For modules that read no FLOPs: counting those of a tiny fit takes longer than the fit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqbench.model.cost.TrainingCost.flops", lambda *_: math.nan)
        yield


@pytest.fixture
def in_process(monkeypatch):
    """The gate starts a worker even for one job, which takes longer than these tests' fits."""
    monkeypatch.setattr("uqbench.runner.run.Processes", lambda *_: InProcess())


@dataclass
class Result:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Bad input: status 2 and a last line that names the cause, with no traceback."""
        assert self.status == 2, self
        assert "Traceback" not in self.err
        message = self.err.splitlines()[-1]
        assert message.startswith("error: ")
        return all(word in message for word in words)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        if not run.report and arguments[0] in ("run", "gate", "merge"):
            arguments = *arguments, "--no-report"
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    run.report = True
    return run
