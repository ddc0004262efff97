"""The control: one plain network, at the mode of the posterior.

loss = mean NLL + |w|² / (2 prior_std² N)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import PositiveFloat
from torch import Tensor, nn

from uqbench import Batch, Problem, TrainingConfig, TrainingData, WeightDistribution, minimize

from ._shared.search import Space, in_larger_batches, lengths_and_priors, rate_and_prior


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    prior_std: PositiveFloat = 1.0


class MAP(WeightDistribution):
    """One plain network with weight decay: the control."""

    name = "map"
    revision = 1
    display_name = "MAP"
    figure_color = "#555555"
    display_order = 7
    stochastic = False
    is_default_base = True
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.weights = nn.Parameter(self.network.initial_weights(1))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(steps=1000)
        return Config(steps=500 if problem.budget == "quick" else 8000, learning_rate=0.006)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return in_larger_batches(lengths_and_priors(self.problem), self.problem, self.config)

    def search_space(self) -> Space:
        return rate_and_prior(self.config)

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        penalty = self.weights.square().sum() / (2 * self.config.prior_std**2)
        return self.nll(self.weights, batch) + penalty / self.problem.rows

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights
