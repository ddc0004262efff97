import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import integrate, special, stats
from sklearn import calibration
from sklearn import metrics as sk

from uqbench import Classification, Regression, classify, metrics, regress

seeds = st.integers(0, 10_000)


def constant(logits):
    """A predictor that gives every input the same logits, [draws, classes]."""
    return lambda x: Classification(torch.tensor(logits)[:, None].expand(-1, len(x), -1))


@given(seeds, st.integers(1, 60), st.integers(3, 6))
def test_classification_scores_match_scikit_learn(seed, n, classes):
    random = np.random.default_rng(seed)
    p, y = random.dirichlet(np.ones(classes), n), random.integers(classes, size=n)
    labels = list(range(classes))
    assert metrics.accuracy(p, y) == approx(sk.accuracy_score(y, p.argmax(1)))
    assert metrics.nll(p, y) == approx(sk.log_loss(y, p, labels=labels))
    assert metrics.brier(p, y) == approx(classes * sk.mean_squared_error(np.eye(classes)[y], p))


@given(seeds, st.integers(1, 20))
def test_reliability_matches_scikit_learn(seed, bins):
    random = np.random.default_rng(seed)
    p, y = random.dirichlet(np.ones(4), 200), random.integers(4, size=200)
    correct, confidence = calibration.calibration_curve(p.argmax(1) == y, p.max(1), n_bins=bins)
    counts = np.histogram(p.max(1), bins, (0, 1))[0]
    assert metrics.reliability(p, y, bins)[3] == approx(correct)
    assert metrics.ece(p, y, bins) == approx(counts[counts > 0] @ abs(correct - confidence) / 200)


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=20)] * 2)
def test_auroc_is_the_mann_whitney_statistic_with_ties(familiar, novel):
    pairs = len(familiar) * len(novel)
    assert metrics.auroc(familiar, novel) == approx(stats.mannwhitneyu(novel, familiar)[0] / pairs)


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=45)] * 2)
def test_aupr_and_fpr95_match_their_definitions_with_ties(familiar, novel):
    negative, positive = np.array(familiar), np.array(novel)
    both = np.concatenate([negative, positive])
    precisions = [(positive >= score).sum() / (both >= score).sum() for score in positive]
    assert metrics.aupr(familiar, novel) == approx(np.mean(precisions))
    threshold = max(score for score in positive if np.mean(positive >= score) >= 0.95)
    assert metrics.fpr95(familiar, novel) == approx(np.mean(negative >= threshold))


def test_fpr95_takes_the_novel_inputs_as_positive():
    assert metrics.fpr95(range(1, 21), [0] + [100] * 19) == 0


@pytest.mark.parametrize("rows", [10, 10_000])
def test_uniform_predictions_have_the_same_nll_at_any_size(rows):
    result = classify(constant([[0.0] * 10]), torch.zeros(rows, 1))
    assert metrics.nll(result.mean, np.zeros(rows)) == approx(2.302585)


def test_probabilities_are_averaged_and_not_logits():
    result = classify(constant([[10.0, 0], [0, 2]]), torch.zeros(1, 1))
    assert result.mean[0, 0] == approx(0.560, abs=5e-4)
    draws = torch.tensor([[10.0, 0], [0, 2]]).double().softmax(1).numpy()
    assert result.variance[0].numpy() == approx(draws.var(0))
    assert result.entropy.item() == approx(stats.entropy(draws.mean(0)))
    information = stats.entropy(draws.mean(0)) - stats.entropy(draws, axis=1).mean()
    assert result.mutual_information.item() == approx(information)


def test_identical_draws_have_exactly_no_mutual_information():
    assert classify(constant([[0.3, 1.7, -2]] * 7), torch.zeros(1, 1)).mutual_information == 0


def test_certain_predictions_give_no_nan():
    result = classify(constant([[1000.0, -1000]]), torch.zeros(2, 1))
    assert result.entropy.tolist() == [0, 0]
    assert metrics.ece(result.mean, [0, 1]) == 0.5
    assert metrics.nll(result.mean, [0, 1]) == approx(690.8 / 2, abs=0.05)


