"""Evidential deep learning: one network predicts a distribution over the likelihood's parameters.

In classification (Sensoy, Kaplan and Kandemir, 2018) that is a Dirichlet with
alpha = 1 + softplus(outputs). With alpha~ the same, but 1 for the label:

    loss = E[-ln p(label)] + penalty * min(1, 2 progress) * KL(Dirichlet(alpha~) || uniform)

In regression (Amini, Schwarting, Soleimany and Rus, 2020) it is a normal-inverse-gamma, under which
y is Student's t with 2 alpha degrees of freedom, centre gamma and squared scale
beta (1 + nu) / (nu alpha):

    loss = -ln Student(y) + penalty * |y - gamma| (2 nu + alpha)
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import scipy
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.distributions import Dirichlet, StudentT, kl_divergence
from torch.nn import functional

from uqbench import (
    Batch,
    Classification,
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Range,
    Regression,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    minimize,
)


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    penalty: NonNegativeFloat = 0.01
    """The weight of the penalty on evidence for a wrong answer."""


def dirichlet(outputs: Tensor) -> Dirichlet:
    return Dirichlet(1 + functional.softplus(outputs), validate_args=False)


def dirichlet_losses(belief: Dirichlet, y: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's expected NLL, and the KL of its misleading evidence from none."""
    alpha = belief.concentration
    label = functional.one_hot(y, alpha.shape[-1]).bool()
    misleading = Dirichlet(alpha.masked_fill(label, 1), validate_args=False)
    nll = alpha.sum(-1).digamma() - (alpha.digamma() * label).sum(-1)
    return nll, kl_divergence(misleading, Dirichlet(torch.ones_like(alpha), validate_args=False))


class NormalInverseGamma:
    """A normal-inverse-gamma from four outputs per target. `log_prob` and `icdf` describe y."""

    def __init__(self, outputs: Tensor) -> None:
        self.gamma, *raw = outputs.chunk(4, -1)
        # alpha - 1 is kept by itself, since in float32 a small one would be lost in alpha.
        self.nu, self.excess, self.beta = (functional.softplus(part) + 1e-6 for part in raw)
        self.alpha = 1 + self.excess
        self.scale = (self.beta * (1 + self.nu) / (self.nu * self.alpha)).sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        student = StudentT(2 * self.alpha, self.gamma, self.scale, validate_args=False)
        log_density: Tensor = student.log_prob(value)
        return log_density

    def icdf(self, value: Tensor) -> Tensor:
        t = scipy.special.stdtrit(2 * self.alpha.numpy(force=True), value.numpy(force=True))
        return self.gamma + self.scale * torch.as_tensor(t).to(self.gamma)

    def prediction(self) -> Regression:
        noise_variance = self.beta / self.excess
        of_mean = noise_variance / self.nu
        scores = {"variance": of_mean[0].sum(-1)}
        return Regression(self.gamma, (noise_variance + of_mean).sqrt(), scores, distribution=self)


class Evidential(UncertaintyMethod):
    """One network that predicts how much evidence it has."""

    name = "evidential"
    revision = 2
    display_name = "Evidential"
    figure_color = "#BB2200"
    display_order = 16
    stochastic = False
    has_joint_draws = False
    profiles = ("extended", "text")
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.classifies, self.body = problem.kind == "classification", problem.network.body()
        self.weights = nn.Parameter(self.body.initial_weights(1))
        outputs = problem.network.outputs * (1 if self.classifies else 4)
        self.head = nn.Linear(self.body.outputs, outputs)

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(steps=min(max(10 * problem.rows, 200), 1000))
        if problem.budget == "quick":
            return Config(steps=500, learning_rate=0.02)
        return Config(steps=8000, learning_rate=0.006)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return [{"steps": steps} for steps in (300, 2000)]

    def search_space(self) -> dict[str, Range]:
        rate = self.config.learning_rate
        return {
            "learning_rate": Range(rate / 5, rate * 5, log=True),
            "penalty": Range(0.001, 1.0, log=True),
        }

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        outputs, penalty = self.head(self.body(self.weights, batch.x)), self.config.penalty
        if self.classifies:
            nll, kl = dirichlet_losses(dirichlet(outputs), batch.y)
            return (nll + penalty * min(1, 2 * batch.progress) * kl).mean()
        belief = NormalInverseGamma(outputs)
        misplaced = (batch.y - belief.gamma).abs() * (2 * belief.nu + belief.alpha)
        return (penalty * misplaced - belief.log_prob(batch.y)).sum(-1).mean()

    def sample(self, draws: int) -> Predictor:
        return NetworkPredictor(self.body, self.weights.detach(), self.predict)

    def predict(self, features: Tensor) -> Prediction:
        if not self.classifies:
            return NormalInverseGamma(self.head(features)).prediction()
        alpha = dirichlet(self.head(features)).concentration
        return Classification(alpha.log(), {"vacuity": alpha.shape[-1] / alpha[0].sum(-1)})
