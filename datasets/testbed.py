"""Classification problems whose true class probabilities come from a random network.

The problems follow the Neural Testbed (Osband et al., 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated

import numpy as np
import scipy
import torch
from pydantic import Field, PositiveFloat

from uqbench import Dataset, Rows, Task

_TEST_ROWS, _STAND_INS = 1000, 2
_SCORED, _FOR_TUNING = 0, 1
_Dimensions = Annotated[int, Field(gt=0, le=1000)]
_Rows = Annotated[int, Field(gt=1, le=100_000)]


@dataclass(frozen=True)
class Config:
    dimensions: Annotated[tuple[_Dimensions, ...], Field(min_length=1)] = (2, 10)
    rows: Annotated[tuple[_Rows, ...], Field(min_length=1)] = (10, 100, 1000)
    problems: Annotated[int, Field(gt=0, le=100)] = 4
    """The number of problems for each combination of `dimensions` and `rows`."""
    temperature: PositiveFloat = 0.1


class TestbedProblems(Dataset):
    """Two classes on x ~ N(0, I), from a random ReLU network. Each split is another problem."""

    name = "testbed-problems"
    display_name = "the testbed"
    independent_splits = True
    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        sizes = sorted(set(config.dimensions)), sorted(set(config.rows))
        self._problems = list(product(*sizes, range(config.problems)))
        self.splits = len(self._problems)

    def load(self, folder: Path, split: int) -> Task:
        return self._problem(*self._problems[split], _SCORED)

    def stand_ins(self, folder: Path, split: int) -> Sequence[Task]:
        dimensions, rows, _ = self._problems[split]
        tasks = (self._problem(dimensions, rows, n, _FOR_TUNING) for n in range(_STAND_INS))
        return [replace(task, validation=task.test, test=Rows()) for task in tasks]

    def _problem(self, dimensions: int, rows: int, number: int, purpose: int) -> Task:
        """Sample a problem.

        Only the first layer has biases. All parameters have variance 1 / fan-in.
        """
        random = np.random.RandomState([dimensions, rows, number, purpose])
        widths = dimensions, 50, 50, 2
        first, second, last = (random.randn(a, b) / a**0.5 for a, b in pairwise(widths))
        bias, x = random.randn(50) / dimensions**0.5, random.randn(rows + _TEST_ROWS, dimensions)
        logits = ((x @ first + bias).clip(0) @ second).clip(0) @ last / self.config.temperature
        log_probs = scipy.special.log_softmax(logits, 1)
        labels = random.rand(len(x)) < np.exp(log_probs[:, 1])
        every = Rows(torch.tensor(x).float(), torch.tensor(labels).long())
        return Task(
            train=every[:rows],
            test=every[rows:],
            truth=torch.tensor(log_probs[rows:]).float(),
            classes=2,
            network="mlp-50-50",
            standardize=False,
        )
