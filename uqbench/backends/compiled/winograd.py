"""The 3x3 convolutions that keep an image's size, through `winograd.c`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.compiled.library import call, channels_last, new_images, traced_backward
from uqbench.backends.flops import count_multiply_adds

_G = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # 24 times over
_ROWS = torch.tensor(_G, dtype=torch.float32, device="cpu")
_FILTER = torch.kron(_ROWS, _ROWS) / 24**2
_PLACES, _TILES = 36, 16


def convolve(h: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `conv2d` with a padding of 1, for channels in multiples of 16."""
    result: Tensor = _Winograd.apply(channels_last(h), weight, bias)
    return result


def arranged(weight: Tensor) -> Tensor:
    """`weight` [outputs, inputs, 3, 3] as `forward` takes it."""
    by_place = _FILTER @ weight.flatten(2).permute(2, 1, 0).flatten(1)
    return by_place.view(_PLACES, weight.shape[1], -1)


def forward(
    h: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    skip: Tensor | None = None,
    rectifies: bool = False,
) -> Tensor:
    """Without gradients, for an `h` and a `skip` that have their channels last."""
    result = new_images(len(h), weights.shape[2], *h.shape[2:])
    given = h, weights, bias, skip, _scratch(weights), result
    call("winograd", "forward", _sizes(h, weights, rectifies), *given)
    count_multiply_adds(9 * h.numel() * weights.shape[2])
    return result


def _sizes(h: Tensor, weights: Tensor, rectifies: bool = False) -> tuple[int, ...]:
    return len(h), *h.shape[2:], *weights.shape[1:], rectifies


def _scratch(weights: Tensor) -> Tensor:
    return weights.new_empty(_PLACES * _TILES * (weights.shape[1] + weights.shape[2] + 2))


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(h, weight, bias, weights := arranged(weight))
        return forward(h, weights, bias if bias is None else bias.contiguous())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, bias, weights = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(functional.conv2d, padding=1)
            return traced_backward(ctx, plain, (h, weight, bias), grad)
        of_inputs = new_images(*h.shape).zero_() if ctx.needs_input_grad[0] else None
        of_weight = torch.zeros_like(weights) if ctx.needs_input_grad[1] else None
        given = h, weights.mT.contiguous(), channels_last(grad), _scratch(weights)
        call("winograd", "backward", _sizes(h, weights), *given, of_inputs, of_weight)
        count_multiply_adds(9 * h.numel() * len(weight) * sum(ctx.needs_input_grad[:2]))
        if of_weight is not None:  # back through `arranged`
            by_place = (_FILTER.T @ of_weight.flatten(1)).view(3, 3, *weights.shape[1:])
            of_weight = by_place.permute(3, 2, 0, 1)
        return of_inputs, of_weight, grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
