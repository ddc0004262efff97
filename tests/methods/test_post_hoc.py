"""Methods that start from the fit of `map`, and settings that a fit chooses on validation rows."""

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import uqbench
from uqbench.methods.swag import SWAG

FEW = {"steps": 30}


@pytest.fixture
def noisy():
    x = torch.randn(240, 3)
    return x, (x[:, 0] + torch.randn(240) > 0).long()


def test_laplace_surrounds_the_very_weights_of_map(noisy):
    mode, around = (uqbench.fit(name, *noisy, settings=FEW, seed=3) for name in ("map", "laplace"))
    assert torch.equal(mode.method.weights, around.method.weights)


def test_a_run_trains_one_network_for_map_laplace_and_swag_and_exports_it(cli, no_report):
    run = ["run", "--methods=map,laplace,swag", "--benchmarks=toy-regression", "--jobs=1"]
    result = cli(*run, "--set=map.steps=20", "--set=swag.sgd_steps=5", "--out=out")
    assert result.err.count("fit map") == 1
    for name in ("map", "laplace"):
        assert cli("export", "out", f"--method={name}", f"--out={name}").status == 0
    assert torch.equal(uqbench.load("map").method.weights, uqbench.load("laplace").method.weights)


def test_swag_walks_as_torchs_sgd_with_momentum_does():
    x, y = torch.randn(10, 2), torch.arange(10) % 2
    walk = {"sgd_steps": 6, "sgd_batch_size": 10, "step_size": 0.05, "rank": 6}
    swag = uqbench.fit("swag", x, y, network="linear", settings={"steps": 2} | walk).method
    start = uqbench.fit("map", x, y, network="linear", settings={"steps": 2}).method.weights
    layer, inputs = torch.nn.Linear(2, 2), (x - x.mean(0)) / x.std(0, correction=0)
    torch.nn.utils.vector_to_parameters(start[0].detach(), layer.parameters())
    sgd, iterates = torch.optim.SGD(layer.parameters(), 0.05, 0.9, weight_decay=1 / 10), []
    for _ in range(6):
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(layer(inputs), y).backward()
        sgd.step()
        iterates.append(torch.nn.utils.parameters_to_vector(layer.parameters()).detach())
    assert_close(swag.snapshots, torch.stack(iterates))
    assert_close(swag.variance, torch.stack(iterates).var(0, correction=0))


def test_swag_keeps_the_walk_that_validation_rows_prefer(noisy):
    (x, y), settings = noisy, FEW | {"sgd_steps": 60, "step_sizes": (0.001, 50, 100)}
    model = uqbench.fit("swag", x[:120], y[:120], validation=(x[120:], y[120:]), settings=settings)
    assert model.method.config.step_size == 0.001
    assert model.method.variance.max() < 0.01


def test_on_a_table_the_rate_is_judged_by_a_mode_that_never_saw_those_rows(noisy, monkeypatch):
    seen, walk = [], SWAG.walk

    def watched(self, data, rate):
        seen.append((rate, data.teacher.problem.rows == len(data.train), len(data.validation) > 0))
        walk(self, data, rate)

    monkeypatch.setattr(SWAG, "walk", watched)
    settings = FEW | {"prior_std": 1, "sgd_steps": 60, "step_sizes": (0.001, 50, 100)}
    uqbench.fit("swag", pd.DataFrame(noisy[0], columns=[*"abc"]), noisy[1], settings=settings)
    assert seen == [(0.001, True, True), (50, True, True), (100, True, True), (0.001, True, False)]


def test_sngp_chooses_the_factor_that_tempers_an_overconfident_fit(noisy):
    x, y = noisy
    rows, settings = (x[:40], y[:40]), {"steps": 200, "random_features": 128}
    settings |= {"own-data.select": False}
    nll = []
    for given in ({}, {"mean_field": 0.39}):
        model = uqbench.fit("sngp", *rows, validation=(x[40:], y[40:]), settings=settings | given)
        model.applies_temperature = False  # which would mend the other fit too
        nll.append(-model.predict(x[40:]).mean[torch.arange(200), y[40:]].log().mean())
    assert nll[0] < 0.9 * nll[1]


def test_mahalanobis_ignores_the_length_of_a_classifiers_features(noisy):
    def factory():  # its features grow in proportion to its inputs
        layers = torch.nn.Linear(3, 9, bias=False), torch.nn.ReLU(), torch.nn.Linear(9, 2)
        return torch.nn.Sequential(*layers)

    model = uqbench.fit("mahalanobis", *noisy, network=factory, settings={"own-data.select": False})
    predictor = model.method.sample(1)
    long, short = (predictor(noisy[0] * factor).scores["distance"] for factor in (1, 0.01))
    assert_close(long, short, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["evidential", "sngp"])
def test_a_variance_score_is_in_the_targets_units(noisy, name):
    x, y = noisy[0], noisy[0][:, 0]
    small, large = (
        uqbench.fit(name, x, y * factor, settings={"steps": 3}).predict(x).scores["variance"]
        for factor in (1, 128)
    )
    assert_close(large, 128**2 * small, rtol=1e-3, atol=0)


def test_bbh_tries_both_estimators_on_a_table_unless_one_is_given(noisy):
    method = uqbench.fit("bbh", *noisy, settings={"steps": 1}).method
    assert method.config.estimator == "per-weight"
    assert {one["estimator"] for one in method.candidates()} == {"per-weight", "joint"}


def with_dropout():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 16), torch.nn.ReLU(), torch.nn.Dropout(0.3)
        return torch.nn.Sequential(*layers, torch.nn.Linear(16, 2))


def test_test_time_dropout_has_the_moments_of_the_checkpoint_in_training_mode(noisy):
    model = uqbench.fit("test-time-dropout", *noisy, network=with_dropout, base="pretrained")
    x = noisy[0][:1]
    ours, theirs = model.sample(5000)(x).logits[:, 0], with_dropout().train()(x.expand(5000, -1))
    assert_close(ours.mean(0), theirs.mean(0), atol=0.02, rtol=0)
    assert_close(ours.std(0), theirs.std(0), atol=0, rtol=0.06)


def test_test_time_dropout_declines_a_network_without_dropout(noisy):
    with pytest.raises((uqbench.Unsupported, uqbench.InputError), match="no dropout layers"):
        uqbench.fit("test-time-dropout", *noisy)


class Counting(torch.nn.Module):
    rows = 0

    def __init__(self):
        super().__init__()
        self.layers = with_dropout()

    def forward(self, x):
        Counting.rows += len(x)
        return self.layers(x)


@pytest.mark.parametrize("name", ["knn", "mahalanobis", "epinet", "laplace"])
def test_a_prediction_passes_each_row_through_the_base_once(noisy, name):
    settings = {"steps": 2} if name == "epinet" else {}
    model = uqbench.fit(name, *noisy, network=Counting, base="pretrained", settings=settings)
    predictor, Counting.rows = model.sample(5), 0
    predictor(noisy[0])
    assert Counting.rows == len(noisy[0])
