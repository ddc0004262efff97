"""How a table's columns are written. The training table decides it, and a model stores it.

Training rows and new rows are both read by `Column.read`, so they cannot be read in two ways.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data import dates, numbers
from uqbench.data.config import DataConfig, Decimal, remedy, setting
from uqbench.data.numbers import MINUTES, PERCENT, SECONDS
from uqbench.data.sources import read_table
from uqbench.data.spelling import MISSING, as_cell, category_key
from uqbench.data.table import BadCell, Table
from uqbench.errors import InputError, UnknownName, plural

logger = logging.getLogger("uqbench")
ColumnKind = Literal["number", "date", "category", "text"]
Floats = NDArray[np.float64]
LARGEST = 1e30
MEND = "; mend it"


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind = "number"
    unit: str = ""
    """A currency, a word such as mm, `%`, `h:mm` or `h:mm:ss`; empty for bare numbers."""
    decimal: Decimal | None = None
    """The decimal mark, if any training cell had a point or a comma."""
    has_thousands: bool = False
    """Whether the other mark separated thousands."""
    dayfirst: bool | None = None
    """The order of dates that end with their year; None if the training cells had none."""
    has_zone: bool = False
    not_missing: tuple[str, ...] = ()
    """Missing-value markers, in lower case, that are ordinary categories in this column."""
    is_partial: bool = False
    """True in model formats 2 and 3, which record no symbol or zone, and one order of dates."""

    def read(self, table: Table, config: DataConfig, advice: str = MEND) -> pd.Series:
        """Numbers and days as floats, or categories in lower case, with NaN for a gap.

        A cell that does not fit is refused with its row, and the message ends with `advice`.
        """
        if self.kind == "text":
            return self._texts(table)
        if self.kind == "category":
            return self.labels(table, config, category_key)
        if self.kind == "date":
            with table.locating(self.name):
                return pd.Series(self._days(table, config, advice), table.frame.index)
        values = self.numbers(table, config, advice)
        if (is_huge := np.abs(values) > LARGEST).any():
            with table.locating(self.name):
                raise BadCell(table.strings(self.name)[is_huge][0], "is infinite, or too large")
        return pd.Series(values, table.frame.index)

    def labels(self, table: Table, config: DataConfig, key: Callable[[str], str]) -> pd.Series:
        """The `key` of each cell, with NaN for a gap."""
        values = self._mapped(table, config, lambda cells: [*map(key, cells)], object)
        return pd.Series(values, table.frame.index, object)

    def numbers(self, table: Table, config: DataConfig, advice: str = MEND) -> Floats:
        column = table.frame[self.name]
        with table.locating(self.name):
            if column.dtype.kind in "biufm":
                is_duration = column.dtype.kind == "m"
                values = (column.dt.total_seconds() if is_duration else column).to_numpy(float)
                unit = "s" if is_duration and not self.is_partial else ""
                if not self._takes(unit) and (is_filled := ~np.isnan(values)).any():
                    raise BadCell(table.strings(self.name)[is_filled][0], self._unit_fault(unit))
            elif (
                self._takes("") and (bare := table.fractions(self.name, config.decimal)) is not None
            ):
                values = bare
            else:
                values = self._mapped(
                    table, config, lambda cells: self._parsed(cells, table, config, advice), float
                )
        if marks := numbers.values_of(config.missing):
            return np.where(np.isin(values, marks), np.nan, values)
        return values

    def gaps(self, config: DataConfig) -> frozenset[str]:
        """The missing-value markers of this column, in lower case."""
        usual = MISSING - {*self.not_missing} - as_marks(config.not_missing)
        return usual | as_marks(config.missing)

    def decimal_in(self, cells: Sequence[str], table: Table, config: DataConfig) -> Decimal:
        """The decimal mark of these cells. A new file need not be saved as the training file was.

        Where every cell could be read in two ways, as 1,234 can, the file's other columns and the
        training cells decide, and must agree.
        """
        if shown := config.decimal or numbers.decimal_shown(cells):
            return shown
        doubtful = {mark: cell for mark in ".," if (cell := numbers.first_doubtful(cells, mark))}
        if not (marks := set(doubtful)):
            return "."
        trained = self.decimal if self.has_thousands or marks == {self.decimal} else None
        if len(opinions := {mark for mark in (trained, table.decimal) if mark}) == 1:
            return opinions.pop()
        if not opinions and marks == {"."} and table.expects_points:
            return "."
        number = numbers.split(cell := max(doubtful.values()))
        assert number
        advice = remedy(
            f"for the first, add {setting('decimal', '.')} and for the second, "
            f"{setting('decimal', ',')}",
            "write the numbers with a decimal point and without thousands separators",
        )
        raise BadCell(cell, f"could be {number.value('.'):g} or {number.value(','):g}; {advice}")

    def _texts(self, table: Table) -> pd.Series:
        """The texts as written, since "none" is a text too. Only broken characters are replaced."""
        cells = table.frame[self.name] if table.is_text(self.name) else table.strings(self.name)
        texts = [cell.strip().encode(errors="replace").decode() for cell in cells]
        return pd.Series(texts, table.frame.index, object)

    def _mapped(
        self, table: Table, config: DataConfig, parse: Callable[[list[str]], Any], dtype: type
    ) -> NDArray[Any]:
        """Each row's value, where `parse` is given the distinct cells that are not gaps."""
        distinct, codes = table.cells(self.name)
        gaps = self.gaps(config)
        is_filled = np.array([cell.casefold() not in gaps for cell in distinct])
        values: NDArray[Any] = np.full(len(distinct), np.nan, dtype)
        values[is_filled] = parse(np.array(distinct, object)[is_filled].tolist())
        return values[codes]

    def _parsed(self, cells: list[str], table: Table, config: DataConfig, advice: str) -> Any:
        decimal = self.decimal_in(cells, table, config)
        if self._takes("") and numbers.are_plain(cells, decimal):
            return np.array(
                cells if decimal == "." else [c.replace(",", ".") for c in cells], float
            )
        values = []
        for cell in cells:
            number = numbers.split(cell)
            if number is None or (value := number.value(decimal)) is None:
                raise BadCell(cell, f"is not a number like the others{advice}")
            if not self._takes(number.unit):
                raise BadCell(cell, self._unit_fault(number.unit))
            values.append(value)
        return values

    def _takes(self, unit: str) -> bool:
        if self.is_partial and (numbers.is_symbol(unit) or unit.endswith(f" {self.unit}")):
            return True
        # A bare 45 has one meaning among dollars or millimetres, and two among percentages.
        return unit == self.unit or (not unit and self.unit not in (PERCENT, MINUTES, SECONDS))

    def _unit_fault(self, unit: str) -> str:
        if {unit, self.unit} == {MINUTES, SECONDS}:
            return (
                f"is written as {unit} in a column of {self.unit}, so a time in two parts could be "
                "hours and minutes, or minutes and seconds; write all the times, in training and "
                "after, as h:mm:ss"
            )
        own = f"is in {unit}" if unit else "has no unit"
        return (
            f"{own}, and the training values are in {self.unit or 'bare numbers'}; convert it, or "
            f"if the column holds categories, train with {setting('categorical', self.name)}"
        )

    def _days(self, table: Table, config: DataConfig, advice: str) -> Floats:
        column = table.frame[self.name]
        if column.dtype.kind != "M":
            return self._mapped(table, config, lambda c: self._dates(c, config, advice), float)
        if (is_filled := column.notna().to_numpy()).any():
            has_zone = np.array([column.dt.tz is not None])
            if fault := self._zone_fault(has_zone):
                row = int(is_filled.argmax())
                raise InputError(f"{table.place(row)}: the time in {self.name!r} {fault}")
        return dates.since_1970(column)

    def _dates(self, cells: list[str], config: DataConfig, advice: str) -> Floats:
        dayfirst = self.dayfirst if config.dayfirst is None else config.dayfirst
        if self.dayfirst is None or config.dayfirst is not None or self.is_partial:
            dayfirst = dates.day_comes_first(cells, dayfirst)
        days, has_zone = dates.parse(cells, bool(dayfirst))
        if (is_bad := np.isnan(days)).any():
            cell = cells[is_bad.argmax()]
            if np.isnan(dates.parse([cell], not dayfirst)[0][0]):
                raise BadCell(cell, f"is not a date like the others{advice}")
            raise BadCell(
                cell,
                f"starts with its {'month' if dayfirst else 'day'}, unlike the column's dates in "
                "training; write them in one order, or for a whole file of new rows, add "
                f"{setting('dayfirst', str(not dayfirst).lower())}",
            )
        if fault := self._zone_fault(has_zone):
            raise BadCell(cells[(has_zone != self.has_zone).argmax()], fault)
        return days

    def _zone_fault(self, has_zone: NDArray[np.bool_]) -> str | None:
        if self.is_partial or (has_zone == self.has_zone).all():
            return None
        if self.has_zone:
            return "has no time zone, and the training data have one; add it, as in +09:00"
        return "has a time zone, and the training data have none; give their local time, without it"


