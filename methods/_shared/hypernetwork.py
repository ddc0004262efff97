"""A network that turns noise into another network's weights."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

MOST_BYTES = 256 << 20
"""The size limit of a dense output layer. With gradients and Adam, training needs four times it."""


def too_large(outputs: int, inputs: int) -> bool:
    return 4 * outputs * inputs > MOST_BYTES


def mlp(widths: Sequence[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    """Dense layers of the given widths, with an activation between each two."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


@torch.no_grad()
def calibrate(generator: nn.Sequential, mean: Tensor, std: Tensor) -> None:
    """Start a generator's outputs around `mean`, with a root mean square distance of `std`."""
    first, last = generator[0], generator[-1]
    assert isinstance(first, nn.Linear)
    assert isinstance(last, nn.Linear)
    features = generator[:-1](torch.randn(1024, first.in_features))
    last.weight.normal_().mul_(std[:, None] / features.square().sum(1).mean().sqrt())
    last.bias.copy_(mean)
