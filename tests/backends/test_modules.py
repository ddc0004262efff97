"""Users' modules, against what torch itself computes with them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import NETWORKS, PAPER_METHODS
from torch import nn
from torch.nn import functional
from torch.nn.utils import vector_to_parameters
from torch.testing import assert_close

import uqbench
from uqbench import InputError
from uqbench.backends.module import ModuleNetwork

FEW = {"steps": 3}


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, h):
        return self.function(h)


def stack(*layers):
    """A factory. Each layer is a module's class with its arguments, or a plain function."""
    return lambda: nn.Sequential(*(Apply(v) if callable(v) else v[0](*v[1:]) for v in layers))


@pytest.fixture
def blobs():
    y = torch.arange(120) % 2
    return torch.randn(120, 2) + 4 * y[:, None], y


def accuracy(model, x, y):
    return uqbench.metrics.accuracy(model.predict(x, 10).mean, y)


def test_a_draw_that_moves_the_weights_gets_statistics_of_its_own():
    factory = stack((nn.Linear, 1, 1, False), (nn.BatchNorm1d, 1, 0.0, 0.1, False))
    network = ModuleNetwork(factory, (1,), 1)
    network.shared.sample.take_from(torch.tensor([[1.0], [3.0]]))
    outputs = network(torch.tensor([[1.0], [2.0]]), torch.tensor([[3.0]]))
    assert outputs.flatten().tolist() == [1, 1]  # the first draw's statistics would give 4


def test_batchnorm_trains_and_predicts_as_in_torch():
    train, x = torch.rand(40, 1, 16, 16), torch.rand(5, 1, 16, 16)
    network = ModuleNetwork(NETWORKS["Residual"], (1, 16, 16), 3)
    network.shared.sample.take_from(train)
    weights = network.initial_weights(2) + 0.1 * torch.randn(2, network.size)
    for draw, predicted in zip(weights, network(weights, x), strict=True):
        vector_to_parameters(draw, (module := NETWORKS["Residual"](3)).parameters())
        with network.training_mode(True):
            assert_close(network(draw[None].requires_grad_(), x)[0], module(x))
        # In training mode, torch gives the sample the outputs that its own statistics do.
        assert_close(network(draw[None], train)[0], module(train), atol=1e-4, rtol=0)
        assert_close(network(draw[None], x[3:4])[0], predicted[3:4])


@pytest.mark.parametrize("name", [*PAPER_METHODS, "swag", "laplace", "ivon", "sngp", "evidential"])
def test_on_a_residual_network_no_prediction_depends_on_its_batch(name):
    x, y = torch.rand(12, 1, 12, 12), torch.arange(12) % 3
    settings = FEW | {"swag": {"sgd_steps": 3}, "deep-ensemble": {"members": 2}}.get(name, {})
    uqbench.fit(name, x, y, network=NETWORKS["Residual"], settings=settings).save("model")
    predictor = uqbench.load("model", network=NETWORKS["Residual"]).sample(2)
    assert_close(predictor(x[7:8]).logits, predictor(x).logits[:, 7:8])


def test_a_frozen_batchnorm_keeps_the_statistics_that_it_came_with():
    def factory():
        norm = nn.BatchNorm1d(2).requires_grad_(False)
        norm.running_mean += 5
        return nn.Sequential(norm, nn.Linear(2, 1))

    network, module, x = ModuleNetwork(factory, (2,), 1), factory().eval(), torch.randn(4, 2)
    weights = nn.utils.parameters_to_vector(module[1].parameters())[None]
    with network.training_mode(True):
        assert_close(network(weights, x)[0], module(x))


@pytest.mark.parametrize("norm", [nn.utils.parametrizations.spectral_norm, nn.utils.spectral_norm])
def test_a_spectral_norm_follows_each_draws_weights(norm):
    network = ModuleNetwork(lambda: norm(nn.Linear(5, 3, bias=False)), (5,), 3)
    weights = torch.randn(20, 15)
    matrices = network(weights, torch.eye(5))
    assert torch.linalg.matrix_norm(matrices, 2).median() == pytest.approx(1, abs=1e-3)
    assert (matrices.mT.flatten(1).sign() == weights.sign()).all()
    assert torch.equal(network(weights, torch.eye(5)), matrices)


