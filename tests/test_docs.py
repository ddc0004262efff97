"""The manual's examples run, with shorter training where they train."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import NEEDS_DIGITS, bars, documented, houses, save_images

pytestmark = pytest.mark.usefixtures("uncounted")


@pytest.fixture(autouse=True)
def _one_job(monkeypatch):
    monkeypatch.setattr("uqbench.runner.run._default_jobs", lambda: 1)


@documented("adding-a-method.md")
def test_the_tutorial(blocks, cli, unrendered):
    for code in blocks("adding-a-method.md", "python"):
        name = re.search(r'^    name.*? = "(\w+)"', code, re.MULTILINE)[1]
        Path(f"{name}.py").write_text(code)
    for line in "".join(blocks("adding-a-method.md", "sh")).splitlines():
        short = ["--set=map.steps=20", "--set=ood-detection.images=100"] * (" tune " in line)
        result = cli(*shlex.split(line)[1:], *short)
        assert result.status == 0, result
        assert "heads.py" not in line or "warning" not in result.out, result
    leaders = pd.read_csv("results/react/leaderboard.csv").set_index(["heading", "method"])
    assert {("AUROC energy", "react"), ("AUROC distance", "knn")} <= set(leaders.index)
    assert (
        "| react | 4 trials; 4 trials for its teacher map |"
        in Path("results/react/tables/tuning.md").read_text()
    )
    metrics = pd.read_csv("results/anchored/metrics.csv").set_index(
        ["method", "metric", "condition"]
    )
    spread = metrics["value"]["anchored"]["spread_std"]
    assert spread["region=outside"] > 2 * spread["region=inside"]
    assert Path("results/moons/figures/zoom.png").is_file()


@documented("folders.md")
def test_the_page_on_folders(blocks, cli, unrendered):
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
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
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
def test_the_page_on_figures(blocks, cli, unrendered):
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
def test_the_page_on_running(blocks, cli, no_report):
    for line in "".join(blocks("running.md", "sh")).splitlines():
        words = shlex.split(line, comments=True)[1:]
        short = [f"--set={m}.steps=5" for m in ("map", "bbb", "mc-dropout")] * (words[0] == "run")
        assert cli(*words, *short).status == 0
    assert len(pd.read_csv("results/toy/costs.csv")) == 6


@NEEDS_DIGITS
@documented("checkpoint.md")
def test_the_page_from_a_checkpoint_to_a_table(blocks, cli):
    network, training = blocks("checkpoint.md", "python")
    Path("net.py").write_text(network)
    Path("data/MNIST/raw").mkdir(parents=True)
    for packed in Path(os.environ["UQBENCH_DATA"], "MNIST/raw").glob("*.gz"):
        Path("data/MNIST/raw", packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    subprocess.run([sys.executable, "-c", training], check=True)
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
