"""The other convolutions of the built-in ResNets, through `direct.c`."""

from typing import Any

import torch
from torch import Tensor

from uqbench.backends.compiled.library import LANES, call
from uqbench.backends.flops import count_multiply_adds


def convolve(h: Tensor, weight: Tensor, stride: int) -> Tensor:
    """As `conv2d` with "same" padding, for outputs in multiples of 16."""
    result: Tensor = _Direct.apply(h.movedim(1, -1).contiguous(), weight, stride)
    return result.movedim(-1, 1)


def arranged(weight: Tensor) -> Tensor:
    """`weight` [outputs, inputs, kernel, kernel] as `forward` takes it."""
    return weight.permute(2, 3, 1, 0).contiguous()


def forward(pixels: Tensor, weights: Tensor, stride: int, bias: Tensor | None = None) -> Tensor:
    """Convolve `pixels` [n, height, width, inputs]. A `bias` is added, and then a ReLU follows."""
    (images, height, width, inputs), kernel, outputs = pixels.shape, len(weights), weights.shape[3]
    rows, columns = (-(-side // stride) for side in (height, width))
    padded_columns = columns + -columns % (LANES // 2)
    padded = pixels.new_zeros(height + kernel, padded_columns * stride + kernel, inputs)
    result = pixels.new_empty(images, rows, columns, outputs)
    sizes = (*pixels.shape, outputs, kernel, stride, rows, columns, padded.shape[1])
    call("direct", "forward", sizes, pixels, weights, bias, padded, result)
    count_multiply_adds(images * rows * columns * weights.numel())
    return result


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pixels: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(pixels, weight)
        ctx.stride = stride
        return forward(pixels, arranged(weight), stride)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pixels, weight = ctx.saved_tensors
        layout = [ctx.stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1], False, [0, 0], 1
        given = grad.movedim(-1, 1), pixels.movedim(-1, 1), weight, None
        wanted = [*ctx.needs_input_grad[:2], False]
        of_inputs, of_weight, _ = torch.ops.aten.convolution_backward(*given, *layout, wanted)
        return of_inputs.movedim(1, -1) if wanted[0] else None, of_weight, None