@pytest.mark.parametrize(
    ("probs", "labels", "cause"),
    [
        ([[2.0, -1]], [0], "logits"),
        ([[0.5, np.nan]], [0], "NaN"),
        ([[0.5, 0.5]], [2], "labels"),
        ([[0.5, 0.5]], [-1], "labels"),
        ([[0.5, 0.5]], [0, 1], "expected"),
        (np.empty((0, 2)), [], "at least one"),
    ],
)
def test_bad_classification_input_is_refused(probs, labels, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.nll(probs, labels)


def test_mixture_moments():
    one = Regression(torch.zeros(1, 1, 1), torch.tensor(3.0))
    two = Regression(torch.tensor([-1.0, 1]).view(2, 1, 1), torch.tensor(1.0))
    assert (one.total_std.item(), two.total_std.item()) == approx((3, math.sqrt(2)))
    assert one.entropy.item() == approx(stats.norm(0, 3).entropy())
    assert (one.mutual_information.item(), two.mutual_information.item()) == approx(
        (0, math.log(2) / 2)
    )


def test_mixture_moments_match_sampling():
    means, stds = torch.randn(5, 1, 1), torch.rand(5, 1, 1) + 0.5
    mixture = regress(lambda x: Regression(means, stds), torch.zeros(1, 1))
    samples = means + stds * torch.randn(5, 100_000, 1)
    assert mixture.mean.item() == approx(samples.mean().item(), abs=0.01)
    assert mixture.total_std.item() == approx(samples.std().item(), rel=0.01)


@given(seeds)
def test_regression_scores_match_scipy(seed):
    mean, log_std, y = np.random.default_rng(seed).normal(size=(3, 30))
    normal = stats.norm(mean, std := np.exp(log_std))
    low, high = normal.interval(0.95)
    assert metrics.rmse(mean, y) == approx(sk.root_mean_squared_error(y, mean))
    assert metrics.coverage95(mean, std, y) == approx(np.mean((low <= y) & (y <= high)))
    assert (nll := metrics.gaussian_nll(mean, std, y)) == approx(-normal.logpdf(y).mean())
    assert metrics.gaussian_nll(10 * mean, 10 * std, 10 * y) == approx(nll + math.log(10))


def test_crps_matches_its_integral():
    means, stds, y = np.array([[-1.0], [0.5], [2]]), np.array([[0.5], [1], [2]]), 0.3

    def squared_gap(t):
        return (stats.norm.cdf(t, means, stds).mean() - (t >= y)) ** 2

    assert metrics.crps(means, stds, [y]) == approx(
        integrate.quad(squared_gap, -20, 20, points=[y])[0]
    )
    energy = stats.energy_distance(means[:, 0], [y])
    assert metrics.crps(means, None, [y]) == approx(energy**2 / 2)
    each = metrics.crps_by_row(np.hstack([means, 0 * means]), None, [y, 4])
    assert each == approx([energy**2 / 2, 4])


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="targets"):
        metrics.rmse(np.zeros((5, 1)), np.zeros(5))


def test_aurc_is_the_mean_risk_over_every_order_of_its_ties():
    confidence, correct = np.array([0.9, 0.9, 0.9, 0.7, 0.6, 0.6]), np.array([1, 0, 1, 1, 0, 1])
    probs, areas = np.stack([1 - confidence, confidence], 1), []
    for order in itertools.permutations(range(6)):
        if (np.diff(confidence[list(order)]) <= 0).all():
            areas.append(np.mean(np.cumsum(1 - correct[list(order)]) / np.arange(1, 7)))
    assert metrics.aurc(probs, correct) == approx(np.mean(areas))
    assert metrics.aurc(probs, np.ones(6)) == 0
    assert metrics.aurc(np.full((4, 2), 0.5), [0, 1, 1, 1]) == approx(0.75)


