"""Stochastic weight averaging, Gaussian (Maddox, Garipov, Izmailov, Vetrov and Wilson, 2019).

From the fit of `map`, SGD with momentum wanders through the basin at a constant rate. With mean m
and variances v of its iterates, and D holding `rank` evenly spaced ones less m, a draw is

    w = m + sqrt(v / 2) * noise + D' noise' / sqrt(2 (rank - 1))
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import Problem, Range, Rows, TrainingData, Unsupported, batches

from ._shared.post_hoc import AroundMode, ModeConfig
from ._shared.units import is_in_own_units, spread, weight_units

_LONGEST_STEP = 1.0  # a guard against divergence, far above any ordinary step's length
_VALIDATION_DRAWS, _VALIDATION_ROWS = 10, 2000


@dataclass(frozen=True, kw_only=True)
class Config(ModeConfig):
    sgd_steps: PositiveInt = 1000
    sgd_batch_size: PositiveInt = 64
    step_size: PositiveFloat | None = None
    """SGD's learning rate.

    In regression it is scaled by the noise variance, to cancel the loss's scale.
    """
    step_sizes: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.01, 0.03, 0.1)
    """The values from which validation rows select an unset `step_size`.

    Without validation rows, the middle value is used.
    """
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    rank: Annotated[int, Field(ge=2)] = 20
    rescale: bool = False
    """Whether to measure each tensor by its effect on the outputs, and decay towards the base.

    It is the default for a regression checkpoint, whose units and prior are unknown.
    """


class SWAG(AroundMode):
    """A Gaussian, diagonal plus low rank, fitted to the iterates of SGD."""

    name = "swag"
    revision = 2
    display_name = "SWAG"
    figure_color = "#9977FF"
    display_order = 11
    profiles = ("extended", "cifar", "text")
    config: Config
    mean: Tensor
    variance: Tensor
    snapshots: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        if not problem.network.size:
            raise Unsupported(
                "it trains weights, which a scripted, traced or exported network hides; build the "
                "original nn.Module and call load_state_dict"
            )
        super().__init__(problem, config)
        self.weights = nn.Parameter(torch.zeros(1, self.network.size))
        self.register_buffer("mean", torch.zeros(self.network.size))
        self.register_buffer("variance", torch.zeros(self.network.size))
        self.register_buffer("snapshots", torch.zeros(config.rank, self.network.size))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        config = Config(rescale=is_in_own_units(problem))
        if problem.images:
            return replace(config, sgd_steps=200 if problem.budget == "quick" else 2000)
        batch = min(64, max(problem.rows // 5, 1))  # smaller than the data, or SGD has no noise
        if problem.noise_std is not None and problem.rows <= 100:
            return replace(config, sgd_batch_size=batch, step_sizes=(0.03, 0.1, 0.3))
        return replace(config, sgd_batch_size=batch, step_sizes=(0.001, 0.003, 0.01, 0.03, 0.1))

    def search_space(self) -> dict[str, Range]:
        rates = self.config.step_sizes
        steps = Range.of_steps(self.config.sgd_steps)
        return {"step_size": Range(min(rates) / 3, max(rates) * 10, log=True), "sgd_steps": steps}

    def fit(self, data: TrainingData) -> None:
        rates = [self.config.step_size] if self.config.step_size else self.config.step_sizes
        if len(rates) == 1 or not len(data.validation):
            self.walk(data, rates[len(rates) // 2])
            return
        trials = []
        for rate in rates:
            self.walk(data, rate)
            state = {name: value.clone() for name, value in self.state_dict().items()}
            trials.append((self.validation_nll(data.validation), rate, state))
        _, rate, state = min(trials, key=lambda trial: trial[0])
        self.load_state_dict(state)
        self.config = replace(self.config, step_size=rate)

    def walk(self, data: TrainingData, rate: float) -> None:
        """Run SGD from the mode, and set the moments to those of its iterates."""
        config, steps, prior_std = self.config, self.config.sgd_steps, self.start_from_mode(data)
        units, centre, target_units = torch.ones(()), torch.zeros(()), torch.ones(())
        if config.rescale and self.problem.kind == "regression":
            units = weight_units(self.network, self.weights, data.train)
            centre, target_units = self.weights.detach().clone(), spread(data.train.y)
        if self.problem.kind == "regression":
            rate *= float((self.likelihood.log_noise.detach().exp() / target_units).min() ** 2)
        decay = 1 / (prior_std**2 * self.problem.rows)
        longest = _LONGEST_STEP * (1 - config.momentum) / rate
        sgd = torch.optim.SGD([self.weights], rate, config.momentum)
        self.mean.zero_()
        self.variance.zero_()
        size = config.sgd_batch_size
        for batch in batches(
            data.train, steps=steps, batch_size=size, state=[self, sgd], schedule=lambda _: 1
        ):
            (gradient,) = torch.autograd.grad(self.nll(self.weights, batch), self.weights)
            gradient = units * (units * gradient).renorm(2, 0, longest)
            self.weights.grad = gradient.add_(self.weights.detach() - centre, alpha=decay)
            sgd.step()
            weights, count = self.weights.detach()[0], batch.step + 1
            before = weights - self.mean  # Welford's update
            self.mean += before / count
            self.variance += (before * (weights - self.mean) - self.variance) / count
            self.snapshots[batch.step * config.rank // steps :] = weights

    @torch.no_grad()
    def validation_nll(self, rows: Rows) -> float:
        rows, weights = rows[:_VALIDATION_ROWS], self.sample_weights(_VALIDATION_DRAWS)
        outputs = torch.cat([self.network(weights, x) for x in rows.x.split(256)], 1)
        nll = self.mixture_nll(outputs, rows.y)
        return math.inf if math.isnan(nll) else nll

    def sample_weights(self, draws: int) -> Tensor:
        diagonal = (self.variance.clamp(min=0) / 2).sqrt() * torch.randn(draws, len(self.mean))
        mix = torch.randn(draws, self.config.rank) / (2 * (self.config.rank - 1)) ** 0.5
        weights: Tensor = self.mean + diagonal + mix @ (self.snapshots - self.mean)
        return weights
