"""Finds the header among a table's first rows, below any title, or that there is none."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from uqbench.data import numbers
from uqbench.data.config import remedy, setting
from uqbench.data.spelling import MISSING, name_key, normalize
from uqbench.errors import InputError, unknown

SEARCHED_ROWS = 50


class Row(NamedTuple):
    line: int
    """The row's first line, from 1."""
    cells: list[str]
    more_lines: int = 0
    """The line breaks within its quoted cells."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """The number of cells, not counting empty cells at the end of the row."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


class Header(NamedTuple):
    line: int
    """The line after which the rows start."""
    names: list[str]
    is_present: bool = True
    """Whether the table has a header. If not, the names are the columns' positions, from 1."""


def find_header(rows: list[Row], origin: str, expected: str | None, present: bool | None) -> Header:
    """The row that names the column `expected` or, without one, the first full row.

    `rows` are the first that are not blank. `present` is the setting `header`.
    """
    if not rows:
        raise InputError(f"{origin} is empty, or is not a table")
    if expected and present is not False and (row := row_naming(rows, expected)):
        is_name = not _is_value(expected) and not _recurs(row, rows, expected)
        if present or is_name or not _is_data(row, rows):
            return Header(row.line + row.more_lines, row.cells[: row.width])
    row = _first_full_row(rows)
    if present or (present is None and not _is_data(row, rows)):
        if expected:
            raise unknown(f"column of {origin}", expected, filter(None, row.cells[:50]))
        return Header(row.line + row.more_lines, row.cells[: row.width])
    if expected and present is None:
        advice = remedy(
            f"add {setting('header', 'false')} and name a column by its position, from 1 to "
            f"{len(row.cells)}, or if that line is the header, add {setting('header', 'true')}",
            f"add a header, or name a column by its position, from 1 to {len(row.cells)}",
        )
        raise InputError(
            f"{origin} seems to have no header, since line {row.line} holds data; {advice}"
        )
    width = max(one.width for one in rows if one.line >= row.line)
    return Header(row.line - 1, [str(place + 1) for place in range(width)], is_present=False)


def row_naming(rows: Sequence[Row], name: str) -> Row | None:
    """The first of the widest rows that hold `name`, since a title may hold it too."""
    key = name_key(normalize(name))
    naming = (row for row in rows if key in map(name_key, row.cells))
    return max(naming, key=lambda row: row.width, default=None)


def _first_full_row(rows: list[Row]) -> Row:
    usual = median_high(row.width for row in rows)
    full = [row for row in rows if 2 * row.filled >= usual or all(map(_is_value, row.cells))]
    first, *others = full or rows
    for row in others:  # details of an export, or names of groups, may stand above the header
        if row.filled <= first.filled or _is_data(row, rows):
            break
        first = row
    return first


def _is_data(row: Row, rows: list[Row]) -> bool:
    """Whether the row is like those below it."""
    below = [one.cells for one in rows if one.line > row.line]
    if row.cells in below:
        return True
    for place, cell in enumerate(row.cells):
        column = [cells[place] for cells in below if place < len(cells) and cells[place]]
        if not _is_value(cell) and 2 * sum(map(_is_value, column)) > len(column):
            return False  # a word above numbers
    counts = [cell for cell in row.cells if cell and _is_value(cell)]
    first = int(counts[:1] == ["1"] and len(counts) > 1)
    is_numbered = counts == [str(first + place) for place in range(len(counts))]
    is_label = len(row.cells) == 1 and all(cells[0].isdecimal() for cells in below)
    if counts and is_numbered and (len(counts) > 1 or (row.filled == 1 and not is_label)):
        return False  # as pandas numbers the columns of an array
    return bool(counts) or any(_recurs(row, rows, cell) for cell in row.cells if cell)


def _recurs(row: Row, rows: list[Row], cell: str) -> bool:
    place = [*map(name_key, row.cells)].index(name_key(normalize(cell)))
    below = (one.cells for one in rows if one.line > row.line and one.cells != row.cells)
    return any(cells[place : place + 1] == [row.cells[place]] for cells in below)


def _is_value(cell: str) -> bool:
    """Whether the cell is a number, a date or missing, and so unlikely to be a column name."""
    if cell.casefold() in MISSING or re.match(r"\d+[-/.]\d+[-/.]\d", cell):
        return True
    return bool((number := numbers.split(cell)) and numbers.is_symbol(number.unit))
