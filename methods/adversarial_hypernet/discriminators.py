"""Discriminators that tell real pairs (x, y) from those of a generated network.

Each takes inputs x [n, ...] and several groups of outputs y [groups, n, outputs], real and fake,
and returns scores [groups, n]. `encode` computes what depends on x alone, once for all groups.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrize import register_parametrization

from uqbench import Network

from .._shared.hypernetwork import mlp
from .spectral_norm import SpectralNorm

Design = Literal["paper", "paper-lean", "paper-wide", "projection", "projection-deep"]


def _leaky() -> nn.Module:
    return nn.LeakyReLU(0.2)


def _channels_last(images: Tensor) -> Tensor:
    """The layout in which convolutions need not rearrange their inputs and outputs."""
    return images.to(memory_format=torch.channels_last)


def _size_after(module: nn.Module, shape: tuple[int, ...]) -> int:
    return int(module(torch.zeros(1, *shape)).numel())


class PatchConvolution(nn.Conv2d):
    """An unpadded convolution as one matrix product, whose gradient is faster on tiny images."""

    def forward(self, input: Tensor) -> Tensor:
        (height, width), side, stride = input.shape[2:], self.kernel_size[0], self.stride[0]
        pixels = torch.arange(height * width, device=input.device).view(height, width)
        windows = pixels.unfold(0, side, stride).unfold(1, side, stride)
        patches = input.movedim(1, -1).flatten(1, 2)
        if not height == width == side:  # otherwise the image is the only patch
            patches = patches.index_select(1, windows.flatten())
        patches = patches.reshape(len(input), *windows.shape[:2], -1)
        weight = self.weight.movedim(1, -1).flatten(1)
        return functional.linear(patches, weight, self.bias).movedim(-1, 1)


class Discriminator(nn.Module, ABC):
    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__()
        self.batch_statistics = batch_statistics
        self.condition_size = network.outputs * (2 if batch_statistics else 1)

    def condition(self, y: Tensor) -> Tensor:
        """y, followed by its group's mean over the batch if batch statistics are on."""
        if not self.batch_statistics:
            return y
        return torch.cat([y, y.mean(1, keepdim=True).expand_as(y)], -1)

    def encode(self, x: Tensor) -> Tensor:
        return x

    @abstractmethod
    def score(self, features: Tensor, y: Tensor) -> Tensor: ...

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.score(self.encode(x), y)


class Concatenating(Discriminator):
    """The paper's discriminator for regression: a 64-32-16 network on (x, y)."""

    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__(network, batch_statistics)
        inputs = math.prod(network.input_shape) + self.condition_size
        self.layers = mlp([inputs, 64, 32, 16, 1], nn.ReLU)

    def score(self, features: Tensor, y: Tensor) -> Tensor:
        pairs = torch.cat([features.flatten(1).expand(len(y), -1, -1), self.condition(y)], -1)
        scores: Tensor = self.layers(pairs)
        return scores[..., 0]


@dataclass(frozen=True)
class Layout:
    """What the paper leaves open about its discriminator for images."""

    convolutions: tuple[tuple[int, int, int, int], ...]
    """The channels, kernel size, stride and padding of each of the four."""
    smallest_side: int
    gains: tuple[float, float, float] = (1, 1, 1)
    """Factors on the image, the dynamic bias and the score; spectral norm caps every other gain."""
    centers: bool = False
    """Whether the batch's mean pixel is subtracted first."""


LAYOUTS = {
    "paper": Layout(((16, 4, 2, 1), (32, 4, 2, 1), (32, 3, 1, 1), (32, 3, 1, 1)), 4),
    "paper-lean": Layout(
        ((16, 7, 3, 0), (128, 6, 2, 0), (128, 2, 1, 0), (64, 1, 1, 0)), 28, (8, 2, 2), centers=True
    ),
    "paper-wide": Layout(
        ((16, 5, 2, 0), (128, 5, 2, 0), (64, 3, 1, 0), (64, 2, 1, 0)), 25, (4, 4, 1)
    ),
}


