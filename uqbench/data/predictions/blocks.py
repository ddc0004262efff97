"""Takes the numbers and the labels out of a table, named arrays or one array."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uqbench.data.arrays import Archive, as_array
from uqbench.data.predictions.labels import (
    Labels,
    label_name,
    labels_of_array,
    opened,
    read_labels,
    read_numbers,
)
from uqbench.data.predictions.layouts import Layout, find_layout, regression_layout
from uqbench.data.predictions.names import class_key, listed, named, role, select
from uqbench.data.predictions.records import CLASS_VALUES, Array, Block, ScoreOptions, Source
from uqbench.data.predictions.rows import draw_column, draw_rows, paired_rows, require_unsorted
from uqbench.data.table import Table
from uqbench.errors import InputError, as_option


def read_block(
    given: Source, options: ScoreOptions, ood_classes: list[str] | None = None
) -> tuple[Block, Labels | None]:
    """With `ood_classes`, the predictions are for OOD inputs, and have no labels."""
    origin = "the OOD predictions" if ood_classes else "the set of predictions"
    source, origin = opened(given, origin)
    if isinstance(source, Table):
        return _of_table(source, options, ood_classes)
    if isinstance(source, np.ndarray):
        source = Archive({"": as_array(source, origin)}, origin)
    return _of_arrays(source, options, is_labelled=not ood_classes)


def _of_table(
    table: Table, options: ScoreOptions, ood_classes: list[str] | None
) -> tuple[Block, Labels | None]:
    chosen = select(options.columns or [], table.names, table.origin)
    others = [name for name in table.names if name not in chosen]
    is_named = table.has_header or options.labels is None
    name = label_name(others, options.target, table.origin) if is_named else None
    rows = draw_rows(table)
    examples = table if len(rows) == 1 else replace(table, frame=table.frame.iloc[rows[0]])
    own = Labels(examples, [name]) if name else None
    if (
        name
        and len(rows) > 1
        and (differs := (cells := table.strings(name)[rows]) != cells[0]).any()
    ):
        raise InputError(f"{table.place(rows[differs][0])}: this example has another label above")
    labels = None if ood_classes else _labels(own, options, examples, table.origin, [len(rows[0])])
    seen = None if not labels or labels.are_quantities else labels.classes.distinct
    names = chosen or [one for one in others if one not in (name, draw_column(table))]
    layout = find_layout(table, names, ood_classes or seen, options)

    def numbers(columns: list[str]) -> Array:
        values = read_numbers(table, columns)[rows]
        if layout.values in (None, *CLASS_VALUES, "interval"):
            return values
        return np.asarray(values.swapaxes(1, 2).reshape(-1, rows.shape[1], 1))  # all are draws

    def place(row: int) -> str:
        draw, example = divmod(row, rows.shape[1])
        return table.place(rows[draw // (len(first) // len(rows)), example])

    first, second = numbers(layout.columns), numbers(layout.second) if layout.second else None
    if layout.values == "interval":
        first, second = _outer([first[..., [column]] for column in range(first.shape[2])])
    return Block(
        table.origin, layout.values, first, place, second, layout.classes, examples
    ), labels


def _of_arrays(
    archive: Archive, options: ScoreOptions, is_labelled: bool
) -> tuple[Block, Labels | None]:
    origin, chosen = archive.origin, select(options.columns or [], archive.names, archive.origin)
    name = label_name([one for one in archive.names if one not in chosen], options.target, origin)
    layout = _array_layout(chosen or [n for n in archive.names if n != name], options, origin)
    arrays = [archive.array(one) for one in (*layout.columns, *layout.second)]
    arrays = [as_array(np.atleast_1d(array), origin).astype(float) for array in arrays]
    own = labels_of_array(archive.array(name), origin) if name and is_labelled else None
    labels = _labels(own, options, None, origin, arrays[0].shape) if is_labelled else None
    values, is_paired = layout.values, layout.values in ("mean-std", "mean-variance", "interval")
    if is_paired and len(arrays) == 1 and arrays[0].ndim == 2:
        arrays = list(arrays[0].T)
    if is_paired and len(arrays) != 2 and (values, len(arrays)) != ("interval", 3):
        raise InputError(f"{as_option('values', values)} needs two columns or arrays of {origin}")
    outputs = len(labels.columns) if labels and values not in (None, *CLASS_VALUES) else None
    first, *more = (_three_axes(array, outputs, values == "draws", origin) for array in arrays)
    if values == "draws" and layout.columns == [""] and arrays[0].shape == (len(first),) * 2:
        raise InputError(
            f"{origin} is square, so either axis could be the draws; use [draws, n, 1]"
        )
    try:
        if values == "interval":
            first, second = _outer(list(np.broadcast_arrays(first, *more)))
        elif values == "draws":
            first, second = np.concatenate([first, *more]), None
        else:  # logits may be those of draws, beside their mean probabilities
            shape = first.shape if is_paired or not more else (len(more[0]), *first.shape[1:])
            second = np.broadcast_to(more[0], shape) if more else None
    except ValueError:
        shapes = " and ".join(str([*array.shape]) for array in arrays)
        raise InputError(f"the arrays of {origin} must have one shape, not {shapes}") from None

    def place(row: int) -> str:
        draw, example = divmod(row, first.shape[1])
        return f"{origin}, row {example}" + (f" of draw {draw}" if len(first) > 1 else "")

    classes = None
    if "classes" in archive.names and values in (None, *CLASS_VALUES):
        classes = list(labels_of_array(archive.array("classes"), origin).table.strings("0"))
        if len(classes) != max(first.shape[2], 2):
            raise InputError(f"{origin} names {len(classes)} classes for {first.shape[2]} columns")
    return Block(
        origin, values, first, place, second, classes and classes[-first.shape[2] :]
    ), labels


def _array_layout(names: list[str], options: ScoreOptions, origin: str) -> Layout:
    values, is_chosen = options.values, bool(options.columns) or names == [""]
    probs, logits = named(names, "probabilities"), named(names, "logits")
    if is_chosen and len(names) == 1:
        called = (kind for kind in (*CLASS_VALUES, "draws") if role(names[0]) == kind)
        return Layout(values or next(called, None), names)  # type: ignore[arg-type]
    if values in (None, *CLASS_VALUES) and max(len(probs), len(logits)) == 1:
        if probs and not (logits and values == "logits"):
            return Layout(values or "probabilities", probs, logits)
        return Layout(values or "logits", logits)
    layout = regression_layout(names, options, origin, is_chosen)
    if layout is None or values in CLASS_VALUES:
        raise InputError(
            f"{origin} holds {listed(names) or 'no predictions'}, and not probs, logits, mean and "
            f"std, or draws; name the arrays with {as_option('columns')}, and say what they are "
            f"with {as_option('values')}"
        )
    return layout


def _three_axes(array: NDArray[Any], outputs: int | None, are_draws: bool, origin: str) -> Array:
    """[draws, n, classes or outputs]. `outputs` is None for a classifier."""
    if array.ndim > 3:
        raise InputError(f"{origin} has {array.ndim} axes, and [draws, n, classes] has three")
    if array.ndim == 2 and outputs == 1 and (are_draws or array.shape[1] > 1):
        return array[..., None]
    return array[None, :, None] if array.ndim == 1 else array[None] if array.ndim == 2 else array


def _outer(columns: list[Array]) -> tuple[Array, Array]:
    """The bounds, among two columns or among three, of which one is a point prediction."""
    ordered = sorted(columns, key=lambda column: float(np.nan_to_num(column).mean()))
    return ordered[0], ordered[-1]


def _labels(
    own: Labels | None, options: ScoreOptions, table: Table | None, origin: str, counts: Any
) -> Labels:
    """The file's own labels, or those of `--labels` in the order of the file's rows."""
    if options.labels is None:
        if own is None:
            raise InputError(
                f"{origin} has no labels under a name such as {options.target or 'label'!r}; name "
                f"them with {as_option('target')}, or give them with {as_option('labels')}"
            )
        return own
    labels = read_labels(options.labels, options.target, counts)
    if table and len(labels) == len(table.frame):
        if (rows := paired_rows(labels.table, table)) is None:
            require_unsorted(table)
        labels = labels if rows is None else labels.take(rows)
    if own and len(own) == len(labels):
        if own.are_quantities and labels.are_numbers and len(own.columns) == len(labels.columns):
            is_same = np.isclose(own.numbers, labels.numbers, atol=0).all(1)
        else:
            a, b = (np.array([*map(class_key, x.classes[0])])[x.classes[1]] for x in (own, labels))
            is_same = a == b
        if not is_same.all():
            row = int(is_same.argmin())
            raise InputError(
                f"{own.table.place(row)} and {labels.table.place(row)} have different labels; "
                f"leave out {as_option('labels')}, or remove the first file's own"
            )
    return labels
