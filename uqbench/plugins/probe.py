"""Identifies a user's network by what it computes."""

from contextlib import suppress

import torch
from torch import Tensor

from uqbench.backends.factory import digest, seeded
from uqbench.base.network import Network
from uqbench.base.task import Rows
from uqbench.errors import Unsupported
from uqbench.model.seeding import isolated

_ROWS = 16


def probe_digest(network: Network, x: Tensor) -> str:
    """A digest of the network's seeded initial weights, and of its outputs on seeded inputs.

    The inputs are some rows of `x` and some noise. The second draw's weights are perturbed, so
    that a layer that starts at zero hides nothing.
    """
    with isolated(0), seeded(0):
        inputs = Rows(x[torch.randperm(len(x))[:_ROWS]]).to("cpu").x
        if not network.takes_indices:
            inputs = torch.cat([inputs, torch.randn_like(inputs)])
        start = network.initial_weights(1) if network.size else torch.zeros(1, 0)
        weights = torch.cat([start, start + 0.05 * torch.randn_like(start)])
        network.sample_inputs(inputs)
        with torch.no_grad():
            outputs = {"weights": start, "evaluation": network(weights, inputs)}
        # A network that cannot be trained fails in its fit, for the methods that train it.
        with suppress(RuntimeError, Unsupported), network.training_mode(True):
            outputs["training"] = network(weights.requires_grad_(), inputs)
    return digest(outputs)
