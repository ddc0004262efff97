"""Divides the examples into training, validation and test rows."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqbench.data.config import setting
from uqbench.data.examples import Examples
from uqbench.data.targets import Index
from uqbench.errors import InputError

LARGE = 20_000
"""From this many rows on, one held-out fifth is as reliable as five folds of a smaller table."""
Parts = tuple[Index, Index, Index]
Cut = tuple[Index, Index]
"""Rows to learn from, and rows held out."""


def split_rows(examples: Examples, asked: int | None) -> list[Parts]:
    """Each split's three parts. Validation rows are held out by the same rule as test rows."""
    rows, given = np.arange(len(examples.targets.y)), examples.parts
    set_aside = {part: rows[given == part] for part in ("validation", "test") if given is not None}
    known = rows if given is None else rows[given == "train"]
    if len(set_aside.get("test", ())):
        cuts = [(known, np.random.RandomState(0).permutation(set_aside["test"]))]
    else:
        is_costly = examples.are_images or examples.are_texts or len(rows) >= LARGE
        count = asked or (1 if is_costly else 5)
        if examples.groups is not None and not asked:
            count = min(count, len(np.unique(examples.groups)))
        cuts = list(_cuts(examples, known, count))
    if len(validation := set_aside.get("validation", rows[:0])):
        splits = [(rest, np.random.RandomState(0).permutation(validation), t) for rest, t in cuts]
    else:
        splits = [(*next(_cuts(examples, rest, 1)), test) for rest, test in cuts]
    splits = [_without_copies(examples, *parts) for parts in splits]
    if not all(len(part) for parts in splits for part in parts):
        raise _too_few(examples)
    return splits


def hold_out(examples: Examples) -> Cut:
    """Training and validation rows, where nothing is to be tested."""
    train, validation = next(_cuts(examples, np.arange(len(examples.targets.y)), 1))
    train, validation, _ = _without_copies(examples, train, validation, train[:0])
    if not len(train) or not len(validation):
        raise _too_few(examples)
    return train, validation


def describe(examples: Examples, splits: list[Parts]) -> Iterator[str]:
    if copies := len(examples.copies) - len(np.unique(examples.copies)):
        yield f"{copies:,} row(s) are copies of others, and never lie on the other side of a split"
    yield _sizes(examples, splits)


def _without_copies(examples: Examples, train: Index, validation: Index, test: Index) -> Parts:
    """Drop the training copy of any row that also appears among the held-out rows."""
    copies = examples.copies
    validation = validation[~np.isin(copies[validation], copies[test])]
    held_out = copies[np.concatenate([validation, test])]
    return train[~np.isin(copies[train], held_out)], validation, test


def _sizes(examples: Examples, splits: list[Parts]) -> str:
    first, last = (
        f"{len(train):,} training, {len(validation):,} validation and {len(test):,} test rows"
        for train, validation, test in (splits[0], splits[-1])
    )
    if len(splits) == 1:
        return first
    if examples.times is not None and examples.groups is None:
        return f"{len(splits)} splits in time, from {last} to {first}"
    return f"{len(splits)}-fold cross-validation, with about {first}"


def _cuts(examples: Examples, rows: Index, count: int) -> Iterator[Cut]:
    """Yield `count` ways to hold out some of `rows`. With a count of 1, a fifth is held out.

    For data that are ordered in time, the first way holds out the latest rows.
    """
    if examples.groups is not None and examples.times is not None:
        past, future = _by_time(examples, rows, 2 / 3, 1)
        for rest, held in _by_group(examples, rows, count, having=future):
            yield rest[np.isin(rest, past)], held[np.isin(held, future)]
    elif examples.groups is not None:
        yield from _by_group(examples, rows, count, having=rows)
    elif examples.times is not None:
        edges = np.linspace(0.5 if count > 1 else 0.8, 1, count + 1)
        yield from (_by_time(examples, rows, *edges[i : i + 2]) for i in reversed(range(count)))
    else:
        yield from (_fold(examples, rows, count if count > 1 else 5, i) for i in range(count))


def _fold(examples: Examples, rows: Index, folds: int, fold: int) -> Cut:
    """One shuffled, class-stratified fold. Duplicates go to the side of their first occurrence."""
    order = np.random.RandomState(0).permutation(rows)
    kinds = pd.factorize(examples.copies[order])[0]
    originals = order[np.unique(kinds, return_index=True)[1]]
    ranks = np.arange(len(originals))
    if examples.targets.classes:
        ranks = examples.targets.y[originals].numpy().argsort(kind="stable").argsort()
    held = ranks[kinds] % folds == fold
    return order[~held], order[held]


def _by_group(examples: Examples, rows: Index, count: int, having: Index) -> Iterator[Cut]:
    """The folds balance the rows of `having`. Groups without any are never held out."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    assert examples.groups is not None
    groups, y = examples.groups[having], examples.targets.y[having].numpy()
    distinct = len(np.unique(groups))
    if not 2 <= (folds := count if count > 1 else min(5, distinct)) <= distinct:
        raise _too_few(examples)
    # Among very many groups chance balances the classes, and the stratified search is slow.
    stratified = examples.targets.classes and np.bincount(y).max() >= folds and distinct <= 5000
    with warnings.catch_warnings(action="ignore"):  # that a class has fewer rows than folds
        cuts = list((StratifiedGroupKFold if stratified else GroupKFold)(folds).split(y, y, groups))
    if not all(len(held) for _, held in cuts):
        cuts = list(GroupKFold(folds).split(y, y, groups))
    shuffled = np.random.RandomState(0).permutation(rows)
    for _, places in cuts[:count]:
        held = np.isin(examples.groups[shuffled], groups[places])
        yield shuffled[~held], shuffled[held]


def _by_time(examples: Examples, rows: Index, start: float, end: float) -> Cut:
    """The rows before the share `start`, and from there to `end`. Equal times stay together."""
    assert examples.times is not None
    shuffled = np.random.RandomState(0).permutation(rows)
    _, moment, sizes = np.unique(examples.times[shuffled], return_inverse=True, return_counts=True)
    middles = (sizes.cumsum() - sizes / 2) / max(len(rows), 1)
    first, last = np.searchsorted(middles, [start, end])
    if end == 1:  # however large the last moment is, it is the future
        first = min(first, len(sizes) - 1)
    return shuffled[moment < first], shuffled[(first <= moment) & (moment < last)]


def _too_few(examples: Examples) -> InputError:
    keys = {"groups": examples.groups, "distinct times": examples.times}
    counts = [f"{len(np.unique(v))} {name}" for name, v in keys.items() if v is not None]
    return InputError(
        f"the data's {' and '.join(counts) or 'rows'} are too few to give each split training, "
        f"validation and test rows; with three or more, try {setting('splits', 1)}"
    )