def test_own_dropout_is_on_only_in_training_passes():
    network = ModuleNetwork(stack((nn.Linear, 2, 50), (nn.Dropout,), (nn.Linear, 50, 1)), (2,), 1)
    weights, x = network.initial_weights(1).requires_grad_(), torch.randn(3, 2)
    with network.training_mode(True):
        assert not torch.equal(network(weights, x), network(weights, x))
        assert torch.equal(network(weights.detach(), x), network(weights.detach(), x))
    assert torch.equal(network(weights, x), network(weights, x))


def test_the_training_mode_of_a_body_is_that_of_its_network():
    network = ModuleNetwork(stack((nn.Linear, 2, 50), (nn.Dropout,), (nn.Linear, 50, 1)), (2,), 1)
    body, x = network.body(), torch.randn(3, 2)
    weights = body.initial_weights(1).requires_grad_()
    with network.training_mode(True), body.training_mode(False):
        assert torch.equal(body(weights, x), body(weights, x))


def test_mc_dropout_takes_over_a_networks_own_layers_and_rates():
    factory = stack(
        *((nn.Conv2d, 1, 40, 3), (nn.ReLU,), (nn.Dropout2d, 0.1), (nn.Flatten,)),
        *((nn.Dropout, 0.4), (nn.Linear, 160, 2)),
    )
    x, y = torch.rand(6, 1, 4, 4), torch.arange(6) % 2
    masks = uqbench.fit("mc-dropout", x, y, network=factory, settings=FEW).sample(500).masks
    assert [mask.shape[2:] for mask in masks] == [(40, 1, 1), (160,)]
    assert [(mask == 0).float().mean() for mask in masks] == pytest.approx([0.1, 0.4], abs=0.01)


def test_masks_follow_functional_activations_but_not_those_of_weights():
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.hidden = nn.Parameter(torch.zeros(3, 1)), nn.Linear(2, 3)

        def forward(self, x):
            return functional.gelu(self.hidden(x)) @ self.gate.sigmoid()

    network = ModuleNetwork(Gated, (2,), 1)
    assert network.hidden_shapes == [(3,)]
    assert not network(network.initial_weights(1), torch.randn(3, 2), [torch.zeros(2, 1, 3)]).any()


@pytest.mark.parametrize("name", ["map", "deep-ensemble", "mnf", "laplace", "ivon"])
@pytest.mark.parametrize("cast", [False, True], ids=["integers", "casts for itself"])
def test_an_embedding_gets_its_indices(name, cast):
    tokens = torch.randint(7, (100, 1))
    layers = [torch.Tensor.long] * cast + [(nn.Embedding, 7, 8), (nn.Flatten,), (nn.Linear, 8, 2)]
    settings = {
        "steps": 60,
        "learning_rate": 1 if name == "ivon" else 0.1,
        "own-data.select": False,
    }
    settings |= {"members": 2} if name == "deep-ensemble" else {}
    model = uqbench.fit(name, tokens, tokens[:, 0] % 2, network=stack(*layers), settings=settings)
    assert accuracy(model, tokens, tokens[:, 0] % 2) == 1


def test_indices_outside_the_table_are_refused_and_own_data_can_keep_them(cli):
    factory = stack((nn.Embedding, 7, 4), (nn.Flatten,), (nn.Linear, 4, 2))
    with pytest.raises(InputError, match="from 0 to 9"):
        uqbench.fit("map", torch.arange(10), torch.arange(10) % 2, network=factory)
    np.savez("tokens.npz", x=np.arange(70) % 7, y=np.arange(70) % 7 % 2)
    Path("net.py").write_text(
        "from torch.nn import *\nnet = lambda: Sequential(Embedding(7, 2), Flatten())"
    )
    run = ["run", "--data=tokens.npz", "--network=net.py:net", "--methods=map", "--dry-run"]
    assert cli(*run).refused("own-data.centre=false")
    assert cli(*run, "--set=own-data.centre=false").status == 0


