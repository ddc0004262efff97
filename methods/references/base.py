"""What the references share. scikit-learn fits them, and tensors hold and apply the result."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from uqbench import (
    Classification,
    Prediction,
    Predictor,
    Problem,
    Regression,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
)


class Reference(UncertaintyMethod):
    """Base class for the references. Regression noise is first set from training residuals."""

    stochastic = False
    profiles = ()
    side: ClassVar[int] = 16
    """The largest side length, in pixels, to which images are average-pooled."""
    seen: Tensor
    noise_std: Tensor

    def __init__(self, problem: Problem, config: Any) -> None:
        has_tokens = problem.network.reads_text and not problem.network.has_encoder
        if has_tokens and self.reference_kind != "blind":
            raise Unsupported("it needs features, which only a frozen hf:NAME gives it")
        super().__init__(problem, config)
        self.register_buffer("seen", torch.ones(problem.network.outputs, dtype=torch.bool))
        self.register_buffer("noise_std", torch.ones(problem.network.outputs))

    @classmethod
    def label_note(cls, settings: Mapping[str, object]) -> str:
        return "reference"

    @abstractmethod
    def estimate(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        """Fit to features and targets. Labels count the classes that occur, of two or more."""

    @abstractmethod
    def outputs(self, features: Tensor) -> Tensor:
        """Regression means, or logits of the observed classes. Two may share one logit."""

    def fit(self, data: TrainingData) -> None:
        x, y = self._features(data.train.x), data.train.y
        if classifies := self.problem.kind == "classification":
            self.seen = y.bincount(minlength=len(self.seen)) > 0
            y = (self.seen.cumsum(0) - 1)[y]
            if self.seen.sum() == 1:
                return
        # A solver that stops early still gives a model, and the validation rows judge it.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            self.estimate(x.cpu().double().numpy(), y.cpu().numpy())
        self.to(x.device)
        if not classifies:
            errors = y - torch.cat([self.outputs(block) for block in x.split(1024)])
            self.noise_std = errors.square().mean(0).sqrt().clamp(min=1e-4)

    def sample(self, draws: int) -> Predictor:
        return self._predict

    def _predict(self, x: Tensor) -> Prediction:
        features, present = self._features(x), int(self.seen.sum())
        if self.problem.kind == "regression":
            return Regression(self.outputs(features)[None], self.noise_std)
        outputs = self.outputs(features) if present > 1 else features[:, :0]
        outputs = functional.pad(outputs, (present - outputs.shape[1], 0))
        # A class without training rows is as likely as half a row would make it.
        logits = outputs.new_full([len(x), len(self.seen)], math.log(0.5 / self.problem.rows))
        logits[:, self.seen] = outputs.log_softmax(1)
        return Classification(logits[None])

    def _averages(self, side: int) -> Tensor:
        """Adaptive pooling as a matrix, since MPS pools only to sizes that divide the image's."""
        return functional.adaptive_avg_pool1d(torch.eye(side, device="cpu"), min(side, self.side))

    def _features(self, x: Tensor) -> Tensor:
        if self.problem.images:
            down, across = (self._averages(side).to(x) for side in x.shape[2:])
            x = down.T @ x @ across
        return x.flatten(1)