class DynamicBias(Discriminator):
    """The paper's discriminator for images: y sets the bias of the second of four convolutions."""

    def __init__(self, network: Network, batch_statistics: bool, layout: Layout) -> None:
        super().__init__(network, batch_statistics)
        self.centers = layout.centers
        self.image_gain, self.bias_gain, self.score_gain = layout.gains
        first, second, third, fourth = layout.convolutions
        self.stem = nn.Sequential(
            nn.Conv2d(network.input_shape[0], *first), _leaky(), _convolution(first[0], *second)
        )
        self.bias = nn.Linear(self.condition_size, second[0])
        head = nn.Sequential(
            *(_leaky(), _convolution(second[0], *third), _leaky(), _convolution(third[0], *fourth)),
            *(_leaky(), nn.Flatten()),
        )
        size = _size_after(nn.Sequential(self.stem, head), network.input_shape)
        self.head = head.append(nn.Linear(size, 1))

    def encode(self, x: Tensor) -> Tensor:
        x = x - x.mean() if self.centers else x
        features: Tensor = self.stem(_channels_last(self.image_gain * x))
        return features

    def score(self, features: Tensor, y: Tensor) -> Tensor:
        bias = self.bias_gain * self.bias(self.condition(y))
        h = features.movedim(1, -1) + bias[:, :, None, None]  # channels last, as they lie in memory
        scores: Tensor = self.head(h.flatten(0, 1).movedim(-1, 1))
        return self.score_gain * scores.view(y.shape[:2])


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> nn.Conv2d:
    return (nn.Conv2d if padding else PatchConvolution)(inputs, outputs, kernel, stride, padding)


class Projection(Discriminator):
    """Miyato and Koyama (2018): y · V h(x), plus a dense head on h(x) and y."""

    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__(network, batch_statistics)
        stem, width = self.stem(network)
        self.features = nn.Sequential(stem, nn.Linear(width, 128), _leaky())
        self.project = nn.Linear(128, network.outputs, bias=False)
        self.embed = nn.Linear(self.condition_size, 128)
        self.head = nn.Sequential(_leaky(), nn.Linear(128, 1))

    def stem(self, network: Network) -> tuple[nn.Module, int]:
        """The module that encodes x, and its number of outputs."""
        shape = network.input_shape
        if len(shape) == 3:
            first, second = nn.Conv2d(shape[0], 16, 4, 2, 1), nn.Conv2d(16, 32, 4, 2, 1)
            stem = nn.Sequential(first, _leaky(), second, _leaky(), nn.Flatten())
        else:
            stem = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 128), _leaky())
        return stem, _size_after(stem, shape)

    def encode(self, x: Tensor) -> Tensor:
        features: Tensor = self.features(_channels_last(x) if x.ndim == 4 else x)
        return features

    def score(self, features: Tensor, y: Tensor) -> Tensor:
        scores: Tensor = (y * self.project(features)).sum(-1)
        scores += self.head(features + self.embed(self.condition(y)))[..., 0]
        return scores


class DeepProjection(Projection):
    """A projection discriminator whose h(x) starts with the main network's architecture.

    Real and generated pairs share their x, so that part needs no spectral norm.
    """

    def stem(self, network: Network) -> tuple[nn.Module, int]:
        return _Features(body := network.body()), body.outputs


class _Features(nn.Module):
    def __init__(self, body: Network) -> None:
        super().__init__()
        self.body, self.weights = body, nn.Parameter(body.initial_weights(1))

    def forward(self, x: Tensor) -> Tensor:
        if self.weights.requires_grad:
            return self.body(self.weights, x)[0]
        # In G's turn too it must be a training pass, which takes weights that need a gradient.
        return self.body(self.weights.detach().requires_grad_(), x)[0].detach()


def build_discriminator(
    design: Design, network: Network, *, batch_statistics: bool, normalize: bool, gain: bool = True
) -> Discriminator:
    """The discriminator of that design for the network's inputs, spectrally normalised or not."""
    discriminator: Discriminator
    if design == "projection":
        discriminator = Projection(network, batch_statistics)
    elif design == "projection-deep":
        discriminator = DeepProjection(network, batch_statistics)
    elif len(network.input_shape) == 3:
        layout = LAYOUTS[design]
        layout = layout if gain else replace(layout, gains=(1, 1, 1), centers=False)
        discriminator = DynamicBias(network, batch_statistics, layout)
    else:
        discriminator = Concatenating(network, batch_statistics)
    if normalize:
        for layer in list(discriminator.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d):
                register_parametrization(layer, "weight", SpectralNorm(layer.weight))
    return discriminator
