"""The spellings of a number: its sign, its decimal mark, and its currency or unit."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from uqbench.data.config import Decimal

PERCENT, MINUTES, SECONDS = "%", "h:mm", "h:mm:ss"
"""The units that change a number's value. A time on a clock counts hours."""
CURRENCY_SIGN = "[$¢£¤¥฿\u20a0-\u20bf円元]"
_CODES = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs\.?|Fr\.|kr\.?|zł|Kč"
_CURRENCY = rf"[A-Z]{{1,2}}\$|{CURRENCY_SIGN}|{_CODES}"
_UNIT = r"(?:[^\W\d_]|[°℃℉])[^\W\d_]{0,11}(?:[/^ ]\w{1,8})?[23.]?"
_FIRST_CELLS = 300
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"


def _grammar(decimal: str, thousands: str) -> str:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019][0-9]{{3}})+|[0-9]+)"
    return rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}|(?i:inf(?:inity)?)"


_GRAMMARS: dict[Decimal, re.Pattern[str]] = {
    ".": re.compile(_grammar(".", ",")),
    ",": re.compile(_grammar(",", ".")),
}
_MISGROUPED = r"[0-9]+(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?"  # to be refused, not taken for text
_CELL = re.compile(
    rf"(?P<outer>[-+(]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner>[-+(]?)"
    rf"(?P<digits>{_grammar('.', ',')}|{_grammar(',', '.')}|{_MISGROUPED})"
    rf"(?:(?P<minus>-)|\)? ?(?P<unit>%|{_CURRENCY}|(?<![fFyY]){_UNIT})?\)?)"
)
_DOUBTFUL = re.compile(r"[^\d.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^\d.,]*")
_CLOCK = re.compile(r"[0-9]{1,3}:[0-5][0-9](:[0-5][0-9](?:\.[0-9]+)?)?")


class Written(NamedTuple):
    """A number whose decimal mark is not known yet."""

    digits: str
    unit: str
    is_negative: bool = False

    def value(self, decimal: Decimal) -> float | None:
        """The value under this decimal mark, or None if the digits do not allow that mark."""
        if self.unit in (MINUTES, SECONDS):
            return sum(float(part) / 60**i for i, part in enumerate(self.digits.split(":")))
        if not _GRAMMARS[decimal].fullmatch(self.digits):
            return None
        size = float(re.sub(rf"[^\w+{decimal}-]", "", self.digits).replace(",", "."))
        return (-size if self.is_negative else size) / (100 if self.unit == PERCENT else 1)


def split(cell: str) -> Written | None:
    """The parts of a cell such as `($1,200)` or `45.1 mm`; None for a word."""
    if clock := _CLOCK.fullmatch(cell):
        return Written(cell, SECONDS if clock[1] else MINUTES)
    found = _CELL.fullmatch(cell.replace("\u2212", "-")) if len(cell) < 100 else None
    if not found or cell.count("(") != cell.count(")"):
        return None
    if len(sign := found["outer"] + found["inner"] + (found["minus"] or "")) > 1:
        return None
    if len(unit := found["unit"] or "") > 3:
        unit = unit.casefold().removesuffix("s")  # 1 day, 2 Days
    return Written(found["digits"], f"{found['currency'] or ''} {unit}".strip(), sign in ("-", "("))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_symbol(unit: str) -> bool:
    """Whether a cell with this unit is surely a number, which `2B` or `1st` need not be."""
    return unit in ("", PERCENT, MINUTES, SECONDS) or is_currency(unit)


def are_plain(cells: Sequence[str], decimal: str = ".,") -> bool:
    """Whether all are bare numbers without thousands separators, which NumPy can read at once."""
    number = rf"-?[0-9]++(?:[{decimal}][0-9]++)?+{_EXPONENT}"
    text = "\0".join([*cells, ""])
    return bool(re.fullmatch(rf"(?:{number}\0)*+", text)) and text.count("\0") == len(cells)


def as_fractions(cells: pd.Series) -> NDArray[np.float64] | None:
    """The values, if all the cells are bare numbers and the first ones show a decimal point.

    Most columns of a large file are like this, and Arrow reads one without a loop in Python.
    """
    first = cells.iloc[:_FIRST_CELLS].tolist()
    if not are_plain(first, ".") or decimal_shown(first) != ".":
        return None
    strings = pyarrow.array(cells.to_numpy(), pyarrow.string())
    is_bare = compute.match_substring_regex(strings, rf"^-?(0|[1-9][0-9]*)(\.[0-9]+)?{_EXPONENT}$")
    return np.array(strings.cast(pyarrow.float64())) if compute.all(is_bare).as_py() else None


def decimal_shown(cells: Iterable[str]) -> Decimal | None:
    """The decimal mark of the first cell that can have only one."""
    for cell in cells:
        has_mark = "." in cell or "," in cell
        if has_mark and not _DOUBTFUL.fullmatch(cell) and (number := split(cell)):
            marks = [mark for mark in _GRAMMARS if number.value(mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def first_doubtful(cells: Iterable[str], mark: str) -> str | None:
    """The first number in which `mark` could be the decimal mark or separate thousands."""
    written = ((cell, split(cell)) for cell in cells if mark in cell)
    return next(
        (c for c, n in written if n and mark in n.digits and n.value(".") != n.value(",")), None
    )


def values_of(marks: Iterable[str]) -> list[float]:
    """The numeric values of missing-value markers, so that -999 also matches -999.0."""
    values = (number.value(".") for number in map(split, marks) if number)
    return [value for value in values if value is not None]
