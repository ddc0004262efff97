"""Stochastic gradient Langevin dynamics (Welling and Teh, 2011).

With L = mean NLL on a batch + |w|² / (2 prior_std² N), and h the step size:

    w <- w - h * dL/dw + sqrt(2 h temperature / N) * noise

As h shrinks, the iterates at temperature 1 follow the posterior. Each chain keeps evenly spaced
ones from after its burn-in.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import Problem, TrainingData, batches

from ._shared.sgd import SGDConfig, SGDWalk


@dataclass(frozen=True, kw_only=True)
class Config(SGDConfig):
    start: Literal["mode", "prior"] = "mode"
    """Where the chains begin. Only `mode` uses `steps` and `learning_rate`."""
    chains: PositiveInt = 1
    samples: PositiveInt = 30
    """Kept from each chain."""
    burn_in: Annotated[float, Field(ge=0, lt=1)] = 0.25
    temperature: PositiveFloat = 1.0


class SGLD(SGDWalk):
    """Stochastic gradient descent with the noise that makes it sample the posterior."""

    name = "sgld"
    revision = 1
    display_name = "SGLD"
    figure_color = "#88CC66"
    display_order = 10
    profiles = ("extended",)
    config: Config
    samples: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        start = problem.network.initial_weights(config.chains)
        if config.start == "prior":
            start = config.prior_std * torch.randn_like(start)
        super().__init__(problem, config, start)
        self.register_buffer("samples", torch.zeros(0, self.network.size))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if problem.noise_std is not None and problem.rows <= 100:
            # On so few rows the posterior is nearly as wide as the prior: too far to walk.
            return Config(start="prior", chains=100, samples=10, sgd_steps=40_000, step_size=0.002)
        if not problem.images:
            return Config(steps=1000, chains=4)
        steps, walk = (400, 200) if problem.budget == "quick" else (4000, 6000)
        return Config(steps=steps, learning_rate=0.006, sgd_steps=walk, step_size=0.05)

    def fit(self, data: TrainingData) -> None:
        config, steps = self.config, self.config.sgd_steps
        if config.start == "mode":
            self.find_mode(data.train)
        spacing = (1 - config.burn_in) * steps / config.samples
        kept = {steps - 1 - int(index * spacing) for index in range(config.samples)}
        noise = math.sqrt(2 * self.rate * config.temperature / self.problem.rows)
        for batch in batches(data.train, steps=steps, batch_size=config.batch_size, state=[self]):
            self.descend(batch)
            self.weights.data.add_(torch.randn_like(self.weights), alpha=noise)
            if batch.step in kept:
                self.samples = torch.cat([self.samples, self.weights.detach()])

    def sample_weights(self, draws: int) -> Tensor:
        """Distinct samples at random, or all of them if there are no more than `draws`."""
        return self.samples[torch.randperm(len(self.samples))[:draws]]
