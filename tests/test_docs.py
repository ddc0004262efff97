"""The manual's code runs, and its numbers are those of the committed results."""

import gzip
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import NEEDS_DIGITS, PAPER_METHODS, ROOT, bars, documented, houses, save_images

from uqbench import LayeredNetwork, Problem
from uqbench.base.profile import preset
from uqbench.base.settings import as_json, override
from uqbench.gating.stored import read_baseline
from uqbench.plugins.registry import Registry
from uqbench.results.folder import Folder
from uqbench.runner.estimate import COSTS
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BASELINE = ROOT / "results/baselines/quick.json"
HYPERNET = "adversarial-hypernet"
MNIST = Problem("classification", LayeredNetwork("lenet", (1, 28, 28), 10), 55_000, "full")

pytestmark = pytest.mark.usefixtures("uncounted")


@pytest.fixture(autouse=True)
def _one_job(monkeypatch):
    monkeypatch.setattr("uqbench.runner.run._default_jobs", lambda: 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert runpy.run_path(str(ROOT / "scripts/tables.py"))["refreshed"](text) == text, (
        "run `make tables`"
    )
    targets = re.findall(r"\]\((?!https://)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_costs_behind_estimates_are_the_published_ones():
    assert runpy.run_path(str(ROOT / "scripts/tables.py"))["published_costs"]() == COSTS.read_text()


def test_committed_results_were_made_with_todays_defaults():
    registry = Registry()
    quick = Planner(Request(), registry, "cpu").plan().manifest
    baseline = read_baseline(BASELINE)
    assert len(baseline.seeds) >= 20
    for name in PAPER_METHODS:
        assert quick.methods[name].settings == baseline.methods[name].settings

    paper, extended = (
        Folder(ROOT / "results/published" / name).manifest for name in ("paper", "extended")
    )
    assert paper.methods.keys() >= set(PAPER_METHODS)
    for name, record in (*paper.methods.items(), *extended.methods.items()):
        if name in registry.methods and "mnist" in record.settings:
            own = record.settings["mnist"]
            assert as_json(on_mnist(registry, "paper", name, {})) == own
    assert paper.methods[HYPERNET].settings["mnist"]["discriminator"].startswith("paper")


@pytest.mark.parametrize("name", ["paper", "extended", "cifar", "decisions"])
def test_published_results_lack_no_seed_and_are_of_todays_revisions(name):
    manifest, registry = Folder(ROOT / "results/published" / name).manifest, Registry()
    plugins = {**registry.methods, **registry.benchmarks}
    stored = {name: number for name, number in manifest.revisions.items() if name in plugins}
    assert stored == {name: plugins[name].revision for name in stored}
    cells = pd.DataFrame(list(manifest.completed_cells()))
    counts = cells.groupby(["benchmark", "dataset", "method"]).size()
    assert (counts.groupby(["benchmark", "dataset"]).nunique() == 1).all(), counts.to_string()


def on_mnist(registry, profile, name, given):
    cls = registry.methods[name].cls
    return override(cls.defaults(MNIST), {**preset(registry.profile(profile), cls), **given}, name)


@pytest.mark.parametrize("study", ["as-printed", "chunked", "projection", "real-samples"])
def test_a_study_on_mnist_still_asks_for_its_published_settings(study):
    request, registry = Request.of({"config": ROOT / f"studies/{study}.toml"}), Registry()
    recorded = Folder(ROOT / "results/published/studies" / study).manifest.methods
    for label in request.methods:
        config = on_mnist(registry, request.profile, HYPERNET, request.given(label))
        assert as_json(config).items() <= recorded[label].settings["mnist"].items()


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


def test_every_method_reaches_85_percent_on_a_residual_network():
    metrics = pd.read_csv(ROOT / "results/published/studies/any-network/metrics.csv")
    accuracies = metrics.query("metric == 'accuracy'").groupby("method")["value"].min()
    assert {*PAPER_METHODS, "swag", "laplace", "ivon"} <= set(accuracies.index)
    assert accuracies.min() >= 0.85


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


def test_the_planted_faults_still_apply_to_the_source():
    script = runpy.run_path(str(ROOT / "scripts/gate_faults.py"))
    faults = (*script["GROSS"], *script["SUBTLE"])
    assert [
        f.name for f in faults if f.old not in (ROOT / f.file).read_text(encoding="utf-8")
    ] == []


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
