"""Decides, from a training table's cells, what a column holds and how it is written."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from uqbench.data import dates, numbers
from uqbench.data.config import DataConfig
from uqbench.data.schema import Column, ColumnKind
from uqbench.data.spelling import MISSING_WORDS
from uqbench.data.table import Table

_SAMPLE, _MANY = 300, 20


def infer_column(
    table: Table, name: str, config: DataConfig, kind: ColumnKind | None = None
) -> Column:
    """The column's schema. `kind` is given where the user or the column's role has decided it."""
    values = table.frame[name]
    if values.dtype.kind == "M" and kind in (None, "date"):
        return Column(name, "date", has_zone=values.dt.tz is not None)
    if values.dtype.kind in "biufm" and kind != "category":
        may_be_dates = values.dtype.kind in "iuf" and 19e6 <= values.min() <= values.max() < 21e6
        if not kind and may_be_dates and dates.are_dates(sample_of(table, name, config)):
            return Column(name, "date")  # such as 20240131
        if kind or values.dtype.kind != "b":
            return Column(name, unit="s" if values.dtype.kind == "m" else "")
    if kind in (None, "number") and table.fractions(name, config.decimal) is not None:
        return Column(name, decimal=".", has_thousands=bool(config.decimal))
    sample = sample_of(table, name, config) if kind != "category" else []
    cells = table.cells(name).distinct
    if not kind and table.is_text(name) and sample:
        if dates.are_dates(sample):
            kind = "date"
        elif _are_numbers(sample) and not _are_codes(cells, sample, table.typed):
            kind = "number"
    with table.locating(name):
        if kind == "number":
            return _number_column(table, name, config, sample)
        if kind == "date":
            has_zone = 2 * sum(map(dates.has_zone, sample)) > len(sample)
            dayfirst = dates.day_comes_first(cells, config.dayfirst)
            return Column(name, "date", dayfirst=dayfirst, has_zone=has_zone)
    words = {"none", "na"} if has_code_na(cells) else {"none"}
    if table.typed:
        words |= MISSING_WORDS.intersection(map(str.casefold, cells))
    return Column(name, "category", not_missing=tuple(sorted(words)))


def sample_of(table: Table, name: str, config: DataConfig) -> list[str]:
    """A sample of the column's cells, without missing values."""
    distinct, codes = table.cells(name)
    if len(codes) > _SAMPLE:
        codes = np.random.default_rng(0).permutation(codes)
    gaps, cells = Column(name).gaps(config), map(distinct.__getitem__, codes)
    return list(islice((cell for cell in cells if cell.casefold() not in gaps), _SAMPLE))


def count_words(sample: Sequence[str]) -> int:
    """How many of the cells are not numbers."""
    return 0 if numbers.are_plain(sample) else sum(not numbers.split(cell) for cell in sample)


def are_fractions(sample: Sequence[str]) -> bool:
    return numbers.are_plain(sample) and any("." in cell for cell in sample)


def has_code_na(cells: Iterable[str]) -> bool:
    """Whether NA stands among other codes of two capitals, as it does for North America."""
    codes = {cell for cell in cells if len(cell) == 2 and re.fullmatch("[A-Z]{2}", cell)}
    return "NA" in codes and len(codes) > 1


def _are_numbers(sample: Sequence[str]) -> bool:
    """Whether the cells are numbers. A few stray words are ignored here, and refused on reading."""
    if numbers.are_plain(sample):
        return True
    parts = [numbers.split(cell) for cell in sample]
    written = [part for part in parts if part]
    units, digits = {part.unit for part in written}, {part.digits for part in written}
    if len(written) == len(sample) and len(units) == 1:
        return True
    strays = len(sample) - sum(numbers.is_symbol(part.unit) for part in written)
    if 2 * strays < len(sample) and strays <= max(len(sample) / 10, 2):
        return True
    has_fractions = len(digits) >= 5 and any(re.search(r"\d[.,]\d", one) for one in digits)
    words = {cell for cell, part in zip(sample, parts, strict=True) if not part}
    return (len(digits) > _MANY or has_fractions) and len(units) + len(words) <= 3


def _are_codes(cells: Sequence[str], sample: Sequence[str], typed: bool) -> bool:
    """Whether numeric-looking text is really codes, judging by its leading zeros or its type."""
    is_digits = all(map(str.isdecimal, sample))
    if is_digits and any(cell[0] == "0" and cell.isdecimal() for cell in cells if len(cell) > 1):
        return True
    if not typed or not numbers.are_plain(sample, "."):
        return False
    if count_words([cell for cell in cells if cell]):  # a mark such as ? has forced them to be text
        return is_digits and len({*map(len, sample)}) == 1 and len(sample[0]) > 3
    return is_digits or len(set(sample)) <= max(0.9 * len(sample), 10)


def _number_column(table: Table, name: str, config: DataConfig, sample: Sequence[str]) -> Column:
    column, cells = Column(name), table.cells(name).distinct
    text = "\n".join(cells)
    if re.search(r"[^\d\n.,eE+-]", text):
        units = Counter(part.unit for part in map(numbers.split, sample) if part)
        if any(map(numbers.is_currency, units)):  # people leave the sign off some amounts
            del units[""]
        column = replace(column, unit=max(units, key=units.__getitem__, default=""))
    if not re.search(r"[.,]\d", text):
        return replace(column, decimal=config.decimal, has_thousands=bool(config.decimal))
    decimal = column.decimal_in(cells, table, config)
    has_thousands = config.decimal or re.search(rf"[{'.,'.replace(decimal, '')}]\d", text)
    return replace(column, decimal=decimal, has_thousands=bool(has_thousands))
