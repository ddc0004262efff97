"""A method's own scores and its own distribution reach the results with no other edit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.text import Text
from pytest import approx  # noqa: PT013
from scipy import integrate, optimize, stats
from support import houses

import uqbench
from uqbench import Regression
from uqbench.benchmarks._regression import by_own_distribution
from uqbench.data.config import DataConfig
from uqbench.data.own import OwnData
from uqbench.plugins.registry import Registry
from uqbench.report.figures import benchmark_views
from uqbench.results.folder import Folder
from uqbench.results.tables import typed

pytestmark = pytest.mark.usefixtures("uncounted")
METHOD = """
import torch, uqbench

class Plain(uqbench.UncertaintyMethod):
    name, stochastic = "plain", False

    def fit(self, data):
        pass

    def sample(self, draws):
        def predict(x):
            scores = {"ink": x.flatten(1).abs().mean(1)}
            zeros = x.new_zeros(1, len(x), self.problem.network.outputs)
            if self.problem.kind == "classification":
                return uqbench.Classification(zeros, scores=scores)
            laplace = torch.distributions.Laplace(zeros, 1.0)
            return uqbench.Regression(zeros, laplace.stddev, scores, laplace)
        return predict
"""


@pytest.fixture(autouse=True)
def _method():
    Path("plain.py").write_text(METHOD)


def test_a_score_reaches_the_metrics_the_leaderboard_and_both_figures(cli, no_figures):
    options = ["--plugin=plain.py", "--methods=plain", "--jobs=1", "--out=out"]
    options += ["--benchmarks=ood-detection,notmnist-cdf", "--set=notmnist-cdf.images=60"]
    result = cli("run", *options, "--set=ood-detection.images=60")
    assert result.status == 0, result
    assert "lacks" not in result.err
    metrics = pd.read_csv("out/metrics.csv").query("metric == 'auroc' and condition == 'score=ink'")
    registry = Registry()
    ink = [
        registry.datasets[name].cls(None).load(Path(), 0).test.to("cpu").x[:60].flatten(1).mean(1)
        for name in ("mnist-5k", "font-letters")
    ]
    assert metrics["value"].tolist() == approx([stats.mannwhitneyu(ink[1], ink[0])[0] / 3600] * 2)
    assert "AUROC ink" in Path("out/tables/leaderboard-mnist-5k.md").read_text()
    run = Folder(Path("out")).intact_run()
    tables = {name: typed(table) for name, table in run.tables.items()}
    for _, cls, data in benchmark_views(run.manifest, tables, registry.benchmark_classes):
        assert any("by ink" in text.get_text() for text in cls.plot(data).findobj(Text))


def test_the_toy_is_scored_by_its_density_in_the_datas_own_units():
    results = uqbench.compare(["plain"], ["toy-regression"], plugins=["plain.py"], jobs=1)
    points, truth = (results.tables[f"toy-regression-{name}"] for name in ("points", "truth"))
    laplace, inside = (
        stats.laplace(points["y"].mean(), points["y"].std(ddof=0)),
        truth.query("-3 <= x <= 3"),
    )
    y = inside[["y"]].to_numpy() + np.random.RandomState(0).normal(0, 3, (len(inside), 20))
    scores = results.metrics.query("condition == 'region=inside'").set_index("metric")["value"]
    assert scores["nll"] == approx(-laplace.logpdf(y).mean(), rel=1e-4)
    error = np.abs(y[:, 0] - laplace.mean()) / (scale := laplace.args[1])
    assert scores["crps"] == approx(scale * (error + np.exp(-error) - 0.75).mean(), rel=1e-3)


def test_a_factor_on_the_noise_is_chosen_by_its_own_density_and_keeps_its_shape():
    houses().to_csv("houses.csv")
    settings = {"own-data.splits": 1, "own-data.references": False}
    options = {"data": "houses.csv", "target": "price", "settings": settings}
    results = uqbench.compare(["plain"], plugins=["plain.py"], jobs=1, **options)
    splits = OwnData(DataConfig("houses.csv", "price", splits=1)).load(Path(), 0)
    train, validation, test = (r.y.numpy() for r in (splits.train, splits.validation, splits.test))
    both, factor = (
        np.concatenate([train, validation]),
        np.abs(validation - train.mean()).mean() / train.std(),
    )
    nll = -stats.laplace(both.mean(), factor * both.std()).logpdf(test).mean()
    assert results.metrics.set_index("metric")["value"]["nll"] == approx(nll, abs=0.005)


def test_the_mixture_of_several_draws_has_the_right_density_quantiles_and_crps():
    centres, y = torch.tensor([-2.0, 0.5, 3]), torch.full([40, 1], 1.2)

    def predictor(x):
        laplace = torch.distributions.Laplace(centres.view(3, 1, 1) + 0 * x, 0.7)
        return Regression(laplace.mean, laplace.stddev, distribution=laplace)

    def cdf(value):
        return stats.laplace(centres, 0.7).cdf(value).mean()

    prediction = uqbench.regress(predictor, y)  # in two blocks
    quantile = optimize.brentq(lambda value: cdf(value) - 0.975, -20, 20)
    assert prediction.quantiles([0.975]).flatten() == approx([quantile] * 40, abs=0.005)
    each = by_own_distribution(prediction, y)
    crps = integrate.quad(lambda v: (cdf(v) - (v >= 1.2)) ** 2, -30, 30, points=[1.2])[0]
    assert each["crps"][39].item() == approx(crps, rel=1e-3)
    assert each["nll"][39].item() == approx(-np.log(stats.laplace(centres, 0.7).pdf(1.2).mean()))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x.flatten(1).abs().mean(1)", "x.absent", "(plain.py, line 12)"),
        (".abs().mean(1)", "", "must be a tensor of shape [32], not [32, 1] (plain.py, line 10)"),
        ('"ink"', '"entropy"', "rename yours"),
        ('"ink"', '"=cmd;x"', "must start with a letter"),
        ("pass", "torch.ones(2) @ torch.ones(3)", "(plain.py, line 8)"),
    ],
)
def test_a_failure_names_the_authors_line(old, new, cause):
    Path("plain.py").write_text(METHOD.replace(old, new))
    results = uqbench.compare(["plain"], ["toy-regression"], plugins=["plain.py"], jobs=1)
    assert cause in results.failures["reason"][0]
