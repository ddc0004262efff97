import pytest
import torch
from pytest import approx  # noqa: PT013
from support import problem_and_rows
from torch.nn.utils import parametrizations, parametrize
from torch.testing import assert_close

import uqbench
from uqbench import Rows, TrainingData, Unsupported
from uqbench.backends.choice import NetworkChoice
from uqbench.methods import fidelity_ensemble
from uqbench.methods.adversarial_hypernet import method as module
from uqbench.methods.adversarial_hypernet.algorithm import Game
from uqbench.methods.adversarial_hypernet.discriminators import (
    Discriminator,
    DynamicBias,
    PatchConvolution,
    Projection,
    build_discriminator,
)
from uqbench.methods.adversarial_hypernet.method import AdversarialHypernet
from uqbench.methods.adversarial_hypernet.real_samples import noisy_one_hot
from uqbench.methods.adversarial_hypernet.spectral_norm import SpectralNorm
from uqbench.model.resolve import make_problem
from uqbench.model.state import build


class Fixed(Discriminator):
    """A discriminator that scores real pairs 0.3, and fakes -0.2, whatever they hold."""

    def __init__(self):
        torch.nn.Module.__init__(self)
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def score(self, features, y):
        return torch.tensor([[0.3], [-0.2]])[-len(y) :] + 0 * (y.sum(-1) + self.unused)


@pytest.mark.parametrize("reuse", ["nothing", "batch", "features"])
@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_it_learns_from_the_least_squares_game_and_nothing_else(kind, reuse, monkeypatch):
    problem, rows = problem_and_rows(kind)
    losses, descend = [], Game.descend
    monkeypatch.setattr(module, "build_discriminator", lambda *_, **__: Fixed())
    monkeypatch.setattr(Game, "descend", lambda *a: losses.append(a[-1].item()) or descend(*a))
    method = build(AdversarialHypernet, problem, {"steps": 2, "n_d": 3, "reuse": reuse})
    before = [parameter.clone() for parameter in method.parameters()]
    method.fit(TrainingData(rows, Rows()))
    assert losses == approx(([(0.7**2 + 0.2**2) / 2] * 3 + [1.2**2 / 2]) * 2)
    assert all(map(torch.equal, before, method.parameters()))


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_by_default_the_extensions_leave_the_papers_game_as_it_is(kind, monkeypatch):
    _, rows = problem_and_rows(kind)
    extended = uqbench.fit(AdversarialHypernet, rows.x, rows.y, settings={"steps": 4})
    monkeypatch.setattr(module.extensions, "in_use", lambda _: True)
    plain = uqbench.fit(AdversarialHypernet, rows.x, rows.y, settings={"steps": 4})
    assert all(map(torch.equal, plain.method.parameters(), extended.method.parameters()))


def test_it_matches_a_known_conditional_distribution():
    x = torch.rand(1000, 1) * 2 - 1
    y = 2 * x + 0.5 * torch.randn_like(x)
    settings = {"target_noise": 0, "own-data.select": False}
    model = uqbench.fit(AdversarialHypernet, x, y, network="mlp-8", settings=settings)
    prediction = model.predict(torch.tensor([[-0.5], [0.5]]), draws=4000)
    assert prediction.noise_std is None
    assert prediction.mean[:, 0].tolist() == approx([-1, 1], abs=0.15)
    assert prediction.total_std[:, 0].tolist() == approx([0.5, 0.5], abs=0.15)


def test_generated_weights_start_at_variance_one_over_fan_in_and_are_non_linear_in_z():
    problem, _ = problem_and_rows("classification")
    method = build(AdversarialHypernet, problem, {})
    first, _, second, *_ = problem.network.unflatten(method.sample_weights(500).detach())
    assert (first.square().mean(), second.square().mean()) == approx((1 / 25, 1 / 250), rel=0.15)
    a, b = torch.randn(2, 8)
    g = method.generator
    assert not torch.allclose(g((a + b) / 2), (g(a) + g(b)) / 2, atol=1e-3)


