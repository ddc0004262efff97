"""The fast path for plain stacks, against the same module run draw by draw."""

import pytest
import torch
from support import Called
from torch import nn
from torch.testing import assert_close

from uqbench.backends.conventions import Conventions
from uqbench.backends.module import ModuleNetwork, Shared

SHAPE = (2, 11, 12)


def frozen_norm():
    norm = nn.BatchNorm2d(3).requires_grad_(False)
    norm.running_mean += 0.3
    return norm


def twice(layer):
    return layer, nn.Tanh(), layer


STACKS = {
    "odd channels": lambda: [nn.Conv2d(2, 3, (3, 2), padding=(1, 0)), nn.ReLU(), nn.MaxPool2d(2)],
    "pooling first": lambda: [nn.Conv2d(2, 4, 3, bias=False), nn.MaxPool2d(2), nn.ReLU(True)],
    "batchnorm": lambda: [nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)],
    "frozen": lambda: [
        *(nn.Conv2d(2, 3, 3).requires_grad_(False), frozen_norm(), nn.ReLU(), nn.MaxPool2d(2))
    ],
    "dropout": lambda: [
        *(nn.Conv2d(2, 4, 3), nn.Dropout2d(0.3), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.4))
    ],
    "strides and groups": lambda: [
        *(nn.Conv2d(2, 4, 3, 2, groups=2), nn.GELU(), nn.Conv2d(4, 2, 3, padding="same")),
        *(nn.BatchNorm2d(2, affine=False), nn.AvgPool2d(2), nn.Identity()),
    ],
    "nested, in place": lambda: [nn.ELU(inplace=True), nn.Sequential(nn.AdaptiveMaxPool2d(3))],
    "dense": lambda: [nn.Flatten(), nn.LazyLinear(5), nn.BatchNorm1d(5), *twice(nn.Linear(5, 5))],
}


def both_ways(name):
    def factory(kind):
        return lambda: kind(*STACKS[name](), nn.Flatten(), nn.LazyLinear(3), nn.LogSoftmax(1))

    networks = [ModuleNetwork(factory(kind), SHAPE, 3) for kind in (nn.Sequential, Called)]
    assert [bool(network._stack) for network in networks] == [True, False]
    sample = torch.rand(9, *SHAPE)
    for network in networks:
        network.sample_inputs(sample)
    return networks


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_gives_the_outputs_and_gradients_of_its_module(name, monkeypatch):
    monkeypatch.setattr("uqbench.backends.sequential._CPU_VALUES", 2000)  # so that it cuts blocks
    networks = both_ways(name)
    for training, draws, paired, mask_rows in [
        *((False, 3, False, 0), (False, 1, False, 1), (False, 3, True, 1)),
        *((True, 3, True, 0), (True, 1, False, 19)),
    ]:
        weights = (networks[0].initial_weights(draws) + 0.05).requires_grad_()
        x = (torch.rand(3 if paired else 1, 19, *SHAPE) - 0.2).requires_grad_()
        masks = [torch.rand(3, mask_rows, *s) for s in networks[0].hidden_shapes if mask_rows]
        results = []
        for network in networks:
            torch.manual_seed(1)
            with network.training_mode(training):
                outputs = network.paired(weights, x, masks)
            results.append((outputs, torch.autograd.grad(outputs.sin().sum(), (weights, x))))
        assert_close(*results, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["batchnorm", "dropout"])
def test_a_stack_gives_the_features_of_its_module(name):
    fast, called = both_ways(name)
    weights, x = fast.initial_weights(2), torch.rand(3, *SHAPE)
    assert_close(fast.features(weights, x), called.features(weights, x))


def test_a_hook_is_obeyed():
    def factory():
        module = nn.Sequential(nn.Linear(2, 2))
        module[0].register_forward_hook(lambda _, __, outputs: outputs + 100)
        return module

    network = ModuleNetwork(factory, (2,), 2)
    assert network(network.initial_weights(2), torch.zeros(1, 2)).min() > 90


def test_a_checkpoints_dropout_stays_off_in_training():
    module = nn.Sequential(nn.Linear(2, 9), nn.Dropout(), nn.Linear(9, 2))
    network = ModuleNetwork(module, (2,), 2, shared=Shared(conventions=Conventions(trained=True)))
    x = torch.rand(4, 2)
    with network.training_mode(True):
        assert_close(network(network.initial_weights(1).requires_grad_(), x)[0], module.eval()(x))
