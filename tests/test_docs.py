"""The manual's examples run, with shorter training where they train."""

import gzip
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from support import NEEDS_DIGITS, bars, capped_training, documented, houses, save_images

from uqbench.datasets.mnist import MNIST

pytestmark = pytest.mark.usefixtures("uncounted")


@pytest.fixture(autouse=True)
def _one_job(monkeypatch):
    monkeypatch.setattr("uqbench.runner.run._default_jobs", lambda: 1)


def tutorial_commands(blocks, name):
    """Write the tutorial's example `name` to its file, and return the commands that use it."""
    for code in blocks("adding-a-method.md", "python"):
        if re.search(rf'^    name.*? = "{name}"', code, re.MULTILINE):
            Path(f"{name}.py").write_text(code)
    lines = "".join(blocks("adding-a-method.md", "sh")).splitlines()
    assert all(re.search("anchored|react|heads|tutorial|moons", line) for line in lines), "untested"
    return [shlex.split(line)[1:] for line in lines if name in line]


@documented("adding-a-method.md", about="anchored")
def test_the_tutorials_anchored_ensemble(blocks, cli, no_report):
    verify, run = tutorial_commands(blocks, "anchored")
    assert cli(*verify).status == 0
    assert cli(*run, "--set=deep-ensemble.steps=5").status == 0
    rows = pd.read_csv("results/anchored/metrics.csv").query("method == 'anchored'")
    spread = rows.set_index(["metric", "condition"])["value"]["spread_std"]
    assert spread["region=outside"] > 2 * spread["region=inside"]


@documented("adding-a-method.md", about="react")
def test_the_tutorials_detector(blocks, cli, no_figures):
    verify, tune, run = tutorial_commands(blocks, "react")
    with capped_training(60):
        assert cli(*verify).status == 0
    with capped_training(5):
        assert cli(*tune, "--set=ood-detection.images=100").status == 0
        assert cli(*run).status == 0
    leaders = pd.read_csv("results/react/leaderboard.csv").set_index(["heading", "method"])
    assert {("AUROC energy", "react"), ("AUROC distance", "knn")} <= set(leaders.index)
    tuning = Path("results/react/tables/tuning.md").read_text()
    assert "| react | 4 trials; 4 trials for its teacher map |" in tuning


@pytest.mark.parametrize("name", ["heads", "tutorial"])
@documented("adding-a-method.md", about='(heads|tutorial)("|.py)')
def test_the_tutorials_other_methods(blocks, cli, name):
    (verify,) = tutorial_commands(blocks, name)
    result = cli(*verify)
    assert result.status == 0, result
    assert name != "heads" or "warning" not in result.out


@documented("adding-a-method.md", about="moons")
def test_the_tutorials_benchmark(blocks, cli, brief_training, unrendered, draw_only):
    draw_only("zoom")
    (run,) = tutorial_commands(blocks, "moons")
    assert cli(*run).status == 0
    assert Path("results/moons/figures/zoom.png").is_file()


@documented("folders.md")
def test_the_page_on_folders(blocks, cli, unrendered, draw_only):
    draw_only("toy-regression")
    for line in "".join(blocks("folders.md", "sh")).splitlines():
        words = shlex.split(line, comments=True)[1:]
        short = ["--set=map.steps=10", "--set=bbb.steps=10"] * (words[0] == "run")
        assert cli(*words, *short, *["--no-report"] * (words[0] != "plot")).status == 0
    rows = pd.read_csv("results/both/costs.csv")
    assert " ".join(rows["method"] + rows["seed"].astype(str)) == "bbb1 bbb2 map0 map1 map2"
    assert Path("results/pictures/figures/toy-regression.png").is_file()


@documented("networks.md", "tuning.md")
def test_the_pages_on_networks_and_tuning(blocks, cli):
    Path("nets.py").write_text(blocks("networks.md", "python")[0])
    for line in (blocks("networks.md", "sh")[0], blocks("tuning.md", "sh")[0].splitlines()[0]):
        assert cli(*shlex.split(line)[1:], "--dry-run").status == 0
    Path("tuned.toml").write_text(*blocks("tuning.md", "toml"))
    assert cli("run", "--config=tuned.toml", "--methods=map", "--dry-run").status == 0


@documented("networks.md")
def test_the_example_of_jacobians(blocks):
    for code in blocks("networks.md", "python")[1:]:
        exec(code, names := {})
        row = names["weights"].clone().requires_grad_()
        names["logits"](row, names["x"][3])[7].backward()
        torch.testing.assert_close(names["jacobians"][3, 7], row.grad)


@documented("python.md")
def test_the_python_page(blocks, unrendered):
    with capped_training(50):
        exec("\n".join(blocks("python.md", "python")), names := {})
    assert names["model"].predict([[2.0, 2], [2, -2]]).mean.argmax(1).tolist() == [1, 0]


@documented("gate.md")
def test_the_gates_page(blocks, cli, no_report, in_process):
    for line in "".join(blocks("gate.md", "sh")).splitlines():
        short = ["--set=mc-dropout.steps=20", "--seeds=0-4"] * ("--record" in line)
        short += ["--set=map.steps=20"] * line.startswith("uqbench run")
        result = cli(*shlex.split(line)[1:], *short)
        assert result.status == 0, result
    exec(*blocks("gate.md", "python"), names := {})
    names["test_uncertainty_has_not_regressed"]()
    assert "PASSED" in Path("gate.md").read_text()


