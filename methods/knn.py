"""Deep nearest neighbours (Sun, Ming, Zhu and Li, 2022), on the features of a fitted `map`.

Features are scaled to length 1. An input's score is the distance from its features to the k-th
nearest among the training rows'. Predictions are those of `map`.
"""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor

from uqbench import Problem, Range, TrainingData

from ._shared.post_hoc import Detector

_PAIRS = 4_000_000  # distances held at once


@dataclass(frozen=True)
class Config:
    k: PositiveInt = 50
    """The rank of the neighbour. With fewer training rows than `k`, the farthest row is used."""
    normalize: bool = True


class NearestNeighbours(Detector):
    """The distance of `map`'s features from those of the nearest training rows."""

    name = "knn"
    revision = 1
    display_name = "kNN"
    figure_color = "#88AA66"
    display_order = 18
    keeps_data = True
    profiles = ("extended", "cifar", "text")
    config: Config
    bank: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.register_buffer("bank", torch.zeros(0, self.network.head.width))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        """Scale k with the rows, as the authors take k = 50 for 50,000 rows.

        Regression features are not normalised, since inputs far from the data differ from the
        training rows only in the length of their features.
        """
        k = min(max(problem.rows // 1000, 1), 50)
        return Config(k=k, normalize=problem.kind == "classification")

    def search_space(self) -> dict[str, Range | tuple[bool, ...]]:
        return {"k": Range(1, min(self.problem.rows, 200), log=True), "normalize": (True, False)}

    def fit(self, data: TrainingData) -> None:
        self.bank = self.training_features(data).x

    def scores(self, features: Tensor) -> dict[str, Tensor]:
        """Find the k-th neighbour by a fast matrix product, then compute its distance exactly."""
        k, parts = min(self.config.k, len(self.bank)), features.split(_PAIRS // len(self.bank) or 1)
        nearest = [torch.cdist(h, self.bank).topk(k, largest=False).indices[:, -1] for h in parts]
        return {"distance": (features - self.bank[torch.cat(nearest)]).norm(dim=1)}
