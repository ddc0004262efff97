"""Gradient-boosted trees, fitted by scikit-learn and stored as tensors rather than as a pickle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import Problem, Range, Unsupported

from .base import Reference

MAX_CLASSES = 100


@dataclass(frozen=True)
class Config:
    trees: PositiveInt = 100
    """The number of trees for each output."""
    leaves: Annotated[int, Field(ge=2)] = 31
    learning_rate: PositiveFloat = 0.1
    penalty: PositiveFloat = 1.0
    """The L2 penalty on leaf values. Without it, a leaf of a rare class's rows grows huge."""


class Boosting(Reference):
    """A reference: gradient-boosted trees, which often win on tables."""

    name = "boosting"
    revision = 1
    reference_kind = "plain"
    figure_color = "#333322"
    display_order = 201
    side = 8
    config: Config
    start: Tensor
    """[outputs]"""
    roots: Tensor
    """[outputs, trees]. The other tensors hold the nodes of all the trees, end to end."""
    feature: Tensor
    threshold: Tensor
    branches: Tensor
    value: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        if problem.network.reads_text:
            raise Unsupported("it is a reference for tables, and is slow on a text's embedding")
        if problem.network.outputs > MAX_CLASSES:
            raise Unsupported(f"it grows trees for each class, and takes up to {MAX_CLASSES}")
        super().__init__(problem, config)
        for name in ("start", "roots", "feature", "threshold", "branches", "value"):
            self.register_buffer(name, torch.zeros(0))

    def candidates(self) -> Sequence[Mapping[str, object]]:
        sizes = [(10, 4), (40, 4), (150, 4), (60, 31), (250, 31)]
        if self.problem.rows > 8000:
            sizes += [(600, 4), (800, 31)]
        return [{"trees": trees, "leaves": leaves} for trees, leaves in sizes]

    def search_space(self) -> dict[str, Range]:
        rates = Range(0.02, 0.3, log=True)
        return {"learning_rate": rates, "penalty": Range(0.1, 30.0, log=True)}

    def estimate(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        models = [self.estimator().fit(x, column) for column in y.reshape(len(y), -1).T]
        # scikit-learn has no public view of these trees. A test holds them to its predictions.
        by_output = [trees for model in models for trees in zip(*model._predictors, strict=True)]
        trees = [tree.nodes for output in by_output for tree in output]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        branches = np.stack([nodes["left"], nodes["right"]], 1) + roots.repeat(sizes)[:, None]
        leaves = np.flatnonzero(nodes["is_leaf"])
        branches[leaves] = leaves[:, None]  # a leaf leads to itself
        start = np.concatenate([model._baseline_prediction.ravel() for model in models])
        self.start = torch.tensor(start.astype(np.float32))
        self.roots = torch.tensor(roots.reshape(len(by_output), -1))
        self.feature = torch.tensor(nodes["feature_idx"].astype(np.int64))
        self.threshold = torch.tensor(nodes["num_threshold"].astype(np.float32))
        self.branches = torch.tensor(branches.astype(np.int64))
        self.value = torch.tensor(nodes["value"].astype(np.float32))

    def estimator(self) -> Any:
        from sklearn import ensemble  # late, since it takes a second

        classifies, config = self.problem.kind == "classification", self.config
        kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
        return kinds[classifies](
            learning_rate=config.learning_rate,
            max_iter=config.trees,
            max_leaf_nodes=config.leaves,
            min_samples_leaf=min(max(self.problem.rows // 20, 1), 20),
            l2_regularization=config.penalty,
            early_stopping=False,
            random_state=0,
        )

    def outputs(self, features: Tensor) -> Tensor:
        at = self.roots.flatten().expand(len(features), -1)
        while True:
            above = features.gather(1, self.feature[at]) > self.threshold[at]
            if torch.equal(following := self.branches[at, above.long()], at):
                break
            at = following
        sums: Tensor = self.start + self.value[at].unflatten(1, self.roots.shape).sum(2)
        return sums + 0 * features[:, :1]  # so that an attack finds a gradient, of zero
