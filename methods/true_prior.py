"""The posterior under the prior that generated the testbed's problems, which is their best case.

The weights are std * u with u ~ N(0, I), and the logits are the outputs divided by the temperature.
Full-batch underdamped Langevin dynamics samples u. With U the negative log-posterior, a step is

    v <- v - h dU/du;   u <- u + h v / 2;   v <- a v + sqrt(1 - a²) noise;   u <- u + h v / 2

where a = exp(-friction * h). There is no Metropolis correction, so the samples are approximate.
"""

import math
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import (
    Classification,
    LayeredNetwork,
    NetworkPredictor,
    Predictor,
    Problem,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    batches,
)

from ._shared.limits import Draws

_BURN_IN, _BURN_IN_FRICTION = 0.3, 4.0
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Config:
    temperature: PositiveFloat = 0.1
    """The temperature of the logits, which must equal that of the testbed's problems."""
    steps: PositiveInt = 2000
    step_size: PositiveFloat = 0.3
    """The step size, which is divided by the root of the curvature 1 + N / (100 temperature²)."""
    chains: Draws = 16
    samples: Draws = 20
    """The number of samples kept from each chain."""


class TruePrior(UncertaintyMethod):
    """A sampler that knows the testbed's prior: on average, no method can do better there."""

    name = "true-prior"
    revision = 1
    display_name = "Sampler with the true prior"
    display_order = 21
    profiles = ("decisions",)
    config: Config
    std: Tensor
    position: Tensor
    velocity: Tensor
    samples: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        shape = problem.network.input_shape
        if problem.kind != "classification" or len(shape) > 1 or problem.rows > _MOST_ROWS:
            raise Unsupported("it knows only the testbed's prior")
        super().__init__(problem, config)
        self.network = LayeredNetwork("mlp-50-50", shape, problem.network.outputs)
        self.likelihood = problem.likelihood()
        self.register_buffer("std", self.network.fan_in().rsqrt())
        for later_bias in self.network.unflatten(self.std)[3::2]:
            later_bias.zero_()
        for name in ("position", "velocity"):
            self.register_buffer(name, torch.randn(config.chains, self.network.size))
        self.register_buffer("samples", torch.zeros(0, self.network.size))

    def fit(self, data: TrainingData) -> None:
        config, rows = self.config, len(data.train)
        h = config.step_size / math.sqrt(1 + rows / (100 * config.temperature**2))
        spacing = (1 - _BURN_IN) * config.steps / config.samples
        kept = {config.steps - 1 - int(index * spacing) for index in range(config.samples)}
        for batch in batches(data.train, steps=config.steps, batch_size=rows, state=[self]):
            u = self.position.detach().requires_grad_()
            logits = self.network(self.std * u, batch.x) / config.temperature
            (gradient,) = torch.autograd.grad(self.likelihood.nll(logits, batch.y).sum(), u)
            a = math.exp(-h * (_BURN_IN_FRICTION if batch.progress < _BURN_IN else 1))
            self.velocity -= h * (gradient + self.position)
            self.position += h / 2 * self.velocity
            self.velocity.mul_(a).add_(torch.randn_like(u), alpha=math.sqrt(1 - a * a))
            self.position += h / 2 * self.velocity
            if batch.step in kept:
                self.samples = torch.cat([self.samples, self.std * self.position])

    def sample(self, draws: int) -> Predictor:
        weights = self.samples[torch.randperm(len(self.samples))[:draws]]
        return NetworkPredictor(
            self.network, weights, lambda out: Classification(out / self.config.temperature)
        )
