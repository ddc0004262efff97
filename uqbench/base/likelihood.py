"""The observation model that methods share."""

import math

import torch
from torch import Tensor, nn

from uqbench.base.prediction import Classification, Prediction, Regression
from uqbench.base.task import Kind


class Likelihood(nn.Module):
    """The observation model: categorical for classification, and Gaussian for regression.

    The Gaussian's standard deviation is a learned parameter, unless `noise_std` is given.
    """

    log_noise: Tensor

    def __init__(self, kind: Kind, outputs: int, noise_std: float | None = None) -> None:
        super().__init__()
        self.kind = kind
        if kind == "regression" and noise_std is None:
            self.log_noise = nn.Parameter(torch.full([outputs], math.log(0.5)))
        elif kind == "regression" and noise_std is not None:
            self.register_buffer("log_noise", torch.full([outputs], math.log(noise_std)))

    def nll(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the negative log-likelihood of each row under each draw, [draws, n].

        Args:
            outputs: The network's outputs, [draws, n, outputs].
            y: Class indices [n], or targets [n, outputs].
        """
        if self.kind == "classification":
            labels = y.expand(outputs.shape[:-1])[..., None]
            return -outputs.log_softmax(-1).gather(-1, labels)[..., 0]
        error = (y - outputs) / self.log_noise.exp()
        return (0.5 * error.square() + self.log_noise + 0.5 * math.log(2 * math.pi)).sum(-1)

    def predict(self, outputs: Tensor) -> Prediction:
        """Convert the network's `outputs` to a `Classification` or a `Regression`."""
        if self.kind == "classification":
            return Classification(outputs)
        return Regression(outputs, self.log_noise.detach().exp())
