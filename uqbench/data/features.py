"""Encodes a table's columns as features, using statistics of the training rows only."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqbench.data.schema import ColumnKind
from uqbench.data.spelling import narrow
from uqbench.data.standardize import only_rounding

MAX_CATEGORIES = 50
_PERIODS = (1.0, 7.0, 365.2425)  # in days
_FAR = 0.5  # of the training range, beyond either of its ends


class ColumnEncoder(pydantic.BaseModel):
    """The statistics of one column's training rows, by which it is encoded."""

    name: str
    kind: ColumnKind = "number"
    has_gaps: bool = False
    median: float = 0.0
    low: float = 0.0
    high: float = 0.0
    steady: bool = False
    """Whether the column's training values differed only by rounding."""
    periods: list[float] = []
    """The periods, in days, of the cycles (day, week, year) that the training dates span twice."""
    categories: list[str] = []
    has_others: bool = False
    """Whether the column had more categories than the most common ones that are kept."""

    @classmethod
    def fitted_to(cls, values: pd.Series, kind: ColumnKind) -> "ColumnEncoder":
        column = cls(name=str(values.name), kind=kind, has_gaps=values.hasnans)
        if kind == "category":
            counts = values.value_counts().sort_index()
            column.categories = list(counts.nlargest(MAX_CATEGORIES).index)
            column.has_others = len(counts) > MAX_CATEGORIES
            return column
        filled = values.to_numpy()
        if len(filled := filled[~np.isnan(filled)]):
            column.low, column.high = float(filled.min()), float(filled.max())
            column.median = float(np.median(filled))
            column.steady = kind == "number" and bool(only_rounding(torch.tensor(filled)))
        if kind == "date":
            twice = [period for period in _PERIODS if column.high - column.low >= 2 * period]
            column.periods = [p for p in twice if np.ptp(filled % p) > 0.02 * p]
        return column

    @property
    def width(self) -> int:
        return self.has_gaps + (len(self.categories) or 1 + 2 * len(self.periods))

    def codes(self, values: pd.Series) -> NDArray[np.intp]:
        """Each row's position among the categories, or -1.

        Saving a table may turn true into 1 or 007 into 7, so those match where nothing else does.
        """
        known = {_loosely(one): code for code, one in enumerate(self.categories)}
        exact = {one: code for code, one in enumerate(self.categories)}
        rows, distinct = pd.factorize(values)
        return np.array([*(exact.get(c, known.get(_loosely(c), -1)) for c in distinct), -1])[rows]

    def numbers(self, values: pd.Series) -> NDArray[np.float64]:
        """The column's values, with missing values replaced by the median."""
        array = values.to_numpy(np.float64)
        is_median = np.isnan(array)
        if self.steady:
            is_median |= (self.low <= array) & (array <= self.high)
        return np.where(is_median, self.median, array)

    def novelties(self, values: pd.Series) -> Iterator[tuple[str, "pd.Series[bool]"]]:
        """Yield each way in which a value can differ from the training data, with a row mask."""
        if not self.has_gaps:
            yield f"missing {self.name}", values.isna()
        if self.kind == "category":
            how = "rare or unseen" if self.has_others else "unseen"
            yield f"{how} category in {self.name}", values.notna() & (self.codes(values) < 0)
            return
        margin = 1e-6 * abs(self.median) if self.steady else _FAR * (self.high - self.low)
        far = (values < self.low - margin) | (values > self.high + margin)
        yield f"far outside the training range of {self.name}", far


def _loosely(category: str) -> str:
    number = {"true": "1", "false": "0"}.get(category, narrow(category))
    return str(int(number)) if number.isdecimal() and len(number) < 40 else number


def encode(columns: Sequence[ColumnEncoder], rows: pd.DataFrame, centre: bool) -> Tensor:
    """Encode centred numbers, missing-value flags and one-hot categories (all zeros if unseen)."""
    measured = [(c, c.numbers(rows[c.name])) for c in columns if c.kind != "category"]
    features: list[NDArray[Any]] = [v - c.median if centre else v for c, v in measured]
    features += [rows[column.name].isna().to_numpy() for column in columns if column.has_gaps]
    for column in columns:
        if column.categories:
            codes = column.codes(rows[column.name])
            features += [codes == code for code in range(len(column.categories))]
    for column, days in measured:
        turns = [2 * np.pi * days / period for period in column.periods]
        features += [*map(np.sin, turns), *map(np.cos, turns)]
    by_column = np.array(features, np.float32 if centre else np.float64)
    return torch.from_numpy(by_column).T.contiguous()
