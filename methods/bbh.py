"""Bayes by Hypernet (Pawlowski, Brock, Lee, Rajchl and Glocker, 2017).

Each tensor of the main network comes from its own MLP, and all of them share one noise vector.
The distribution is implicit, so its KL is estimated from n draws w and m prior draws p. With
nu the distance from w_i to the nearest p, and rho that to the nearest other w:

    KL ≈ sum over weights of [mean_i ln(nu_i / rho_i) + ln(m / (n - 1))]
    loss = mean NLL + beta * KL / N
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import Batch, Problem, TrainingData, WeightDistribution, minimize

from ._shared.hypernetwork import MOST_BYTES, calibrate, mlp, too_large
from ._shared.limits import FEW_IMAGES, Draws
from ._shared.search import Space
from ._shared.variational import VariationalConfig

Estimator = Literal["per-weight", "joint"]


@dataclass(frozen=True, kw_only=True)
class Config(VariationalConfig):
    latent: PositiveInt = 8
    hidden: tuple[PositiveInt, ...] = (16, 32, 64)
    initial_std: PositiveFloat = 0.01
    kl_draws: Annotated[int, Field(ge=2, le=1000)] = 5
    """The numbers n and m of posterior and prior draws in the KL estimate."""
    train_draws: Draws = 1
    """The number of those posterior draws that also enter the likelihood."""
    estimator: Estimator = "per-weight"


class BayesByHypernet(WeightDistribution):
    """Implicit variational inference, with a nearest-neighbour estimate of the KL."""

    name = "bbh"
    revision = 1
    display_name = "BbH"
    figure_color = "#56B4E9"
    display_order = 5
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.generators = nn.ModuleList()
        for start in self.network.unflatten(self.network.initial_weights(1)[0]):
            generator = mlp(
                [config.latent, *config.hidden, start.numel()], lambda: nn.LeakyReLU(0.1)
            )
            calibrate(generator, start.flatten(), torch.full([start.numel()], config.initial_std))
            self.generators.append(generator)

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        steps, rate = (500, 0.003) if problem.budget == "quick" else (8000, 0.002)
        config = Config(steps=steps, learning_rate=rate, hidden=(32, 32))
        if problem.network.has_batch_norm:  # which lets the KL inflate the weights at no cost
            config = replace(config, steps=max(steps, 800), kl_warmup=0.5)
        if problem.rows < FEW_IMAGES:  # the whole KL, whose estimate is biased, would drown them
            config = replace(config, kl_weight=problem.rows / 10_000)
        if not problem.images:
            config = Config(steps=1000, train_draws=5, learning_rate=0.003)
        if too_large(problem.network.size, config.hidden[-1]):
            narrow = max(MOST_BYTES // (4 * problem.network.size), 1)
            return replace(config, hidden=(*config.hidden[:-1], narrow))
        return config

    def candidates(self) -> Sequence[Mapping[str, object]]:
        others = self.config.candidates(self.problem)
        return [{**changes, "estimator": one} for one in get_args(Estimator) for changes in others]

    def search_space(self) -> Space:
        return self.config.search_space() | {"estimator": get_args(Estimator)}

    def fit(self, data: TrainingData) -> None:
        if self.config.hidden and too_large(self.network.size, self.config.hidden[-1] + 1):
            data.journal.warn(
                f"its output layers for {self.network.size:,} weights reach {MOST_BYTES >> 20} MB, "
                f"so they read only {self.config.hidden[-1]} hidden units"
            )
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        config = self.config
        weights = self.sample_weights(config.kl_draws)
        prior = config.prior_std * torch.randn_like(weights)
        kl = nearest_neighbour_kl(weights, prior, config.estimator)
        nll = self.nll(weights[: config.train_draws], batch)
        return nll + config.beta(batch.progress) * kl / self.problem.rows

    def sample_weights(self, draws: int) -> Tensor:
        z = torch.randn(draws, self.config.latent)
        return torch.cat([generator(z) for generator in self.generators], 1)


def nearest_neighbour_kl(q: Tensor, p: Tensor, estimator: Estimator, floor: float = 1e-8) -> Tensor:
    """Estimate KL(q || p) from draws `q` [n, K] and `p` [m, K]; `floor` pads squared distances."""
    (n, size), m = q.shape, len(p)
    with torch.no_grad():
        others = torch.full([n], math.inf).diag()[..., None]
        nearest = _nearest(q[:, None] - p, estimator), _nearest(q[:, None] - q + others, estimator)
    to_prior, to_self = (
        (q - draws.gather(0, index.expand_as(q))).square()
        for draws, index in zip((p, q), nearest, strict=True)
    )
    if estimator == "joint":
        to_prior, to_self = to_prior.sum(-1, keepdim=True), to_self.sum(-1, keepdim=True)
    log_ratio = 0.5 * ((to_prior + floor) / (to_self + floor)).log()
    return size * log_ratio.mean() + log_ratio.shape[1] * math.log(m / (n - 1))


def _nearest(differences: Tensor, estimator: Estimator) -> Tensor:
    """The index of the nearest of m draws, [n, K or 1]. Overwrites `differences` [n, m, K]."""
    distances = differences.square_()
    if estimator == "joint":
        distances = distances.sum(-1, keepdim=True)
    is_least = distances.eq_(distances.amin(1, keepdim=True))  # `argmin` takes six times as long
    return is_least.mul_(torch.arange(distances.shape[1]).to(is_least)[:, None]).amax(1).long()
