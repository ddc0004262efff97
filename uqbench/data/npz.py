"""Makes examples of arrays: those of an `.npz` file, or those that `fit` was given."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqbench.data import images
from uqbench.data.arrays import INPUT_NAMES, Archive
from uqbench.data.config import DataConfig
from uqbench.data.examples import Examples
from uqbench.data.frames import from_frame
from uqbench.data.leaks import could_count_rows
from uqbench.data.limits import MAX_FEATURES
from uqbench.data.table import Table
from uqbench.data.tabular import from_table
from uqbench.data.targets import Targets, read_targets
from uqbench.errors import InputError

_TARGET_NAMES = ("y", "labels", "targets")
_SUFFIXES = {"train": ("train",), "validation": ("val", "valid", "validation"), "test": ("test",)}


def from_npz(path: Path, config: DataConfig) -> Examples:
    pairs = _pairs(path)
    for x, y in pairs.values():
        if y.shape not in ((len(x),), (len(x), 1)) or x.shape[1:] != pairs["train"][0].shape[1:]:
            raise InputError(
                f"{path} needs inputs of one shape, and one target for each; it has inputs "
                f"{[*x.shape]} and targets {[*y.shape]}"
            )
    x = np.concatenate([x for x, _ in pairs.values()])
    y = np.concatenate([y.ravel() for _, y in pairs.values()])
    parts = np.repeat(list(pairs), [len(x) for x, _ in pairs.values()])
    if x.ndim > 2:
        targets = array_targets(y, f"the target array of {path}", config, of_images=True)
        pixels = images.from_array(x, str(path), side=config.side)
        ends = images.pixel_range(pixels[parts == "train"])
        notes = [images.shape_note(pixels)]
        return Examples(inputs=pixels, targets=targets, notes=notes, parts=parts, pixel_range=ends)
    if x[0].size > MAX_FEATURES:
        raise InputError(f"{path} must hold rows of up to {MAX_FEATURES:,} features: {[*x.shape]}")
    examples = from_features(x, y, str(path), config, parts)
    assert isinstance(examples.inputs, pd.DataFrame)
    for name, values in examples.inputs.items():
        if x[0].size > 1 and could_count_rows(values):
            examples.warnings.append(f"{name!r} seems to count the rows, and is used as an input")
    return examples


def from_features(
    x: NDArray[Any], y: NDArray[Any], origin: str, config: DataConfig, parts: NDArray[np.str_]
) -> Examples:
    """An array of features is a table whose columns have no names, and are all inputs."""
    frame = pd.DataFrame(x.reshape(len(x), -1).astype(float)).add_prefix("feature ")
    table, targets = from_frame(frame, origin), target_table(y, origin)
    return from_table(table, config, parts, y=targets, layout="array")


def target_table(y: NDArray[Any], origin: str) -> Table:
    """A table of targets that were given separately from their inputs, [n] or [n, outputs]."""
    frame = pd.DataFrame(y.reshape(len(y), -1))
    return from_frame(frame.set_axis(["y"], axis=1) if frame.shape[1] == 1 else frame, origin)


def array_targets(y: NDArray[Any], origin: str, config: DataConfig, of_images: bool) -> Targets:
    values = pd.Series(y.astype(float if y.dtype.kind in "biuf" else str))
    if values.dtype == float and not (finite := np.isfinite(values)).all():
        raise InputError(f"{origin} holds NaN or infinity in row {finite.argmin()}")
    return read_targets(values, origin, config.task, of_images=of_images)


def _pairs(path: Path) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
    """Each part's inputs and targets, named like `x_train` (Keras) or `train_images` (MedMNIST)."""

    def names(bases: tuple[str, ...], part: str) -> list[str]:
        pairs = [(base, suffix) for base in bases for suffix in _SUFFIXES[part]]
        return [name for a, b in pairs for name in (f"{a}_{b}", f"{b}_{a}")]

    archive = Archive(path)
    held = set(archive.names)
    if held.isdisjoint(names(_TARGET_NAMES, "train")):
        return {"train": (archive.numbers(*INPUT_NAMES), archive.array(*_TARGET_NAMES))}
    pairs = {}
    for part in _SUFFIXES:
        inputs, targets = names(INPUT_NAMES, part), names(_TARGET_NAMES, part)
        if held & {*inputs, *targets}:
            pairs[part] = archive.numbers(*inputs), archive.array(*targets)
    return pairs
