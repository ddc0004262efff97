"""Reads the sheet of a workbook that holds the table, with what its cells' formats say."""

import io
import re
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl  # type: ignore[import-untyped]
import pandas as pd

from uqbench.data import limits
from uqbench.data.config import DataConfig, remedy, setting
from uqbench.data.frames import named_columns, require_only_rows, with_plain_types
from uqbench.data.header import SEARCHED_ROWS, Row, find_header, row_naming
from uqbench.data.numbers import CURRENCY_SIGN
from uqbench.data.spelling import normalize
from uqbench.data.table import Table
from uqbench.errors import InputError, unknown


def from_workbook(path: Path, data: bytes, expected: str | None, config: DataConfig) -> Table:
    origin, options = str(path), {"formatting_info": True}
    if zipfile.is_zipfile(io.BytesIO(data)):  # .xlsx; the older format cannot reach the limits
        members, options = zipfile.ZipFile(io.BytesIO(data)).infolist(), {}
        limits.require_bytes(path, sum(member.file_size for member in members))
    with pd.ExcelFile(io.BytesIO(data), engine_kwargs=options) as book:
        sheets = [str(name) for name in book.sheet_names]
        sheet = _sheet(book, origin, sheets, expected, config)
        cells = _cells(book, origin, sheet)
        header = find_header(_first_rows(cells), origin, expected, config.header)
        cells = cells[cells.index > header.line]
        if cells.empty:
            raise InputError(f"{origin} has a header but no rows")
        require_only_rows(origin, cells.iloc[:, : len(header.names)], header)
        for place, number_format in _formats(book, sheet, cells.index[:SEARCHED_ROWS]).items():
            cells[place] = _as_shown(cells[place], number_format)
    return Table(
        origin,
        named_columns(origin, with_plain_types(origin, cells), header.names),
        has_header=header.is_present,
        index_counts="line",
        notes=[f"the sheet {sheet!r} is read, of {len(sheets)}"] if len(sheets) > 1 else [],
    )


def _sheet(
    book: pd.ExcelFile, origin: str, sheets: list[str], expected: str | None, config: DataConfig
) -> str:
    if config.sheet and config.sheet not in sheets:
        raise unknown(f"sheet of {origin}", config.sheet, sheets)
    if config.sheet or not expected or len(sheets) == 1:
        return config.sheet or sheets[0]
    starts = {one: _first_rows(_cells(book, origin, one, SEARCHED_ROWS)) for one in sheets}
    fitting = [one for one, rows in starts.items() if row_naming(rows, expected)]
    if len(fitting) > 1:
        advice = remedy(
            f"say which to read, as with {setting('sheet', fitting[0])}",
            "save the sheet to read as a file of its own",
        )
        raise InputError(
            f"in {origin}, the sheets {fitting[0]!r} and {fitting[1]!r} both have {expected!r}; "
            f"{advice}"
        )
    return (fitting or sheets)[0]


def _cells(book: pd.ExcelFile, origin: str, sheet: str, rows: int | None = None) -> pd.DataFrame:
    """The rows that are not blank, indexed by their row numbers from 1."""
    if isinstance(book.book, openpyxl.Workbook):
        size = book.book[sheet]
        count = min(size.max_row or 0, rows or limits.MAX_CELLS)
        limits.require_cells(origin, count * (size.max_column or 0))
    cells = pd.read_excel(book, sheet, header=None, nrows=rows, dtype=object, na_filter=False)
    cells = cells.set_axis(range(1, len(cells) + 1))
    cells = cells.where(cells.notna(), "")
    return cells[[any(str(cell).strip() for cell in row) for row in cells.to_numpy()]]


def _first_rows(cells: pd.DataFrame) -> list[Row]:
    rows = zip(cells.index, cells[:SEARCHED_ROWS].to_numpy(), strict=False)
    found = (Row(line, [normalize(str(cell)).strip() for cell in row]) for line, row in rows)
    return [row for row in found if row.filled]


def _formats(book: pd.ExcelFile, sheet: str, lines: "pd.Index[int]") -> dict[int, str]:
    """For each column with numbers in these lines, their most common format. pandas drops it."""
    workbook: Any = book.book
    if isinstance(workbook, openpyxl.Workbook):
        rows = workbook[sheet].iter_rows(min_row=lines[0], max_row=lines[-1])
        cells = ((i, cell) for row in rows for i, cell in enumerate(row))
        found = [(i, cell.number_format) for i, cell in cells if _is_number(cell.value)]
    else:
        rows = (workbook.sheet_by_name(sheet).row(line - 1) for line in lines)
        styles = ((i, c.xf_index) for row in rows for i, c in enumerate(row) if c.ctype == 2)
        found = [
            (i, workbook.format_map[workbook.xf_list[x].format_key].format_str) for i, x in styles
        ]
    return dict(pair for pair, _ in reversed(Counter(found).most_common()))


def _as_shown(column: pd.Series, number_format: str) -> pd.Series:
    """Numbers as text, if their format makes them codes, percentages or money."""
    section = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r"\1", number_format.partition(";")[0])
    is_code = re.fullmatch(r'0[0 "\\-]*0', section)
    is_percentage = "%" in re.sub(r'"[^"]*"|[\\_].', "", section)
    currency = re.search(CURRENCY_SIGN, re.sub("_.", "", section))

    def shown(cell: Any) -> Any:
        if not _is_number(cell):
            return cell
        if is_code:
            return str(cell).zfill(section.count("0"))
        if is_percentage:
            return f"{Decimal(str(cell)).scaleb(2):f}%"
        return f"{currency[0]}{cell}" if currency else cell

    return column.map(shown).astype(object) if is_code or is_percentage or currency else column


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)
