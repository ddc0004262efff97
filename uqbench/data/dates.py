"""Parses a column of dates, with or without times, as days since 1970."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from uqbench.data.config import setting
from uqbench.data.numbers import BadCell
from uqbench.errors import InputError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](?:\d\d|\d{4})(?!\d)")
_FORMS = (
    r"(?:1[89]|2[01])\d\d[-/.]\d\d?[-/.]\d\d?",  # 2024-01-31
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])$",  # 2024-01
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])",  # 20240131
    _YEAR_LAST.pattern,  # 31.01.2024, 1/31/24
    rf"(?:\w+,? )?\d\d?\w*[-. ]+{_MONTH}[-., ]+\d\d+",  # Wed, 31 Jan 2024
    rf"(?:\w+,? )?{_MONTH}[-. ]+(?:\d\d?\w*,? )?\d{{4}}",  # January 31st, 2024
)
_DATE = re.compile(rf"(?:{'|'.join(_FORMS)})(?:[T ,].*)?", re.IGNORECASE)
"""Only such cells go to pandas, which would also take "May" or "10:30" for a date."""


def look_like_dates(sample: Sequence[str]) -> bool:
    dated = [cell for cell in sample if _DATE.fullmatch(cell)]
    return len(dated) > 0.9 * len(sample) and _parsed(dated, False).notna().mean() > 0.9


def day_comes_first(cells: "pd.Series[str]", origin: object, usual: bool | None) -> bool | None:
    """What the cells show, or else `usual`. It is None only if no cell depends on it."""
    found = [match for match in map(_YEAR_LAST.match, cells.dropna().unique()) if match]
    days = [match for match in found if int(match[1]) > 12]
    months = [match for match in found if int(match[3]) > 12]
    if days and months:
        raise InputError(
            f"{origin}: {cells.name!r} holds both {days[0][0]!r} and {months[0][0]!r}; "
            "write its dates in one order"
        )
    if days or months:
        return bool(days)
    doubtful = [match for match in found if int(match[1]) != int(match[3])]
    if usual is not None or not doubtful:
        return usual
    if all(match[2] == "." for match in doubtful):  # no country puts the month first with points
        return True
    raise InputError(
        f"{origin}: {doubtful[0][0]!r} in {cells.name!r} could start with the day or the month; "
        f"say which with {setting('dayfirst', 'true')} or false"
    )


def parse(cells: "pd.Series[str]", dayfirst: bool) -> "pd.Series[float]":
    """`cells` hold NaN where they are missing, and so does the result."""
    distinct = list(cells.dropna().unique())
    days = cells.map(_parsed(distinct, dayfirst)).astype(float)
    if (bad := days.isna() & cells.notna()).any():
        advice = f"mend it, or if it marks a missing one, add {setting('missing', 'TEXT')}"
        raise BadCell(cells[bad].iloc[0], f"is not a date like the others; {advice}")
    return days


def as_days(times: pd.Series) -> "pd.Series[float]":
    return (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def _parsed(cells: Sequence[str], dayfirst: bool) -> "pd.Series[float]":
    distinct = pd.Series(list(cells), dtype=object)
    # With `dayfirst`, pandas would also swap the day and the month of 2022-01-12.
    swapped = distinct.map(lambda cell: dayfirst and bool(_YEAR_LAST.match(cell))).astype(bool)
    days = pd.Series(np.nan, distinct.index)
    for order, part in distinct.groupby(swapped):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(
                part, format="mixed", dayfirst=bool(order), utc=True, errors="coerce"
            )
        days[part.index] = as_days(times)
    shaped = np.array([bool(_DATE.fullmatch(cell)) for cell in cells], bool)
    return pd.Series(np.where(shaped, days, np.nan), list(cells), dtype=float)
