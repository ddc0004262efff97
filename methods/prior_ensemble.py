"""An ensemble with randomised prior functions (Osband, Aslanides and Cassirer, 2018).

Each member is a trained network plus a random network of the same architecture, which stays fixed:

    f_m(x) = network(x, w_m) + prior_scale * prior_m(x)
    loss = mean NLL of f_m + |w_m|² / (2 prior_std² N)

The trained part cancels the prior where the data decide, and the members disagree elsewhere. Each
prior is centred on the training rows, and the priors are scaled to a standard deviation of 1 there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import (
    Batch,
    Predictor,
    Problem,
    Range,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    minimize,
)

from ._shared.search import Space, lengths_and_priors, rate_and_prior

_SCALING_ROWS = 256


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    members: PositiveInt = 10
    prior_scale: NonNegativeFloat = 3.0
    """The standard deviation of the prior functions over the training rows."""
    prior_std: PositiveFloat = 1.0
    """The standard deviation of the Gaussian prior on the trained weights."""


class PriorEnsemble(UncertaintyMethod):
    """Independently trained networks, each added to a fixed random network."""

    name = "prior-ensemble"
    revision = 1
    display_name = "Prior Ensemble"
    figure_color = "#885544"
    display_order = 1.7
    profiles = ("decisions", "text")
    config: Config
    prior_weights: Tensor
    prior_mean: Tensor
    prior_norm: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.network, self.likelihood = problem.network, problem.likelihood()
        self.weights = nn.Parameter(self.network.initial_weights(config.members))
        self.register_buffer("prior_weights", self.network.initial_weights(config.members))
        self.register_buffer("prior_mean", torch.zeros(config.members, 1, self.network.outputs))
        self.register_buffer("prior_norm", torch.ones(()))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        scale = 3.0 if problem.kind == "classification" else 0.3
        if not problem.images:
            return Config(steps=1000, prior_scale=scale, prior_std=0.5)
        return Config(steps=220 if problem.budget == "quick" else 5000, prior_scale=scale / 3)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return lengths_and_priors(self.problem)

    def search_space(self) -> Space:
        scale = self.config.prior_scale or 1.0
        return rate_and_prior(self.config) | {"prior_scale": Range(scale / 3, 3 * scale, log=True)}

    def fit(self, data: TrainingData) -> None:
        with torch.no_grad():
            x = data.train.x[torch.randperm(len(data.train))[:_SCALING_ROWS]]
            priors = self.network(self.prior_weights, x)
            self.prior_mean.copy_(priors.mean(1, keepdim=True))
            norm = (priors - self.prior_mean).square().mean().sqrt()
            self.prior_norm.copy_(norm.where(norm > 1e-6, 1))
        minimize(self, self.loss, data.train, self.config, members=self.config.members)

    def loss(self, batch: Batch) -> Tensor:
        """The sum over members, each on its own batch."""
        nll = self.likelihood.nll(self.forward(self.weights, batch.x), batch.y).mean(1).sum()
        return nll + self.weights.square().sum() / (
            2 * self.config.prior_std**2 * self.problem.rows
        )

    def forward(self, weights: Tensor, x: Tensor) -> Tensor:
        """From inputs [members or 1, n, ...] to each member's outputs."""
        prior = (self.network.paired(self.prior_weights, x) - self.prior_mean) / self.prior_norm
        return self.network.paired(weights, x) + self.config.prior_scale * prior

    def sample(self, draws: int) -> Predictor:
        weights = self.weights.detach()
        return lambda x: self.likelihood.predict(self.forward(weights, x[None]))
