"""BatchNorm in training, through `batch_norm.c`: torch's is slow on few channels that come last."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.compiled.library import call, channels_last, new_images, traced_backward


def rectified(h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, eps: float) -> Tensor:
    """relu(BatchNorm(h) + skip), for [n, channels, height, width] with channels in 16s."""
    skip = skip if skip is None else channels_last(skip)
    result: Tensor = _BatchNorm.apply(channels_last(h), weight, bias, skip, eps)
    return result


def moments(h: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each channel, without gradients, for an `h` that has them last."""
    pixels = h.movedim(1, -1).flatten(0, 2)
    near = pixels[:: len(pixels) // 61 + 1].mean(0)  # moments about a near point round little
    offset, square = _means(h, h, [near, near])
    return near + offset, (square - offset.square()).relu()


def _sizes(h: Tensor, rectifies: bool = False) -> tuple[int, ...]:
    return h.numel() // h.shape[1], h.shape[1], rectifies


def _plain(h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, *, eps: float) -> Tensor:
    h = functional.batch_norm(h, None, None, weight, bias, training=True, eps=eps)
    return (h if skip is None else h + skip).relu()


def _means(
    a: Tensor,
    b: Tensor,
    centres: list[Tensor],
    gate: Tensor | None = None,
    gated: Tensor | None = None,
) -> Tensor:
    totals = a.new_zeros(2, a.shape[1])
    call("batch_norm", "sums", _sizes(a), a, b, torch.stack(centres), gate, gated, totals)
    return totals / _sizes(a)[0]


def _combine(
    a: Tensor, b: Tensor | None, terms: list[Tensor], out: Tensor, rectifies: bool
) -> Tensor:
    call("batch_norm", "combine", _sizes(a, rectifies), a, b, torch.stack(terms), out)
    return out


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, eps: float
    ) -> Tensor:
        mean, variance = moments(h)
        inverse_std = (variance + eps).rsqrt()
        terms = [mean, weight * inverse_std, bias, torch.ones_like(bias)]
        result = _combine(h, skip, terms, new_images(*h.shape), rectifies=True)
        ctx.save_for_backward(h, weight, bias, skip, mean, inverse_std, result)
        ctx.eps = eps
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, bias, skip, mean, inverse_std, result = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, eps=ctx.eps)
            return traced_backward(ctx, plain, (h, weight, bias, skip), grad)
        gated, scale, centres = new_images(*h.shape), weight * inverse_std, [0 * mean, mean]
        mean_grad, covariance = _means(channels_last(grad), h, centres, result, gated)
        terms = [mean, -scale * inverse_std.square() * covariance, -scale * mean_grad, scale]
        out = gated if skip is None else new_images(*h.shape)
        h_grad = _combine(h, gated, terms, out, rectifies=False)
        of_skip, pixels = None if skip is None else gated, _sizes(h)[0]
        return h_grad, pixels * covariance * inverse_std, pixels * mean_grad, of_skip, None
