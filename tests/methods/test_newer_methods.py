"""ivon, sngp, evidential, mahalanobis and knn, each against an independent account of it."""

import copy
import math

import ivon as authors
import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from support import computed, problem_and_rows, tiny
from torch.testing import assert_close

from uqbench import LayeredNetwork, Problem, Rows, TrainingData
from uqbench.methods import evidential, sngp
from uqbench.methods.ivon import IVON
from uqbench.methods.knn import NearestNeighbours
from uqbench.methods.mahalanobis import Mahalanobis
from uqbench.methods.map import MAP
from uqbench.model.state import build


def linear(kind, inputs, outputs, rows, noise_std=None):
    return Problem(kind, LayeredNetwork("linear", (inputs,), outputs), rows, "quick", noise_std)


def test_ivons_steps_are_those_of_the_authors_package():
    problem, rows = problem_and_rows("classification", "linear")
    settings = {"beta2": 0.9, "initial_hessian": 0.5, "sample_size_factor": 3, "clip": 0.05}
    ours = build(IVON, problem, settings)
    weights = torch.nn.Parameter(ours.mean.clone())
    theirs = authors.IVON([weights], 0.2, 96, 0.5, 0.9, 0.9, 1 / 96, clip_radius=0.05)
    for step in range(20):
        torch.manual_seed(step)
        with theirs.sampled_params(train=True):
            theirs.zero_grad()
            ours.nll(weights[None], rows).backward()
        theirs.step()
        torch.manual_seed(step)
        draw = ours.sample_weights(1).requires_grad_()
        ours.nll(draw, rows).backward()
        ours.update(draw.detach()[0], draw.grad[0], 0.2, step)
    assert_close(ours.mean, weights.detach(), atol=1e-4, rtol=1e-3)
    assert_close(ours.hessian, theirs.param_groups[0]["hess"], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("beta2", "std"), [("none", 0.05), (0.99999, 0.0985)])
def test_ivons_hessian_reaches_that_of_the_loss_in_a_short_fit(beta2, std):
    method = build(
        IVON, linear("regression", 50, 1, 100), {"steps": 1000, "beta2": beta2, "prior_std": 1e3}
    )
    method.nll = lambda weights, rows: 2 * weights.square().sum()
    method.fit(TrainingData(Rows(torch.zeros(100, 50), torch.zeros(100, 1)), Rows()))
    assert method.variance.sqrt().mean() == approx(std, rel=0.03)


def test_sngps_variance_approaches_an_exact_gaussian_processs():
    x, at = torch.rand(15, 2) * 3, torch.rand(50, 2) * 6 - 1
    exact = GaussianProcessRegressor(4 * RBF(math.sqrt(2)), alpha=0.1, optimizer=None)
    variance = exact.fit(x.numpy(), np.zeros(15)).predict(at.numpy(), return_std=True)[1] ** 2
    errors = []
    for count in (16, 1500):
        head = sngp.GaussianProcessHead(2, 1, sngp.Config(random_features=count, amplitude=2))
        head.condition([(head.basis(x), torch.full([15], 10.0))])
        errors.append(np.abs(head.variance(head.basis(at))[:, 0].numpy() - variance).mean())
    assert errors[1] < min(errors[0] / 3, 0.1 * variance.mean())


def test_sngp_counts_each_row_once_however_many_passes_it_trains_for():
    settings = {"steps": 10, "random_features": 1}
    method = build(sngp.SNGP, linear("regression", 1, 1, 4, noise_std=1.0), settings)
    method.head.basis = lambda h: torch.ones_like(h)
    method.fit(TrainingData(Rows(torch.ones(4, 1), torch.zeros(4, 1)), Rows()))
    prediction = method.sample(1)(torch.ones(1, 1))
    assert prediction.scores["variance"].item() == approx(0.2)
    assert prediction.total_std.item() == approx(1.2**0.5)


def test_sngp_counts_the_rows_that_a_classifier_is_sure_of():
    settings = {"steps": 1, "random_features": 1}
    method = build(sngp.SNGP, linear("classification", 1, 2, 4), settings)
    method.head.basis = lambda h: torch.ones_like(h)
    method.head.beta.data = torch.tensor([[20.0, -20.0]])
    method.fit(TrainingData(Rows(torch.ones(4, 1), torch.zeros(4).long()), Rows()))
    assert method.sample(1)(torch.ones(1, 1)).scores["variance"].item() == approx(1 / (1 + 4))


def test_sngps_mean_field_rule_softens_a_binary_logit():
    logits = sngp.mean_field(torch.tensor([0.0, 2.0]), torch.tensor(8 / math.pi), math.pi / 8)
    assert logits.softmax(0)[1] == approx(0.8044, abs=1e-4)


def test_sngp_bounds_the_spectral_norm_of_each_matrix():
    problem, rows = problem_and_rows("classification")
    method = build(sngp.SNGP, problem, {"steps": 5, "norm_bound": 0.3, "random_features": 8})
    method.fit(TrainingData(rows, Rows()))
    matrices = [w.flatten(1) for w in method.body.unflatten(method.weights.detach()) if w.ndim > 1]
    assert [torch.linalg.matrix_norm(w, 2) for w in matrices] == approx([0.3] * 3, rel=0.02)