@pytest.mark.parametrize("name", ["map", "laplace", "sngp"])
@pytest.mark.parametrize("flat", [False, True])
def test_one_logit_is_the_log_odds_of_the_second_class(blobs, name, flat):
    factory = stack((nn.Linear, 2, 8), (nn.Tanh,), (nn.Linear, 8, 1), *[lambda h: h[:, 0]] * flat)
    model = uqbench.fit(name, *blobs, network=factory, settings={"steps": 50})
    assert accuracy(model, *blobs) > 0.95
    if name != "sngp":  # which brings a head of its own
        assert not model.sample(3)(blobs[0]).logits[..., 0].any()


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ((nn.Softmax, 1), "must return logits"),
        ((nn.Sigmoid,), "must return logits"),
        (lambda h: h.exp() / h.exp().sum(1, keepdim=True), "must return logits"),
        (functional.dropout, "training=self.training"),
        (lambda h: h[..., None].squeeze(), "squeeze"),
        (lambda h: h - h.mean(0), "rest of its batch"),
    ],
)
def test_a_module_that_would_give_wrong_numbers_is_refused(blobs, layer, cause):
    with pytest.raises(InputError, match=cause):
        uqbench.fit("map", *blobs, network=stack((nn.Linear, 2, 2), layer))


@pytest.mark.parametrize("last", [torch.relu, functional.softplus, torch.tanh])
def test_a_regressor_with_bounded_outputs_is_refused_but_not_one_with_small_ones(blobs, last):
    x, y = blobs[0], blobs[0][:, 0]
    with pytest.raises(InputError, match="bounded"):
        uqbench.fit("map", x, y, network=stack((nn.Linear, 2, 1), last))
    small = stack((nn.Linear, 2, 200), last, (nn.Linear, 200, 1), lambda h: 0.5 + h / 10)
    uqbench.fit("map", x, y, network=small, settings=FEW)


def test_a_log_softmax_a_lazy_layer_and_a_zero_head_are_fine(blobs):
    def factory():
        head = nn.Linear(4, 2)
        nn.init.zeros_(head.weight), nn.init.zeros_(head.bias)
        return nn.Sequential(nn.LazyLinear(4), head, nn.LogSoftmax(1))

    model = uqbench.fit("laplace", *blobs, network=factory, settings={"steps": 80})
    assert model.method.network.head.linear
    assert accuracy(model, *blobs) > 0.95


@pytest.mark.parametrize("how", ["loads", "seeds", "draws"])
def test_members_that_start_alike_get_a_warning(blobs, how):
    saved = nn.Linear(2, 2).state_dict()

    def factory():
        if how == "seeds":
            torch.manual_seed(0)
        module = nn.Linear(2, 2)
        module.load_state_dict(saved if how == "loads" else module.state_dict())
        return module

    a, b = (
        uqbench.fit("deep-ensemble", *blobs, network=factory, settings=FEW, seed=s) for s in (0, 1)
    )
    assert any("start alike" in warning for warning in a.journal.warnings) == (how != "draws")
    assert not torch.equal(a.method.weights, b.method.weights)


def test_another_frozen_backbone_is_refused_but_not_one_that_rounds_differently(blobs):
    start = torch.randn(8, 2)

    def with_backbone(weight):
        def factory():
            backbone = nn.Linear(2, 8, bias=False).requires_grad_(False)
            backbone.weight.copy_(weight)
            return nn.Sequential(backbone, nn.Linear(8, 2))

        return factory

    uqbench.fit("map", *blobs, network=with_backbone(start), settings=FEW).save("model")
    uqbench.load("model", network=with_backbone(start.nextafter(2 * start)))
    for other in (start.flip(0), start + 0.001 * torch.randn(8, 2)):
        with pytest.raises(InputError, match="frozen weights"):
            uqbench.load("model", network=with_backbone(other))
