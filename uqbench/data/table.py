"""The table that every source is read into. The schema parses its text later."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data import numbers
from uqbench.data.config import Decimal
from uqbench.data.spelling import as_cell, name_key, normalize
from uqbench.errors import InputError, unknown


class BadCell(Exception):
    """Raised with a cell's text and its fault, where the row and the column are not known."""


class Cells(NamedTuple):
    """A column as text, so that each distinct cell is parsed once."""

    distinct: list[str]
    """The distinct cells. The last is empty, and stands for a typed column's missing value."""
    codes: NDArray[np.intp]
    """Each row's position in `distinct`."""


@dataclass(frozen=True)
class Table:
    origin: str
    """The source's name in messages."""
    frame: pd.DataFrame
    """Columns of numbers, booleans, dates, durations, categories or strings."""
    typed: bool = True
    """Whether the source tells numbers from text, and has a missing value of its own."""
    has_header: bool = True
    index_counts: Literal["line", "row"] = "row"
    expects_points: bool = True
    """Whether 1.234 needs no further evidence that its point is a decimal one."""
    row_names: Sequence[object] = ()
    """An index without a name, as pandas and R save one."""
    notes: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """For each column that the cache's copy of a data frame has emptied, the reason."""
    _cells: dict[str, Cells] = field(default_factory=dict, init=False, repr=False)
    _fractions: dict[str, NDArray[np.float64] | None] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def find(self, name: str) -> str | None:
        """The column called `name`, whatever its letter case, spaces and underscores."""
        if (name := normalize(name)) in self.frame:
            return name
        if len(matches := self._names_by_key.get(name_key(name), [])) > 1:
            raise InputError(f"in {self.origin}, {name!r} could be any of the columns {matches}")
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise unknown(f"column of {self.origin}", name, self.names)
        return found

    def is_text(self, name: str) -> bool:
        return bool(self.frame[name].dtype == object)

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            codes, values = pd.factorize(self.frame[name])
            if values.dtype.kind == "M":
                values = pd.to_datetime(values, utc=True)
            elif values.dtype.kind == "m":
                values = pd.to_timedelta(values).total_seconds()
            distinct = values.tolist()
            is_ascii = self.is_text(name) and "".join(distinct).isascii()
            self._cells[name] = Cells([*map(str.strip if is_ascii else _text, distinct), ""], codes)
        return self._cells[name]

    def fractions(self, name: str, decimal: Decimal | None) -> NDArray[np.float64] | None:
        """The values of a text file's column, if it holds only numbers with a decimal point."""
        if self.typed or decimal == ",":
            return None
        if name not in self._fractions:
            self._fractions[name] = numbers.as_fractions(self.frame[name])
        return self._fractions[name]

    def strings(self, name: str) -> NDArray[np.object_]:
        distinct, codes = self.cells(name)
        return np.array(distinct, object)[codes]

    def place(self, position: int) -> str:
        return f"{self.origin}, {self.index_counts} {self.frame.index[position]}"

    @contextmanager
    def locating(self, name: str) -> Iterator[None]:
        """Turn a `BadCell` of the column `name` into an error with the cell's first row."""
        try:
            yield
        except BadCell as bad:
            cell, fault = bad.args
            place = self.place(int((self.strings(name) == cell).argmax()))
            raise InputError(f"{place}: {cell[:60]!r} in {name!r} {fault}") from None

    @cached_property
    def decimal(self) -> Decimal | None:
        """The decimal mark on which all the columns of numbers that show one agree."""
        marks = set()
        for name in filter(self.is_text, self.names):
            cells = self.cells(name).distinct[:200]
            if 2 * sum(map(bool, map(numbers.split, cells))) >= len(cells):
                marks.add(numbers.decimal_shown(cells))
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(name_key(name), []).append(name)
        return names


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else as_cell(str(value))
