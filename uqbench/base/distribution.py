"""A regression's own predictive distribution, for methods whose draws are not Gaussian."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from uqbench.errors import BadPrediction

_POOLED = 4096  # quantiles of the draws, from which those of their mixture are read


class Distribution(Protocol):
    """One distribution for each draw, row and output, as `torch.distributions.Laplace` can be.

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
    """A prediction of which only one central interval is known, [1, n, outputs] for each bound."""

    low: Tensor
    high: Tensor

    def log_prob(self, value: Tensor) -> Tensor:
        raise BadPrediction("an interval has no density")

    def icdf(self, value: Tensor) -> Tensor:
        return torch.where(value < 0.5, self.low, self.high)


@dataclass(frozen=True)
class Blocks:
    """The distributions of consecutive blocks of rows, as one in float64 on the CPU."""

    parts: Sequence[tuple[Distribution, Tensor]]
    """Each with its block's means, which say where and how precisely it computes."""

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
                "the prediction's distribution has no icdf, as torch's StudentT has none; "
                "subclass it and add one, with SciPy's quantile function"
            ) from None


def mixture_log_density(distribution: Distribution, y: Tensor) -> Tensor:
    """Of the equal mixture of the draws, at `y` [n, outputs]."""
    by_draw = distribution.log_prob(y[None])
    return by_draw.logsumexp(0) - math.log(len(by_draw))


def mixture_quantiles(distribution: Distribution, draws: int, levels: Tensor) -> Tensor:
    """[levels, n, outputs]: exact for one draw, and read from the draws' pooled ones otherwise."""
    if draws == 1:
        return distribution.icdf(levels[:, None, None, None])[:, 0]
    count = draws * max(_POOLED // draws, 32)
    grid = (torch.arange(count).to(levels) + 0.5) / count  # the draws take its levels in turn
    pooled = distribution.icdf(grid.view(-1, draws, 1, 1)).flatten(0, 1).sort(0).values
    place = (levels * count - 0.5).clamp(0, count - 1)
    below, above = pooled[place.floor().long()], pooled[place.ceil().long()]
    return below.lerp(above, place.frac()[:, None, None])
