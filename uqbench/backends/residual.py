"""Runs the module of `networks/resnet.py` with compiled kernels on a CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench.backends.compiled import batch_norm, direct, winograd
from uqbench.backends.compiled.library import channels_last, library, ordinary
from uqbench.backends.module import ModuleNetwork, Shared
from uqbench.backends.passes import Pass, Statistics

_EPS = 1e-5  # BatchNorm's
_PIXELS = 16384  # predicted at once, so that their activations stay in the cache


class ResidualNetwork(ModuleNetwork):
    built_in = True

    def __init__(
        self,
        name: str,
        module: Callable[..., nn.Module],
        widths: Sequence[int],
        input_shape: Sequence[int],
        outputs: int,
        shared: Shared | None = None,
    ) -> None:
        self._class, self._widths = module, widths
        super().__init__(partial(module, widths), input_shape, outputs, name=name, shared=shared)

    def with_outputs(self, outputs: int) -> ModuleNetwork:
        return ResidualNetwork(
            self.name, self._class, self._widths, self.input_shape, outputs, self.shared
        )

    def _run(
        self,
        weights: Tensor,
        x: Tensor,
        masks: Sequence[Tensor],
        statistics: Statistics | None,
        training: bool,
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        if x.is_cpu and x.ndim == 4:  # torch's own kernels are faster in this layout too
            x = x.to(memory_format=torch.channels_last)
        if not self._compiled(weights, x, *masks):
            return super()._run(weights, x, masks, statistics, training)
        tensors = self.by_name(weights)
        gradients = torch.is_grad_enabled() and any(t.requires_grad for t in (weights, x, *masks))
        if statistics is None:
            features = _on_batch_statistics(tensors, len(self._widths), x, iter(masks))
        elif statistics and not gradients:
            features = _Folded(tensors, statistics, len(self._widths)).features(x, masks)
        else:
            done = _CompiledPass("activations", dict(enumerate(masks)), statistics)
            return self.wrapped.run(tensors, x, done, training), done.features
        outputs = functional.linear(features, tensors["head.weight"], tensors["head.bias"])
        return outputs, lambda: features

    def _compiled(self, weights: Tensor, x: Tensor, *masks: Tensor) -> bool:
        return (
            ordinary(weights, x, *masks)
            and x.ndim == 4
            and x.shape[1] == self.input_shape[0]
            and not any(width % 16 for width in self._widths)
            and not torch.is_autocast_enabled("cpu")
            and all(map(library, ("winograd", "direct", "batch_norm")))
        )


def _on_batch_statistics(
    tensors: dict[str, Tensor], blocks: int, x: Tensor, masks: Iterator[Tensor]
) -> Tensor:
    """`ResNet`'s features in training. Each BatchNorm, sum and ReLU is one pass over memory."""

    def unit(name: str, h: Tensor, stride: int, skip: Tensor | None = None) -> Tensor:
        weight, affine = tensors[f"{name}.0.weight"], f"{name}.1"
        if stride == 1 and weight.shape[0] == weight.shape[1]:
            h = winograd.convolve(h, weight)
        else:
            h = direct.convolve(h, weight, None, stride, 1)
        h = batch_norm.rectified(
            h, tensors[f"{affine}.weight"], tensors[f"{affine}.bias"], skip, _EPS
        )
        mask = next(masks, None)
        return h if mask is None else h * mask

    h = unit("stem", x, 1)
    for name in (f"blocks.{index}" for index in range(blocks)):
        shortcut = tensors.get(f"{name}.shortcut.weight")
        skip = h if shortcut is None else direct.convolve(h, shortcut, None, 2, 0)
        h = unit(f"{name}.second", unit(f"{name}.first", h, 1 if skip is h else 2), 1, skip)
    return h.mean((2, 3))


class _CompiledPass(Pass):
    """For measuring the statistics, and for gradients under them."""

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        keeps_channels = function is torch.conv2d and args[1].shape[0] == args[1].shape[1]
        if keeps_channels and args[3] == (1, 1):
            return winograd.convolve(*args[:2])
        return function(*args, **kwargs)

    def _moments(self, h: Tensor) -> tuple[Tensor, Tensor]:
        return batch_norm.moments(channels_last(h))


class _Folded:
    """`ResNet` without gradients. Each BatchNorm, sum and ReLU is part of a convolution."""

    def __init__(self, tensors: dict[str, Tensor], statistics: Statistics, blocks: int) -> None:
        self._tensors, self._statistics = tensors, iter(statistics)
        self._stem = self._fold("stem", direct.arranged)
        self._blocks = []
        for name in (f"blocks.{index}" for index in range(blocks)):
            shortcut = tensors.get(f"{name}.shortcut.weight")
            first = self._fold(f"{name}.first", (winograd if shortcut is None else direct).arranged)
            second = self._fold(f"{name}.second", winograd.arranged)
            self._blocks.append(
                (first, second, None if shortcut is None else direct.arranged(shortcut))
            )

    def _fold(self, name: str, arranged: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        mean, variance = next(self._statistics)
        scale = self._tensors[f"{name}.1.weight"] * (variance + _EPS).rsqrt()
        weight = self._tensors[f"{name}.0.weight"] * scale[:, None, None, None]
        return arranged(weight), self._tensors[f"{name}.1.bias"] - mean * scale

    def features(self, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        size = max(_PIXELS // x[0, 0].numel(), 1)
        masks = [channels_last(mask).expand(len(x), -1, -1, -1) for mask in masks]
        parts = zip(*(t.split(size) for t in (x, *masks)), strict=True)
        features = x.new_empty(len(x), len(self._blocks[-1][1][1]))
        for (images, *own), result in zip(parts, features.split(size), strict=True):
            torch.mean(self._activations(channels_last(images), iter(own)), (2, 3), out=result)
        return features

    def _activations(self, x: Tensor, masks: Iterator[Tensor]) -> Tensor:
        def masked(h: Tensor) -> Tensor:
            mask = next(masks, None)
            return h if mask is None else h.mul_(mask)

        h = masked(direct.forward(x, *self._stem, 1, 1, rectifies=True))
        for first, second, shortcut in self._blocks:
            if shortcut is None:
                inner, skip = winograd.forward(h, *first, rectifies=True), h
            else:
                inner = direct.forward(h, *first, 2, 1, rectifies=True)
                skip = direct.forward(h, shortcut, None, 2, 0)
            h = masked(winograd.forward(masked(inner), *second, skip, rectifies=True))
        return h