def test_noisy_one_hot_rows_are_distributions_near_their_label():
    labels = torch.arange(5000) % 10
    rows = noisy_one_hot(labels, 10, 0.0075)
    assert rows.min() > 0
    assert_close(rows.sum(1), torch.ones(5000))
    shift = 0.0075 * (2 / torch.pi) ** 0.5
    assert rows[range(5000), labels].mean() == approx((1 - shift) / (1 + 8 * shift), abs=1e-3)


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("design", ["paper", "projection"])
@pytest.mark.parametrize("statistics", [True, False])
def test_only_batch_statistics_let_rows_see_each_other(kind, design, statistics):
    problem, rows = problem_and_rows(kind)
    options = {"batch_statistics": statistics, "normalize": True}
    discriminator = build_discriminator(design, problem.network, **options).eval()
    y = torch.rand(2, len(rows), problem.network.outputs, requires_grad=True)
    (gradient,) = torch.autograd.grad(discriminator(rows.x, y)[0, 0], y)
    assert gradient[0, 0].any()
    assert gradient[0, 1:].any() == statistics
    assert not gradient[1].any()  # real and fake groups never mix
    layers = [
        m for m in discriminator.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)
    ]
    norms = [torch.linalg.matrix_norm(m.weight.flatten(1), 2).item() for m in layers]
    assert norms == approx([1] * len(layers), abs=0.1)


@pytest.mark.parametrize(
    ("reuse", "passes", "batches"), [("nothing", 6, 6), ("batch", 6, 4), ("features", 4, 4)]
)
def test_the_generators_step_reuses_only_what_it_is_told_to(reuse, passes, batches, monkeypatch):
    problem, rows = problem_and_rows("classification")
    seen, encode = [], DynamicBias.encode
    monkeypatch.setattr(DynamicBias, "encode", lambda d, x: seen.append(x) or encode(d, x))
    settings = {"steps": 2, "n_d": 2, "batch_size": 4, "discriminator": "paper", "reuse": reuse}
    build(AdversarialHypernet, problem, settings).fit(TrainingData(rows, Rows()))
    assert (len(seen), len(torch.stack(seen).unique(dim=0))) == (passes, batches)


@pytest.mark.parametrize(("gain", "factors"), [(True, (8, 2, 2)), (False, (1, 1, 1))])
def test_the_lean_discriminator_is_the_one_that_the_paper_describes(gain, factors):
    network = uqbench.LayeredNetwork("lenet", (1, 28, 28), 10)
    judge = build_discriminator(
        "paper-lean", network, batch_statistics=True, normalize=False, gain=gain
    )
    convolutions = [m for m in judge.modules() if isinstance(m, torch.nn.Conv2d)]
    assert [layer.stride[0] > 1 for layer in convolutions] == [True, True, False, False]
    x, y = torch.rand(5, 1, 28, 28), torch.rand(5, 10)
    h = factors[0] * (x - gain * x.mean())
    for index, layer in enumerate(convolutions):
        h = torch.conv2d(h, layer.weight, layer.bias, layer.stride)
        if index == 1:
            with_statistics = torch.cat([y, y.mean(0).expand_as(y)], 1)
            h = h + factors[1] * judge.bias(with_statistics)[..., None, None]
        h = torch.nn.functional.leaky_relu(h, 0.2)
    assert_close(judge(x, y[None])[0], factors[2] * judge.head[-1](h.flatten(1))[:, 0])


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_it_learns_from_an_ensemble(kind):
    x = torch.randn(200, 1)
    y = (x[:, 0] > 0).long() if kind == "classification" else x[:, 0] + 0.1 * torch.randn(200)
    settings = {"source": "teacher", "steps": 400}
    prediction = uqbench.fit(AdversarialHypernet, x, y, network="mlp-8", settings=settings).predict(
        x
    )
    if kind == "classification":
        assert uqbench.metrics.accuracy(prediction.mean, y) > 0.9
    else:
        assert uqbench.metrics.rmse(prediction.mean[:, 0], y) < 0.4
        assert prediction.mean_noise_std.mean() == approx(0.1, abs=0.05)


def test_a_source_that_does_not_suit_the_task_is_declined():
    with pytest.raises(Unsupported, match="does not apply"):
        build(AdversarialHypernet, problem_and_rows("classification")[0], {"source": "data"})


