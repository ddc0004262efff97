"""The samplers and Gaussian approximations, against posteriors that are known in closed form."""

import pytest
import torch
from pytest import approx  # noqa: PT013
from support import problem_and_rows
from torch.testing import assert_close

from uqbench import LayeredNetwork, Problem, Rows, TrainingData, Unsupported
from uqbench.methods.hmc import HMC
from uqbench.methods.laplace import Laplace
from uqbench.methods.map import MAP
from uqbench.methods.sgld import SGLD
from uqbench.methods.swag import SWAG
from uqbench.model.state import build

NOISE = 0.5


def fitted(cls, problem, settings, rows, validation=None):
    method = build(cls, problem, settings)
    teacher = method.requires() and fitted(MAP, problem, method.requires()[1], rows)
    method.fit(TrainingData(rows, validation or Rows(), teacher))
    return method


def linear_model(cls, x, **settings):
    """The fitted method, and the mean and covariance of Bayesian linear regression."""
    y = x @ torch.tensor([[1.0], [-2.0]]) + 0.5 + NOISE * torch.randn(len(x), 1)
    problem = Problem("regression", LayeredNetwork("linear", (2,), 1), len(x), "quick", NOISE)
    method = fitted(cls, problem, settings, Rows(x, y))
    design = torch.cat([x, torch.ones(len(x), 1)], 1)
    prior = torch.eye(3) / settings.get("prior_std", 1) ** 2
    covariance = (design.T @ design / NOISE**2 + prior).inverse()
    return method, (covariance @ design.T @ y)[:, 0] / NOISE**2, covariance


def assert_follows(weights, mean, covariance, tolerance):
    """Whitened by the true posterior, the draws must be standard normal."""
    white = torch.linalg.solve(torch.linalg.cholesky(covariance), (weights.detach() - mean).T)
    assert_close(white.mean(1), torch.zeros(3), atol=tolerance, rtol=0)
    assert_close(white.cov(), torch.eye(3), atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (HMC, {"chains": 64, "steps": 120, "leapfrogs": 8}),
        (
            SGLD,
            {"chains": 1000, "samples": 4, "sgd_steps": 800, "step_size": 0.03, "batch_size": 20},
        ),
        (Laplace, {"steps": 500, "learning_rate": 0.1, "tune_prior": False}),
    ],
)
def test_it_recovers_a_correlated_gaussian_posterior(cls, settings):
    x = torch.randn(20, 2) @ torch.tensor([[1.0, 0.8], [0.0, 0.6]])
    method, mean, covariance = linear_model(cls, x, prior_std=0.3, **settings)
    assert_follows(method.sample_weights(4000), mean, covariance, 0.12)


def test_swag_recovers_the_posterior_where_sgd_samples_it():
    """With white features and the rate 2 * batch / N, SGD's iterates follow the posterior (Mandt
    et al., 2017). Shuffling without replacement takes part of that variance away; at an epoch of
    m steps and the rate 2 / m, the share left is (1 - e^-2) / 2 = 0.43."""
    x = torch.randn(2000, 2)
    settings = {"steps": 300, "learning_rate": 0.1, "sgd_batch_size": 50}
    settings |= {"step_size": 0.05, "momentum": 0}
    method, mean, covariance = linear_model(SWAG, x, **settings, sgd_steps=6000, rank=400)
    assert_follows(method.sample_weights(4000), mean, 0.43 * covariance, 0.25)


def test_hmc_adapts_to_its_acceptance_rate_and_declines_what_it_cannot_do():
    problem, rows = problem_and_rows("classification", "linear", rows=16)
    method = build(HMC, problem, {"steps": 100, "leapfrogs": 5, "chains": 8, "warmup": 0.7})
    method.fit(data := TrainingData(rows, Rows()))
    rates = [value for step, _, value in data.journal.curves if step > 70]
    assert sum(rates) / len(rates) == approx(0.7, abs=0.1)
    with pytest.raises(Unsupported, match="small problems"):
        build(HMC, problem_and_rows("classification", rows=1000)[0], {})
    with pytest.raises(Unsupported, match="known noise"):
        build(HMC, problem_and_rows("regression")[0], {})
