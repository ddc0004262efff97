"""The cubic toy problem of Hernández-Lobato and Adams (2015)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat

from uqbench import Dataset, Rows, Task


@dataclass(frozen=True)
class Config:
    points: Annotated[int, Field(gt=0, le=1_000_000)] = 20
    noise_variance: PositiveFloat = 9.0
    seed: NonNegativeInt = 1
    """Fixes the points, so that every run seed sees the same ones."""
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
        grid = np.linspace(-6, 6, 500)[:, None]
        return Task(
            train=Rows(torch.tensor(x).float(), torch.tensor(y).float()),
            test=Rows(torch.tensor(grid).float(), torch.tensor(grid**3).float()),
            noise_std=noise_std,
            standardize=self.config.standardize,
        )
