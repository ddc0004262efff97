"""`Network.module()`, and the built-in method that changes one."""

import pytest
import torch
from support import NETWORKS, problem_and_rows
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import uqbench
from uqbench.backends.choice import NetworkChoice
from uqbench.methods.batch_ensemble import BatchEnsemble
from uqbench.model.state import build


@pytest.mark.parametrize(
    ("name", "shape"), [("lenet", (1, 28, 28)), ("mlp-5-4", (3,)), ("mlp-5", (1, 4, 4))]
)
def test_a_built_in_networks_module_is_that_network(name, shape):
    network, x = NetworkChoice(name).build(shape, 3, True), torch.rand(4, *shape)
    module = network.module()
    weights = nn.utils.parameters_to_vector(module.parameters())[None]
    assert_close(module(x), network(weights, x)[0])
    assert not torch.equal(*(next(m.parameters()) for m in (module, network.module())))


def test_each_member_is_the_network_with_its_full_weights():
    problem, rows = problem_and_rows("classification")
    method = build(BatchEnsemble, problem, {"members": 3})
    for factors in method.factors:
        nn.init.normal_(factors.bias)
    logits = method.sample(1)(rows.x).logits
    for member in range(3):
        h, factors = rows.x, iter(method.factors)
        for layer in problem.network.module():
            if not isinstance(layer, nn.Linear | nn.Conv2d):
                h = layer(h)
                continue
            own = next(factors)
            shared = [m for m in method.module if hasattr(m, "weight")][
                [*method.factors].index(own)
            ]
            r, s, bias = own.r[member], own.s[member], own.bias[member]
            is_dense = isinstance(layer, nn.Linear)
            weight = shared.weight * (s.outer(r) if is_dense else s.outer(r)[..., None, None])
            h = (functional.linear if is_dense else functional.conv2d)(
                h, weight, s * shared.bias + bias
            )
        assert_close(logits[member], h, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("network", ["lenet", "resnet-8", NETWORKS["Residual"]])
def test_it_learns_saves_and_can_be_attacked(network):
    y = torch.arange(48) % 2
    x = (torch.rand(48, 1, 16, 16) + y.view(-1, 1, 1, 1)) / 2
    settings = {"steps": 80, "batch_size": 8, "own-data.select": False}
    model = uqbench.fit("batch-ensemble", x, y, network=network, settings=settings)
    result = model.predict(x)
    assert (result.draws, uqbench.metrics.accuracy(result.mean, y)) == (4, 1)
    assert result.mutual_information.min() > 0
    stored = sum(tensor.numel() for tensor in model.method.parameters())
    assert stored < 1.5 * model.method.problem.network.size
    model.save("model")
    loaded = uqbench.load("model", network=None if isinstance(network, str) else network)
    assert_close(loaded.predict(x).mean, result.mean)
    attacked = uqbench.attacks.pgd(loaded.sample, 4, x, y, 0.5, steps=5)
    assert uqbench.metrics.accuracy(loaded.predict(attacked).mean, y) < 0.5


def test_a_module_with_one_flat_logit_is_called_like_any_other():
    def network():
        return nn.Sequential(nn.Linear(2, 6), nn.ReLU(), nn.Linear(6, 1), nn.Flatten(0))

    x = torch.randn(60, 2)
    settings = {"steps": 100, "own-data.select": False}
    model = uqbench.fit("batch-ensemble", x, x[:, 0] > 0, network=network, settings=settings)
    assert model.predict([[3.0, 0], [-3, 0]]).mean.argmax(1).tolist() == [1, 0]
