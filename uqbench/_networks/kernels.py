"""Convolution and pooling on activations laid out [draws, channels, height, width, examples].

With examples last, a convolution is one wide matrix product and pooling is an elementwise
maximum over long runs of memory. On networks with few channels this is several times faster on
a CPU than `conv2d` and `max_pool2d`, which vectorise over channels.
"""

from typing import Any

import torch
from torch import Tensor


def patches(h: Tensor, kernel: int) -> Tensor:
    """Every square patch as a column: [draws, channels * kernel^2, positions * examples]."""
    columns: Tensor = _Patches.apply(h, kernel) if h.requires_grad else _unfold(h, kernel)
    return columns.view(len(h), h.shape[1] * kernel**2, -1)


def max_pool(h: Tensor) -> Tensor:
    """2x2 max pooling. As in `max_pool2d`, a tie's gradient goes to its first element."""
    if h.shape[2] % 2 or h.shape[3] % 2:
        h = h[:, :, : h.shape[2] // 2 * 2, : h.shape[3] // 2 * 2]
    if h.requires_grad:
        pooled: Tensor = _PairMax.apply(_PairMax.apply(h, 3), 2)
        return pooled
    return torch.maximum(*_pairs(torch.maximum(*_pairs(h, 2)), 3))


def _unfold(h: Tensor, kernel: int) -> Tensor:
    return h.unfold(2, kernel, 1).unfold(3, kernel, 1).permute(0, 1, 5, 6, 2, 3, 4).contiguous()


def _pairs(h: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    first, second = h.unflatten(dim, (-1, 2)).unbind(dim + 1)
    return first, second


class _Patches(torch.autograd.Function):
    """`_unfold`, with a backward pass of a few long additions in place of a scatter."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, kernel: int) -> Tensor:
        return _unfold(h, kernel)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        draws, channels, kernel, _, height, width, examples = grad.shape
        rows = grad.new_zeros(draws, channels, kernel, height + kernel - 1, width, examples)
        for offset, part in enumerate(grad.unbind(2)):
            rows.narrow(3, offset, height).add_(part)
        total = grad.new_zeros(draws, channels, height + kernel - 1, width + kernel - 1, examples)
        for offset, part in enumerate(rows.unbind(2)):
            total.narrow(3, offset, width).add_(part)
        return total, None


class _PairMax(torch.autograd.Function):
    """The larger of each pair of neighbours along `dim`."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, dim: int) -> Tensor:
        first, second = _pairs(h, dim)
        larger = torch.maximum(first, second)
        ctx.dim = dim
        # A float mask: comparisons into bool, and products with bool, are not vectorised.
        ctx.save_for_backward(torch.ge(first, second, out=torch.empty_like(larger)))
        return larger

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (first_wins,) = ctx.saved_tensors
        shape = list(grad.shape)
        shape[ctx.dim] *= 2
        total = grad.new_empty(shape)
        first, second = _pairs(total, ctx.dim)
        torch.mul(grad, first_wins, out=first)
        torch.sub(grad, first, out=second)
        return total, None