@documented("running.md")
def test_the_config_file(blocks, cli):
    Path("run.toml").write_text(*blocks("running.md", "toml"))
    assert "heavy-dropout" in cli("run", "--config=run.toml", "--dry-run").out


@documented("own-data.md")
def test_the_own_data_page(blocks, cli):
    houses().to_csv("houses.csv")
    np.savez("measurements.npz", x=np.arange(40.0), y=np.arange(40) % 2)
    for folder, upright in (("leaves/oak", True), ("leaves/elm", False), ("weeds", True)):
        save_images(folder, bars(12, upright))
    for line in "".join(blocks("own-data.md", "sh")).splitlines():
        result = cli(*shlex.split(line)[1:], "--dry-run")
        assert result.status == 0, result
        assert "Failed" not in result.out


@documented("models.md")
def test_the_page_on_models(blocks, cli, no_report):
    houses().to_csv("houses.csv")
    houses()[:3].drop(columns="price").to_csv("new-houses.csv")
    short = ["--set=deep-ensemble.steps=5", "--set=own-data.splits=1", "--methods=deep-ensemble"]
    short += ["--set=own-data.references=false"]
    assert cli("run", "--data=houses.csv", "--target=price", *short).status == 0
    for line in "".join(blocks("models.md", "sh")).splitlines():
        result = cli(*shlex.split(line.partition(">")[0])[1:])
        assert result.status == 0, result
    assert len(result.out.splitlines()) == 4


@documented("figures.md")
def test_the_page_on_figures(blocks, cli, unrendered, draw_only):
    draw_only("fgsm-figure-4b")
    printed = ""
    for line in "".join(blocks("figures.md", "sh")).splitlines():
        result = cli(*shlex.split(line.partition(" > ")[0])[1:])
        assert result.status == 0, result
        printed += result.out
    assert r"method & accuracy $\uparrow$ & Brier $\downarrow$" in printed
    assert "Bayes by Backprop" in Path("results/chosen/tables/leaderboard-mnist.md").read_text()
    exec("\n".join(blocks("figures.md", "python")), names := {})
    assert len(names["figure"].axes[0].lines) == 4


@documented("running.md")
def test_the_page_on_running(blocks, cli, no_report, brief_training):
    for line in "".join(blocks("running.md", "sh")).splitlines():
        words = shlex.split(line, comments=True)[1:]
        assert cli(*words).status == 0
    assert len(pd.read_csv("results/toy/costs.csv")) == 6


def first_items(packed, count):
    """A gzipped IDX file of images or labels, unpacked and cut to `count` items."""
    header, item = (16, 28 * 28) if "images" in packed.name else (8, 1)
    with gzip.open(packed) as file:
        data = file.read(header + count * item)
    return data[:4] + count.to_bytes(4) + data[8:]


@NEEDS_DIGITS
@documented("checkpoint.md")
def test_the_page_from_a_checkpoint_to_a_table(blocks, cli, monkeypatch, draw_only):
    draw_only("notmnist-cdf-figure-4a")
    digits = MNIST(None).load(Path(os.environ["UQBENCH_DATA"]), 0)
    few = {part: getattr(digits, part)[:500] for part in ("train", "validation", "test")}
    monkeypatch.setattr(MNIST, "load", lambda *_: replace(digits, **few))
    Path("data/MNIST/raw").mkdir(parents=True)
    for packed in Path(os.environ["UQBENCH_DATA"], "MNIST/raw").glob("*.gz"):
        Path("data/MNIST/raw", packed.stem).write_bytes(first_items(packed, 6000))
    network, training = blocks("checkpoint.md", "python")
    Path("net.py").write_text(network)
    with monkeypatch.context() as importable:
        importable.setitem(sys.modules, "net", SimpleNamespace(**runpy.run_path("net.py")))
        exec(training, {})
    run, table, plot = "".join(blocks("checkpoint.md", "sh")).splitlines()
    short = ["--methods=pretrained,mahalanobis", "--seeds=0,1"]
    assert cli(*shlex.split(run)[1:], *short, "--no-report").status == 0
    text = cli(*shlex.split(table.partition(" > ")[0])[1:]).out
    assert re.search(r"^Pretrained & \S*0\.\d+ \$\\pm\$ 0\.0+\b", text, re.MULTILINE)
    assert cli(*shlex.split(plot)[1:], short[0]).status == 0
    if shutil.which("pdflatex"):
        Path("table.tex").write_text(text)
        Path("main.tex").write_text(*blocks("checkpoint.md", "latex"))
        log = subprocess.check_output(["pdflatex", "-halt-on-error", "main"], text=True)
        assert not re.search("Overfull|too large", log)


@documented("benchmarks.md")
def test_the_page_on_benchmarks(blocks, cli, no_report):
    short = [f"--set=testbed-problems.{one}" for one in ("dimensions=2", "rows=10", "problems=1")]
    short += [f"--set={name}.steps=20" for name in ("map", "mc-dropout", "epinet", "true-prior")]
    for line in "".join(blocks("benchmarks.md", "sh")).splitlines():
        result = cli(*shlex.split(line.replace("--trials 8", "--trials 2"))[1:], *short)
        assert result.status == 0, result
    assert pd.read_csv("results/testbed/testbed.csv")["joint_kl"].count() == 4
