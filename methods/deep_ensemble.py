"""Deep ensembles (Lakshminarayanan, Pritzel and Blundell, 2017).

Members start independently and each sees its own batches. Per member, with L the NLL:

    x' = x + epsilon * range(x) * sign(dL/dx)
    loss = L(x, y) / 2 + L(x', y) / 2

In regression a second output s gives the noise variance, softplus(s) + 1e-6.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from uqbench import (
    Batch,
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Regression,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    minimize,
)


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    members: PositiveInt = 10
    epsilon: NonNegativeFloat = 0.01
    """The adversarial step, as a share of each input's range; 0 turns it off."""
    variance_head: bool = True
    """In regression, predict the noise for each input rather than share one level."""


class DeepEnsemble(UncertaintyMethod):
    """Independently trained networks, with adversarial training."""

    name = "deep-ensemble"
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.network = problem.network
        self.likelihood = None
        if problem.kind == "classification" or not config.variance_head:
            self.likelihood = problem.likelihood()
        elif self.network.resizable:
            self.network = self.network.with_outputs(2 * self.network.outputs)
        else:
            raise Unsupported("a variance head needs a network factory that takes `outputs`")
        self.weights = nn.Parameter(self.network.initial_weights(config.members))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            steps = min(5 * problem.rows, 2000)  # a variance head soon overfits a few rows
            return Config(steps=steps, variance_head=problem.network.resizable)
        return Config(steps=220 if problem.budget == "quick" else 5000, learning_rate=0.01)

    def fit(self, data: TrainingData) -> None:
        x = data.train.x
        extent = x.max() - x.min() if self.problem.images else x.amax(0) - x.amin(0)

        def loss(batch: Batch) -> Tensor:
            if self.config.epsilon == 0:
                return self.nll(batch.x, batch.y)
            # One backward pass gives both the attack and the clean half of the weights' gradient.
            inputs = batch.x.requires_grad_()
            (self.nll(inputs, batch.y) / 2).backward()
            assert inputs.grad is not None
            attacked = inputs.detach() + self.config.epsilon * extent * inputs.grad.sign()
            return self.nll(attacked, batch.y) / 2

        minimize(self, loss, data.train, self.config, members=self.config.members)

    def nll(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum over members of the mean NLL of each on its own batch."""
        outputs = self.network.paired(self.weights, x)
        if self.likelihood is not None:
            return self.likelihood.nll(outputs, y).mean(1).sum()
        mean, std = _mean_and_std(outputs)
        normal = torch.distributions.Normal(mean, std, validate_args=False)
        log_density: Tensor = normal.log_prob(y)
        return -log_density.sum(-1).mean(1).sum()

    def sample(self, draws: int) -> Predictor:
        return NetworkPredictor(self.network, self.weights.detach(), self._head)

    def _head(self, outputs: Tensor) -> Prediction:
        if self.likelihood is not None:
            return self.likelihood.predict(outputs)
        return Regression(*_mean_and_std(outputs))


def _mean_and_std(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw = outputs.chunk(2, -1)
    return mean, (functional.softplus(raw) + 1e-6).sqrt()
