"""Refuses a number such as -999 that recurs far from all others, and may mean "missing"."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data import numbers
from uqbench.data.config import DataConfig, setting
from uqbench.errors import InputError

_FEW = 20
_LARGEST_INTEGERS = {2**bits - 1 for bits in (8, 15, 16, 31, 32)}


def require_no_sentinel(
    origin: str, name: str, values: pd.Series, config: DataConfig, is_target: bool = False
) -> None:
    """Refuse a likely sentinel. Inputs may be capped, so a positive one must be a usual marker."""
    filled = values.to_numpy()
    if len(filled := filled[~np.isnan(filled)]) < _FEW:
        return
    for end in (filled.min(), filled.max()):
        count = int((filled == end).sum())
        if count < 3 or end == 0 or end in numbers.values_of(config.not_missing):
            continue
        if not is_target and end > 0 and not _is_nines(end) and end not in _LARGEST_INTEGERS:
            continue
        if _is_sentinel(end, count / len(filled), filled[filled != end]):
            mark = f"{end:.15g}"
            raise InputError(
                f"in {origin}, {count:,} of {len(filled):,} cells of {name!r} hold {mark}, "
                f"far from all other values; if it marks a missing one, add "
                f"{setting('missing', mark)}, and if it is a value, {setting('not_missing', mark)}"
            )


def _is_sentinel(value: float, share: float, others: NDArray[np.float64]) -> bool:
    is_nines = _is_nines(value)
    if (value % 1 and not is_nines) or len(distinct := np.unique(others)) < 3:
        return False
    gap, span = np.abs(distinct - value).min(), np.ptp(distinct)
    if gap <= 10 * np.median(np.diff(distinct)):
        return False
    if value < 0 <= distinct[0]:
        low, high = np.percentile(others, [25, 75])
        return bool(gap > span or (share >= 0.02 and gap > (high - low) / 2))
    is_likely = (is_nines and share >= 0.01) or (len(distinct) >= _FEW and share >= 0.02)
    return bool(gap > span and is_likely)


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-?9+(\.9+)?", f"{value:.7g}"))
