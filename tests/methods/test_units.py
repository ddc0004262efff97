"""Post-hoc methods on a regression checkpoint give the same answer in any units."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import uqbench

METHODS = [
    ("swag", {"sgd_steps": 30, "step_size": 0.01}),
    ("epinet", {"steps": 20, "prior_scale": 0.3}),
    ("laplace", {}),
    ("laplace", {"weights": "all"}),
]


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_the_units_of_inputs_and_targets_change_nothing(method, settings):
    module, x = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 2)), torch.randn(120, 3)
    y = module(x).detach() + 0.05 * torch.randn(120, 2)

    def spread(of_x, of_y, offset):
        own = copy.deepcopy(module)
        own[0].weight.data /= of_x
        own[2].weight.data *= of_y[:, None]
        own[2].bias.data = own[2].bias.data * of_y + offset
        a, b = x * of_x, y * of_y + offset
        model = uqbench.fit(
            method,
            *(a[:80], b[:80]),
            network=lambda: copy.deepcopy(own),
            base="pretrained",
            validation=(a[80:], b[80:]),
            settings=settings,
        )
        torch.manual_seed(0)
        return model.predict(2 * a[:20], draws=1000).spread_std.mean(0) / of_y

    plain, other = spread(1, torch.ones(2), 0), spread(300, torch.tensor([1e5, 0.01]), 0.5)
    assert_close(other, plain, rtol=0.1, atol=0)
