"""Convolutions of few channels with any square kernel and stride, through `direct.c`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.compiled.library import (
    LANES,
    call,
    channels_last,
    new_images,
    traced_backward,
)
from uqbench.backends.flops import count_multiply_adds

_ROWS, _SPAN = LANES // 2, 16  # the kernels work on so many pixels, and channels, at a time


def convolve(h: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int) -> Tensor:
    """As `conv2d`, for outputs in multiples of 16."""
    result: Tensor = _Direct.apply(channels_last(h), weight, bias, stride, padding)
    return result


def arranged(weight: Tensor) -> Tensor:
    """`weight` [outputs, inputs, kernel, kernel] as `forward` takes it."""
    return weight.permute(2, 3, 1, 0).contiguous()


def forward(
    h: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    stride: int,
    padding: int,
    rectifies: bool = False,
) -> Tensor:
    """Without gradients, for an `h` that has its channels last."""
    kernel, _, inputs, outputs = weights.shape
    sizes, padded = _layout(h, outputs, kernel, stride, padding)
    result = new_images(len(h), outputs, *sizes[-3:-1])
    call("direct", "forward", (*sizes, rectifies), h, weights, bias, padded, result)
    count_multiply_adds(result.numel() * inputs * kernel**2)
    return result


def _layout(
    h: Tensor, outputs: int, kernel: int, stride: int, padding: int
) -> tuple[tuple[int, ...], Tensor]:
    """The kernels' `Sizes` but for the last, and zeros for one padded image."""
    images, inputs, height, width = h.shape
    rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
    padded_width = (columns + -columns % _ROWS) * stride + kernel
    padded = h.new_zeros((height + 2 * padding) * padded_width * inputs + _SPAN)
    sizes = images, height, width, inputs, outputs, kernel, stride, padding, rows, columns
    return (*sizes, padded_width), padded


def _widened(tensor: Tensor, multiple: int) -> Tensor:
    spare = -tensor.shape[-1] % multiple
    return functional.pad(tensor, (0, spare)) if spare else tensor


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        ctx.save_for_backward(h, weight, bias)
        ctx.layout = {"stride": stride, "padding": padding}
        return forward(
            h, arranged(weight), bias if bias is None else bias.contiguous(), stride, padding
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, _ = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(functional.conv2d, **ctx.layout)
            return traced_backward(ctx, plain, ctx.saved_tensors, grad)
        (outputs, inputs, kernel, _), grad = weight.shape, channels_last(grad)
        sizes, padded = _layout(h, outputs, kernel, **ctx.layout)
        transposed = _widened(weight.permute(2, 0, 3, 1).flatten(2), _SPAN).contiguous()
        of_inputs = of_weight = None
        if ctx.needs_input_grad[1]:
            total = grad.new_zeros(transposed.mT.shape)
            call("direct", "weight_gradient", (*sizes, 0), h, grad, padded, total)
            total = total[:, : kernel * inputs].unflatten(1, (kernel, inputs))
            of_weight = total.permute(3, 2, 0, 1)
        if ctx.needs_input_grad[0]:
            of_inputs, widened = new_images(*h.shape), channels_last(_widened(grad, _ROWS))
            call("direct", "input_gradient", (*sizes, 0), transposed, widened, padded, of_inputs)
        count_multiply_adds(grad.numel() * weight[0].numel() * sum(ctx.needs_input_grad[:2]))
        of_bias = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return of_inputs, of_weight, of_bias, None, None
