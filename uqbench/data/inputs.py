"""Chooses which of a table's columns are inputs, and says what each became.

The notes go into the report and the manifest, which users share, so they quote no cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
import torch

from uqbench.data.config import DataConfig, setting
from uqbench.data.features import MAX_CATEGORIES
from uqbench.data.inference import are_fractions, infer_column, sample_of
from uqbench.data.leaks import could_count_rows, names_rows
from uqbench.data.schema import MEND, Column, ColumnKind
from uqbench.data.sentinels import require_no_sentinel
from uqbench.data.standardize import only_rounding
from uqbench.data.table import Table
from uqbench.errors import InputError, as_option

CONSTANT = "it is constant"
_SHOWN, _FEW = 12, 20


@dataclass
class InputColumns:
    columns: list[Column] = field(default_factory=list)
    values: dict[str, pd.Series] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """For each column that is not an input, the reason."""

    def notes(self, has_time: bool) -> list[str]:
        notes = [f"left out {name!r}: {reason}" for name, reason in self.left_out.items()]
        others = [column for column in self.columns if column.kind != "number"]
        notes += [_described(column, self.values[column.name], has_time) for column in others]
        if numbers := [repr(column.name) for column in self.columns if column.kind == "number"]:
            more = f" and {len(numbers) - _SHOWN:,} more" if len(numbers) > _SHOWN else ""
            notes.append(f"read as numbers: {', '.join(numbers[:_SHOWN])}{more}")
        return notes


def choose_inputs(
    table: Table, names: Sequence[str], config: DataConfig, keeps_all: bool, is_array: bool
) -> InputColumns:
    """Choose the input columns. With `keeps_all`, even constant columns are kept."""
    declared: dict[str, ColumnKind] = {table.column(name): "number" for name in config.numeric}
    declared |= {table.column(name): "category" for name in config.categorical}
    found, counters = InputColumns(), []
    for name in names:
        if name in table.left_out:
            found.left_out[name] = table.left_out[name]
            continue
        if name not in declared and len(names) > 1 and names_rows(name, table):
            found.left_out[name] = _counts_rows(name)
            continue
        column = infer_column(table, name, config, declared.get(name))
        advice = (
            f"{MEND}, or add {setting('categorical', name)}, or if it marks a missing value, "
            f"{setting('missing', 'TEXT')}"
        )
        values = column.read(table, config, advice)
        if name not in declared and not keeps_all and (reason := _useless(values, column.kind)):
            found.left_out[name] = reason
            continue
        found.columns.append(column)
        found.values[name] = values
        if column.kind == "category" and name not in declared and table.is_text(name):
            _require_no_measurements(table, name, config)
        if column.kind == "number":
            require_no_sentinel(table.origin, name, values, config)
            if name not in declared and not is_array and could_count_rows(values):
                counters.append(column)
    # A lone column is the input, whatever it holds.
    for column in counters if len(found.columns) > 1 else ():
        if (name := column.name) != (config.time and table.column(config.time)):
            raise InputError(
                f"in {table.origin}, {name!r} has another whole number in each row, so it could be "
                f"a quantity or only number the rows; to learn from it, add "
                f"{setting('numeric', name)}, and to leave it out, {setting('ignore', name)}"
            )
        found.columns.remove(column)
        del found.values[name]
        found.left_out[name] = _counts_rows(name)
    if not found.columns:
        notes = found.notes(has_time=False)
        raise InputError("; ".join([f"{table.origin} has no column to learn from", *notes]))
    return found


def missing_cells(columns: pd.DataFrame) -> list[str]:
    counts = ", ".join(f"{n} in {name!r}" for name, n in columns.isna().sum().items() if n)
    return [f"missing cells are filled in and flagged: {counts}"] if counts else []


def _require_no_measurements(table: Table, name: str, config: DataConfig) -> None:
    """Refuse strings such as 250.01, which could be codes or numbers stored as text."""
    if len(set(sample := sample_of(table, name, config))) > _FEW and are_fractions(sample):
        raise InputError(
            f"in {table.origin}, {name!r} holds fractions as text; for numbers, add "
            f"{setting('numeric', name)}, and for codes, {setting('categorical', name)}"
        )


def _counts_rows(name: str) -> str:
    return f"it only counts or names the rows; {setting('numeric', name)} keeps it"


def _useless(values: pd.Series, kind: ColumnKind) -> str | None:
    if values.count() == 0:
        return "it is empty"
    if kind == "category":
        if (distinct := values.nunique()) > max(0.9 * values.count(), 10):
            option = as_option("network", "hf:NAME")
            return f"it is text that hardly ever repeats, which only {option} learns from"
        is_constant = distinct == 1
    elif kind == "number":
        is_constant = bool(only_rounding(torch.tensor(values.to_numpy())))
    else:
        is_constant = values.min() == values.max()
    return CONSTANT if is_constant and not values.hasnans else None


def _described(column: Column, values: pd.Series, has_time: bool) -> str:
    if column.kind == "text":
        empty = (
            f"; {count:,} row(s) are kept with an empty text"
            if (count := values.eq("").sum())
            else ""
        )
        return f"the network reads the text in {column.name!r}{empty}"
    if column.kind == "date":
        order = {True: ", day first", False: ", month first", None: ""}[column.dayfirst]
        advice = "" if has_time else f"; {as_option('time', column.name)} would test on the future"
        span = values.max() - values.min()
        return f"{column.name!r} is read as time{order}, and spans {span:,.0f} days{advice}"
    count = values.nunique()
    kept = f"; the {MAX_CATEGORIES} most common are kept" if count > MAX_CATEGORIES else ""
    return f"{column.name!r} is categorical, with {count} values{kept}"
