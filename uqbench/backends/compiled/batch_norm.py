"""BatchNorm in training, through `batch_norm.c`: torch's is slow on few channels that come last."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.compiled.library import call, traced_backward


def rectified(h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, eps: float) -> Tensor:
    """relu(BatchNorm(h) + skip), for [n, channels, height, width] with channels in 16s."""
    rows = [t if t is None else t.movedim(1, -1).contiguous().flatten(0, 2) for t in (h, skip)]
    result: Tensor = _BatchNorm.apply(rows[0], weight, bias, rows[1], eps)
    return result.view(len(h), *h.shape[2:], -1).movedim(-1, 1)


def moments(h: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each column of `h`, without gradients."""
    near = h[:: len(h) // 61 + 1].mean(0)  # moments about a point near the mean round little
    offset, square = _means(h, h, [near, near])
    return near + offset, (square - offset.square()).relu()


def _plain(
    h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None = None, *, eps: float
) -> Tensor:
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
    call("batch_norm", "sums", (*a.shape, 0), a, b, torch.stack(centres), gate, gated, totals)
    return totals / len(a)


def _combine(
    a: Tensor, b: Tensor | None, terms: list[Tensor], out: Tensor, rectifies: bool
) -> Tensor:
    call("batch_norm", "combine", (*a.shape, rectifies), a, b, torch.stack(terms), out)
    return out


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, eps: float
    ) -> Tensor:
        mean, variance = moments(h)
        inverse_std = (variance + eps).rsqrt()
        terms = [mean, weight * inverse_std, bias, torch.ones_like(bias)]
        result = _combine(h, skip, terms, torch.empty_like(h), rectifies=True)
        ctx.save_for_backward(h, weight, bias, skip, mean, inverse_std, result)
        ctx.eps = eps
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, bias, skip, mean, inverse_std, result = ctx.saved_tensors
        if torch.is_grad_enabled():
            given = (h, weight, bias) if skip is None else (h, weight, bias, skip)
            return traced_backward(ctx, partial(_plain, eps=ctx.eps), given, grad)
        gated, scale, centres = torch.empty_like(h), weight * inverse_std, [0 * mean, mean]
        mean_grad, covariance = _means(grad.contiguous(), h, centres, result, gated)
        terms = [mean, -scale * inverse_std.square() * covariance, -scale * mean_grad, scale]
        out = gated if skip is None else torch.empty_like(h)
        h_grad = _combine(h, gated, terms, out, rectifies=False)
        of_skip = None if skip is None else gated
        return h_grad, len(h) * covariance * inverse_std, len(h) * mean_grad, of_skip, None
