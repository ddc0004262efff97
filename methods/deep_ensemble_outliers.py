"""A deep ensemble that also trains on jittered images and synthetic outliers.

Member m learns to call every outlier class m (modulo the classes). Each member is then confident
on outliers, but no two agree: both the mixture's entropy and its mutual information are high.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat

from uqbench import Problem, Rows, Unsupported

from . import deep_ensemble
from ._shared.synthetic import jittered, outlying_images


@dataclass(frozen=True, kw_only=True)
class Config(deep_ensemble.Config):
    outliers: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The fraction of each batch that is replaced by synthetic outliers."""
    jitter: NonNegativeFloat = 0.0
    """Maximum random shift as a fraction of the image's side. Rotation and zoom scale with it."""


class OutlierEnsemble(deep_ensemble.DeepEnsemble):
    """A deep ensemble whose members learn to disagree on synthetic outliers."""

    name = "deep-ensemble-outliers"
    revision = 1
    display_name = "Outlier Ensemble"
    figure_color = "#223344"
    display_order = 9
    profiles = ("extended",)
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        if not problem.images or problem.kind != "classification":
            raise Unsupported("its synthetic outliers are for classifying images")
        super().__init__(problem, config)

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        steps = 300 if problem.budget == "quick" else 5000
        return Config(steps=steps, batch_size=72, epsilon=0, outliers=0.1, jitter=0.04)

    def augment(self, batch: Rows) -> Rows:
        members, size = batch.y.shape
        count = int(self.config.outliers * size)
        x = jittered(batch.x.flatten(0, 1), self.config.jitter).view_as(batch.x)
        if count:
            made = outlying_images(batch.x[:, :count].flatten(0, 1))
            x[:, :count] = made.unflatten(0, (members, count))
            batch.y[:, :count] = torch.arange(members)[:, None] % self.network.outputs
        return Rows(x, batch.y)
