"""The dropout masks that `mc-dropout` and `test-time-dropout` share."""

import torch
from torch import Tensor

from uqbench import Network


def dropout_masks(network: Network, rate: float, draws: int, examples: int) -> list[Tensor]:
    """A mask for each of the network's `hidden_shapes`, [draws, examples, *shape].

    The rates of the network's own dropout layers are scaled so that the largest is `rate`.
    """
    shapes = network.hidden_shapes
    rates = network.dropout_rates or [1.0] * len(shapes)
    keeps = [1 - rate * own / max(rates) for own in rates]
    return [  # examples last in memory, as the built-in networks lay out their activations
        (torch.rand(draws, *shape, examples).lt_(keep) / keep).movedim(-1, 1)
        for shape, keep in zip(shapes, keeps, strict=True)
    ]
