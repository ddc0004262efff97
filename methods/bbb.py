"""Bayes by Backprop (Blundell, Cornebise, Kavukcuoglu and Wierstra, 2015).

Every weight and bias is an independent Gaussian, w = mean + std * noise, drawn once a batch.

    loss = mean NLL + beta * KL(q || N(0, prior_std²)) / N
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from uqbench import Batch, Problem, TrainingData, WeightDistribution, minimize

from ._shared.limits import Draws
from ._shared.search import Space
from ._shared.variational import VariationalConfig, gaussian_kl


@dataclass(frozen=True, kw_only=True)
class Config(VariationalConfig):
    initial_std: PositiveFloat = 0.01
    train_draws: Draws = 1
    """Weight draws averaged in each step; more lower the gradient's variance."""


class BayesByBackprop(WeightDistribution):
    """Mean-field Gaussian variational inference over the weights."""

    name = "bbb"
    revision = 1
    display_name = "BbB"
    figure_color = "#CC79A7"
    display_order = 4
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.mean = nn.Parameter(self.network.initial_weights(1)[0])
        self.log_std = nn.Parameter(torch.full_like(self.mean, math.log(config.initial_std)))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(train_draws=8)
        return Config(steps=700 if problem.budget == "quick" else 10_000, learning_rate=0.006)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return self.config.candidates(self.problem)

    def search_space(self) -> Space:
        return self.config.search_space()

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        kl = gaussian_kl(self.mean, self.log_std, self.config.prior_std)
        nll = self.nll(self.sample_weights(self.config.train_draws), batch)
        return nll + self.config.beta(batch.progress) * kl / self.problem.rows

    def sample_weights(self, draws: int) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn(draws, len(self.mean))
