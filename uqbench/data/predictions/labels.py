"""The true classes or targets, from the predictions' own file or from a file of their own."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.arrays import Archive, is_npy, is_npz, read_npy
from uqbench.data.config import DEFAULTS, DataConfig
from uqbench.data.frames import from_frame
from uqbench.data.inference import count_words, infer_column, sample_of
from uqbench.data.predictions.names import class_key, is_id, listed, named, numbered
from uqbench.data.predictions.records import Array, Indices, Source
from uqbench.data.sources import read_table
from uqbench.data.table import Cells, Table
from uqbench.errors import InputError, as_option

Opened = Table | Archive | NDArray[Any]


@dataclass(frozen=True)
class Labels:
    table: Table
    columns: list[str]
    """The label columns. There are several for one-hot labels or several regression outputs."""

    def __len__(self) -> int:
        return len(self.table.frame)

    def take(self, rows: Indices) -> "Labels":
        return Labels(replace(self.table, frame=self.table.frame.iloc[rows]), self.columns)

    def agree_with(self, other: "Labels") -> NDArray[np.bool_]:
        if self.are_quantities and len(self.columns) == len(other.columns):
            return np.asarray(np.isclose(self.numbers, other.numbers, atol=0).all(1))
        a, b = (
            np.array([*map(class_key, one)])[codes] for one, codes in (self.classes, other.classes)
        )
        return np.asarray(a == b)

    @cached_property
    def numbers(self) -> Array:
        """[n, columns]"""
        return read_numbers(self.table, self.columns)

    @cached_property
    def are_quantities(self) -> bool:
        """Whether the labels cannot be classes: fractions, or columns that are not one-hot."""
        if len(self.columns) > 1:
            return self._hot is None
        sample = sample_of(self.table, self.columns[0], DEFAULTS)
        return not count_words(sample) and bool(sample) and bool((self.numbers % 1 > 0).any())

    @cached_property
    def classes(self) -> Cells:
        """The classes that occur, and each row's. A one-hot row's is its column's name or place."""
        if self._hot is None:
            codes, distinct = pd.factorize(self.table.strings(self.columns[0]), sort=True)
            return Cells(list(distinct), codes)
        prefix = "".join(self.columns[0].partition("_")[:2])  # as `get_dummies` names them
        has_prefix = all(name.startswith(prefix) for name in self.columns)
        names = [name.removeprefix(prefix) for name in self.columns] if has_prefix else self.columns
        names = names if self.table.has_header else numbered(0, len(names))
        return Cells(names, self._hot.argmax(1))

    @cached_property
    def _hot(self) -> NDArray[np.bool_] | None:
        if len(self.columns) == 1:
            return None
        cells = [self.table.cells(name) for name in self.columns]
        bits = np.transpose([np.array([*map(class_key, one)])[codes] for one, codes in cells])
        is_one_hot = np.isin(bits, ["0", "1"]).all() and ((bits == "1").sum(1) == 1).all()
        return bits == "1" if is_one_hot else None


def opened(source: Source, role: str, expected: str | None = None) -> tuple[Opened, str]:
    """A source as a table, named arrays or one array, and its name in messages."""
    if isinstance(source, pd.DataFrame):
        return from_frame(source, role), role
    if isinstance(source, np.ndarray):
        return source, role
    if not isinstance(source, Path):
        return Archive(source, role), role
    if is_npz(source) or is_npy(source):
        return Archive(source) if is_npz(source) else read_npy(source), str(source)
    is_position = expected and expected.isdecimal()
    return read_table(source, None if is_position else expected), str(source)


def holds_numbers(table: Table, name: str) -> bool:
    if not table.is_text(name):
        return table.frame[name].dtype.kind in "biuf"
    return 2 * count_words(sample := sample_of(table, name, DEFAULTS)) < len(sample)


def read_numbers(table: Table, names: list[str]) -> Array:
    """[rows, columns], with NaN for a gap."""
    columns = (infer_column(table, name, DEFAULTS, "number") for name in names)
    return np.stack([column.numbers(table, DEFAULTS) for column in columns], 1)


def label_name(names: list[str], target: str | None, origin: str) -> str | None:
    """The column or array that holds the labels, if there is one."""
    if target:
        return next((name for name in names if class_key(name) == class_key(target)), None)
    found = named(names, "labels")
    if "false" in map(str.casefold, names):  # True and False are then classes
        found = [name for name in found if name.casefold() != "true"]
    if len(found) > 1:
        raise InputError(
            f"the labels of {origin} could be {found[0]!r} or {found[1]!r}; say which with "
            f"{as_option('target')}"
        )
    return found[0] if found else None


def labels_of_array(array: NDArray[Any], origin: str) -> Labels:
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{origin} must hold labels as [n] or [n, k], not {[*array.shape]}")
    table = from_frame(pd.DataFrame(array), origin)
    return Labels(replace(table, has_header=False, row_names=()), table.names)


def read_labels(given: Source, target: str | None, counts: Container[int]) -> Labels:
    """Labels from a source of their own. `counts` are the numbers of rows that could fit."""
    source, origin = opened(given, "the labels", target)
    if isinstance(source, np.ndarray):
        return labels_of_array(source, origin)
    name = label_name(source.names, target, origin)
    others = [one for one in source.names if not is_id(one)]
    if name is None and not target and len(others) == 1:
        name = others[0]
    if isinstance(source, Archive):
        return labels_of_array(source.array(name or target or "labels"), origin)
    if isinstance(given, Path) and len(source.names) == 1 and not target and not source.row_names:
        return _one_column(given, source, counts)
    if name or target:
        return Labels(source, [name or source.column(target or "")])
    labels = Labels(source, others)
    if not others or (source.has_header and others[0] != "0" and labels.are_quantities):
        raise InputError(
            f"{origin} has the columns {listed(source.names)}; name that of the labels with "
            f"{as_option('target')}"
        )
    return labels


def _one_column(path: Path, table: Table, counts: Container[int]) -> Labels:
    """Read one column of labels. The row count decides whether its first line is a header."""
    if table.index_counts == "line" and not named(table.names, "labels"):
        if len(table.frame) + 1 in counts and len(table.frame) not in counts and table.has_header:
            table = read_table(path, None, DataConfig(header=False))
        elif len(table.frame) - 1 in counts and not table.has_header and path.suffix == ".csv":
            is_from_pandas = table.strings("1")[0] == "0"  # the header of a series without a name
            table = replace(table, frame=table.frame[1:]) if is_from_pandas else table
    return Labels(table, table.names)
