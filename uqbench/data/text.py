"""Reads delimited text with pandas, once its delimiter and its header are found."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import median_high

import pandas as pd

from uqbench.data import numbers
from uqbench.data.config import DataConfig
from uqbench.data.frames import named_columns, require_only_rows
from uqbench.data.header import SEARCHED_ROWS, Header, Row, find_header, row_naming
from uqbench.data.limits import require_cells
from uqbench.data.spelling import normalize
from uqbench.data.table import Table
from uqbench.errors import InputError

_DELIMITERS = "\t;|,"


def from_text(text: str, origin: str, expected: str | None, config: DataConfig) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may be a whole document
    text = normalize(text).replace("\r\n", "\n").replace("\r", "\n")
    delimiter, rows = _delimiter(text[:4_000_000], expected)
    header = find_header(rows, origin, expected, config.header)
    body = [row for row in rows if row.line > header.line]
    if not body:
        raise InputError(f"{origin} has a header but no rows")
    if _have_row_names(body, header):
        header = header._replace(names=["", *header.names])
    width = max(len(header.names), *(len(row.cells) for row in body))
    cells = _cells(text.split("\n", header.line)[-1], origin, delimiter, header, width)
    require_only_rows(origin, cells, header)
    return Table(
        origin,
        named_columns(origin, cells, header.names),
        typed=False,
        has_header=header.is_present,
        index_counts="line",
        # Spreadsheets write the other delimiters, in countries with either decimal mark.
        expects_points=delimiter in ", " or len(header.names) == 1,
        row_names=() if header.names[0] else cells[0].tolist(),
    )


def _delimiter(text: str, expected: str | None) -> tuple[str, list[Row]]:
    """The delimiter that splits the most of the first rows alike, and those rows."""
    early: dict[str, list[Row]] = {}
    for mark in f"{_DELIMITERS} ":
        early[mark] = []
        with suppress(csv.Error):
            early[mark] += islice((row for row in _rows(text, mark) if row.filled), SEARCHED_ROWS)
    widths = {mark: [len(row.cells) for row in rows] or [1] for mark, rows in early.items()}
    splitting = [mark for mark in _DELIMITERS if median_high(widths[mark]) > 1]
    mark = max(splitting, key=lambda mark: max(Counter(widths[mark]).values()), default=" ")
    if early[" "] and early[" "][0].cells[0] == "#" and early[" "][0].filled > 1:
        del early[" "][0].cells[0]  # as NumPy writes a header
    # Decimal commas may split rows that spaces delimit, and under tabs a lone column stays whole.
    for other in (mark, " ", "\t") if expected else ():
        row = row_naming(early[other], expected or "")
        fits = row and abs(len(row.cells) - median_high(widths[other])) <= 1
        if row and (row.width > 1 or other == "\t") and (other == mark or fits):
            return other, early[other]
    if mark == " " and not any(numbers.split(c) for row in early[mark][-1:] for c in row.cells):
        mark = "\t"  # labels such as sea lion
    return mark, early[mark]


def _have_row_names(body: list[Row], header: Header) -> bool:
    """R writes a name before each row, and nothing above those names."""
    names = {row.cells[0] for row in body}
    are_wider = all(len(row.cells) == len(header.names) + 1 for row in body)
    are_names = len(names) == len(body) > 1 and not numbers.decimal_shown(names)
    return are_wider and are_names and any(row.cells[-1] for row in body)


def _cells(text: str, origin: str, delimiter: str, header: Header, width: int) -> pd.DataFrame:
    """The rows that are not blank, by their lines, with a column for each of the header's names."""
    count, lines = len(header.names), text.count("\n") + (not text.endswith("\n"))

    def read(width: int) -> pd.DataFrame:
        require_cells(origin, lines * width)
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )

    with suppress(pd.errors.ParserError):
        cells = read(width)
        if len(cells) == lines and (cells[count - 1] != "").all() and width == count:
            return cells.set_axis(range(header.line + 1, header.line + 1 + lines))
    # pandas pads a short row and counts no lines, so an irregular file is checked row by row.
    shapes = list(_shapes(text, origin, delimiter, header))
    cells = read(max(length for _, length, _ in shapes))
    cells = cells.set_axis([line for line, _, _ in shapes])
    return cells.loc[[is_filled for _, _, is_filled in shapes]].iloc[:, :count]


def _shapes(
    text: str, origin: str, delimiter: str, header: Header
) -> Iterator[tuple[int, int, bool]]:
    """Each row's line, its number of cells, and whether any is filled. A ragged row is refused."""
    count, line, lines = len(header.names), header.line, text.split("\n")
    try:
        for row in _rows(text, delimiter, strict=True):
            line, length, is_filled = header.line + row.line, len(row.cells), any(row.cells)
            is_filled |= count == 1 and lines[row.line - 1] == '""'  # a lone column's empty cell
            if is_filled and (length < count or any(row.cells[count:])):
                raise InputError(
                    f"{origin}, line {line}: it has {max(row.width, min(length, count))} cells, "
                    f"and the table has {count} columns; remove any note, and quote cells that "
                    f"hold {delimiter!r}"
                )
            yield line, length, is_filled
    except csv.Error as error:
        raise InputError(
            f"{origin} has a broken quote or cell after line {line}: {error}"
        ) from None


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    lines: Iterator[str] = io.StringIO(text)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    for cells in reader:
        yield Row(start, [*map(str.strip, cells)], reader.line_num - start)
        start = reader.line_num + 1
