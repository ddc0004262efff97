"""The generator: each of its modes is a centre, moved by a ReLU network of z ~ N(0, I)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from uqbench import Network


class Generator(nn.Module):
    """Weights are (centre + offset(z)) / sqrt(fan-in), so that one learning rate suits all layers.

    `widths` are those of z and of the hidden layers, and the offsets start with a size of `std`.
    """

    scale: Tensor

    def __init__(self, network: Network, modes: int, widths: Sequence[int], std: float) -> None:
        super().__init__()
        self.register_buffer("scale", network.fan_in().rsqrt(), persistent=False)
        self.centre = nn.Parameter(network.initial_weights(modes)[:, None] / self.scale)
        *hidden, last = (
            torch.randn(modes, inputs, outputs) * math.sqrt((2 if layer else 1) / inputs)
            for layer, (inputs, outputs) in enumerate(pairwise([*widths, network.size]))
        )
        self.hidden, self.last = nn.ParameterList(hidden), nn.Parameter(std * last)
        self.biases = nn.ParameterList(torch.zeros(modes, 1, width) for width in widths[1:])
        self.latent = widths[0]

    def forward(self, draws: int) -> Tensor:
        """Sample `draws` weight vectors from each mode, [modes, draws, K]."""
        h = torch.randn(len(self.centre), draws, self.latent)
        for weight, bias in zip(self.hidden, self.biases, strict=True):
            h = torch.baddbmm(bias, h, weight).relu()
        return torch.baddbmm(self.centre, h, self.last) * self.scale

    @torch.no_grad()
    def start_at(self, weights: Tensor) -> None:
        """Centre each mode on one of `weights` [draws, K]."""
        self.centre[:, 0] = weights[torch.arange(len(self.centre)) % len(weights)] / self.scale
