"""What the variational methods share: the weight of their KL term, and the Gaussian KL."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from uqbench import Problem, Range, TrainingConfig

from .search import Space, in_larger_batches, lengths, rate_and_prior


@dataclass(frozen=True, kw_only=True)
class VariationalConfig(TrainingConfig):
    prior_std: PositiveFloat = 1.0
    kl_weight: NonNegativeFloat = 1.0
    """The weight of the KL term.

    1 gives the evidence lower bound, and less tempers the posterior.
    """
    kl_warmup: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The fraction of training over which the KL weight rises from 0."""

    def candidates(self, problem: Problem) -> Sequence[Mapping[str, object]]:
        if problem.kind == "regression":
            return lengths()
        choices = (400, 0.15, 1.0), (400, 0.3, 1.0), (600, 1.0, 1.0), (1000, 1.0, 0.1)
        changes = [{"steps": s, "prior_std": std, "kl_weight": kl} for s, std, kl in choices]
        return in_larger_batches(changes, problem, self)

    def search_space(self) -> Space:
        ranges = {
            "kl_weight": Range(0.01, 1.0, log=True),
            "initial_std": Range(0.002, 0.05, log=True),
        }
        return rate_and_prior(self) | ranges

    def beta(self, progress: float) -> float:
        """The factor on KL / N at this point of training."""
        return self.kl_weight * (min(progress / self.kl_warmup, 1) if self.kl_warmup else 1)


def gaussian_kl(mean: Tensor, log_std: Tensor, prior_std: float) -> Tensor:
    """KL(N(mean, std²) || N(0, prior_std²)), summed over all elements."""
    second_moment = (2 * log_std).exp() + mean.square()
    return (math.log(prior_std) - log_std + second_moment / (2 * prior_std**2) - 0.5).sum()
