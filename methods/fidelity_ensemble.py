"""The ensemble that teaches the adversarial hypernetwork (Henning et al., 2018, section 3.1).

Each member trains until its fidelity on the training rows first reaches τ*, and is kept as it
stands then. Fidelity is accuracy in classification, and minus the mean squared error, in
standardised units, in regression. A member that runs out of steps is replaced by a new one.
"""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from uqbench import Problem, Rows, TrainingConfig, TrainingData, WeightDistribution, batches

from ._shared.search import Space, around


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    members: PositiveInt = 10
    fidelity: float = 0.95
    """The fidelity τ* at which a member stops training."""
    check_every: PositiveInt = 100
    attempts: PositiveInt = 3
    """The number of networks to try for each member before the fit fails."""


class FidelityEnsemble(WeightDistribution):
    """Plain networks, each stopped at the fidelity τ*: the hypernetwork's teacher."""

    name = "fidelity-ensemble"
    revision = 1
    profiles = ()
    config: Config
    weights: Tensor
    kept: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.register_buffer("weights", torch.zeros(config.members, self.network.size))
        self.register_buffer("kept", torch.zeros(config.members, dtype=torch.bool))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if problem.kind == "regression":
            return Config(fidelity=-2 * problem.noise_std**2 if problem.noise_std else -0.2)
        return Config(learning_rate=0.003 if problem.images else 0.01)

    def search_space(self) -> Space:
        return {"learning_rate": around(self.config.learning_rate)}

    def fit(self, data: TrainingData) -> None:
        for _ in range(self.config.attempts):
            self._fill_places(data.train)
            if self.kept.all():
                break
        else:
            raise RuntimeError(
                f"{int((~self.kept).sum())} of {self.config.members} members missed the fidelity "
                f"{self.config.fidelity:g} in {self.config.attempts} attempts; "
                "lower it or add steps"
            )
        if self.problem.kind == "regression" and self.problem.noise_std is None:
            squared_error = -self.fidelity(self.weights, data.train).mean()
            self.likelihood.log_noise.data.fill_(0.5 * squared_error.log())

    def _fill_places(self, rows: Rows) -> None:
        """Train a new candidate for each open place, and keep those that reach τ*."""
        config, places = self.config, (~self.kept).nonzero()[:, 0]
        candidates = nn.Parameter(self.network.initial_weights(len(places)))
        optimizer = torch.optim.Adam([candidates], config.learning_rate, fused=True)
        waiting = None  # found only after a check, since the host must wait for the answer
        for batch in batches(
            rows,
            steps=config.steps,
            batch_size=config.batch_size,
            state=[self, nn.ParameterList([candidates]), optimizer],
            schedule=lambda progress: min(1, 2 - 2 * progress),
            members=len(places),
        ):
            if waiting is None:
                waiting = (~self.kept[places]).nonzero()[:, 0]
            if not len(waiting):
                return
            outputs = self.network.paired(candidates[waiting], batch.x[waiting])
            optimizer.zero_grad()
            self.likelihood.nll(outputs, batch.y[waiting]).mean(1).sum().backward(inputs=candidates)
            optimizer.step()
            if (batch.step + 1) % config.check_every == 0 or batch.step + 1 == config.steps:
                weights = candidates.detach()[waiting]
                ready = self.fidelity(weights, rows) >= config.fidelity
                self.weights[places[waiting][ready]] = weights[ready]
                self.kept[places[waiting][ready]] = True
                waiting = None

    @torch.no_grad()
    def fidelity(self, weights: Tensor, rows: Rows) -> Tensor:
        """The fidelity of each of `weights` [members, K] on all of `rows`."""
        outputs = torch.cat([self.network(weights, x) for x in rows.x.split(512)], 1)
        if self.problem.kind == "classification":
            return (outputs.argmax(-1) == rows.y).float().mean(1)
        return -(outputs - rows.y).square().mean((1, 2))

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights
