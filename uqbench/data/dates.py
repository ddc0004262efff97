"""The spellings of a date, with or without a time and a zone. pandas parses each by its format."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.config import setting
from uqbench.data.table import BadCell

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR_LAST = re.compile(r"(?:[A-Za-z]+\.?,? )?(\d\d?)([-/.])(\d\d?)[-/.](?:\d{4}|\d\d)(?!\d)")
_DATES = (
    rf"(?:1[89]|2[01])\d\d[-/.](?:\d\d?|{_MONTH})[-/.]\d\d?",  # 2024-01-31
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",  # 2024-01
    r"(?:19|20)\d{6}",  # 20240131
    r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)",  # 31.01.2024, 1/31/24
    rf"{_DAY}[-/. ]+{_MONTH}[-/., ]+(?:\d{{4}}|\d\d)",  # 31 Jan 2024
    rf"{_MONTH}[-. ]+(?:{_DAY},? )?\d{{4}}",  # January 31st, 2024
)
_TIME = r"\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?|\d\d? ?[ap]m|\d{6}|\d{4}|\d\d"
_CELL = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<date>{'|'.join(_DATES)})"
    rf"(?:(?:T|,? +(?:at )?)(?P<time>{_TIME}) ?(?P<zone>Z|[+-]\d\d(?::?\d\d)?|[a-z]{{3,4}})?)?",
    re.IGNORECASE | re.ASCII,
)
_DATE_FORMATS = ("%Y %m %d", "%Y %m", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %Y")
_TIME_FORMATS = (
    *("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H", "%H%M", "%H%M%S"),
    *("%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p", "%I%p"),
)
_NO_DATE = pd.Timestamp("1900-01-01", tz="UTC")
"""The day on which pandas puts a time without a date."""


def are_dates(sample: Sequence[str]) -> bool:
    """Whether over 90% of the cells are valid dates, with either the day or the month first."""
    found = [match["date"] for match in map(_CELL.fullmatch, sample) if match]
    if len(found) <= 0.9 * len(sample):
        return False
    is_valid = _days(found, dayfirst=True).notna() | _days(found, dayfirst=False).notna()
    return bool(is_valid.sum() > 0.9 * len(sample))


def has_zone(cell: str) -> bool:
    return bool((found := _CELL.fullmatch(cell)) and found["zone"])


def day_comes_first(cells: Iterable[str], default: bool | None) -> bool | None:
    """Whether the day comes first, by the cells or else by `default`. None if it is irrelevant."""
    doubtful = []
    for match in filter(None, map(_YEAR_LAST.match, cells)):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            return first > 12
        if first != second:
            doubtful.append(match)
    if default is not None or not doubtful:
        return default
    if all(match[2] == "." for match in doubtful):  # no country puts the month first with points
        return True
    raise BadCell(
        doubtful[0].string,
        f"could start with the day or the month; say which with {setting('dayfirst', 'true')} "
        "or false",
    )


def parse(cells: Sequence[str], dayfirst: bool) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Days since 1970, with NaN for a cell that is no date, and whether each cell has a zone."""
    parts = [match.groups("") if match else ("", "", "") for match in map(_CELL.fullmatch, cells)]
    days, times, zones = zip(*parts, strict=True) if parts else ((), (), ())
    moments = _days(days, dayfirst)
    if any(times):
        clock = _parsed(times, lambda time: time.replace(",", ".").replace(" ", "") or "00:00")
        moments += clock - _NO_DATE
    if any(zones):
        moments += _parsed(zones, lambda zone: f"00:00{_offset(zone)}", ["%H:%M%z"]) - _NO_DATE
    return since_1970(moments), np.array([*map(bool, zones)], bool)


def since_1970(moments: pd.Series) -> NDArray[np.float64]:
    elapsed = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(elapsed / pd.Timedelta(days=1), np.float64)


def _days(texts: Sequence[str], dayfirst: bool) -> pd.Series:
    return _parsed(texts, _date_fields, ["%d %m %Y" if dayfirst else "%m %d %Y", *_DATE_FORMATS])


def _date_fields(text: str) -> str:
    """The fields between spaces, with three letters of a month and four digits of a year."""
    fields = [f if f.isdigit() else f[:3] for f in re.findall(r"\d+|[A-Za-z]{3,}", text)]
    if len(fields) == 3 and len(fields[0]) < 4 and len(fields[2]) == 2:
        earliest = date.today().year - 50
        fields[2] = str(earliest + (int(fields[2]) - earliest) % 100)
    return " ".join(fields)


def _offset(zone: str) -> str:
    if zone.upper() in ("", "Z", "UTC", "GMT"):
        return "+0000"
    return zone.replace(":", "").ljust(5, "0")


def _parsed(
    texts: Sequence[str], tidy: Callable[[str], str], formats: Sequence[str] = _TIME_FORMATS
) -> pd.Series:
    """Each tidied text under the first format that fits it; NaT if none does."""
    codes, distinct = pd.factorize(np.array(texts, object))
    left = pd.Series([*map(tidy, distinct)], dtype=object)
    found = pd.Series(pd.NaT, left.index, "datetime64[us, UTC]")
    for form in formats:
        if not left.empty:
            moments = pd.to_datetime(left, format=form, utc=True, errors="coerce").dropna()
            found[moments.index], left = moments.dt.floor("us"), left.drop(moments.index)
    return found.take(codes).reset_index(drop=True)
