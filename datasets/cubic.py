"""The cubic toy problem of Hernández-Lobato and Adams (2015)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat

from uqbench import Dataset, Rows, Task

_PAPERS_POINTS = (
    (-3.74, -52), (-2.79, -24), (-2.27, -21), (-1.86, -18), (-1.02, -5),
    (-0.56, 15), (-0.53, 7), (-0.18, 13), (-0.18, 6), (-0.10, -9),
    (0.42, 3), (0.82, -3), (0.94, -3), (1.33, 10), (2.13, 14),
    (2.17, 35), (2.20, 11), (3.27, 31), (3.55, 45), (3.90, 86),
)  # fmt: skip


@dataclass(frozen=True)
class Config:
    points: Annotated[int, Field(gt=0, le=1_000_000)] = 20
    noise_variance: PositiveFloat = 9.0
    seed: NonNegativeInt = 1
    """The seed of the training points, which are the same for every seed of a run."""
    standardize: bool = True


class Cubic(Dataset):
    """y = x³ plus noise at 20 points of [-4, 4]; the test rows are the true curve on [-6, 6]."""

    name = "cubic"
    display_name = "the cubic"
    config: Config

    def load(self, folder: Path, split: int) -> Task:
        random, noise_std = np.random.RandomState(self.config.seed), self.config.noise_variance**0.5
        x = random.uniform(-4, 4, (self.config.points, 1))
        y = x**3 + random.normal(0, noise_std, x.shape)
        return _task(x, y, noise_std, self.config.standardize)


@dataclass(frozen=True)
class PaperConfig:
    standardize: bool = True


class PaperCubic(Dataset):
    """The 20 points of the paper's Figure 2, whose noise has a standard deviation of 9.

    A model read the points from the authors' poster, to about 1 in y. The poster is
    assets/pdf/BDL18Poster.pdf in the GitHub repository chrhenning/chrhenning.github.io.
    """

    name = "cubic-paper"
    display_name = "the authors' cubic"
    config: PaperConfig

    def load(self, folder: Path, split: int) -> Task:
        x, y = np.array(_PAPERS_POINTS).T[..., None]
        return _task(x, y, 9.0, self.config.standardize)


def _task(x: np.ndarray, y: np.ndarray, noise_std: float, standardize: bool) -> Task:
    grid = np.linspace(-6, 6, 500)[:, None]
    return Task(
        train=Rows(torch.tensor(x).float(), torch.tensor(y).float()),
        test=Rows(torch.tensor(grid).float(), torch.tensor(grid**3).float()),
        noise_std=noise_std,
        standardize=standardize,
    )
