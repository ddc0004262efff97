"""Takes the numbers and the labels out of a table, named arrays or one array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from uqbench.data.arrays import Archive, as_array
from uqbench.data.predictions.class_columns import find_groups, sole_layout
from uqbench.data.predictions.labels import (
    Labels,
    label_name,
    labels_of_array,
    opened,
    read_numbers,
)
from uqbench.data.predictions.layouts import (
    LAYOUTS,
    REGRESSIONS,
    Layout,
    as_asked,
    by_names,
    no_layout,
    one_probability,
)
from uqbench.data.predictions.names import is_id, is_whole, named, positions, select
from uqbench.data.predictions.records import CLASS_VALUES, Array, Block, ScoreOptions, Source
from uqbench.data.predictions.rows import draw_column, draw_rows, paired_labels
from uqbench.data.table import Table
from uqbench.errors import InputError


def read_block(given: Source, options: ScoreOptions, ood_classes: Sequence[str] = ()) -> Block:
    """With `ood_classes`, the predictions are for OOD inputs, and have no labels."""
    source, origin = opened(given, "the OOD set" if ood_classes else "the set of predictions")
    if isinstance(source, Table):
        return _of_table(source, options, ood_classes)
    if isinstance(source, np.ndarray):
        source = as_array(source, origin)
        is_paired = options.values in ("mean-std", "mean-variance", "interval") and source.ndim == 2
        arrays = source.T if is_paired else [source]
        source = Archive({str(place): array for place, array in enumerate(arrays)}, origin)
        options = replace(options, columns=["*"])
    return _of_arrays(source, options, is_labelled=not ood_classes)


def _of_table(table: Table, options: ScoreOptions, ood_classes: Sequence[str]) -> Block:
    chosen, rows = select(options.columns or [], table.names, table.origin), draw_rows(table)
    taken = {*chosen, draw_column(table)}
    others = [name for name in table.names if name not in taken]
    has_own = table.has_header or options.labels is None
    name = label_name(others, options.target, table.origin) if has_own else None
    examples = table if len(rows) == 1 else replace(table, frame=table.frame.iloc[rows[0]])
    if name and len(rows) > 1:
        differs = table.strings(name)[rows] != examples.strings(name)
        if differs.any():
            raise InputError(f"{table.place(rows[differs][0])}: this example has another label too")
    labels, seen = None, ood_classes
    if not ood_classes:
        own = Labels(examples, [name]) if name else None
        labels = paired_labels(own, options, table.origin, [rows.shape[1]], examples)
        seen = () if labels.are_quantities else labels.classes.distinct
    names = chosen or [one for one in others if one != name and not is_id(one)]
    layout = _table_layout(table, names, seen, options)
    if layout.values != "interval" and sum(map(len, layout.parts)) < len(chosen):
        raise no_layout(table.origin, chosen)
    arrays = [read_numbers(table, part)[rows] for part in layout.parts]
    if layout.values in REGRESSIONS:  # the columns are draws too
        arrays = [array.swapaxes(1, 2).reshape(-1, rows.shape[1], 1) for array in arrays]

    def place(draw: int, example: int) -> str:
        return table.place(rows[draw * len(rows) // len(arrays[0]), example])

    return Block(table.origin, layout.values, arrays, place, labels, layout.classes, examples)


def _table_layout(
    table: Table, names: list[str], seen: Sequence[str], options: ScoreOptions
) -> Layout:
    """Find the table's layout. `seen` lists the labels' classes, and is empty in regression."""
    origin, values = table.origin, options.values
    are_all_meant = bool(options.columns) or all(map(str.isdecimal, names))
    regression = by_names(names, REGRESSIONS, options)
    if regression and (values or not seen):
        return regression
    if names and are_all_meant and values in REGRESSIONS:
        return as_asked(names, values, origin)
    if names and (not table.has_header or (are_all_meant and len(names) == 1)):
        is_class = not is_whole(names[0]) and positions(names, seen) != [-1]
        lone = one_probability(names, seen, values)
        return lone or Layout(values, [names], names if is_class else None)
    if values not in REGRESSIONS and (
        layout := _of_classes(table, names, seen, options, regression)
    ):
        return layout
    means = named(names, "mean", "prediction")  # each draw may have a row
    if len(means) == 1 and len(LAYOUTS[values or "draws"]) == 1:
        return Layout(values or "draws", [means])
    raise no_layout(origin, names)


def _of_classes(
    table: Table,
    names: list[str],
    seen: Sequence[str],
    options: ScoreOptions,
    regression: Layout | None,
) -> Layout | None:
    """Find the class columns, trying the clearest evidence first and the most doubtful last."""
    groups = find_groups(table, names, seen, is_chosen=bool(options.columns))
    sole = partial(sole_layout, values=options.values, origin=table.origin)
    called = [group for group in groups if group.role in CLASS_VALUES]
    fitting = [group for group in groups if 2 * group.matches >= len(seen) > 0]
    return (
        sole([group for group in called if group.sum_to_one or group.role == "logits"])
        or sole([group for group in fitting if group.sum_to_one])
        or regression
        or sole(called)
        or one_probability(names, seen, options.values)
        or sole(groups if options.columns else [group for group in groups if group.sum_to_one])
        or sole(fitting)
    )


def _of_arrays(archive: Archive, options: ScoreOptions, is_labelled: bool) -> Block:
    origin, chosen = archive.origin, select(options.columns or [], archive.names, archive.origin)
    name = label_name([one for one in archive.names if one not in chosen], options.target, origin)
    layout = _array_layout(chosen or archive.names, options, origin)
    parts = [[_floats(archive, one) for one in part] for part in layout.parts]
    labels = None
    if is_labelled:
        own = labels_of_array(archive.array(name), origin) if name else None
        labels = paired_labels(own, options, origin, parts[0][0].shape)
    has_one_output = layout.values in REGRESSIONS and labels and len(labels.columns) == 1

    def three_axes(array: Array) -> Array:
        if array.ndim == 2 and has_one_output and (layout.values == "draws" or array.shape[1] > 1):
            if len(array) == array.shape[1] and layout.parts == [["0"]]:
                raise InputError(f"{origin} is square, so save its draws as [draws, n, 1]")
            return array[..., None]
        return array[None, :, None] if array.ndim == 1 else array.reshape(-1, *array.shape[-2:])

    if any(one.shape != part[0].shape or one.ndim > 3 for part in parts for one in part):
        raise InputError(f"{origin} needs arrays of one shape, with up to three axes")
    arrays = [np.concatenate([*map(three_axes, part)]) for part in parts]
    classes = None
    if "classes" in archive.names and layout.values not in REGRESSIONS:
        classes = labels_of_array(archive.array("classes"), origin).table.strings("0").tolist()
        if len(classes) != max(width := arrays[0].shape[2], 2):
            raise InputError(f"{origin} names {len(classes)} classes for {width} columns")
        classes = classes[-width:]

    def place(draw: int, example: int) -> str:
        return f"{origin}, row {example}" + (f" of draw {draw}" if len(arrays[0]) > 1 else "")

    return Block(origin, layout.values, arrays, place, labels, classes)


def _array_layout(names: list[str], options: ScoreOptions, origin: str) -> Layout:
    layout = by_names(names, [*LAYOUTS], options)
    if layout and layout.values == "probabilities":
        return layout._replace(parts=[*layout.parts, *([one] for one in named(names, "logits"))])
    if layout:
        return layout
    if options.columns and options.values in REGRESSIONS:
        return as_asked(names, options.values, origin)
    unnamed = names if options.columns else named(names, "probabilities", "mean")
    if len(unnamed) == 1 and (options.columns or options.values in CLASS_VALUES):
        return Layout(options.values, [unnamed])
    raise no_layout(origin, names)


def _floats(archive: Archive, name: str) -> Array:
    return as_array(np.atleast_1d(archive.array(name)), archive.origin).astype(np.float64)
