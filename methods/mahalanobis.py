"""The Mahalanobis detector (Lee, Lee, Lee and Shin, 2018), on the features of a fitted `map`.

Features are scaled to length 1, since the features of outliers are often short, and would otherwise
lie near every class. Each class is Gaussian, and all share one covariance C:

    distance = min over classes of (h - mean)' (C + ridge * mean variance * I)⁻¹ (h - mean)

With the ridge, a direction in which the training rows never vary adds a large distance, whereas a
pseudo-inverse would ignore it. Regression is treated as one class. The method predicts as `map`
does.

A classifier also gets `relative_distance` (Ren et al., 2021). That score is `distance` minus the
distance under one background Gaussian of all the rows, which cancels the directions that do not
distinguish classes.
"""

from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor

from uqbench import Problem, Range, TrainingData

from ._shared.post_hoc import Detector


@dataclass(frozen=True)
class Config:
    ridge: PositiveFloat = 0.001
    normalize: bool = True


class Mahalanobis(Detector):
    """The distance of `map`'s features from the nearest class, by their shared covariance."""

    name = "mahalanobis"
    revision = 3
    display_name = "Mahalanobis"
    figure_color = "#FF8844"
    display_order = 17
    later_buffers = ("background",)
    profiles = ("extended", "cifar", "text")
    config: Config
    means: Tensor
    whitening: Tensor
    """The inverse covariance is whitening @ whitening.T."""
    background_mean: Tensor
    background_whitening: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.register_buffer("means", torch.zeros(0, self.network.head.width))
        for name in ("whitening", "background_mean", "background_whitening"):
            self.register_buffer(name, torch.zeros(0, 0))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        """Do not normalise regression features, where outliers differ only in feature length."""
        return Config(normalize=problem.kind == "classification")

    def search_space(self) -> dict[str, Range]:
        return {"ridge": Range(1e-5, 10.0, log=True)}

    def fit(self, data: TrainingData) -> None:
        rows = self.training_features(data)
        h, y = rows.x.cpu().double(), rows.y.cpu()
        if self.problem.kind == "regression":
            self.means, self.whitening = self._gaussians([h])
            return
        self.means, self.whitening = self._gaussians([h[y == label] for label in y.unique()])
        self.background_mean, self.background_whitening = self._gaussians([h])

    def _gaussians(self, classes: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Each class's mean, and the whitening matrix of their shared covariance."""
        deviations = torch.cat([rows - rows.mean(0) for rows in classes])
        variances, axes = torch.linalg.eigh(deviations.T @ deviations / len(deviations))
        floor = self.config.ridge * variances.mean().clamp(min=1e-12)
        whitening = axes * (variances.clamp(min=0) + floor).rsqrt()
        return torch.stack([h.mean(0) for h in classes]).to(self.means), whitening.to(self.means)

    def scores(self, features: Tensor) -> dict[str, Tensor]:
        distance = _least_distance(features, self.means, self.whitening)
        if not len(self.background_mean):
            return {"distance": distance}
        background = _least_distance(features, self.background_mean, self.background_whitening)
        return {"distance": distance, "relative_distance": distance - background}


def _least_distance(features: Tensor, means: Tensor, whitening: Tensor) -> Tensor:
    """The squared Mahalanobis distance of each row from the nearest mean."""
    white, centres = features @ whitening, means @ whitening
    return torch.cdist(white, centres, compute_mode="donot_use_mm_for_euclid_dist").amin(1).square()