def test_evidentials_dirichlet_terms_are_scipys():
    belief, y = evidential.dirichlet(2 * torch.randn(3, 4).double()), torch.tensor([0, 3, 1])
    nll, kl = evidential.dirichlet_losses(belief, y)
    point = np.array([0.1, 0.2, 0.3, 0.4])
    for row, (alpha, label) in enumerate(zip(belief.concentration.numpy(), y, strict=True)):
        assert belief.log_prob(torch.tensor(point))[row] == approx(
            stats.dirichlet.logpdf(point, alpha)
        )
        marginal = stats.beta(alpha[label], alpha.sum() - alpha[label])
        assert nll[row] == approx(-marginal.expect(np.log))
        misleading = np.where(np.arange(4) == int(label), 1, alpha)
        assert kl[row] == approx(-stats.dirichlet.entropy(misleading) - math.log(6))


def test_evidentials_student_is_scipys_and_stays_finite():
    raw = torch.tensor([0, *(math.log(math.expm1(value)) for value in (2, 2, 4))]).view(1, 1, 4)
    prediction, student = evidential.NormalInverseGamma(raw).prediction(), stats.t(6, scale=2**0.5)
    assert prediction.total_std.item() == approx(1.7321, abs=1e-4) == student.std()
    assert (
        -prediction.log_density(torch.ones(1, 1)).item()
        == approx(1.5871, abs=1e-4)
        == -student.logpdf(1)
    )
    assert prediction.quantiles([0.025, 0.7]).flatten() == approx(student.ppf([0.025, 0.7]), 1e-4)
    raw[..., 2] = -20
    prediction = evidential.NormalInverseGamma(raw).prediction()
    assert (
        torch.cat([prediction.total_std, prediction.log_density(torch.ones(1, 1))]).isfinite().all()
    )


def distances(cls, rows, queries, score="distance", **settings):
    """A detector's scores where the features are the inputs."""
    kind = "regression" if rows.y.is_floating_point() else "classification"
    problem = linear(kind, rows.x.shape[1], 3, len(rows))
    teacher, method = build(MAP, problem, {}), build(cls, problem, settings)
    before = copy.deepcopy(teacher.state_dict())
    method.fit(TrainingData(rows, Rows(), teacher))
    assert_close(teacher.state_dict(), before)
    prediction, plain = method.sample(5)(queries), teacher.sample(1)(queries)
    assert_close(
        *(vars(one)["logits" if kind[0] == "c" else "means"] for one in (prediction, plain))
    )
    return prediction.scores[score].numpy()


def test_mahalanobis_distances_are_scikit_learns():
    y, queries = torch.arange(90) % 3, 3 * torch.randn(20, 4)
    x = torch.randn(90, 4) @ torch.randn(4, 4) + 2 * torch.randn(3, 4)[y]
    means = torch.stack([x[y == label].mean(0) for label in range(3)])
    covariance = EmpiricalCovariance(assume_centered=True).fit((x - means[y]).double().numpy())
    expected = np.min([covariance.mahalanobis((queries - mean).numpy()) for mean in means], 0)
    assert distances(Mahalanobis, Rows(x, y), queries, ridge=1e-12, normalize=False) == approx(
        expected, rel=1e-3
    )


def test_the_relative_distance_takes_off_that_of_one_gaussian_for_all_rows():
    y, queries = torch.arange(90) % 3, 3 * torch.randn(20, 4)
    x = torch.randn(90, 4) @ torch.randn(4, 4) + 2 * torch.randn(3, 4)[y]
    near, relative = (
        distances(Mahalanobis, Rows(x, y), queries, score, ridge=1e-12, normalize=False)
        for score in ("distance", "relative_distance")
    )
    background = EmpiricalCovariance().fit(x.double().numpy()).mahalanobis(queries.numpy())
    assert near - relative == approx(background, rel=1e-3)


def test_mahalanobis_finds_a_direction_without_variance_strange():
    rows = Rows(torch.tensor([[1.0, 0], [-1, 0]]), torch.zeros(2, 3))
    along, across = distances(Mahalanobis, rows, torch.tensor([[2.0, 0], [0, 5]]))
    assert along == approx(4, rel=0.01)
    assert across > 1000


@pytest.mark.parametrize("k", [1, 7, 500])
def test_knn_distances_are_the_brute_force_ones(k):
    x, queries = torch.randn(60, 5), torch.randn(40, 5)
    a, b = (v.numpy() / np.linalg.norm(v, axis=1, keepdims=True) for v in (queries, x))
    expected = np.sort(np.linalg.norm(a[:, None] - b, axis=2))[:, min(k, 60) - 1]
    found = distances(NearestNeighbours, Rows(x, torch.arange(60) % 3), queries, k=k)
    assert found == approx(expected, rel=1e-4)


def test_the_detectors_share_maps_one_fit(cli):
    assert ("fit map", "0") in computed(cli(*tiny("map", "--set=map.steps=5")))
    assert ("fit map", "0") not in computed(cli(*tiny("knn,mahalanobis", "--set=map.steps=5")))
