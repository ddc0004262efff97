"""The Laplace approximation, against laplace-torch, autograd and closed forms."""

import copy

import pytest
import torch
from laplace import Laplace as Reference
from pytest import approx  # noqa: PT013
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import uqbench
from uqbench import Problem, Rows, TrainingData, Unsupported
from uqbench.backends.choice import NetworkChoice
from uqbench.methods.laplace import Laplace
from uqbench.methods.pretrained import Pretrained
from uqbench.model.seeding import isolated
from uqbench.model.state import build

NOISE = 0.5
THEIR_NAMES = {"last-layer": "last_layer", "kronecker": "kron", "diagonal": "diag"}


def dense(outputs=3):
    return nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, outputs))


def convolutional():
    first = nn.Conv2d(2, 2, 2, padding=1), nn.Tanh(), nn.Flatten()
    return nn.Sequential(*first, nn.Linear(18, 3))


def rows_for(module, kind, shape=(2,), count=24):
    x = torch.randn(count, *shape)
    outputs = module(x).detach()
    return Rows(x, outputs.argmax(1) if kind == "classification" else outputs + torch.randn(1))


def fitted(module, kind, rows, validation=None, outputs=None, **settings):
    """Laplace around the module's own weights."""
    choice = NetworkChoice("custom", lambda: copy.deepcopy(module), trained=True)
    outputs = outputs or module(rows.x).shape[1]
    network = choice.build(rows.x.shape[1:], outputs, kind == "classification")
    problem = Problem(kind, network, len(rows), "quick", NOISE if kind == "regression" else None)
    method = build(Laplace, problem, settings)
    method.fit(TrainingData(rows, validation or Rows(), build(Pretrained, problem, {})))
    return method


def reference(module, kind, rows, weights, hessian):
    names = (THEIR_NAMES.get(name, name) for name in (weights, hessian))
    noise = NOISE if kind == "regression" else 1.0
    theirs = Reference(copy.deepcopy(module), kind, *names, prior_precision=2.0, sigma_noise=noise)
    theirs.fit(DataLoader(TensorDataset(rows.x, rows.y), len(rows)))
    return theirs


def outputs_of(prediction):
    return getattr(prediction, "logits", getattr(prediction, "means", None))


def exact_covariance(method, x):
    """Of the outputs at each input. Draws are linear in their noise, so unit vectors give it."""
    offsets = method._offsets(method.root, torch.eye(len(method.root)))
    both = method._outputs(torch.cat([0 * offsets[:1], offsets]), method._inputs(x))
    return torch.einsum("dno,dnp->nop", *[both[1:] - both[0]] * 2)


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("weights", ["last-layer", "all"])
@pytest.mark.parametrize("hessian", ["full", "kronecker", "diagonal"])
def test_the_predictive_covariance_is_that_of_laplace_torch(kind, weights, hessian):
    rows, x = rows_for(module := dense(), kind), 2 * torch.randn(5, 2)
    ours = fitted(module, kind, rows, weights=weights, hessian=hessian, prior_precision=2)
    theirs = reference(module, kind, rows, weights, hessian)
    jacobians = (
        theirs.backend.last_layer_jacobians if weights != "all" else theirs.backend.jacobians
    )
    expected = theirs.functional_variance(jacobians(x)[0]).detach()
    assert_close(exact_covariance(ours, x), expected, rtol=2e-3, atol=1e-4)


def test_a_convolutions_kronecker_factors_are_those_of_laplace_torch():
    rows = rows_for(module := convolutional(), "classification", (2, 2, 2))
    ours = fitted(module, "classification", rows, weights="all", prior_precision=2)
    theirs = reference(module, "classification", rows, "all", "kronecker")
    expected = theirs.functional_variance(theirs.backend.jacobians(rows.x[:3])[0]).detach()
    assert_close(exact_covariance(ours, rows.x[:3]), expected, rtol=2e-3, atol=1e-4)


def test_without_validation_rows_the_prior_maximises_laplace_torchs_marginal_likelihood():
    rows = rows_for(module := dense(), "classification", count=200)
    prior = fitted(module, "classification", rows, weights="all").config.prior_precision
    theirs = reference(module, "classification", rows, "all", "kronecker")
    below, at, above = (
        theirs.log_marginal_likelihood(torch.tensor(k * prior)) for k in (0.95, 1, 1.05)
    )
    assert below < at > above


def test_draws_are_fixed_linearised_functions_with_gradients():
    rows = rows_for(module := dense(), "classification")
    method = fitted(module, "classification", rows, weights="all")
    with isolated(1):
        predictor = method.sample(3)
    with isolated(1):
        offsets = method.sample_weights(3) - method.weights

    def expected(x):
        at_mode = method.network(method.weights, x)[0]
        jacobian = torch.func.jacrev(lambda w: method.network(w[None], x)[0])(method.weights[0])
        return at_mode + (jacobian @ offsets.T).movedim(-1, 0)

    x = rows.x.requires_grad_()
    ours, theirs = predictor(x).logits, expected(x)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(one.square().sum(), x)[0] for one in (ours, theirs)))
    assert_close(predictor(x[:2]).logits, ours[:, :2])


