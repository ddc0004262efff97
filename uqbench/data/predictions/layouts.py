"""Finds which of a table's columns hold the predictions, by the layouts of `docs/scoring.md`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uqbench.data.predictions.labels import read_numbers
from uqbench.data.predictions.names import (
    affixes,
    is_id,
    is_whole,
    listed,
    named,
    positions,
    role,
    spread_named,
)
from uqbench.data.predictions.probabilities import evident_values
from uqbench.data.predictions.records import CLASS_VALUES, Array, ScoreOptions, Values
from uqbench.data.table import Table
from uqbench.errors import InputError, as_option

_PREVIEW = 50
Group = dict[str, str]
"""The columns that share a prefix, by the rest of their names."""


@dataclass(frozen=True)
class Layout:
    values: Values | None
    columns: list[str]
    second: list[str] = field(default_factory=list)
    """The columns of the spreads, of the upper bounds, or of the logits beside probabilities."""
    classes: list[str] | None = None


def find_layout(
    table: Table, names: list[str], labels: Sequence[str] | None, options: ScoreOptions
) -> Layout:
    """The layout among the columns `names`. `labels` are the classes that occur, if any do."""
    values, is_chosen = options.values, bool(options.columns) or not table.has_header
    names = names if is_chosen else [n for n in names if not is_id(n)]
    is_bare = not table.has_header or all(map(str.isdecimal, names))
    regression = regression_layout(names, options, table.origin, is_chosen or is_bare)
    found = None
    if values and values not in CLASS_VALUES:
        found = regression
    elif not table.has_header:
        found = Layout(values, names)
    else:
        found = _Classes(table, names, labels, values, is_chosen).layout(regression)
    if not found and values in (None, "draws") and len(named(names, "mean", "prediction")) == 1:
        found = Layout("draws", named(names, "mean", "prediction"))  # each draw may have a row
    if found is None or not found.columns:
        raise InputError(
            f"{table.origin} has none of the usual layouts of predictions among the columns "
            f"{listed(names or table.names)}; name the columns with {as_option('columns')}, and "
            f"say with {as_option('values')} whether they are probabilities, logits, mean-std, "
            "mean-variance, draws or an interval"
        )
    return found


def regression_layout(
    names: list[str], options: ScoreOptions, origin: str, is_chosen: bool
) -> Layout | None:
    """By the names of columns or arrays; or, if they are all chosen, by `options.values`."""
    values = options.values
    if is_chosen and values and values not in CLASS_VALUES:
        layout = _as_asked(names, values)
    else:
        layout = _as_named(names, values, options.level is not None)
    if layout and layout.values in ("mean-std", "mean-variance"):
        said = spread_named(layout.second[0])
        if said and f"mean-{said}" != layout.values:
            meaning = "a variance" if said == "variance" else "a standard deviation"
            raise InputError(
                f"{layout.second[0]!r} in {origin} is named as {meaning}; read it with "
                f"{as_option('values', f'mean-{said}')}, or rename it"
            )
    return layout


def _as_asked(names: list[str], values: Values) -> Layout | None:
    if values == "draws" or (values == "interval" and len(names) == 3):
        return Layout(values, names)  # the reader takes the outer two of three for the bounds
    if len(names) != 2:
        return _as_named(names, values, has_level=False)
    first, second = sorted(names, key=lambda name: bool(spread_named(name)))
    return Layout(values, names) if values == "interval" else Layout(values, [first], [second])


def _as_named(names: list[str], values: Values | None, has_level: bool) -> Layout | None:
    series = {role(prefix): group for prefix, group in _groups(names, numbered=True).items()}
    means, found = named(names, "mean", "prediction"), []
    kinds: dict[str, Values] = {"std": "mean-std", "variance": "mean-variance"}
    for spread, kind in kinds.items():
        if (members := series.get("mean")) and members.keys() == series.get(spread, {}).keys():
            found.append(Layout(kind, [*members.values()], [series[spread][m] for m in members]))
        elif len(means) == 1 == len(spreads := named(names, spread)):
            found.append(Layout(kind, means, spreads))
    if draws := [*series.get("draws", {}).values()] or named(names, "draws"):
        found.append(Layout("draws", draws))
    if len(bounds := named(names, "low") + named(names, "high")) == 2:
        found.insert(0 if has_level else len(found), Layout("interval", bounds))
    if values and values not in CLASS_VALUES:
        found = [layout for layout in found if layout.values == values]
    return found[0] if found else None


def _groups(names: list[str], numbered: bool = False) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    for name in names:
        for affix, rest in affixes(name):
            if not numbered or rest.isdecimal():
                groups.setdefault(affix, {})[rest] = name
    return groups


class _Classes:
    """The groups of a table's columns that could be one for each class."""

    def __init__(
        self,
        table: Table,
        names: list[str],
        labels: Sequence[str] | None,
        values: Values | None,
        is_chosen: bool,
    ) -> None:
        self.origin, self.names, self.values, self.is_chosen = (
            table.origin,
            names,
            values,
            is_chosen,
        )
        self.labels, self.head = labels or [], replace(table, frame=table.frame[:_PREVIEW])
        self._read: dict[str, Array] = {}
        self.groups = {
            affix: {rest: name for rest, name in group.items() if is_chosen or self._is_class(rest)}
            for affix, group in _groups(names).items()
            if role(affix) not in ("mean", "std", "variance", "draws") or values
        }

    def layout(self, regression: Layout | None) -> Layout | None:
        """Columns that are plainly of the labels' classes come first, and doubtful ones last."""
        groups = [(a, g) for a, g in (self.groups | {"": self._bare()}).items() if len(g) > 1]
        if self.is_chosen:
            groups = [(affix, group) for affix, group in groups if len(group) == len(self.names)]
        called = [(affix, group) for affix, group in groups if role(affix) in CLASS_VALUES]
        fitting = [(affix, group) for affix, group in groups if self._fits_labels(group)]
        summing = [(affix, group) for affix, group in groups if self._sums_to_one(group)]
        certain = [one for one in called if one in summing or role(one[0]) == "logits"]
        certain = certain or [one for one in fitting if one in summing]
        if certain and (self.labels or not regression):
            return self._sole(certain)
        if regression and not self.values:
            return regression
        if called:
            return self._sole(called)
        doubtful = summing or (groups if self.is_chosen and self.values else fitting)
        return self._single() or (self._sole(doubtful) if doubtful else None)

    def _sole(self, groups: list[tuple[str, Group]]) -> Layout:
        """The one group that these are. Probabilities may have their logits beside them."""
        distinct: dict[frozenset[str], tuple[str, Group]] = {}
        for one in sorted(groups, key=lambda one: (self._matches(one[1]), len(one[0]))):
            distinct[frozenset(one[1].values())] = one  # prob_class_0 has two prefixes
        kept = [one for own, one in distinct.items() if not any(own < other for other in distinct)]
        logits = [group for affix, group in kept if role(affix) == "logits"]
        others = [group for affix, group in kept if role(affix) != "logits"]
        if len(logits) > 1 or len(others) > 1:
            a, b = (next(iter(group.values())) for group in max(logits, others, key=len)[:2])
            raise InputError(
                f"the predictions of {self.origin} could be the columns like {a!r} or those like "
                f"{b!r}; say which with {as_option('columns')}"
            )
        if logits and (not others or self.values == "logits"):
            return Layout(self.values or "logits", [*logits[0].values()], classes=[*logits[0]])
        (group,) = others
        is_called = any(role(affix) == "probabilities" for affix, _ in kept)
        beside = (
            [logits[0][c] for c in group] if logits and logits[0].keys() == group.keys() else []
        )
        values = self.values or ("probabilities" if is_called else None)
        return Layout(values, [*group.values()], beside, [*group])

    def _single(self) -> Layout | None:
        """One probability or logit, for two classes."""
        known, found = [*self.labels, "0", "1"], []
        for name in self.names:
            called = [(a, rest) for a, rest in affixes(name) if role(a) in CLASS_VALUES]
            called = [(a, rest) for a, rest in called if positions([rest], known) != [-1]]
            kind, own = (role(called[0][0]), [called[0][1]]) if called else (role(name), None)
            if kind in (*CLASS_VALUES, "score"):
                values: Values = "logits" if kind == "logits" else "probabilities"
                found.append(Layout(self.values or values, [name], classes=own))
        if len(found) > 1:
            found = [layout for layout in found if layout.values == "probabilities"]
        if not found and len(self.names) == 1 and (self.is_chosen or self.names == ["0"]):
            is_label = not is_whole(name := self.names[0]) and positions([name], known) != [-1]
            return Layout(self.values, self.names, classes=[name] if is_label else None)
        if not found and self.values and len(means := named(self.names, "mean", "prediction")) == 1:
            return Layout(self.values, means)
        return found[0] if len(found) == 1 else None

    def _bare(self) -> Group:
        """The columns that are named as the classes, with any class that no label is of."""
        if self.is_chosen:
            return {name: name for name in self.names}
        places = zip(self.names, positions(self.names, self.labels), strict=True)
        is_own = {name: place >= 0 or is_whole(name) for name, place in places}
        own = [name for name in self.names if is_own[name]]
        wider = [
            n for n in self.names if is_own[n] or (not role(n) and self._numbers([n]).max() <= 1)
        ]
        misses = [
            abs(np.median(self._numbers(one).sum(1)) - 1) if one else 1 for one in (own, wider)
        ]
        is_wider = wider and misses[1] < misses[0] and evident_values(self._numbers(wider))
        return {name.removeprefix("# "): name for name in (wider if is_wider else own)}

    def _is_class(self, name: str) -> bool:
        return not role(name) or positions([name], self.labels) != [-1]

    def _matches(self, group: Group) -> int:
        return sum(place >= 0 for place in positions(self.labels, [*group]))

    def _fits_labels(self, group: Group) -> bool:
        return bool(self.labels) and 2 * self._matches(group) >= len(self.labels) > 0

    def _sums_to_one(self, group: Group) -> bool:
        """One-hot features do so too, and are no predictions."""
        numbers = self._numbers([*group.values()])
        return bool(evident_values(numbers)) and not np.isin(numbers, (0, 1)).all()

    def _numbers(self, names: list[str]) -> Array:
        """The first rows. A column with a stray word is refused later, if it is used."""
        for name in set(names) - self._read.keys():
            try:
                self._read[name] = read_numbers(self.head, [name])
            except InputError:
                self._read[name] = np.full((len(self.head.frame), 1), np.nan)
        return np.hstack([self._read[name] for name in names])
