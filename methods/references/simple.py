"""The constant and linear references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat
from torch import Tensor

from uqbench import Problem, Range

from .base import Reference


class Constant(Reference):
    """A reference that ignores the inputs: the classes' base rates, or the targets' mean."""

    name = "constant"
    revision = 1
    reference_kind = "blind"
    figure_color = "#BBBBBB"
    display_order = 203
    values: Tensor

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__(problem, config)
        self.register_buffer("values", torch.zeros(0))

    def estimate(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        from sklearn.dummy import DummyClassifier, DummyRegressor  # late, since it takes a second

        if self.problem.kind == "classification":
            values = np.log(DummyClassifier().fit(x, y).class_prior_)
        else:
            values = DummyRegressor().fit(x, y).constant_[0]
        self.values = torch.tensor(values, dtype=torch.float32)

    def outputs(self, features: Tensor) -> Tensor:
        return self.values + 0 * features[:, :1]  # so that an attack finds a gradient, of zero


@dataclass(frozen=True)
class LinearConfig:
    penalty: PositiveFloat = 1.0
    """The L2 penalty on the weights: scikit-learn's `alpha`, or 1 / `C`."""


class Linear(Reference):
    """A reference: logistic regression, or ridge regression."""

    name = "linear"
    revision = 1
    reference_kind = "plain"
    figure_color = "#9999FF"
    display_order = 202
    config: LinearConfig
    weight: Tensor
    bias: Tensor

    def __init__(self, problem: Problem, config: LinearConfig) -> None:
        super().__init__(problem, config)
        self.register_buffer("weight", torch.zeros(0, 0))
        self.register_buffer("bias", torch.zeros(0))

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return [{"penalty": penalty} for penalty in (1000.0, 100.0, 10.0, 1.0, 0.1)]

    def search_space(self) -> dict[str, Range]:
        return {"penalty": Range(0.01, 1000.0, log=True)}

    def estimate(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        if self.problem.kind == "classification":
            model = LogisticRegression(C=1 / self.config.penalty, max_iter=500).fit(x, y)
        else:
            model = Ridge(self.config.penalty).fit(x, y)
        self.weight = torch.tensor(model.coef_, dtype=torch.float32).reshape(-1, x.shape[1])
        self.bias = torch.tensor(model.intercept_, dtype=torch.float32).reshape(-1)

    def outputs(self, features: Tensor) -> Tensor:
        return features @ self.weight.contiguous().T + self.bias
