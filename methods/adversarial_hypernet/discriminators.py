"""Discriminators that tell real pairs (x, y) from those of a generated network.

Each takes inputs x [n, ...] and several groups of outputs y [groups, n, outputs], real and fake,
and returns scores [groups, n]. Whatever depends on x alone is computed once for all groups.
"""

import math
from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from uqbench import Network

from .._shared.hypernetwork import mlp

Design = Literal["paper", "paper-wide", "projection", "projection-deep"]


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
        patches = input.movedim(1, -1).flatten(1, 2).index_select(1, windows.flatten())
        patches = patches.view(len(input), *windows.shape[:2], -1)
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

    @abstractmethod
    def forward(self, x: Tensor, y: Tensor) -> Tensor: ...


class Concatenating(Discriminator):
    """The paper's discriminator for regression: a 64-32-16 network on (x, y)."""

    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__(network, batch_statistics)
        inputs = math.prod(network.input_shape) + self.condition_size
        self.layers = mlp([inputs, 64, 32, 16, 1], nn.ReLU)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        pairs = torch.cat([x.flatten(1).expand(len(y), -1, -1), self.condition(y)], -1)
        scores: Tensor = self.layers(pairs)
        return scores[..., 0]


class DynamicBias(Discriminator):
    """The paper's discriminator for images: y sets the bias of the second convolution."""

    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__(network, batch_statistics)
        self.stem = _strided_convolutions(network.input_shape[0])
        self.bias = nn.Linear(self.condition_size, 32)
        self.head = nn.Sequential(
            _leaky(),
            nn.Conv2d(32, 32, 3, padding=1),
            _leaky(),
            nn.Conv2d(32, 32, 3, padding=1),
            _leaky(),
            nn.Flatten(),
            nn.Linear(_size_after(self.stem, network.input_shape), 1),
        )

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        h = self.stem(_channels_last(x)) + self.bias(self.condition(y))[..., None, None]
        scores: Tensor = self.head(_channels_last(h.flatten(0, 1)))
        return scores.view(y.shape[:2])


class WideDynamicBias(Discriminator):
    """The same kind, with the room and the gain that it needs in order to tell digits apart.

    Spectral norm caps the gain of every layer, so the image and the bias are scaled up.
    """

    GAIN, SMALLEST_SIDE = 4, 25

    @classmethod
    def fits(cls, network: Network) -> bool:
        """Whether the network's images are large enough for these unpadded convolutions."""
        return min(network.input_shape[1:]) >= cls.SMALLEST_SIDE

    def __init__(self, network: Network, batch_statistics: bool) -> None:
        super().__init__(network, batch_statistics)
        self.stem = nn.Sequential(
            nn.Conv2d(network.input_shape[0], 16, 5, 2), _leaky(), PatchConvolution(16, 128, 5, 2)
        )
        self.bias = nn.Linear(self.condition_size, 128)
        head = nn.Sequential(
            *(_leaky(), PatchConvolution(128, 64, 3), _leaky(), PatchConvolution(64, 64, 2)),
            *(_leaky(), nn.Flatten()),
        )
        size = _size_after(nn.Sequential(self.stem, head), network.input_shape)
        self.head = head.append(nn.Linear(size, 1))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        bias = self.GAIN * self.bias(self.condition(y))[..., None, None]
        h = self.stem(_channels_last(self.GAIN * x)) + bias
        scores: Tensor = self.head(_channels_last(h.flatten(0, 1)))
        return scores.view(y.shape[:2])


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
        """What reads x, and the number of its outputs."""
        shape = network.input_shape
        if len(shape) == 3:
            stem = nn.Sequential(_strided_convolutions(shape[0]), _leaky(), nn.Flatten())
        else:
            stem = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 128), _leaky())
        return stem, _size_after(stem, shape)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        h = self.features(_channels_last(x) if x.ndim == 4 else x)
        scores: Tensor = (y * self.project(h)).sum(-1)
        scores += self.head(h + self.embed(self.condition(y)))[..., 0]
        return scores


class DeepProjection(Projection):
    """Its h(x) starts with the main network's architecture, so it can learn what that could.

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


def _strided_convolutions(channels: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, 16, 4, 2, 1), _leaky(), nn.Conv2d(16, 32, 4, 2, 1))


def build_discriminator(
    design: Design, network: Network, *, batch_statistics: bool, normalize: bool
) -> Discriminator:
    """The discriminator of that design for the network's inputs, spectrally normalised or not."""
    for_images = WideDynamicBias if design == "paper-wide" else DynamicBias
    papers = for_images if len(network.input_shape) == 3 else Concatenating
    projections = {"projection": Projection, "projection-deep": DeepProjection}
    discriminator = projections.get(design, papers)(network, batch_statistics)
    if normalize:
        for layer in list(discriminator.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d):
                spectral_norm(layer)
    return discriminator
