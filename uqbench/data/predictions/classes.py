"""Matches each label with its class's column."""

import logging

import numpy as np

from uqbench.data.predictions.labels import Labels
from uqbench.data.predictions.names import (
    abridged,
    class_key,
    is_whole,
    listed,
    numbered,
    positions,
)
from uqbench.data.predictions.records import Block, Indices, ScoreOptions
from uqbench.data.spelling import MISSING
from uqbench.errors import InputError, as_option

logger = logging.getLogger("uqbench")


def match_classes(block: Block, labels: Labels, options: ScoreOptions) -> tuple[list[str], Indices]:
    """The class of each column, and the column of each label."""
    width, seen = block.numbers.shape[2], labels.classes.distinct
    if len(labels.columns) not in (1, max(width, 2)) or (
        labels.columns[1:] and labels.are_quantities
    ):
        raise InputError(
            f"{block.origin} has {max(width, 2)} classes, and the labels {len(labels.columns)} "
            "columns; a label must be one class, or a one-hot row"
        )
    if width == 1:
        pair = _two_classes(block, labels, options)
        return pair, _by_name(labels, pair)
    # An array's `classes` stand in the order in which labels count, and a table's columns need not.
    names = block.classes
    counted = options.classes or (None if block.table else names)
    if counted and not len(counted) == len(set(counted)) == width:
        option = as_option("classes")
        raise InputError(f"{option} must name each of the {width} classes of {block.origin} once")
    if counted and (not names or -1 in positions(counted, names)):
        if names and not all(map(is_whole, names)) and max(positions(counted, names)) >= 0:
            raise InputError(
                f"{block.origin} has the classes {listed(names)}, not {listed(counted)}"
            )
        names = counted
    are_places = not counted and (not names or names == numbered(0, width))
    if names and not are_places and -1 not in positions(seen, names):
        return names, _by_name(labels, names)
    are_numbers = 2 * sum(map(is_whole, seen)) >= len(seen)
    if names and not are_places and (not are_numbers or _are_own_numbers(names)):
        return names, _by_name(labels, names)  # which refuses the label that has no column
    first, places = _by_place(block, labels, width)
    if are_places or not names:
        return numbered(first, width), places
    if not counted and not is_whole(names[0]) and names != sorted(names):
        raise InputError(
            f"{block.origin} names its classes, and the labels are numbers. They could count in "
            f"the order of the columns ({_option(names)}) or of the alphabet "
            f"({_option(sorted(names))}); say which"
        )
    return names, np.array(positions(counted or names, names))[places]


def _are_own_numbers(names: list[str]) -> bool:
    """Whether the classes are numbers other than the columns' places, from 0 or from 1."""
    return any(map(is_whole, names)) and names not in (numbered(f, len(names)) for f in (0, 1))


def _option(names: list[str]) -> str:
    return as_option("classes", abridged(names))


def _by_name(labels: Labels, names: list[str], expected: str = "") -> Indices:
    distinct, codes = labels.classes
    if (columns := np.array(positions(distinct, names))[codes]).min() < 0:
        label = distinct[codes[row := int(columns.argmin())]]
        fault = f"{label[:60]!r}, not {expected or 'one of ' + listed(names)}"
        fault = "missing" if label.casefold() in MISSING else fault
        raise InputError(f"{labels.table.place(row)}: the label is {fault}")
    return np.asarray(columns, np.intp)


def _by_place(block: Block, labels: Labels, width: int) -> tuple[int, Indices]:
    """The number that the labels count from, and each label's column."""
    seen = {*map(class_key, labels.classes.distinct)}
    if width == 2 and seen == {"-1", "1"}:
        return 0, _by_name(labels, ["-1", "1"])
    first = int(str(width) in seen and "0" not in seen and ("1" in seen or not block.classes))
    names = _option(labels.classes.distinct) if len(seen) == width else as_option("classes")
    expected = f"a whole number from {first} to {first + width - 1}; name the classes with {names}"
    places = _by_name(labels, numbered(first, width), expected)
    if first:
        logger.info("%s: the labels count from 1, so label 1 is the first column", block.origin)
    elif "0" not in seen:
        raise InputError(
            f"{block.origin} has {width} classes, and no label is 0 or {width}, so they could "
            f"count from 0 ({_option(numbered(0, width))}) or from 1 "
            f"({_option(numbered(1, width))}); say which"
        )
    return first, places


def _two_classes(block: Block, labels: Labels, options: ScoreOptions) -> list[str]:
    """The two classes of a single column of predictions, with the positive class second."""
    seen = [name for name in labels.classes.distinct if name.casefold() not in MISSING - {"none"}]
    if len(keys := {*map(class_key, seen)}) > 2:
        raise InputError(
            f"{block.origin} has one number for each row, which suits two classes, but the labels "
            f"are {listed(seen)}; give a column for each class, or for a regression, name a mean "
            f"and its spread with {as_option('columns')} and {as_option('values')}"
        )
    usual = next((pair for pair in (["0", "1"], ["-1", "1"]) if keys <= {*pair}), None)
    positive = options.positive or (options.classes or [""])[-1]
    if not positive and block.classes and (block.classes, keys) != (["1"], {"1", "2"}):
        positive = block.classes[0]  # but under labels from 1, p1 may be the second of p0 and p1
    if not positive and usual:
        if block.values != "logits" and len(labels) > 5 and block.numbers.min() >= 0.5:
            raise InputError(
                f"no probability in {block.origin} is below 0.5, so each could be that of class 1 "
                f"(add {as_option('positive', '1')}) or that of the predicted class (save a "
                "column for each class)"
            )
        return usual
    known = usual or seen
    if positive and len(known) == 1:
        known = [*known, f"not {positive}" if positions([positive], known) == [0] else positive]
    if options.classes and not options.positive and usual and not is_whole(options.classes[-1]):
        return usual  # the labels count the classes' names
    if not positive or (place := positions([positive], known)[0]) < 0:
        choices = " or of ".join(f"{name} ({as_option('positive', name)})" for name in known)
        raise InputError(
            f"{block.origin} has one number for each row, which could be that of {choices}; "
            "say which"
        )
    return [known[1 - place], known[place]]
