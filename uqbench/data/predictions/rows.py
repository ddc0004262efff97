"""Pairs the rows of two files, and gathers the rows that are draws for one example."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
import pandas as pd

from uqbench.data.predictions.labels import Labels, holds_numbers, read_labels
from uqbench.data.predictions.names import is_id, is_whole, listed, positions
from uqbench.data.predictions.records import (
    Classified,
    Indices,
    PredictionSet,
    Regressed,
    ScoreOptions,
)
from uqbench.data.table import Table
from uqbench.errors import InputError, as_option


def draw_rows(table: Table) -> Indices:
    """[draws, n]: the table's rows, by its columns `example` and `draw`."""
    draw, example, count = draw_column(table), table.find("example"), len(table.frame)
    if not draw and not example:
        return np.arange(count)[None]
    example = example or next(filter(is_id, table.names), None)
    given = pd.Series(pd.factorize(_ids(table, example or draw or ""))[0])
    in_turn = given.groupby(given).cumcount().to_numpy()
    examples = given.to_numpy() if example else in_turn
    draws = pd.factorize(_ids(table, draw))[0] if draw else in_turn
    if (is_repeat := pd.DataFrame({"e": examples, "d": draws}).duplicated().to_numpy()).any():
        raise InputError(f"{table.place(int(is_repeat.argmax()))}: this draw is given twice")
    if (is_short := np.bincount(examples)[examples] <= draws.max()).any():
        raise InputError(f"{table.place(int(is_short.argmax()))}: this example lacks some draws")
    return np.lexsort((examples, draws)).reshape(draws.max() + 1, -1)


def draw_column(table: Table) -> str | None:
    """The column that numbers the draws. A `draw` column of fractions holds predictions instead."""
    name = table.find("draw")
    cells = table.cells(name).distinct[:-1] if name else []
    return name if name and (all(map(is_whole, cells)) or not holds_numbers(table, name)) else None


def paired_labels(
    own: Labels | None,
    options: ScoreOptions,
    origin: str,
    counts: Container[int],
    table: Table | None = None,
) -> Labels:
    """The file's `own` labels, or those of `--labels` in the order of the rows of its `table`."""
    if options.labels is None:
        if own is None:
            raise InputError(
                f"{origin} has no labels under a name such as {options.target or 'label'!r}; name "
                f"them with {as_option('target')}, or give them with {as_option('labels')}"
            )
        return own
    labels = read_labels(options.labels, options.target, counts)
    if table and len(labels) == len(table.frame):
        if (rows := _paired_rows(labels.table, table)) is None:
            _require_unsorted(table)
        labels = labels if rows is None else labels.take(rows)
    if own and len(own) == len(labels) and not (is_same := own.agree_with(labels)).all():
        row = int(is_same.argmin())
        raise InputError(
            f"{own.table.place(row)} and {labels.table.place(row)} have different labels; leave "
            f"out {as_option('labels')}, or remove the first file's own"
        )
    return labels


def _paired_rows(own: Table | None, other: Table | None) -> Indices | None:
    """For each row of `other`, its position in `own`; None if they are paired by their order."""
    if own is None or other is None:
        return None
    shared = [(name, found) for name in other.names if (found := own.find(name))]
    names = [(a, b) for a, b in shared if is_id(a) or not holds_numbers(other, a)]
    keys = [(name, _ids(own, own_name), _ids(other, name)) for name, own_name in names]
    for name, ids, others in keys:
        if is_id(name) and ids.is_unique and others.is_unique:
            if (rows := ids.get_indexer(others)).min() < 0:
                raise InputError(
                    f"{own.origin} and {other.origin} are not about the same rows: the first has "
                    f"no {name} {others[int(rows.argmin())]!r}"
                )
            return rows
    keys = [key for key in keys if is_id(key[0]) or key[1].is_unique]
    keys.append(
        ("index", pd.Index([*map(str, own.row_names)]), pd.Index([*map(str, other.row_names)]))
    )
    for name, ids, others in keys:
        if not ids.equals(others) and ids.sort_values().equals(others.sort_values()):
            raise InputError(
                f"{own.origin} and {other.origin} have their rows in different orders, by their "
                f"{name}; sort them alike, or give both a column 'id'"
            )
    return None


def _require_unsorted(table: Table) -> None:
    """Refuse output of `predict` whose `row` numbers show that it was sorted afterwards."""
    if name := table.find("row"):
        ids, in_order = _ids(table, name), pd.RangeIndex(1, len(table.frame) + 1).astype(str)
        if set(ids) == set(in_order) and list(ids) != list(in_order):
            raise InputError(f"the rows of {table.origin} are out of order; sort them by {name!r}")


def aligned(own: PredictionSet, first: PredictionSet) -> PredictionSet:
    """`own` in the order of the rows and classes of `first`."""
    if type(own) is not type(first):
        classes, regression = (own, first) if isinstance(own, Classified) else (first, own)
        raise InputError(f"{classes.origin} predicts classes, and {regression.origin} a regression")
    if own.labels.shape != first.labels.shape:
        raise InputError(
            f"{own.origin} has {len(own.labels)} rows, and {first.origin} {len(first.labels)}; "
            "files can be compared only on the same rows and outputs"
        )
    rows = _paired_rows(own.table, first.table)
    rows = np.arange(len(own.labels)) if rows is None else rows
    if isinstance(own, Classified) and isinstance(first, Classified):
        order = _class_order(own, first)
        labels = np.array(own.classes)[own.labels[rows]], np.array(first.classes)[first.labels]
        is_same = np.argsort(order)[own.labels[rows]] == first.labels
        probs = own.probs[:, rows][..., order]
        logits = None if own.logits is None else own.logits[:, rows][..., order]
        own = replace(own, probs=probs, logits=logits, labels=first.labels, classes=first.classes)
    elif isinstance(own, Regressed) and isinstance(first, Regressed):
        labels = own.labels[rows].squeeze(), first.labels.squeeze()
        # One file may have been saved in float32, or with fewer digits.
        slack = 0.005 * (first.labels.std() or np.abs(first.labels).max())
        is_same = (np.abs(own.labels[rows] - first.labels) <= slack).all(1)
        stds, bounds = (None if one is None else one[:, rows] for one in (own.stds, own.bounds))
        own = replace(own, means=own.means[:, rows], stds=stds, bounds=bounds, labels=first.labels)
    if not is_same[row := int(is_same.argmin())]:
        raise InputError(
            f"row {rows[row] + 1} of {own.origin} has the label {labels[0][row]}, where "
            f"{first.origin} has {labels[1][row]}; files need the same rows and labels, in the "
            "same order or with ids"
        )
    return own


def _class_order(own: Classified, first: Classified) -> list[int]:
    order = positions(first.classes, own.classes)
    if -1 in order and any(all(map(is_whole, one.classes)) for one in (own, first)):
        order = list(range(len(first.classes)))  # numbers stand for the names in their order
    if sorted(order) != list(range(len(own.classes))):
        raise InputError(
            f"{own.origin} has the classes {listed(own.classes)}, and {first.origin} has "
            f"{listed(first.classes)}"
        )
    return order


def _ids(table: Table, name: str) -> pd.Index:
    """A column's identifiers, without the ".0" that pandas adds in a column with missing values."""
    distinct, codes = table.cells(name)
    return pd.Index([cell.removesuffix(".0") for cell in distinct], dtype=object)[codes]
