"""Stochastic weight averaging, Gaussian (Maddox, Garipov, Izmailov, Vetrov and Wilson, 2019).

From a mode, SGD at a constant rate wanders through the basin. With mean m and variances v of
its iterates, and D holding `rank` evenly spaced ones less m, a draw is

    w = m + sqrt(v / 2) * noise + D' noise' / sqrt(2 (rank - 1))
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from uqbench import Problem, TrainingData, batches

from ._shared.sgd import SGDConfig, SGDWalk


@dataclass(frozen=True, kw_only=True)
class Config(SGDConfig):
    rank: Annotated[int, Field(ge=2)] = 20


class SWAG(SGDWalk):
    """A Gaussian, diagonal plus low rank, fitted to the iterates of SGD."""

    name = "swag"
    revision = 1
    display_name = "SWAG"
    figure_color = "#9977FF"
    display_order = 11
    profiles = ("extended", "cifar")
    config: Config
    mean: Tensor
    variance: Tensor
    snapshots: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config, problem.network.initial_weights(1))
        self.register_buffer("mean", torch.zeros(self.network.size))
        self.register_buffer("variance", torch.zeros(self.network.size))
        self.register_buffer("snapshots", torch.zeros(config.rank, self.network.size))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:  # a batch must be smaller than the data, or SGD has no noise
            return Config(steps=1000, batch_size=min(64, max(problem.rows // 5, 1)), step_size=0.03)
        steps, walk = (400, 200) if problem.budget == "quick" else (5000, 5000)
        return Config(steps=steps, learning_rate=0.006, sgd_steps=walk, step_size=0.1)

    def fit(self, data: TrainingData) -> None:
        config, steps = self.config, self.config.sgd_steps
        self.find_mode(data.train)
        for batch in batches(data.train, steps=steps, batch_size=config.batch_size, state=[self]):
            self.descend(batch)
            weights, count = self.weights.detach()[0], batch.step + 1
            before = weights - self.mean  # Welford's update
            self.mean += before / count
            self.variance += (before * (weights - self.mean) - self.variance) / count
            self.snapshots[batch.step * config.rank // steps :] = weights

    def sample_weights(self, draws: int) -> Tensor:
        diagonal = (self.variance.clamp(min=0) / 2).sqrt() * torch.randn(draws, len(self.mean))
        mix = torch.randn(draws, self.config.rank) / (2 * (self.config.rank - 1)) ** 0.5
        weights: Tensor = self.mean + diagonal + mix @ (self.snapshots - self.mean)
        return weights
