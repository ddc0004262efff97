"""Hamiltonian Monte Carlo (Neal, 2011), the reference posterior for small problems.

With U(w) = N * mean NLL + |w|² / (2 prior_std²) on all the rows, each iteration draws a momentum
p ~ N(0, I), follows H = U + |p|² / 2 with leapfrog steps, and accepts the end with probability
min(1, exp(-ΔH)). The chains start from the prior, and adapt their step sizes only while they
warm up. What is kept after that is a sample of the exact posterior, in the limit.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import Problem, Range, Rows, TrainingData, Unsupported, WeightDistribution, batches

from ._shared.limits import Draws
from ._shared.search import Space

MAX_WORK = 100_000
"""The limit on rows times weights, since every leapfrog step is a full-batch pass."""


@dataclass(frozen=True, kw_only=True)
class Config:
    chains: Draws = 32
    steps: Annotated[int, Field(ge=2)] = 160
    """Iterations of each chain, the warm-up included."""
    warmup: Annotated[float, Field(gt=0, lt=1)] = 0.375
    leapfrogs: PositiveInt = 400
    acceptance: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The acceptance rate that the warm-up aims for."""
    prior_std: PositiveFloat = 1.0


def declines(problem: Problem) -> str | None:
    """Why HMC cannot serve the problem, if it cannot."""
    if (work := problem.rows * problem.network.size) > MAX_WORK:
        return f"it is for small problems: rows x weights is {work:,}, above {MAX_WORK:,}"
    if problem.kind == "regression" and problem.noise_std is None:
        return "it needs a known noise level"
    return None


class HMC(WeightDistribution):
    """Hamiltonian Monte Carlo in several chains, for small problems."""

    name = "hmc"
    revision = 1
    display_name = "HMC"
    figure_color = "#000000"
    display_order = 13
    profiles = ("extended",)
    config: Config
    samples: Tensor
    """[iterations kept, chains, K]"""

    def __init__(self, problem: Problem, config: Config) -> None:
        if reason := declines(problem):
            raise Unsupported(reason)
        super().__init__(problem, config)
        self.register_buffer("samples", torch.zeros(0, config.chains, self.network.size))

    def search_space(self) -> Space:
        return {"prior_std": Range(0.1, 10.0, log=True)}

    def fit(self, data: TrainingData) -> None:
        config = self.config
        warmup = min(math.ceil(config.warmup * config.steps), config.steps - 1)
        weights = config.prior_std * torch.randn(config.chains, self.network.size)
        log_step = torch.full([config.chains, 1], math.log(0.01 / self.problem.rows))
        chains = nn.ParameterList([weights, log_step, torch.zeros(config.steps)])
        weights, log_step, accepted = chains.requires_grad_(False)
        for batch in batches(data.train, steps=config.steps, batch_size=1, state=[self, chains]):
            # A step of random length keeps a trajectory from ending where it began.
            step = log_step.exp() * (0.7 + 0.6 * torch.rand_like(log_step))
            proposal, acceptance = self.trajectory(weights, step, data.train)
            weights.copy_(torch.where(torch.rand_like(acceptance) < acceptance, proposal, weights))
            if batch.step < warmup:
                log_step += 3 * (acceptance - config.acceptance) / (batch.step + 4) ** 0.6
            else:
                self.samples = torch.cat([self.samples, weights[None]])
            accepted[batch.step] = acceptance.mean()
        for number, share in enumerate(accepted.tolist(), 1):
            data.journal.record(number, acceptance=share)
        if len(self.samples) > 1 and (stuck := (self.samples == weights).all(2).all(0)).any():
            data.journal.warn(f"{int(stuck.sum())} of {config.chains} chains never moved")

    def trajectory(self, weights: Tensor, step: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each chain's proposal [chains, K], and the probability of accepting it [chains, 1]."""
        momentum = torch.randn_like(weights)
        potential, gradient = self.potential(weights, rows)
        before = potential + momentum.square().sum(1) / 2
        momentum -= step / 2 * gradient
        for _ in range(self.config.leapfrogs):
            weights = weights + step * momentum
            potential, gradient = self.potential(weights, rows)
            momentum -= step * gradient
        momentum += step / 2 * gradient
        after = potential + momentum.square().sum(1) / 2
        return weights, (before - after).exp().nan_to_num(0).clamp(max=1)[:, None]

    def potential(self, weights: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """U for each chain, and its gradient."""
        leaf, precision = weights.detach().requires_grad_(), self.config.prior_std**-2
        with self.network.training_mode(False):  # a network's dropout would make U random
            nll = self.likelihood.nll(self.network(leaf, rows.x), rows.y).sum(1)
        (gradient,) = torch.autograd.grad(nll.sum(), leaf)
        penalty = precision / 2 * weights.square().sum(1)
        return nll.detach() + penalty, gradient + precision * weights

    def sample_weights(self, draws: int) -> Tensor:
        """Distinct samples at random. If `draws` covers all samples, they come chain by chain."""
        flat = self.samples.transpose(0, 1).flatten(0, 1)
        return flat if draws >= len(flat) else flat[torch.randperm(len(flat))[:draws]]
