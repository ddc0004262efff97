"""The options for reading a file of predictions, and the records of its content."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.table import Table
from uqbench.errors import InputError

if TYPE_CHECKING:
    from uqbench.data.predictions.labels import Labels

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Values = Literal["probabilities", "logits", "mean-std", "mean-variance", "draws", "interval"]
CLASS_VALUES: tuple[Values, ...] = ("probabilities", "logits")
Source = Path | pd.DataFrame | Mapping[str, Any] | NDArray[Any]


@dataclass(frozen=True)
class ScoreOptions:
    labels: Source | None = None
    target: str | None = None
    columns: list[str] | None = None
    values: Values | None = None
    classes: list[str] | None = None
    positive: str | None = None
    level: float | None = None


@dataclass(frozen=True)
class Block:
    """A file's numbers as they stand, before they are checked and matched with the labels."""

    origin: str
    values: Values | None
    """The kind of the values, or None if neither the names nor the user specify it."""
    arrays: list[Array]
    """[draws, n, classes or outputs], for each part of its layout."""
    place: Callable[[int, int], str]
    """A function from a draw and an example to the row's description in messages."""
    labels: "Labels | None"
    classes: list[str] | None = None
    table: Table | None = None
    """One row for each example, if the source is a table."""

    @property
    def numbers(self) -> Array:
        return self.arrays[0]

    def require(self, is_valid: NDArray[np.bool_] | np.bool_, fault: str) -> None:
        """Refuse the first row that is not valid; `is_valid` is [draws, n]."""
        if not is_valid.all():
            raise InputError(f"{self.place(*np.argwhere(~is_valid)[0])}: {fault}")


@dataclass(frozen=True, kw_only=True)
class Classified:
    origin: str
    table: Table | None
    probs: Array
    """[draws, n, classes]"""
    logits: Array | None
    """[draws, n, classes], if the file holds a logit for each class."""
    labels: Indices
    classes: list[str]
    values: Values


@dataclass(frozen=True, kw_only=True)
class Regressed:
    origin: str
    table: Table | None
    means: Array
    """Predicted means, or the midpoints of intervals, [draws, n, outputs]."""
    stds: Array | None
    """Standard deviations in the shape of `means`, or None for point draws and intervals."""
    bounds: Array | None
    """[2, n, outputs], if the file holds intervals."""
    labels: Array
    """[n, outputs]"""
    level: float | None
    """The level of the intervals to score, if intervals are scored."""


PredictionSet = Classified | Regressed
