"""Every command and code block of the README runs, with shorter training where it trains."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support import NEEDS_DIGITS, ROOT, documented, edit

pytestmark = pytest.mark.usefixtures("uncounted")


def commands(block):
    lines = (shlex.split(line.removeprefix("  run:"), comments=True) for line in block.splitlines())
    return [words[1:] for words in lines if words[0] in ("uqbench", "make")]


@pytest.fixture(autouse=True)
def _one_job(monkeypatch):
    monkeypatch.setattr("uqbench.runner.run._default_jobs", lambda: 1)


def unpacked(blocks):
    """A new block fails here until it has a test."""
    make, method, compare, record, check = blocks("README.md", "sh", "python", "yaml")
    Path("noisy.py").write_text(method)
    return {"make": commands(make), "compare": commands(compare), "gate": commands(record + check)}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@documented("README.md", about="^make ")
def test_the_make_commands_name_targets_that_exist(blocks):
    """They cannot run within a test. CI runs `make test`, and gates what `make results` runs."""
    for words in unpacked(blocks)["make"]:
        assert subprocess.run(["make", "--dry-run", "-C", ROOT, *words]).returncode == 0


@NEEDS_DIGITS
def test_the_papers_figures(cli, unrendered, draw_only):
    page = (ROOT / "docs/reproduce.md").read_text(encoding="utf-8")
    whole, *singles = re.findall(r"`uqbench (run --profile paper[^`]*)`", page)
    names = set(re.findall(r"`([\w-]+-figure-\w+)`", page))
    assert len(singles) == len(names) == 4
    draw_only(*names)
    short = ["--methods=bbb", "--set=bbb.steps=5", "--set=fgsm.images=50"]
    short += [f"--set={name}.draws=2" for name in ("calibration", "fgsm", "joint", "notmnist-cdf")]
    for line in (*singles, whole):
        result = cli(*line.split(), *short, *["--no-report"] * (line != whole))
        assert result.status == 0, result
        assert "published" in result.out.splitlines()[-1]
    assert names <= {path.stem for path in Path("results/paper/figures").iterdir()}


@NEEDS_DIGITS
@documented("README.md", about="class |uqbench merge")
def test_a_method_joins_the_published_ones(cli, blocks, no_report, no_figures):
    short = ["--set=noisy.steps=5", "--benchmarks=toy-regression,turning-mnist"]
    for words in unpacked(blocks)["compare"]:
        result = cli(*words, *short * (words[0] == "run"))
        assert result.status == 0, result
    leaders = pd.read_csv("results/joined/leaderboard.csv").query("heading == 'RMSE inside'")
    assert {"noisy", "mnf", "adversarial-hypernet"} <= set(leaders["method"])


@documented("README.md", about="class |uqbench gate")
def test_the_gate_passes_and_then_catches_a_fault(cli, blocks, no_report, in_process):
    record, check = unpacked(blocks)["gate"]
    assert (
        cli(*record, "--set=noisy.steps=30", "--set=calibration.draws=4", "--seeds=0-7").status == 0
    )
    assert cli(*check).status == 0
    edit("noisy.py", "0.02", "0.00002")
    assert cli(*check).status == 1
    assert "spread" in Path("gate.md").read_text()
    if "--benchmarks toy-regression --" in f"{' '.join(record)} --":  # it gates no classifier
        return
    edit("noisy.py", "0.00002", "0.02")
    edit("noisy.py", "return self.nll", "return (-1 if self.problem.images else 1) * self.nll")
    assert cli(*check).status == 1
    assert "accuracy" in Path("gate.md").read_text()
