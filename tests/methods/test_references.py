"""The references answer as scikit-learn does, and the default run is measured against them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import linear_model
from sklearn import metrics as oracle

import uqbench
from uqbench import Rows, Task
from uqbench.base.fit_spec import FitSpec
from uqbench.model.fit import fit
from uqbench.model.resolve import make_problem, resolve
from uqbench.plugins.registry import Registry

pytestmark = pytest.mark.usefixtures("uncounted")
RANDOM = np.random.RandomState(0)
X = RANDOM.randn(300, 4).astype(np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * RANDOM.randn(300)
TARGETS = {"two": 1 * (SIGNAL > 1), "three": np.digitize(SIGNAL, [0, 1]), "quantity": SIGNAL}


def reloaded(name, y, classes, **settings):
    y = torch.tensor(y) if classes else torch.tensor(y).float()[:, None]
    task = Task(train=Rows(torch.tensor(X), y)[:200], classes=classes, standardize=False)
    problem = make_problem(task, None, "quick")
    classes = Registry().method_classes
    spec = resolve(FitSpec(name, settings), classes, task, problem)
    fit(spec, classes, task, problem, lambda _: 0).save("model")
    return uqbench.load("model")


@pytest.mark.parametrize("kind", TARGETS)
def test_saved_references_predict_what_scikit_learn_does(kind):
    y, classes = TARGETS[kind], {"two": 2, "three": 3}.get(kind)
    trees = reloaded("boosting", y, classes, trees=15, leaves=6)
    line = linear_model.LogisticRegression(C=0.5) if classes else linear_model.Ridge(2)
    for ours, theirs in (
        (trees, trees.method.estimator()),
        (reloaded("linear", y, classes, penalty=2), line),
    ):
        theirs.fit(X[:200].astype(float), y[:200])
        expected = theirs.predict_proba(X[200:]) if classes else theirs.predict(X[200:])[:, None]
        assert ours.predict(X[200:]).mean.numpy() == pytest.approx(expected, abs=1e-4)
    constant = reloaded("constant", y, classes).predict(X[:1])
    usual = np.bincount(y[:200]) / 200 if classes else [y[:200].mean()]
    assert constant.mean[0].tolist() == pytest.approx(usual, abs=1e-6)
    assert classes or constant.total_std.item() == pytest.approx(y[:200].std())


@pytest.mark.parametrize("name", ["constant", "linear", "boosting"])
def test_a_class_without_training_rows_is_unlikely_but_possible(name):
    probs = reloaded(name, 2 * TARGETS["two"], 3).predict(X).mean
    assert probs[:, 1].tolist() == pytest.approx([0.5 / 200.5] * 300, rel=1e-4)


def test_a_weak_signal_is_judged_against_the_base_rate(cli, no_figures):
    random = np.random.RandomState(1)
    x = random.randn(1500, 12)
    faulty = random.logistic(size=1500) < 1.2 * x[:, 0] - 3.4
    pd.DataFrame(x).assign(faulty=np.where(faulty, "yes", "no")).to_csv("rare.csv")
    options = ["--methods=deep-ensemble", "--set=deep-ensemble.members=2", "--jobs=1"]
    options += ["--set=own-data.splits=1"]
    result = cli("run", "--data=rare.csv", "--target=faulty", "--out=out", *options)
    rows = pd.read_csv("out/leaderboard.csv").set_index(["heading", "method"])["mean"]
    share = faulty.mean()
    base_rate = oracle.log_loss(faulty, np.full(1500, share))
    assert rows["NLL", "constant"] == pytest.approx(base_rate, rel=0.05)
    assert rows["NLL"].drop("constant").max() < rows["NLL", "constant"]
    assert (rows["AUROC of 'yes'", "constant"], len(rows["AP of 'yes'"])) == (0.5, 4)
    assert result.out.startswith(f"Use {rows['NLL'].idxmin()}")
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert f'<p id="verdict">Use {rows["NLL"].idxmin()}' in page
