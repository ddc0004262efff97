"""Makes a task of the arrays or the data frame that `fit` was given, as `--data` does of a file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data.arrays import as_array, as_inputs, to_numpy
from uqbench.data.config import DataConfig
from uqbench.data.examples import Examples
from uqbench.data.frames import FRAME, frame_of_texts, from_frame, has_names, require_paired
from uqbench.data.leaks import giveaways
from uqbench.data.limits import MAX_FEATURES
from uqbench.data.npz import array_targets, from_features, target_table
from uqbench.data.own import EncodedTask, make_task, selects
from uqbench.data.preprocessor import Preprocessor
from uqbench.data.sources import read_table
from uqbench.data.splits import hold_out
from uqbench.data.table import Table
from uqbench.data.tabular import Layout, from_table
from uqbench.data.targets import MIN_ROWS, quantities, without_offset
from uqbench.errors import InputError

Pair = Sequence[Any]


def task_from_arguments(x: Any, y: Any, validation: Any, config: DataConfig) -> EncodedTask:
    """Build a task from `fit`'s arguments. `validation` is a pair `(x, y)` or a data frame."""
    if (y is None) == (not config.target):
        raise InputError("give either y or, with a data frame, the name of its column as target=")
    if y is None and validation is None and isinstance(x, str | os.PathLike):
        examples = from_table(read_table(Path(x).expanduser(), config.target, config), config)
        examples.parts = np.full(len(examples.targets.y), "train")
    elif y is None:
        frames = [x] if validation is None else [x, validation]
        if not all(isinstance(frame, pd.DataFrame) for frame in frames):
            raise InputError(
                "with target=, x and validation must be data frames that hold the target column"
            )
        examples = from_table(_joined(frames), config, _parts(frames))
    elif validation is None or (isinstance(validation, tuple | list) and len(validation) == 2):
        examples = _from_pairs([(x, y)] if validation is None else [(x, y), validation], config)
    else:
        raise InputError("with y, validation must be a pair (x, y)")
    if config.raw:
        examples.targets = without_offset(examples.targets)
    rows = np.arange(len(examples.targets.y))
    train, held_out = rows[examples.parts == "train"], rows[examples.parts == "validation"]
    select = selects(examples, config.select) and len(rows) >= MIN_ROWS
    if select and validation is None:
        train, held_out = hold_out(examples)
    preprocessor = None
    if isinstance(examples.inputs, pd.DataFrame):
        # A fit that selects ends by training on the validation rows too.
        preprocessor = Preprocessor.fitted_to(examples, rows if select else train)
        if examples.schema and examples.schema.header:
            examples.warnings += giveaways(examples.inputs, examples.targets)
    task = make_task(examples, (train, held_out, rows[:0]), preprocessor, select)
    return EncodedTask(task, preprocessor, examples.targets.offset)


def _joined(frames: Sequence[pd.DataFrame]) -> Table:
    declared = {name: "category" for name, dtype in frames[0].dtypes.items() if dtype == "category"}
    return from_frame(pd.concat(frames).astype(declared) if len(frames) > 1 else frames[0])


def _from_pairs(pairs: Sequence[Pair], config: DataConfig) -> Examples:
    if config.text is not None:
        pairs = [(x if isinstance(x, pd.DataFrame) else frame_of_texts(x), y) for x, y in pairs]
    xs = [x if isinstance(x, pd.DataFrame) and _is_table(x) else as_array(x, "x") for x, _ in pairs]
    y = np.concatenate([_targets_of(x, y) for x, y in pairs])
    if isinstance(getattr(pairs[0][1], "dtype", None), pd.CategoricalDtype):
        config = replace(config, task=config.task or "classification")
    if len(y) < MIN_ROWS and y.dtype.kind == "f":  # too few for their values to tell
        config = replace(config, task=config.task or "regression")
    if y.shape[1] > 1:
        _require_outputs(y, config)
    if not isinstance(first := xs[0], pd.DataFrame):
        return _from_arrays(xs, y, config)
    frames = [x if isinstance(x, pd.DataFrame) else _named_like(x, first) for x in xs]
    # A frame of numbers alone is a network's inputs as they stand, as an array is.
    is_plain = all(dtype.kind in "iuf" for dtype in first.dtypes)
    config = replace(config, centre=config.centre and not is_plain)
    layout: Layout = "ordered" if is_plain else "named"
    return from_table(_joined(frames), config, _parts(xs), target_table(y, FRAME), layout)


def _require_outputs(y: NDArray[Any], config: DataConfig) -> None:
    if config.task == "classification" or y.dtype.kind not in "iuf":
        raise InputError(f"y must hold one label for each row, not {[*y.shape]}")
    if not config.task and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        raise InputError(
            'y could be one-hot labels (pass y.argmax(1)) or outputs (add task="regression")'
        )
    if not (finite := np.isfinite(y).all(1)).all():
        raise InputError(f"y holds NaN or infinity in row {finite.argmin()}")


def _from_arrays(xs: Sequence[Any], y: NDArray[Any], config: DataConfig) -> Examples:
    if given := [name for name in ("group", "time") if getattr(config, name)]:
        raise InputError(f"{given[0]} needs x to be a data frame")
    arrays = [as_array(x, "x") for x in xs]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise InputError("x and the validation rows must have inputs of one shape")
    x = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    if x.ndim <= 2 and x[0].size <= MAX_FEATURES and len(x) >= MIN_ROWS:
        return from_features(x, y, "the data", replace(config, centre=False), _parts(xs))
    if y.shape[1] > 1:
        targets = quantities(y.astype(float), "y", "several outputs")
    else:
        targets = array_targets(y[:, 0], "y", config, of_images=x.ndim > 2)
    return Examples(inputs=as_inputs(x), targets=targets, parts=_parts(xs))


def _targets_of(x: Any, y: Any) -> NDArray[Any]:
    """The targets as an array [n, outputs], checked against the length of `x`."""
    require_paired(x, y, "x", "y")
    array = to_numpy(y, "y")
    if array.ndim not in (1, 2) or len(array) != len(x):
        count = len(array) if array.ndim else 1
        raise InputError(
            f"x has {len(x)} rows but y has {count} targets, of shape {[*array.shape]}"
        )
    return array.reshape(len(array), -1)


def _is_table(frame: pd.DataFrame) -> bool:
    """Whether a frame is treated as a table. A numeric frame without names is an array."""
    return has_names(frame) or any(dtype.kind not in "iuf" for dtype in frame.dtypes)


def _named_like(x: NDArray[Any], frame: pd.DataFrame) -> pd.DataFrame:
    if x.shape[1:] != frame.shape[1:]:
        raise InputError("x and the validation rows must have the same columns")
    return pd.DataFrame(x, columns=frame.columns)


def _parts(xs: Sequence[Any]) -> NDArray[np.str_]:
    return np.repeat(["train", "validation"][: len(xs)], [len(x) for x in xs])