def test_members_that_miss_the_fidelity_are_replaced_and_never_used():
    x = torch.randn(200, 2)
    y = (x[:, 0] > 0).long()
    short = {"steps": 12, "check_every": 4, "learning_rate": 0.03, "fidelity": 0.9}
    cls = fidelity_ensemble.FidelityEnsemble
    with pytest.raises(RuntimeError, match="missed the fidelity"):
        uqbench.fit(cls, x, y, network="mlp-4", settings=short | {"attempts": 1})
    model = uqbench.fit(cls, x, y, network="mlp-4", settings=short | {"attempts": 30})
    accuracies = (model.sample(1)(x).logits.argmax(-1) == y).float().mean(1)
    assert len(accuracies) == 10
    assert accuracies.min() >= 0.9


@pytest.mark.parametrize("image", [(12, 9), (5, 5)])
@pytest.mark.parametrize(("side", "stride"), [(5, 2), (3, 1), (2, 1)])
def test_a_convolution_by_patches_is_torchs(side, stride, image):
    layer, h = PatchConvolution(3, 4, side, stride), torch.randn(2, 3, *image)
    assert_close(layer(h), torch.conv2d(h, layer.weight, layer.bias, stride))


@pytest.mark.parametrize(("design", "least"), [("paper-wide", 25), ("paper-lean", 28)])
def test_a_discriminator_declines_only_images_that_are_too_small_for_it(design, least):
    def fit(side):
        x, y = torch.rand(4, 3, side, 30), torch.arange(4) % 2
        return uqbench.fit(
            "adversarial-hypernet", x, y, settings={"discriminator": design, "steps": 2}
        )

    assert fit(least).predict(torch.rand(1, 3, least, 30)).mean.shape == (1, 2)
    with pytest.raises(uqbench.Unsupported, match=f"{least}x{least}"):
        fit(least - 1)


def test_the_deep_discriminator_scores_alike_in_both_players_turns():
    task = uqbench.Task(train=Rows(x := torch.rand(8, 3, 8, 8), torch.arange(8) % 2), classes=2)
    network = make_problem(task, NetworkChoice("resnet-8"), "quick").network
    network.shared.sample.take_from(torch.rand(8, 3, 8, 8))
    judge = build_discriminator("projection-deep", network, batch_statistics=True, normalize=False)
    y = torch.rand(1, 8, 2, requires_grad=True)
    with network.training_mode(True):
        (own_turn := judge(x, y)).sum().backward()
        assert judge.features[0].weights.grad.abs().sum() > 0
        assert_close(judge.requires_grad_(False)(x, y), own_turn)


def test_the_instance_noise_fades_geometrically_late_in_the_game(monkeypatch):
    blurs, score = [], Projection.score

    def spy(self, features, y):  # unblurred probabilities sum to 1
        blurs.append(float((y.detach().sum(-1) - 1).std() / y.shape[-1] ** 0.5))
        return score(self, features, y)

    monkeypatch.setattr(Projection, "score", spy)
    settings = {"steps": 20, "batch_size": 400, "instance_noise": 0.5, "noise_fade": 100}
    x, y = torch.randn(400, 2), torch.arange(400) % 3
    uqbench.fit(AdversarialHypernet, x, y, settings=settings | {"own-data.select": False})
    assert blurs[:40:2] == approx([0.5] * 15 + [0.05] + [0.005] * 4, rel=0.15)


@pytest.mark.parametrize("make", [lambda: torch.nn.Linear(5, 3), lambda: torch.nn.Conv2d(2, 4, 3)])
def test_the_spectral_norm_and_its_gradient_are_torchs(make):
    def ours(layer):
        return parametrize.register_parametrization(layer, "weight", SpectralNorm(layer.weight))

    found = []
    for normalize in (ours, parametrizations.spectral_norm):
        torch.manual_seed(0)
        layer = normalize(make())
        original = layer.parametrizations.weight.original
        for _ in range(3):
            weight = layer.weight
            (gradient,) = torch.autograd.grad(weight.sin().sum(), original)
            original.data -= 0.3 * gradient
        found.append((weight, gradient))
    assert_close(*found)
