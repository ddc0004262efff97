"""Improved variational online Newton (Shen et al., 2024), their Algorithm 1.

The weights are Gaussian, with mean m and variance s² = 1 / (λ (h + δ)), where h estimates the mean
NLL's Hessian, λ is the effective sample size, and δ = 1 / (prior_std² λ) the weight decay. A step
draws w = m + s noise, and with ĝ the gradient at w:

    ĥ = ĝ (w - m) / s²
    g <- β₁ g + (1 - β₁) ĝ
    h <- β₂ h + (1 - β₂) ĥ + (1 - β₂)² (h - ĥ)² / (2 (h + δ))
    m <- m - rate (h₀ + δ) (g / (1 - β₁^t) + δ m) / (h + δ)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from uqbench import Problem, Range, TrainingConfig, TrainingData, WeightDistribution, batches

Decay = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    prior_std: PositiveFloat = 1.0
    sample_size_factor: PositiveFloat = 1.0
    """The ratio λ / N of the effective sample size to the rows.

    Above 1 it tempers the posterior.
    """
    initial_hessian: PositiveFloat = 1.0
    """The initial Hessian estimate h₀."""
    beta1: Decay = 0.9
    beta2: Decay | None = None
    """By default 1 - 5 / steps. The authors' 0.99999 needs far more steps for h to leave h₀."""
    clip: PositiveFloat = 1.0
    """The bound on each weight's update, before it is multiplied by the learning rate."""


class IVON(WeightDistribution):
    """A diagonal Gaussian over the weights, learned by an optimiser much like Adam."""

    name = "ivon"
    revision = 1
    display_name = "IVON"
    figure_color = "#774477"
    display_order = 14
    profiles = ("extended", "cifar", "text")
    config: Config
    mean: Tensor
    momentum: Tensor
    hessian: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.sample_size = config.sample_size_factor * problem.rows
        self.decay = 1 / (config.prior_std**2 * self.sample_size)
        self.register_buffer("mean", self.network.initial_weights(1)[0])
        self.register_buffer("momentum", torch.zeros_like(self.mean))
        self.register_buffer("hessian", torch.full_like(self.mean, config.initial_hessian))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(steps=1500, learning_rate=0.1)
        if problem.budget == "quick":
            return Config(steps=700, learning_rate=0.3)
        return Config(steps=10_000, learning_rate=0.03)  # the quick rate collapses over so many

    def candidates(self) -> Sequence[Mapping[str, object]]:
        short = (30, 100) if self.problem.kind == "classification" else ()
        return [{"steps": steps} for steps in (*short, 300, 2000)]

    def search_space(self) -> dict[str, Range]:
        rate = self.config.learning_rate
        return {
            "learning_rate": Range(rate / 5, rate * 5, log=True),
            "prior_std": Range(0.1, 10.0, log=True),
            "sample_size_factor": Range(1.0, 100.0, log=True),
            "initial_hessian": Range(0.1, 10.0, log=True),
        }

    def fit(self, data: TrainingData) -> None:
        config = self.config
        # This optimiser holds the scheduled rate, and learns any unknown noise level.
        clock = torch.zeros(1, requires_grad=True)
        adam = torch.optim.Adam([{"params": [clock], "lr": config.learning_rate}], lr=0.01)
        adam.add_param_group({"params": list(self.likelihood.parameters())})
        for batch in batches(
            data.train, steps=config.steps, batch_size=config.batch_size, state=[self, adam]
        ):
            weights = self.sample_weights(1).requires_grad_()
            adam.zero_grad()
            loss = self.nll(weights, batch)
            if loss.is_cpu and not loss.isfinite():  # a device would make the host wait
                raise FloatingPointError(f"the loss is {loss.item()} at step {batch.step}")
            loss.backward()
            adam.step()
            assert weights.grad is not None
            self.update(
                weights.detach()[0], weights.grad[0], adam.param_groups[0]["lr"], batch.step
            )

    def update(self, weights: Tensor, gradient: Tensor, rate: float, step: int) -> None:
        """One step, from the gradient at a draw. `step` counts from 0."""
        config, h, decay = self.config, self.hessian, self.decay
        beta2 = 1 - 5 / max(config.steps, 50) if config.beta2 is None else config.beta2
        estimate = gradient * (weights - self.mean) / self.variance
        h += (1 - beta2) * (estimate - h) + (1 - beta2) ** 2 * (h - estimate) ** 2 / (
            2 * (h + decay)
        )
        self.momentum.lerp_(gradient, 1 - config.beta1)
        slope = self.momentum / (1 - config.beta1 ** (step + 1)) + decay * self.mean
        direction = (slope / (h + decay)).clamp(-config.clip, config.clip)
        self.mean -= rate * (config.initial_hessian + decay) * direction

    @property
    def variance(self) -> Tensor:
        return 1 / (self.sample_size * (self.hessian + self.decay))

    def sample_weights(self, draws: int) -> Tensor:
        return self.mean + self.variance.sqrt() * torch.randn(draws, len(self.mean))