@dataclass(frozen=True)
class Schema:
    """The input columns of a training table, and the settings that it was read with."""

    columns: tuple[Column, ...]
    given: tuple[str, ...]
    """All the columns but the target, in the order in which an array must have them."""
    header: bool | None = True
    """Whether the training table had a header; None if it was an array."""
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    sheet: str | None = None
    """The sheet that was requested. It is also read from any new workbook that has it."""

    @property
    def is_text(self) -> bool:
        """Whether the only input column is free text, which a network's tokenizer encodes."""
        return any(column.kind == "text" for column in self.columns)

    def open(self, path: Path, config: DataConfig) -> Table:
        if self.sheet and not config.sheet:
            with suppress(UnknownName):
                return self.open(path, replace(config, sheet=self.sheet))
        config = replace(config, header=self.header, encoding=config.encoding or self.encoding)
        if self.header:
            with suppress(UnknownName):  # `apply` then names every absent column
                return read_table(path, self.columns[0].name, config)
        return read_table(path, None, config)

    def apply(self, table: Table, config: DataConfig) -> pd.DataFrame:
        """The model's columns of new rows. `config` holds the settings given for these rows."""
        if not self.header and len(table.names) == len(self.given):
            if table.has_header and table.names != list(self.given):
                logger.warning("the model's columns have no names, so they are matched by position")
            table = replace(table, frame=table.frame.set_axis(list(self.given), axis=1))
        elif self.header is None:
            raise InputError(
                f"{table.origin} has {len(table.names)} columns; the model's have no names, so "
                f"it needs exactly its {len(self.given)} inputs, in their order"
            )
        if absent := [repr(one.name) for one in self.columns if not table.find(one.name)]:
            raise InputError(
                f"{table.origin} lacks the {plural('column', len(absent))} "
                f"{', '.join(absent[:20])}; it has {', '.join(map(repr, table.names[:20]))}"
            )
        config = replace(
            config,
            missing=(*config.missing, *(as_marks(self.missing) - as_marks(config.not_missing))),
            not_missing=(*config.not_missing, *self.not_missing),
        )
        advice = f"{MEND}, or if it marks a missing value, add {setting('missing', 'TEXT')}"
        found = {one.name: replace(one, name=table.column(one.name)) for one in self.columns}
        if (values := _plain_numbers(table, [*found.values()], config)) is not None:
            return pd.DataFrame(values, table.frame.index, list(found))
        return pd.DataFrame({name: one.read(table, config, advice) for name, one in found.items()})


def _plain_numbers(table: Table, columns: list[Column], config: DataConfig) -> Floats | None:
    """Typed numbers that reading would leave as they are. A wide array then takes one step."""
    if config.missing or any(column.kind != "number" or column.unit for column in columns):
        return None
    frame = table.frame[[column.name for column in columns]]
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    values = np.asarray(frame, np.float64)
    return None if (np.abs(values) > LARGEST).any() else values


def as_marks(marks: Iterable[str]) -> set[str]:
    return {as_cell(mark).casefold() for mark in marks}
