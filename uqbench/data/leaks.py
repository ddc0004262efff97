"""Detects sources of leakage: identifiers, duplicate rows, and columns that reveal the target."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.config import DEFAULTS, setting
from uqbench.data.schema import Column
from uqbench.data.table import Table
from uqbench.data.targets import MIN_ROWS, Index, Targets

_IDENTIFIER = r"(?i:(.*[\W_])?(id|uid|uuid))|.*[a-z](Id|ID)"
_ROW_NUMBER = (
    r"(?i)index|idx|level.?0|#|((row|record|serial|obs|case|sample|line|s[rl]?)\W?_? ?)?"
    r"(id|no\.?|nr\.?|num|number)|rows?|record|obs|instant"
)
_ROWS_SEARCHED = 5000


def is_identifier(name: str) -> bool:
    """Whether the column's name is that of an identifier, which may repeat for one subject."""
    return bool(re.fullmatch(_IDENTIFIER, name))


def names_rows(name: str, table: Table) -> bool:
    """Whether the column is named like an identifier or row number, and is nearly unique."""
    if not is_identifier(name) and not re.fullmatch(_ROW_NUMBER, name):
        return False
    filled = Column(name, "category").read(table, DEFAULTS).dropna()
    is_whole = not filled[:1000].str.fullmatch(r"-?\d*[.,]\d{1,2}|-?\d*\.\d+").any()
    return len(filled) >= 10 and is_whole and filled.nunique() >= 0.95 * len(filled)


def could_count_rows(values: "pd.Series[float]") -> bool:
    """Whether the values are integers that count up or down, or repeat too rarely for a measure."""
    filled = values.to_numpy()
    filled = filled[~np.isnan(filled)]
    if len(filled) < 10 or (filled != filled.round()).any():
        return False
    count, repeats = len(filled), len(filled) - len(np.unique(filled))
    if repeats > 0.05 * count:
        return False
    steps = np.diff(filled)
    is_sorted = max((steps > 0).mean(), (steps < 0).mean()) >= 0.94  # files may have been joined
    if is_sorted and np.median(np.abs(steps)) <= 10:
        return True
    by_chance = count * (count - 1) / 2 / (np.ptp(filled) + 1)
    return bool(by_chance >= 8 and repeats <= by_chance / 10 and repeats <= 0.02 * count)


def find_copies(rows: pd.DataFrame) -> Index:
    """An identifier for each row, which its duplicates share.

    Columns with few values repeat whole rows by chance, and such rows are independent observations.
    Equal rows therefore count as duplicates only if shuffling each column of the distinct rows
    produces almost no equal rows.
    """
    codes = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
    if MIN_ROWS / 2 <= codes.max() + 1 < len(rows):
        distinct = rows.iloc[np.unique(codes, return_index=True)[1]]
        random = np.random.RandomState(0)
        shuffled = pd.DataFrame({n: random.permutation(v.to_numpy()) for n, v in distinct.items()})
        if pd.util.hash_pandas_object(shuffled, index=False).duplicated().mean() < 0.02:
            return codes
    return np.arange(len(rows))


def giveaways(columns: pd.DataFrame, targets: Targets) -> Iterator[str]:
    """A warning for each column that alone predicts the target almost perfectly."""
    rows = np.random.RandomState(0).permutation(len(columns))[:_ROWS_SEARCHED]
    y = targets.y.numpy().reshape(len(columns), -1)[rows, 0]
    y = y if targets.classes else pd.Series(y).rank().to_numpy()
    for name, values in columns.items():
        if _gives_away(values.to_numpy()[rows], y, bool(targets.classes)):
            yield (
                f"{name!r} predicts the target almost perfectly (possible leakage); if it would "
                f"not be known when predicting, add {setting('ignore', name)}"
            )


def _gives_away(values: NDArray[np.generic], y: NDArray[Any], classifies: bool) -> bool:
    """Whether rows that are neighbours in the column nearly always agree in their label or rank."""
    is_number = values.dtype == float
    keys = np.nan_to_num(values, nan=np.inf) if is_number else pd.factorize(values)[0]
    order = np.argsort(keys, kind="stable")
    tied = keys[order][1:] == keys[order][:-1]
    if len(tied) < 15:
        return False
    by_value = not is_number or tied.mean() > 0.9
    pairs = tied if by_value else np.ones_like(tied)
    if pairs.sum() < max(len(y) / 2, 15):
        return False
    if not classifies:
        return bool(np.square(np.diff(y[order]))[pairs].mean() < 0.004 * y.var())
    shares = np.bincount(y.astype(int)) / len(y)
    borders = 0 if by_value else np.count_nonzero(shares) - 1
    changes, by_chance = (np.diff(y[order]) != 0)[pairs].sum(), pairs.sum() * (1 - shares @ shares)
    return bool(by_chance >= 8 and changes - borders <= 0.04 * by_chance)
