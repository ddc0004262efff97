import pytest
import torch
from support import Called, lenet
from torch import nn
from torch.testing import assert_close

from uqbench import Classification, InputError, LayeredNetwork, NetworkPredictor
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.module import ModuleNetwork


def test_the_papers_network_has_its_21840_weights():
    assert LayeredNetwork("lenet", (1, 28, 28), 10).size == 21_840
    assert LayeredNetwork("lenet-wide", (1, 28, 28), 10).size == 431_080


@pytest.mark.parametrize(("draws", "n"), [(1, 1), (1, 70), (5, 17), (9, 1)])
@pytest.mark.parametrize("mode", ["shared", "paired", "frozen masks", "masks per example"])
def test_outputs_and_gradients_match_torch_modules(draws, n, mode):
    shape = (2, 19, 21)  # odd sides, which pooling crops
    fast = LayeredNetwork("lenet", shape, 10)
    plain = ModuleNetwork(lambda: Called(*lenet(2, 40)), shape, 10)
    assert (fast.shapes, fast.hidden_shapes) == (plain.shapes, plain.hidden_shapes)
    weights = fast.initial_weights(1 if "masks" in mode else draws).double().requires_grad_()
    x = torch.rand(draws if mode == "paired" else 1, n, *shape).double()
    x[..., :9, :] = 0  # a flat background makes ties for pooling to break
    x.requires_grad_()
    rows = 1 if mode == "frozen masks" else n
    masks = [
        2.0 * (torch.rand(draws, rows, *s) < 0.5) for s in fast.hidden_shapes if "masks" in mode
    ]
    ours, theirs = (network.paired(weights, x, masks) for network in (fast, plain))
    assert_close(ours, theirs)
    with torch.no_grad():
        assert_close(fast.paired(weights.detach(), x.detach(), masks), theirs)
    cotangent = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(out, (weights, x), cotangent) for out in (ours, theirs)))


def test_a_predictor_with_many_draws_works_in_blocks_and_keeps_their_order():
    network, x = LayeredNetwork("mlp-4", (2,), 3), torch.randn(5, 2)
    weights, masks = network.initial_weights(250), [torch.rand(250, 1, 4)]
    for own in (weights, weights[:1]):
        predictor = NetworkPredictor(network, own, Classification, masks)
        assert_close(predictor(x).logits, network(own, x, masks))


def test_a_module_network_is_the_module():
    module, x = lenet(), torch.rand(3, 1, 28, 28)
    weights = nn.utils.parameters_to_vector(module.parameters())[None]
    assert_close(ModuleNetwork(lenet, (1, 28, 28), 10)(weights, x)[0], module(x))
    assert_close(LayeredNetwork("lenet", (1, 28, 28), 10)(weights, x)[0], module(x))


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (3, "function that builds"),
        (lambda: nn.Linear(2, 1).requires_grad_(False), "no weights to train"),
        (lambda: [nn.Linear(2, 1)], "not an nn.Module"),
        (lambda: nn.LSTM(2, 1), "one tensor, not a tuple"),
        (lambda: nn.Linear(2), r"cannot be built: TypeError.*test_networks.py, line"),
        (lambda: nn.Linear(3, 1), "fails on inputs"),
        (lambda: nn.Linear(2, 4), r"returns \[4\]"),
    ],
)
def test_unsuitable_modules_are_refused(factory, cause):
    with pytest.raises(InputError, match=cause):
        ModuleNetwork(factory, (2,), 1)


@pytest.mark.parametrize(("name", "size"), [("resnet-8", 77_850), ("resnet-20", 272_282)])
def test_the_resnets_have_their_depth_and_size(name, size):
    network = NetworkChoice(name).build((3, 32, 32), 10, classifies=True)
    layers = [shape for shape in network.shapes if len(shape) == 2 or shape[-2:] == (3, 3)]
    assert (len(layers), network.size) == (int(name.removeprefix("resnet-")), size)


@pytest.mark.parametrize("name", ["lenet", "mlp-5-4", "linear", "resnet-8"])
def test_the_head_on_the_features_gives_the_outputs_and_the_body_gives_the_features(name):
    network, x = NetworkChoice(name).build((1, 16, 16), 3, True), torch.rand(5, 1, 16, 16)
    weights, head, body = network.initial_weights(2), network.head, network.body()
    features, last = network.features(weights, x), head.of(weights)
    assert head.linear
    assert_close(features @ last[..., :-1].mT + last[:, None, :, -1], network(weights, x))
    assert body.size == network.size - 3 * (head.width + 1)
    assert_close(body(weights[:, : body.size], x), features)
