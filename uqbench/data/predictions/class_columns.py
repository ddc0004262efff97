"""Finds the columns of a table that are one for each class, under a common prefix or under none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqbench.data.predictions.labels import read_numbers
from uqbench.data.predictions.layouts import Layout
from uqbench.data.predictions.names import affixes, class_key, is_whole, positions, role
from uqbench.data.predictions.probabilities import evident_values
from uqbench.data.predictions.records import CLASS_VALUES, Array, Values
from uqbench.data.table import Table
from uqbench.errors import InputError, as_option

_PREVIEW = 50
_NOT_CLASSES = ("labels", "prediction", "mean", "std", "variance", "other")


class Group(NamedTuple):
    """Columns that share a prefix."""

    role: str | None
    """The role that the prefix suggests, such as "logits"."""
    columns: dict[str, str]
    """The column names, by class."""
    matches: int
    """The number of the labels' classes that the columns name."""
    sum_to_one: bool


def find_groups(
    table: Table, names: list[str], labels: Sequence[str], is_chosen: bool
) -> list[Group]:
    """Every set of two or more columns with a common prefix. Chosen columns form one set."""
    head = replace(table, frame=table.frame[:_PREVIEW])
    preview = pd.DataFrame({name: _numbers_or_nan(head, name) for name in names})
    seen = {*map(class_key, labels)}

    def is_class(name: str) -> bool:
        return is_chosen or role(name) not in _NOT_CLASSES or class_key(name) in seen

    by_affix = {"": _bare(preview, seen, [*filter(is_class, names)], is_chosen)}
    for name in names:
        for affix, rest in affixes(name):
            if is_class(rest):
                by_affix.setdefault(affix, {})[rest] = name
    groups: dict[frozenset[str], Group] = {}
    for affix, columns in sorted(by_affix.items(), key=lambda item: len(item[0])):
        if len(columns) < (max(len(names), 2) if is_chosen else 2):
            continue
        if all(map(is_whole, columns)):
            columns = dict(sorted(columns.items(), key=lambda item: int(class_key(item[0]))))
        numbers = preview[[*columns.values()]].to_numpy()
        # One-hot features also sum to 1, and are no predictions.
        sum_to_one = bool(evident_values(numbers)) and not np.isin(numbers, (0, 1)).all()
        matches = sum(place >= 0 for place in positions(labels, [*columns]))
        key = frozenset(columns.values())
        if key not in groups or matches >= groups[key].matches:  # prob_class_0 has two prefixes
            called = role(affix) or (groups[key].role if key in groups else None)
            groups[key] = Group(called, columns, matches, sum_to_one)
    return [group for group in groups.values() if group.role not in ("mean", "std", "draws")]


def sole_layout(groups: list[Group], values: Values | None, origin: str) -> Layout | None:
    """The layout of the only group. Probabilities may have their logits beside them."""
    sets = [{*group.columns.values()} for group in groups]
    groups = [g for g, own in zip(groups, sets, strict=True) if not any(own < one for one in sets)]
    groups.sort(key=lambda group: (group.role == "logits") != (values == "logits"))
    if not groups:
        return None
    first, *others = groups
    if others and [group.role == "logits" for group in others] != [first.role != "logits"]:
        a, b = (next(iter(group.columns.values())) for group in groups[:2])
        raise InputError(
            f"the predictions of {origin} could be the columns like {a!r} or those like {b!r}; "
            f"say which with {as_option('columns')}"
        )
    beside = [one for one in others if one.role == "logits" and {*one.columns} == {*first.columns}]
    parts = [[group.columns[name] for name in first.columns] for group in (first, *beside)]
    called = next((kind for kind in CLASS_VALUES if kind == first.role), None)
    return Layout(values or called, parts, [*first.columns])


def _bare(
    preview: pd.DataFrame, seen: set[str], names: list[str], is_chosen: bool
) -> dict[str, str]:
    """The columns named as labels and, if they complete the sum, those of unseen classes."""
    own = [name for name in names if is_chosen or is_whole(name) or class_key(name) in seen]
    wider = [name for name in names if name in own or preview[name].between(0, 1).all()]
    misses = [abs(preview[columns].sum(axis=1).median() - 1) for columns in (own, wider)]
    is_wider = misses[1] < misses[0] and evident_values(preview[wider].to_numpy())
    return {name.removeprefix("# "): name for name in (wider if is_wider else own)}


def _numbers_or_nan(table: Table, name: str) -> Array:
    """A column's numbers, or NaN if it has a stray word. If it is used, it is refused later."""
    try:
        return read_numbers(table, [name])[:, 0]
    except InputError:
        return np.full(len(table.frame), np.nan)
