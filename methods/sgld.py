"""Stochastic gradient Langevin dynamics (Welling and Teh, 2011).

With L = mean NLL on a batch + |w|² / (2 prior_std² N), and h the step size:

    w <- w - h * dL/dw + sqrt(2 h temperature / N) * noise

As h shrinks, the iterates at temperature 1 follow the posterior. Each chain keeps evenly spaced
ones from after its burn-in.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import (
    Problem,
    Rows,
    TrainingConfig,
    TrainingData,
    WeightDistribution,
    batches,
    minimize,
)

from ._shared.limits import Draws
from ._shared.search import Space, around, lengths_and_priors, rate_and_prior

_LONGEST_STEP = 1.0  # a guard against divergence, far above any ordinary step's length


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    prior_std: PositiveFloat = 1.0
    sgd_steps: PositiveInt = 1000
    step_size: PositiveFloat = 0.01
    """The step size h.

    In regression it is multiplied by the noise variance, to cancel the loss's scale.
    """
    start: Literal["mode", "prior"] = "mode"
    """Where the chains begin. Only `mode` uses `steps` and `learning_rate`."""
    chains: Draws = 1
    samples: Draws = 30
    """The number of samples kept from each chain."""
    burn_in: Annotated[float, Field(ge=0, lt=1)] = 0.25
    temperature: PositiveFloat = 1.0


class SGLD(WeightDistribution):
    """Stochastic gradient descent with the noise that makes it sample the posterior."""

    name = "sgld"
    revision = 1
    display_name = "SGLD"
    figure_color = "#88CC66"
    display_order = 10
    profiles = ("extended", "text")
    config: Config
    samples: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        start = problem.network.initial_weights(config.chains)
        if config.start == "prior":
            start = config.prior_std * torch.randn_like(start)
        self.weights = nn.Parameter(start)
        """The current state of each chain, [chains, K]."""
        self.register_buffer("samples", torch.zeros(0, self.network.size))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if problem.noise_std is not None and problem.rows <= 100:
            # With so few rows the posterior is nearly as wide as the prior, so start from the
            # prior.
            return Config(start="prior", chains=100, samples=10, sgd_steps=40_000, step_size=0.002)
        if not problem.images:
            return Config(steps=1000, chains=16, samples=15)
        steps, walk = (400, 200) if problem.budget == "quick" else (4000, 6000)
        return Config(steps=steps, learning_rate=0.006, sgd_steps=walk, step_size=0.05)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return lengths_and_priors(self.problem)

    def search_space(self) -> Space:
        return rate_and_prior(self.config) | {"step_size": around(self.config.step_size)}

    def fit(self, data: TrainingData) -> None:
        config, steps, rate = self.config, self.config.sgd_steps, self.config.step_size
        if config.start == "mode":  # this also fits an unknown noise level, which then stays
            minimize(self, self.loss, data.train, config)
        if self.problem.kind == "regression":
            rate *= float((2 * self.likelihood.log_noise.detach().min()).exp())
        spacing = (1 - config.burn_in) * steps / config.samples
        kept = {steps - 1 - int(index * spacing) for index in range(config.samples)}
        noise = math.sqrt(2 * rate * config.temperature / self.problem.rows)
        for batch in batches(data.train, steps=steps, batch_size=config.batch_size, state=[self]):
            (gradient,) = torch.autograd.grad(self.loss(batch), self.weights)
            self.weights.data.sub_((rate * gradient).renorm(2, 0, _LONGEST_STEP))
            self.weights.data.add_(torch.randn_like(self.weights), alpha=noise)
            if batch.step in kept:
                self.samples = torch.cat([self.samples, self.weights.detach()])

    def loss(self, batch: Rows) -> Tensor:
        """The negative log-posterior divided by N, summed over the chains."""
        penalty = self.weights.square().sum() / (2 * self.config.prior_std**2)
        return len(self.weights) * self.nll(self.weights, batch) + penalty / self.problem.rows

    def sample_weights(self, draws: int) -> Tensor:
        """Distinct samples at random, or all of them if there are no more than `draws`."""
        return self.samples[torch.randperm(len(self.samples))[:draws]]
