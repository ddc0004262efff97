"""Predictive distributions for regression methods whose draws are not Gaussian."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from uqbench.errors import BadPrediction

_POOLED = 4096  # number of pooled quantiles from which the mixture's quantiles are interpolated


class Distribution(Protocol):
    """A distribution for each draw, row and output, such as a `torch.distributions.Laplace`.

    Both methods broadcast their argument against [draws, n, outputs].
    """

    def log_prob(self, value: Tensor) -> Tensor:
        """The log-density."""

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at a level between 0 and 1."""


@dataclass(frozen=True)
class Stretched:
    """The distribution of `shift + scale * y`."""

    base: Distribution
    shift: Tensor
    scale: Tensor

    def log_prob(self, value: Tensor) -> Tensor:
        return self.base.log_prob((value - self.shift) / self.scale) - self.scale.log()

    def icdf(self, value: Tensor) -> Tensor:
        return self.shift + self.scale * self.base.icdf(value)


@dataclass(frozen=True)
class Interval:
    """A prediction given only as a central interval. Each bound is [1, n, outputs]."""

    low: Tensor
    high: Tensor

    def log_prob(self, value: Tensor) -> Tensor:
        raise BadPrediction("an interval has no density")

    def icdf(self, value: Tensor) -> Tensor:
        return torch.where(value < 0.5, self.low, self.high)


@dataclass(frozen=True)
class Blocks:
    """The distributions of consecutive blocks of rows, joined in float64 on the CPU."""

    parts: Sequence[tuple[Distribution, Tensor]]
    """Each block's distribution, with its means, which give the device and dtype to compute in."""

    @torch.no_grad()
    def log_prob(self, value: Tensor) -> Tensor:
        blocks = zip(self.parts, value.split([m.shape[1] for _, m in self.parts], -2), strict=True)
        return torch.cat([part.log_prob(y.to(m)).cpu().double() for (part, m), y in blocks], -2)

    @torch.no_grad()
    def icdf(self, value: Tensor) -> Tensor:
        try:
            return torch.cat([part.icdf(value.to(m)).cpu().double() for part, m in self.parts], -2)
        except NotImplementedError:
            raise BadPrediction(
                "the prediction's distribution does not implement icdf (torch's StudentT, for "
                "example, has no icdf); subclass it and add one, using SciPy's quantile function"
            ) from None


def mixture_log_density(distribution: Distribution, y: Tensor) -> Tensor:
    """Log-density of the equally weighted mixture of the draws, at `y` [n, outputs]."""
    by_draw = distribution.log_prob(y[None])
    return by_draw.logsumexp(0) - math.log(len(by_draw))


def mixture_quantiles(distribution: Distribution, draws: int, levels: Tensor) -> Tensor:
    """Quantiles of the equally weighted mixture of the draws, [levels, n, outputs].

    The quantiles are exact for one draw. For several, they are interpolated from the draws' pooled
    quantiles.
    """
    if draws == 1:
        return distribution.icdf(levels[:, None, None, None])[:, 0]
    count = draws * max(_POOLED // draws, 32)
    grid = (torch.arange(count).to(levels) + 0.5) / count  # the draws take the levels in turn
    pooled = distribution.icdf(grid.view(-1, draws, 1, 1)).flatten(0, 1).sort(0).values
    place = (levels * count - 0.5).clamp(0, count - 1)
    below, above = pooled[place.floor().long()], pooled[place.ceil().long()]
    return below.lerp(above, place.frac()[:, None, None])
