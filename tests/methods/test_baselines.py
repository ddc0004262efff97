"""Each baseline against a closed form."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pytest import approx  # noqa: PT013
from support import PAPER_METHODS, problem_and_rows
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

import uqbench
from uqbench import Batch, LayeredNetwork, Problem, Rows, TrainingData, batches
from uqbench.datasets.mnist_5k import MNIST5k
from uqbench.methods import bbb, bbh, deep_ensemble, mc_dropout
from uqbench.methods import map as control
from uqbench.methods._shared.variational import gaussian_kl
from uqbench.methods.mnf import method as mnf
from uqbench.methods.mnf.flows import MaskedCoupling, Planar
from uqbench.model.state import build
from uqbench.plugins.registry import Registry


@pytest.fixture
def linear():
    """Linear regression with correlated inputs, and its posterior's mean and precision."""
    x = torch.randn(40, 2) @ torch.tensor([[1.0, 0.8], [0, 0.6]])
    y = x @ torch.tensor([[1.0], [-2]]) + 0.5 + torch.randn(40, 1)
    design = torch.cat([x, torch.ones(40, 1)], 1)
    precision = design.T @ design + torch.eye(3)
    problem = Problem("regression", LayeredNetwork("linear", (2,), 1), 40, noise_std=1)
    data = TrainingData(Rows(x, y), Rows())
    return problem, data, torch.linalg.solve(precision, design.T @ y)[:, 0], precision


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("name", PAPER_METHODS)
def test_every_trainable_tensor_gets_a_gradient(name, kind):
    problem, rows = problem_and_rows(kind)
    method = build(Registry().methods[name].cls, problem, {"steps": 1})
    method.fit(TrainingData(rows, Rows()))
    assert not [k for k, p in method.named_parameters() if p.grad is None or not p.grad.any()]


def test_map_finds_the_posterior_mode(linear):
    problem, data, mean, _ = linear
    method = control.MAP(problem, control.Config(steps=400, learning_rate=0.1))
    method.fit(data)
    assert_close(method.weights[0], mean, atol=1e-3, rtol=0)


def test_ensemble_attacks_along_the_residual_and_weighs_both_losses_equally(linear):
    problem, data, _, _ = linear
    config = deep_ensemble.Config(steps=1, members=2, epsilon=0.1, variance_head=False)
    method, seen = deep_ensemble.DeepEnsemble(problem, config), []
    start, nll = method.weights.detach().clone().requires_grad_(), method.nll
    method.nll = lambda x, y: seen.append((x.detach(), y)) or nll(x, y)
    method.fit(data)

    def residual(x, y):
        return x @ start[:, :2, None] + start[:, 2:, None] - y

    (x, y), (attacked, _) = seen
    step = 0.1 * (data.train.x.amax(0) - data.train.x.amin(0))
    assert_close(attacked, x + step * (residual(x, y) * start[:, None, :2]).sign())
    loss = sum(residual(inputs, y).square().mean(1).sum() / 4 for inputs in (x, attacked))
    assert_close(method.weights.grad, torch.autograd.grad(loss, start)[0])


def test_members_under_a_prior_reach_the_ridge_solution():
    x = torch.randn(20, 2)
    y = x.sum(1, keepdim=True) + 1
    problem = Problem("regression", LayeredNetwork("linear", (2,), 1), 20, noise_std=1.0)
    config = deep_ensemble.Config(members=2, epsilon=0, variance_head=False, prior_precision=30)
    method = deep_ensemble.DeepEnsemble(problem, config)
    method.fit(TrainingData(Rows(x, y), Rows()))
    design = torch.cat([x, torch.ones(20, 1)], 1)
    ridge = torch.linalg.solve(design.T @ design + 30 * torch.eye(3), design.T @ y)
    assert_close(method.weights.detach(), ridge.T.expand(2, -1), atol=0.02, rtol=0)


def test_ensemble_variance_head_learns_input_dependent_noise():
    x = torch.rand(2000, 1) * 2 - 1
    y = torch.where(x > 0, 1.0, 0.2) * torch.randn_like(x)
    problem = Problem("regression", LayeredNetwork("mlp-16", (1,), 1), 2000)
    method = deep_ensemble.DeepEnsemble(problem, deep_ensemble.Config(steps=500, members=3))
    method.fit(TrainingData(Rows(x, y), Rows()))
    noise = method.sample(1)(torch.tensor([[-0.6], [0.6]])).mean_noise_std
    assert noise[:, 0].tolist() == approx([0.2, 1], rel=0.2)