@pytest.mark.parametrize("measure", [metrics.gaussian_nll, metrics.coverage95])
def test_standard_deviations_must_fit_the_means(measure):
    for std in (np.ones((3, 1)), [1, -1, 1]):
        with pytest.raises(ValueError, match="standard deviation"):
            measure(np.zeros(3), std, np.ones(3))
    assert measure(np.zeros(3), 1.0, np.ones(3)) == measure(np.zeros(3), np.ones(3), np.ones(3))


def test_tensors_of_any_precision_and_with_gradients_are_scored():
    probs, labels = torch.randn(200, 10).softmax(1), torch.arange(200) % 10
    exact = metrics.ece(probs.numpy(), labels)
    assert metrics.ece(probs.clone().requires_grad_(), labels) == exact
    assert metrics.ece(probs.bfloat16(), labels) == approx(exact, abs=0.01)


def test_the_temperature_undoes_overconfidence_but_needs_errors():
    random, warnings = np.random.RandomState(0), []
    logits = 2 * random.randn(4000, 3)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    probs = special.softmax(3 * logits, 1)
    assert metrics.fit_temperature(probs, labels, warn=warnings.append) == approx(3, rel=0.05)
    assert not warnings
    assert metrics.fit_temperature(probs, probs.argmax(1), warn=warnings.append) == 1
    assert metrics.fit_temperature(probs, probs.argmin(1), warn=warnings.append) == approx(20, 0.01)
    assert ["bound" in warning for warning in warnings] == [True, True]


@pytest.mark.parametrize("noise", [0, 1e-6, 0.05, 2])
def test_the_crps_of_many_draws_is_that_of_all_their_pairs(noise):
    random = np.random.RandomState(0)
    means, stds, y = random.randn(200, 3), noise * random.uniform(0.5, 1, (200, 3)), random.randn(3)

    def distance(mean, std):
        return stats.foldnorm.mean(abs(mean) / std, scale=std) if noise > 0.01 else abs(mean)

    pairs = distance(means[:, None] - means, np.hypot(stds[:, None], stds)).mean((0, 1))
    expected = distance(means - y, stds).mean(0) - pairs / 2
    assert metrics.crps_by_row(means, stds, y) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("decades", [(-5, -5), (-4, 1), (0, 0), (-9, 0)])
@pytest.mark.parametrize("points", [0, 40])
def test_the_crps_of_many_draws_is_exact_whatever_their_noises(decades, points):
    random = np.random.RandomState(0)
    means, stds = random.standard_t(2, 150).round(2), 10 ** random.uniform(*decades, 150)
    stds[:points] = 0

    def distance(mean, std):
        z = mean / np.maximum(std, 1e-30)
        return (2 * std * stats.norm.pdf(z) + mean * (2 * stats.norm.cdf(z) - 1)).mean()

    pairs = distance(means[:, None] - means, np.hypot(stds[:, None], stds))
    expected = distance(means - 0.3, stds) - pairs / 2
    assert metrics.crps(means[:, None], stds[:, None], [0.3]) == approx(expected, rel=1e-8)


def test_a_tiny_standard_deviation_keeps_its_value():
    mean, std, y = (torch.tensor([[v]], dtype=torch.float64) for v in (1e-14, 2e-14, 0))
    expected = stats.norm.logpdf(0, 1e-14, 2e-14)
    assert metrics.gaussian_nll(mean, std, y) == approx(-expected)
    assert Regression(mean[None], std).log_density(y).item() == approx(expected)


@given(seeds, st.floats(0.05, 0.99))
def test_the_interval_score_is_the_scaled_pinball_loss_of_both_bounds(seed, level):
    a, b, y = np.random.RandomState(seed).randn(3, 20)
    low, high, tail = np.minimum(a, b), np.maximum(a, b), (1 - level) / 2
    loss = sk.mean_pinball_loss(y, low, alpha=tail) + sk.mean_pinball_loss(y, high, alpha=1 - tail)
    assert metrics.interval_score(low, high, y, level) == approx(loss / tail)
