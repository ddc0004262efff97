"""MC dropout (Gal and Ghahramani, 2016).

Every hidden activation h becomes h m / (1 - rate), with m ~ Bernoulli(1 - rate) per element.

    loss = mean NLL + |weights, without biases|² / (2 prior_std² N)

Training draws a mask for each example; a prediction draw freezes one mask for all inputs. In a
network with dropout layers of its own, the masks stand there instead, and `rate` is the largest of
their rates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from uqbench import (
    Batch,
    NetworkPredictor,
    Predictor,
    Problem,
    Range,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    minimize,
)

from ._shared.dropout import dropout_masks
from ._shared.search import Space, in_larger_batches, lengths_and_priors, rate_and_prior


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    rate: Annotated[float, Field(ge=0, lt=1)] = 0.5
    prior_std: PositiveFloat = 1.0


class MCDropout(UncertaintyMethod):
    """One network whose dropout stays on at prediction."""

    name = "mc-dropout"
    revision = 1
    display_name = "MC Dropout"
    figure_color = "#E69F00"
    display_order = 2
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        if not problem.network.hidden_shapes:
            raise Unsupported(
                "dropout needs a network with dropout layers or hidden activations, which every "
                "row passes through in both modes and outside any checkpoint; add an nn.Dropout"
            )
        self.network, self.likelihood = problem.network, problem.likelihood()
        self.weights = nn.Parameter(self.network.initial_weights(1))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        rate = max(problem.network.dropout_rates, default=0.2)
        if not problem.images:
            return Config(steps=1500, rate=rate)
        steps = 600 if problem.budget == "quick" else 10_000
        return Config(steps=steps, learning_rate=0.006, rate=rate)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        if self.problem.kind == "classification":
            return in_larger_batches(lengths_and_priors(self.problem), self.problem, self.config)
        return [{"steps": 2000, "rate": rate} for rate in (0.01, 0.05, 0.2)]

    def search_space(self) -> Space:
        return rate_and_prior(self.config) | {"rate": Range(0.01, 0.6, log=True)}

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network(self.weights, batch.x, self.masks(1, len(batch)))
        matrices = [w for w in self.network.unflatten(self.weights[0]) if w.ndim > 1]
        penalty = sum(w.square().sum() for w in matrices) / (2 * self.config.prior_std**2)
        return self.likelihood.nll(outputs, batch.y).mean() + penalty / self.problem.rows

    def masks(self, draws: int, examples: int) -> list[Tensor]:
        return dropout_masks(self.network, self.config.rate, draws, examples)

    def sample(self, draws: int) -> Predictor:
        weights, masks = self.weights.detach(), self.masks(draws, 1)
        return NetworkPredictor(self.network, weights, self.likelihood.predict, masks)