def test_each_member_sees_every_row_once_an_epoch_in_its_own_order():
    rows = Rows(torch.arange(12.0)[:, None], torch.arange(12))
    seen = torch.cat([b.y for b in batches(rows, steps=6, batch_size=4, state=[], members=2)], 1)
    epochs = seen.view(4, 12)
    assert (epochs.sort().values == torch.arange(12)).all()
    assert len(epochs.unique(dim=0)) == 4


def test_dropout_moments_on_a_linear_layer_in_eval_mode():
    problem, rows = problem_and_rows("regression")
    method = mc_dropout.MCDropout(problem, mc_dropout.Config(rate=0.3)).eval()
    w1, b1, w2, b2 = problem.network.unflatten(method.weights.detach()[0])
    terms = (w1 @ rows.x[0] + b1).relu() * w2[0]
    outputs = method.sample(100_000)(rows.x[:1]).means
    assert outputs.mean().item() == approx((terms.sum() + b2).item(), abs=0.003)
    assert outputs.var().item() == approx(0.3 / 0.7 * terms.square().sum().item(), rel=0.03)


def test_gaussian_kl_is_summed_over_weights():
    assert gaussian_kl(torch.ones(100), torch.zeros(100), 1) == 50
    mean, log_std = torch.randn(2, 7)
    expected = kl_divergence(Normal(mean, log_std.exp()), Normal(0, 0.3)).sum()
    assert_close(gaussian_kl(mean, log_std, 0.3), expected)


@pytest.mark.parametrize("batch_size", [10, 40])
def test_bbb_finds_the_mean_field_optimum_at_any_batch_size(linear, batch_size):
    problem, data, mean, precision = linear
    config = bbb.Config(steps=1500, batch_size=batch_size, learning_rate=0.05, train_draws=32)
    method = bbb.BayesByBackprop(problem, config)
    method.fit(data)
    assert_close(method.mean, mean, atol=0.03, rtol=0)
    assert_close((2 * method.log_std).exp(), 1 / precision.diag(), rtol=0.08, atol=0)


@pytest.mark.parametrize("name", ["bbb", "bbh", "mnf"])
def test_the_kl_is_divided_by_the_training_rows_and_tempered_only_by_its_settings(name):
    problem, rows = problem_and_rows("regression")

    def loss(n=32, **settings):
        torch.manual_seed(0)
        method = build(Registry().methods[name].cls, replace(problem, rows=n), settings)
        return method.loss(Batch(rows.x, rows.y, step=0, progress=0.1)).item()

    nll = loss(kl_weight=0)
    kl = loss() - nll
    assert kl > 0
    assert loss(n=320) - nll == approx(kl / 10, rel=1e-3)
    assert loss(kl_weight=0.5, kl_warmup=0.4) - nll == approx(kl / 8, rel=1e-3)


@pytest.mark.parametrize("size", [1, 5])
def test_flow_log_determinants_match_the_jacobian(size):
    step = Planar() if size == 1 else MaskedCoupling(size, 7)
    for parameter in step.parameters():
        parameter.data.normal_()
    frozen = () if size == 1 else (torch.tensor([1.0, 0, 0, 1, 0]),)
    z = torch.randn(1, size)
    jacobian = torch.autograd.functional.jacobian(lambda z: step(z, *frozen)[0], z).view(size, size)
    assert_close(step(z, *frozen)[1][0], jacobian.slogdet()[1], atol=1e-4, rtol=1e-4)


def log_jacobian(function, z):
    """With the same random masks as a call after `torch.manual_seed(1)`."""
    torch.manual_seed(1)
    return torch.autograd.functional.jacobian(function, z).view(z.numel(), -1).slogdet()[1]


@pytest.mark.parametrize("features", [1, 6], ids=["planar", "coupling"])
def test_mnf_densities_follow_the_change_of_variables(features):
    problem = Problem("regression", LayeredNetwork("linear", (features,), 2), 10)
    layer = mnf.MNF(problem, mnf.Config(q_hidden=4, r_hidden=4)).layers[0].requires_grad_(False)
    for parameter in (*layer.q_flow.parameters(), *layer.r_flow.parameters()):
        parameter.normal_()
    layer.b1.zero_(), layer.b2.zero_()  # so that r is a standard normal behind its flow
    base = Normal(layer.z_mean, layer.z_log_std.exp())

    # ln q(z) = ln q0(z0) - ln |dz / dz0|
    torch.manual_seed(1)
    z, log_q = layer.sample_z(1)

    def through_q(shift):
        return layer.q_flow(base.loc + base.scale * torch.randn(1, features) + shift)[0]

    volume = log_jacobian(through_q, torch.zeros(1, features))
    assert abs(volume) > 0.05
    assert_close(log_q[0], -base.entropy().sum() - volume, atol=1e-4, rtol=1e-4)

    # ln r(z) = ln N(u) + ln |du / dz|
    def through_r(z):
        torch.randn(2)  # as `log_r` draws for its summary of the weights
        return layer.r_flow(z)[0]

    torch.manual_seed(1)
    log_r = layer.log_r(z[0])
    volume = log_jacobian(through_r, z)
    torch.manual_seed(1)
    assert abs(volume) > 0.05
    assert_close(log_r, Normal(0, 1).log_prob(through_r(z)).sum() + volume, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("index", [0, 3], ids=["convolution", "dense"])
def test_mnf_bound_without_flows_is_a_sum_of_gaussian_kls(index):
    problem, _ = problem_and_rows("classification")
    layer = mnf.MNF(problem, mnf.Config(flow_steps=0)).layers[index].requires_grad_(False)
    layer.b1.zero_(), layer.b2.zero_()
    z, log_q = layer.sample_z(1000)
    on_z = gaussian_kl(layer.z_mean, layer.z_log_std, 1)
    assert (log_q - torch.stack([*map(layer.log_r, z)])).mean() == approx(on_z.item(), rel=0.005)
    weight = layer.weight * (z[0][:, None] if index == 0 else z[0])
    bias = layer.bias * (z[0] if index == 0 else 1)
    on_weights = kl_divergence(
        Normal(torch.cat([weight.flatten(), bias]), 0.01), Normal(0, 1)
    ).sum()
    expected = on_weights + log_q[0] - Normal(0, 1).log_prob(z[0]).sum()
    assert layer.kl_bound(z[0], log_q[0]) == approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize(("index", "shape"), [(0, (1, 16, 16)), (3, (50,))])
def test_mnf_explicit_weights_have_the_moments_of_its_training_pass(index, shape):
    problem, _ = problem_and_rows("classification")
    config = mnf.Config(initial_std=0.8, initial_z_std=2)  # above the cap, so that it counts
    posterior = mnf.MNF(problem, config).layers[index].requires_grad_(False)
    layer = [one for one in problem.network.layers if hasattr(one, "weight")][index]
    h, n = torch.rand(1, *shape), 4000
    sampled = posterior(layer, h.expand(n, *shape), posterior.sample_z(n)[0])
    weight, bias = posterior.sample_weights(n).split(
        [posterior.weight.numel(), len(posterior.bias)], 1
    )
    tensors = {"weight": weight.view(n, *layer.weight.shape), "bias": bias}
    explicit = torch.vmap(lambda own: torch.func.functional_call(layer, own, h)[0])(tensors)
    assert_close(sampled.mean(0), explicit.mean(0), atol=0.25, rtol=0)
    assert_close(sampled.std(0), explicit.std(0), rtol=0.08, atol=0)


def test_nearest_neighbour_kl_recovers_a_known_value():
    q, p = 1 + 0.5 * torch.randn(500, 40).double(), torch.randn(500, 40).double()
    assert bbh.nearest_neighbour_kl(q, p, "per-weight", floor=0) / 40 == approx(0.818, abs=0.06)


def test_joint_nearest_neighbour_kl_in_two_dimensions():
    draws = [(1 + 0.5 * torch.randn(500, 2), torch.randn(500, 2)) for _ in range(20)]
    estimates = [bbh.nearest_neighbour_kl(q, p, "joint", floor=0) for q, p in draws]
    assert sum(estimates) / 20 == approx(2 * 0.818, abs=0.12)


@pytest.mark.parametrize("estimator", ["per-weight", "joint"])
def test_nearest_neighbour_kl_ignores_a_common_shift(estimator):
    q, p = torch.randn(2, 5, 30).double()
    assert_close(*(bbh.nearest_neighbour_kl(q + s, p + s, estimator) for s in (0, math.pi)))


@pytest.mark.parametrize("name", ["bbh", "laplace"])
def test_the_defaults_learn_from_a_hundred_digits(name):
    task = MNIST5k(None).load(Path(), 0)
    rows, unseen = task.train[torch.randperm(3500)[:100]].to("cpu"), task.validation.to("cpu")
    model = uqbench.fit(name, rows.x, rows.y, settings={"steps": 150})
    assert uqbench.metrics.accuracy(model.predict(unseen.x, draws=20).mean, unseen.y) > 0.65
