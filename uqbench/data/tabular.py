"""Makes examples of a table: its target, its groups and times, and its inputs with their schema."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.config import DataConfig, setting
from uqbench.data.examples import Examples
from uqbench.data.free_text import choose_text
from uqbench.data.inference import are_fractions, count_words, has_code_na, infer_column, sample_of
from uqbench.data.inputs import InputColumns, choose_inputs, missing_cells
from uqbench.data.leaks import is_identifier
from uqbench.data.limits import MAX_FEATURES
from uqbench.data.schema import MEND, Column, Schema, as_marks
from uqbench.data.sentinels import require_no_sentinel
from uqbench.data.spelling import name_key
from uqbench.data.table import Table
from uqbench.data.targets import (
    MAX_INFERRED_CLASSES,
    Targets,
    quantities,
    read_targets,
    without_offset,
)
from uqbench.errors import InputError, as_option

Layout = Literal["named", "ordered", "array"]
"""How columns are treated.

"named" columns are sorted, and useless ones are dropped. "ordered" and "array" columns are passed
to the network unchanged, and "array" columns have no names.
"""


def from_table(
    table: Table,
    config: DataConfig,
    parts: NDArray[np.str_] | None = None,
    y: Table | None = None,
    layout: Layout = "named",
) -> Examples:
    """`y` holds the targets, one column for each output, if they are not in the table."""
    if len(table.names) > MAX_FEATURES + (y is None):
        raise InputError(f"{table.origin} has more than the limit of {MAX_FEATURES:,} columns")
    target = None if y else table.column(config.target)
    time = table.column(config.time) if config.time else None
    group = table.column(config.group) if config.group else _subjects(table, config, target)
    if target and target in (group, time):
        raise InputError(f"{target!r} is the target, so it cannot also be the group or the time")
    source, name = (y, y.names[0]) if y else (table, table.column(config.target))
    is_declared = target in [table.column(one) for one in config.categorical]
    outputs = _target(source, name, config, is_declared) if not y or len(y.names) == 1 else None
    groups = _groups(table, group, config) if group else None
    times = _times(table, time, config) if time else None
    # If the groups come from an inferred id column, a row without an id is its own group.
    needed = [(name, outputs), (group, groups if config.group else None), (time, times)]
    gaps = [(key, values.isna().to_numpy()) for key, values in needed if values is not None]
    known = ~np.any([np.zeros(len(table.frame), bool), *(gap for _, gap in gaps)], axis=0)
    if outputs is None:
        targets = quantities(source.frame.to_numpy(float)[known], "y", "several outputs")
    else:
        targets = _targets(source, name, outputs[known], known, config)

    ignored = set(map(table.column, config.ignore))
    names = [one for one in table.names if one not in {target, group} and one not in ignored]
    keeps_all = layout != "named" or config.raw
    names = names if keeps_all else sorted(names, key=name_key)
    if config.text is None:
        inputs = choose_inputs(table, names, config, keeps_all, is_array=layout == "array")
    else:
        inputs = choose_text(table, names, config)
    columns = pd.DataFrame(inputs.values)[known]
    if config.raw and config.text is None:
        _require_raw(table, inputs, columns)
    notes = [*table.notes, *inputs.notes(has_time=bool(time))]
    if groups is not None:
        notes.append(f"each of the {groups[known].nunique():,} groups of {group!r} stays together")
    if time:
        notes.append(f"each split trains on the past by {time!r}, and tests on what follows")
    schema = Schema(
        columns=tuple(inputs.columns),
        given=tuple(one for one in table.names if one != target),
        header=None if layout == "array" else table.has_header,
        encoding=config.encoding,
        missing=config.missing,
        not_missing=config.not_missing,
        sheet=config.sheet,
    )
    unused = dict.fromkeys(sorted(ignored), "it is ignored") | inputs.left_out
    return Examples(
        inputs=columns,
        targets=without_offset(targets) if config.raw else targets,
        schema=schema,
        centre=config.centre and not config.raw,
        left_out={one: why for one, why in unused.items() if one not in (target, group, time)},
        notes=[*notes, *missing_cells(columns)],
        warnings=[f"left out {g.sum():,} row(s) with no {key!r}" for key, g in gaps if g.any()],
        parts=None if parts is None else parts[known],
        groups=None if groups is None else _shuffled_codes(groups[known]),
        times=None if times is None else np.asarray(times[known], np.float64),
    )


def require_no_total(table: Table, values: NDArray[np.float64]) -> None:
    """Refuse a last row whose value is the sum of those above it."""
    above = np.nan_to_num(values[:-1])
    is_sum = np.count_nonzero(above) >= 10 and np.isclose(above.sum(), values[-1], 1e-4, atol=0)
    if is_sum and abs(values[-1]) > 2 * np.abs(above).max():
        raise InputError(f"{table.place(-1)}: remove this row of totals")


def _require_raw(table: Table, inputs: InputColumns, values: pd.DataFrame) -> None:
    for column in inputs.columns:
        if column.kind != "number" or values[column.name].hasnans:
            raise InputError(
                f"a trained network takes the columns of {table.origin} as they stand, so "
                f"{column.name!r} must hold numbers without gaps; encode it as in training, or "
                f"add {setting('ignore', column.name)}"
            )


def _target(table: Table, name: str, config: DataConfig, is_declared: bool) -> pd.Series:
    """The target column, as numbers or as labels in their original letter case."""
    if not is_declared and _is_numeric(table, name, config):
        advice = f"{MEND}, or to leave out such rows, add {setting('missing', 'TEXT')}"
        values = infer_column(table, name, config, "number").read(table, config, advice)
        require_no_total(table, values.to_numpy())
        if config.task != "classification":
            require_no_sentinel(table.origin, name, values, config, is_target=True)
        return values
    column = _required_categories(table, name, config)
    labels = replace(column, not_missing=(*column.not_missing, "-")).labels(table, config, str)
    spellings: dict[str, str] = {}
    for label in [] if is_declared else sorted(labels.dropna().unique()):
        first = spellings.setdefault(label.casefold(), label)
        if first != label and len(label) > 1:  # as letters, a and A are two classes
            raise InputError(
                f"in {table.origin}, {first!r} and {label!r} in {name!r} could be one class or "
                f"two; spell them alike, or to keep both, add {setting('categorical', name)}"
            )
    return labels


def _is_numeric(table: Table, name: str, config: DataConfig) -> bool:
    if not table.is_text(name):
        kind = table.frame[name].dtype.kind
        return kind in "iufm" or (config.task == "regression" and kind != "M")
    words = count_words(sample := sample_of(table, name, config))
    is_few = table.frame[name].nunique() <= MAX_INFERRED_CLASSES
    if 2 * words >= len(sample) or (is_few and words > max(0.02 * len(sample), 2)):
        return False  # a few values such as 1, 2 and 3+ are labels
    if config.task == "regression" or words or are_fractions(sample):
        return True
    return infer_column(table, name, config).kind != "category"


def _targets(
    table: Table, name: str, values: pd.Series, known: NDArray[np.bool_], config: DataConfig
) -> Targets:
    spellings = None
    if table.is_text(name) and values.dtype == float:
        spellings = dict(zip(values[::-1], table.strings(name)[known][::-1], strict=True))
    return read_targets(values, f"the column {name!r} of {table.origin}", config.task, spellings)


def _required_categories(table: Table, name: str, config: DataConfig) -> Column:
    """The schema of a column whose missing values drop their rows, so NA must be unambiguous."""
    is_settled = "na" in as_marks([*config.missing, *config.not_missing])
    if not table.typed and not is_settled and has_code_na(table.cells(name).distinct):
        raise InputError(
            f"in {table.origin}, 'NA' in {name!r} could be a value or a missing one; to keep it, "
            f"add {setting('not_missing', 'NA')}, and to leave its rows out, "
            f"{setting('missing', 'NA')}"
        )
    return infer_column(table, name, config, "category")


def _groups(table: Table, name: str, config: DataConfig) -> pd.Series:
    return _required_categories(table, name, config).read(table, config)


def _subjects(table: Table, config: DataConfig, target: str | None) -> str | None:
    """The identifier column that repeats, if any. It marks subjects with dependent rows."""
    if config.time:  # the past and the future are apart already
        return None
    inputs = {table.column(name) for name in (*config.numeric, *config.categorical)}
    found = []
    for name in filter(is_identifier, table.names):
        if name != target and name not in inputs:
            values = infer_column(table, name, config, "category").read(table, config).dropna()
            if 5 <= values.nunique() < len(values):
                found.append(name)
    if len(found) > 1:
        choices = " or ".join(as_option("group", name) for name in found[:3])
        raise InputError(
            f"in {table.origin}, {found[0]!r} and {found[1]!r} both repeat, so either could name "
            f"the subjects that must stay on one side of each split; add {choices}, or make "
            f"them inputs with {setting('categorical', ','.join(found))}"
        )
    return found[0] if found else None


def _times(table: Table, name: str, config: DataConfig) -> pd.Series:
    if (column := infer_column(table, name, config)).kind == "category":
        if 2 * count_words(sample := sample_of(table, name, config)) >= len(sample):
            raise InputError(
                f"{as_option('time')} needs dates or numbers, and {name!r} holds text such as "
                f"{table.strings(name)[0][:40]!r}; write dates as 2024-01-31"
            )
        column = infer_column(table, name, config, "number")
    return column.read(table, config)


def _shuffled_codes(groups: pd.Series) -> NDArray[np.intp]:
    """Number the groups in random order, so that neighbouring names are not in the same fold."""
    codes, names = pd.factorize(groups, sort=True)
    alone = codes < 0
    codes[alone] = len(names) + np.arange(alone.sum())
    return np.random.RandomState(0).permutation(codes.max() + 1)[codes]
