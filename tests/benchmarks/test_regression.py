"""The UCI protocol and posterior fidelity, in small offline forms."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy import signal, stats

import uqbench
from uqbench import Regression
from uqbench.benchmarks import posterior_fidelity, regression
from uqbench.benchmarks._chains import effective_sample_size, rhat
from uqbench.datasets import uci
from uqbench.plugins.registry import Registry

pytestmark = pytest.mark.usefixtures("uncounted")
REAL = Path(os.environ.get("UQBENCH_DATA", "absent")).resolve() / "uci/UCI_Datasets"


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the UCI files in UQBENCH_DATA")
@pytest.mark.parametrize("cls", uci._UCI.__subclasses__(), ids=lambda cls: cls.name)
def test_the_splits_are_the_published_ones(cls):
    def published(name):
        return np.loadtxt(REAL / cls.source / f"data/{name}.txt")

    if not (REAL / cls.source / "data/index_test_0.txt").exists():
        pytest.skip("needs the published index files")
    data, split = published("data").astype(np.float32), cls.splits - 1
    task = cls(uci.Config()).load(REAL.parent.parent, split)
    assert (cls.splits, task.network) == (published("n_splits"), f"mlp-{published('n_hidden'):g}")
    for name, parts in {"train": (task.train, task.validation), "test": (task.test,)}.items():
        rows = data[published(f"index_{name}_{split}").astype(int)]
        x, y = (np.concatenate([getattr(part, key) for part in parts]) for key in "xy")
        assert (x == rows[:, published("index_features").astype(int)]).all()
        assert (y[:, 0] == rows[:, int(published("index_target"))]).all()


def test_a_small_uci_run(monkeypatch):
    x = np.random.RandomState(0).randn(300, 7)
    x[:, 6] = 30 * x[:, 0] + 10 * x[:, 6]
    (file := Path("data/uci/UCI_Datasets/yacht/data/data.txt")).parent.mkdir(parents=True)
    np.savetxt(file, x)
    monkeypatch.setattr(uci.Yacht, "sha256", hashlib.sha256(file.read_bytes()).hexdigest())
    monkeypatch.setattr(uci.Yacht, "splits", 3)
    settings = {"uci-regression.datasets": "uci-yacht", "mc-dropout.steps": 100}
    results = uqbench.compare(
        ["mc-dropout"], ["uci-regression"], settings=settings, data_dir="data", out="out", jobs=1
    )
    rows = results.tables["uci-regression"]
    assert rows["split"].tolist() == [0, 1, 2]
    assert rows["chosen"].str.endswith("steps=100").all()  # what the user sets is not searched
    assert rows["nll"].mean() == approx(stats.norm(0, 10).entropy(), abs=0.3)
    assert rows["coverage95"].mean() > 0.85
    published = results.tables["uci-regression-published"].set_index("method")
    assert published["nll"].to_dict() == {"deep-ensemble": 1.18, "mc-dropout": 1.55, "bbb": 2.01}
    assert published["rmse"].dropna().tolist() == [1.58, 1.11]
    leaders = pd.read_csv("out/leaderboard.csv").set_index("metric")
    assert leaders["standard_error"]["rmse"] == approx(stats.sem(rows["rmse"]), rel=1e-3)
    assert Path("out/figures/uci-regression.png").is_file()


def test_wasserstein_distance_between_gaussians():
    def gaussian(mean, spread, noise):
        means = torch.tensor(stats.norm.ppf((np.arange(500) + 0.5) / 500, mean, spread))
        return posterior_fidelity.outcomes(Regression(means.view(-1, 1, 1), noise))

    truth = gaussian(0, 3, torch.tensor([[[4.0]]]))
    others = {0: (0, 5), 2: (2, 5), 3 * np.sqrt(2 / np.pi): (0, 8)}
    for expected, other in others.items():
        measured = posterior_fidelity.distances(gaussian(*other, None), truth)
        assert measured == approx([expected], abs=0.03)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_sample_size_of_an_autoregression(correlation):
    chains = signal.lfilter([1], [1, -correlation], np.random.RandomState(0).randn(8, 5000))
    expected = chains.size * (1 - correlation) / (1 + correlation)
    assert effective_sample_size(chains) == approx(expected, rel=0.12)
    assert rhat(chains) == approx(1, abs=0.01)


def test_rhat_sees_chains_that_differ_in_place_scale_or_time():
    chains, first = np.random.RandomState(0).randn(4, 2000), np.arange(4)[:, None] == 0
    assert rhat(chains + first) == approx(np.sqrt(1 + 3 / 14), abs=0.02)
    assert rhat(chains * (1 + 3 * first)) > 1.1
    assert rhat(chains + np.linspace(0, 3, 2000)) > 1.1
    assert effective_sample_size(chains + 3 * first) < 20


@pytest.mark.parametrize("shift", [0, 0.5])
def test_rhat_and_sample_size_agree_with_arviz(shift):
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    chains = signal.lfilter([1], [1, -0.6], np.random.RandomState(0).randn(4, 1000))
    chains[0] += shift
    assert rhat(chains) == approx(array_stats.rhat(chains), rel=1e-6)
    assert effective_sample_size(chains) == approx(array_stats.ess(chains), rel=0.02)


def test_a_small_posterior_fidelity_run():
    settings = {"hmc.steps": 100, "hmc.leapfrogs": 8, "hmc.chains": 16, "map.steps": 300}
    settings |= {"laplace.steps": 300, "laplace.learning_rate": 0.1, "map.learning_rate": 0.1}
    options = {"settings": settings, "network": "linear", "out": "out", "jobs": 1}
    results = uqbench.compare(["hmc", "laplace", "map"], ["posterior-fidelity"], **options)
    outside = results.metrics.query("condition == 'region=outside'")
    values = outside.pivot(index="method", columns="metric", values="value")
    # On a linear model Laplace is exact; and the reference is not the run that is being judged.
    assert 0 < values["wasserstein"]["hmc"] < values["wasserstein"]["map"] / 2
    assert values["wasserstein"]["laplace"] < values["wasserstein"]["map"] / 2
    assert values["spread_ratio"]["laplace"] == approx(1, abs=0.04)
    assert values["spread_ratio"]["map"] < 0.92
    assert values["reference_rhat"].max() < 1.1
    assert Path("out/figures/posterior-fidelity.png").is_file()


@pytest.mark.parametrize(("method", "crosses"), [("cited", 1), ("mine", 0)])
def test_the_legend_explains_crosses_only_if_there_are_some(method, crosses):
    key = {"dataset": "yacht", "metric": "rmse", "seed": 0}
    scores = pd.DataFrame({**key, "method": method, "split": [0, 1], "value": [1.0, 2.0]})
    published = pd.DataFrame([{"dataset": "yacht", "method": "cited", "rmse": 1.5}])
    data = uqbench.plotting.PlotData("", scores, scores, {"published": published}, {method: "red"})
    figure = regression.RegressionScores.plot(data)
    drawn = [len(line.get_xdata()) for line in figure.axes[0].lines if line.get_marker() == "x"]
    assert sum(drawn) == len(figure.legends) == crosses


def test_without_data_of_the_users_it_defaults_to_a_regression_set():
    registry = Registry()
    (name,) = regression.RegressionScores.defaults(registry.profile("quick")).datasets
    assert name.startswith("uci-")
    assert name in registry.datasets
