"""Active learning, and the rounds that any benchmark may fit in."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import trapezoid
from support import PLUGINS, houses

import uqbench
from uqbench.benchmarks import active_learning
from uqbench.benchmarks.active_learning import ActiveLearning, Config, labels_needed

pytestmark = pytest.mark.usefixtures("uncounted", "unrendered")
SHORT = {"datasets": "blobs", "start": 4, "step": 4, "labels": 12}


def run(cli, *more, methods="jitter", out="out"):
    settings = [f"--set=active-learning.{name}={value}" for name, value in SHORT.items()]
    plugins = [f"--plugin={PLUGINS / name}" for name in ("jitter.py", "blobs.py")]
    choices = [f"--methods={methods}", "--benchmarks=active-learning", "--jobs=1", f"--out={out}"]
    result = cli("run", *plugins, *settings, *choices, *more)
    assert result.status == 0, result
    return re.findall(r"round (\d+) \((\w+)\)", result.err)


def chosen(task, acquisition):
    """The rows that three rounds label, and what each fit was given."""
    previous, fitted = {}, []

    def fit(rows):
        fitted.append(rows)
        settings = {"steps": 60, "own-data.select": False}
        return uqbench.fit("mc-dropout", rows.x, rows.y, settings=settings)

    config = Config(datasets=("x",), acquisitions=(acquisition,), start=10, step=10, draws=8)
    for _ in range(3):
        torch.manual_seed(0)
        previous = ActiveLearning(config).run_round(uqbench.Round(task, previous, 1, fit))
    return previous["next"], fitted


def halves():
    x = torch.randn(500, 2)
    rows = uqbench.Rows(x, (x[:, 0] > 0).long())
    return uqbench.Task(train=rows[:400], test=rows[400:], classes=2)


@pytest.mark.parametrize("acquisition", ["random", "entropy", "bald"])
def test_no_choice_depends_on_the_pools_labels_or_on_the_test_rows(acquisition):
    rows, fitted = chosen(task := halves(), acquisition)
    assert [len(one) for one in fitted] == [10, 20, 30]
    assert fitted[0].y.sum() == 5
    assert len(set(rows.tolist())) == 40
    unseen = torch.ones(400, dtype=torch.bool)
    unseen[rows[:30]] = unseen[np.random.RandomState(1).permutation(400)[:40]] = False
    train = uqbench.Rows(task.train.x, torch.where(unseen, 1 - task.train.y, task.train.y))
    other = uqbench.Task(train=train, test=uqbench.Rows(-task.test.x, task.test.y), classes=2)
    assert torch.equal(chosen(other, acquisition)[0], rows)


def test_uncertainty_asks_for_rows_near_the_boundary():
    task = halves()
    random, entropy = (
        task.train.x[chosen(task, a)[0][20:], 0].abs() for a in ("random", "entropy")
    )
    assert entropy.mean() < random.mean() / 2


def test_bald_ranks_by_disagreement_and_entropy_by_the_mixture():
    logits = torch.tensor([[[0, 0], [9, 0], [3, 0]], [[0, 0], [0, 4], [3, 0]]]).float()
    x = torch.zeros(3, 1)
    for name, order in {"entropy": [0, 1, 2], "bald": [1, 0, 2]}.items():
        found = active_learning.ranked(lambda _: uqbench.Classification(logits), x, name)
        assert found.tolist() == order


def test_the_labels_needed_are_interpolated_or_one_round_past_the_end():
    labels, curve = [20, 40, 60], [0.8, 0.92, 0.89]
    found = [labels_needed(labels, curve, target) for target in (0.7, 0.86, 0.95)]
    assert found == pytest.approx([20, 30, 80])


def test_a_longer_run_computes_only_its_new_rounds_and_equals_one_made_at_once(cli, no_report):
    assert len(run(cli)) == 9
    longer = "--set=active-learning.labels=16"
    assert sorted(run(cli, longer, out="more")) == [("4", a) for a in ("bald", "entropy", "random")]
    assert len(run(cli, longer, "--fresh", "--jobs=2", out="anew")) == 12
    assert Path("more/metrics.csv").read_bytes() == Path("anew/metrics.csv").read_bytes()
    values = pd.read_csv("more/metrics.csv").set_index(["metric", "condition"])["value"]
    curve = [values["accuracy", f"acquisition=bald;labels={n}"] for n in (4, 8, 12, 16)]
    assert values["area", "acquisition=bald"] == pytest.approx(trapezoid(curve) / 3)
    assert pd.read_csv("more/costs.csv")["training_steps"].item() == 4 * 40


def test_a_post_hoc_method_refits_its_base_as_the_user_set_it_and_one_network_has_no_bald(cli):
    run(cli, "--set=map.steps=7", methods="map,laplace")
    assert pd.read_csv("out/costs.csv")["training_steps"].tolist() == [21, 21]
    rows = pd.read_csv("out/active-learning.csv")
    assert set(rows.query("acquisition == 'bald'")["method"]) == {"laplace"}
    assert run(cli, "--set=map.steps=8", methods="laplace", out="other")


def test_it_runs_on_a_users_table_until_the_rows_run_out():
    table = houses().assign(dear=lambda rows: rows.pop("price") > 250)
    settings = {"own-data.splits": 1, "active-learning.step": 40}
    results = uqbench.compare(
        ["linear"], ["active-learning"], data=table, target="dear", settings=settings, jobs=1
    )
    assert results.failures.empty, results.failures["reason"].tolist()
    curve = results.tables["active-learning"].query("acquisition == 'entropy'")
    assert curve["labels"].tolist() == [20, 60]
    assert curve["accuracy"].iloc[-1] > 0.8


def test_the_gate_judges_the_three_benchmarks(cli, in_process, no_report):
    plugins = [f"--plugin={PLUGINS / name}" for name in ("jitter.py", "blobs.py")]
    settings = [f"--set=active-learning.{name}={value}" for name, value in SHORT.items()]
    settings += ["--set=joint.datasets=blobs", "--set=active-learning.acquisitions=random"]
    settings += [
        f"--set=testbed-problems.{one}" for one in ("dimensions=2", "rows=100", "problems=2")
    ]
    gate = ["gate", "--baseline=base.json", "--jobs=1", *plugins]
    choices = ["--methods=jitter", "--benchmarks=joint,testbed,active-learning", "--seeds=0-5"]
    assert cli(*gate, "--record", *choices, *settings).status == 0
    assert cli(*gate).status == 0
    broken = cli(*gate, "--set=jitter.learning_rate=1e-9")
    assert broken.status == 1
    assert all(name in broken.out for name in ("joint_nll", "joint_kl", "area"))


def test_bald_alone_leaves_a_single_network_out_and_says_why():
    settings = {"active-learning.acquisitions": ["bald"]}
    results = uqbench.compare(["map"], ["active-learning"], settings=settings, jobs=1)
    assert "single network" in results.skips["reason"].item()