@pytest.mark.parametrize("hessian", ["full", "kronecker", "diagonal"])
@pytest.mark.parametrize("tail", ["no bias", "one logit", "wide convolution"])
def test_any_last_layer_gets_the_hessian_of_its_loss(tail, hessian):
    last = [nn.Flatten(), nn.Linear(6, 1 if tail == "one logit" else 2, bias=tail != "no bias")]
    if tail == "wide convolution":
        last = [nn.Conv1d(2, 2, 2), nn.AdaptiveAvgPool1d(1), nn.Flatten()]
    module = nn.Sequential(nn.Conv1d(1, 2, 1), nn.Tanh(), *last)
    rows = Rows(torch.randn(1, 1, 3), torch.tensor([1]))  # one row's curvature is Kronecker
    method = fitted(module, "classification", rows, outputs=2, hessian=hessian, tune_prior=False)
    body, head = method.weights[0].tensor_split([4])
    precision = torch.autograd.functional.hessian(
        lambda own: method.nll(torch.cat([body, own])[None], rows) + own.square().sum() / 2, head
    )
    if hessian == "diagonal" or (hessian, tail) == ("kronecker", "wide convolution"):
        precision = precision.diag().diag()
    elif (hessian, tail) == ("kronecker", "one logit"):  # the bias is a block of its own
        precision = torch.block_diag(precision[:-1, :-1], precision[-1:, -1:])
    offsets = method._scattered(method._offsets(method.root, torch.eye(len(method.root))))
    assert not offsets[:, :4].any()
    assert_close(offsets[:, 4:].T @ offsets[:, 4:], precision.inverse(), atol=1e-4, rtol=0)


def test_random_directions_estimate_the_curvature_of_many_outputs():
    rows = rows_for(module := nn.Linear(2, 40), "classification", count=1500)
    exact, estimated = (
        fitted(
            module, "classification", rows, weights=weights, hessian="diagonal", prior_precision=1
        )
        for weights in ("last-layer", "all")
    )
    in_order = exact.root[exact.positions.argsort()]
    assert_close(estimated.root, in_order, rtol=0.15, atol=0)


def test_validation_rows_narrow_a_prior_that_is_too_wide():
    x = torch.randn(200, 2)
    rows, module = Rows(x + x[:, :1].sign(), (x[:, 0] > 0).long()), nn.Linear(2, 2)
    module.weight.data = torch.tensor([[-3.0, 0], [3, 0]])
    assert fitted(module, "classification", rows[:100], rows[100:]).config.prior_precision > 10


def test_a_head_of_150_classes_gets_kronecker_factors_and_stays_as_accurate_as_its_base():
    centres, y = torch.randn(150, 48), torch.arange(1500) % 150
    x, module = centres[y] + 1.3 * torch.randn(1500, 48), nn.Linear(48, 150)
    module.weight.data, module.bias.data = centres / 1.69, -centres.square().sum(1) / 3.38
    method = fitted(module, "classification", Rows(x[:900], y[:900]))
    mixture = uqbench.classify(method.sample(100), x[900:]).mean
    assert method.hessian == "kronecker"
    base = uqbench.metrics.accuracy(module(x[900:]).detach().softmax(1), y[900:])
    assert uqbench.metrics.accuracy(mixture, y[900:]) == approx(base, abs=0.015)


class Adapted(nn.Module):
    """Low-rank adapters and a LayerNorm that train, around attention and under a frozen head."""

    def __init__(self):
        super().__init__()
        self.frozen, self.head = (nn.Linear(4, n).requires_grad_(False) for n in (4, 3))
        self.down, self.up = nn.Linear(4, 2, bias=False), nn.Linear(2, 4, bias=False)
        self.norm = nn.LayerNorm(4)

    def forward(self, x):
        h = self.norm(self.frozen(x) + self.up(self.down(x)))[:, None]
        return self.head(nn.functional.scaled_dot_product_attention(h, h, h).mean((1, 2)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(4, 2, batch_first=True), nn.Linear(2, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


@pytest.mark.parametrize(("cls", "settings"), [(Adapted, {}), (Recurrent, {"weights": "all"})])
def test_every_trainable_weight_is_covered(cls, settings):
    rows = rows_for(module := cls(), "classification", (5, 4), count=12)
    method = fitted(module, "classification", rows, prior_precision=1, **settings)
    stds = method.sample_weights(200).std(0)
    assert len(stds) == sum(w.numel() for w in module.parameters() if w.requires_grad)
    assert 0 < stds.min() < 0.9  # the prior's is 1
    assert uqbench.classify(method.sample(4), rows.x).mutual_information.min() > 0


def test_a_full_hessian_that_is_too_large_is_declined_before_fitting():
    rows = rows_for(module := nn.Linear(100, 100), "classification", (100,))
    with pytest.raises(Unsupported, match="kronecker"):
        fitted(module, "classification", rows, hessian="full")
