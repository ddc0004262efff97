"""Turns the arrays or torch data that `compare` was given into the bytes of an `.npz` file."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from uqbench.base.torch_data import TorchData, is_torch_data, read_torch_data
from uqbench.data.arrays import MAX_BYTES, as_array, to_numpy
from uqbench.data.frames import require_paired
from uqbench.errors import InputError

InMemory = TorchData | Tensor | NDArray[Any] | tuple[Any, Any] | Mapping[str, Any]


def training_npz(data: object) -> bytes:
    """`data` is one set, or a training set and a test set, or arrays by their names in a file."""
    if isinstance(data, Mapping):
        return _npz({str(name): to_numpy(array, str(name)) for name, array in data.items()}, "data")
    if isinstance(data, tuple | list) and len(data) == 2 and all(map(_is_set, data)):
        parts = {"_train": data[0], "_test": data[1]}
    else:
        parts = {"": data}
    arrays = {}
    for suffix, part in parts.items():
        arrays[f"x{suffix}"], arrays[f"y{suffix}"] = _inputs_and_targets(part)
    return _npz(arrays, "data")


def ood_npz(ood: object) -> bytes:
    """`ood` is an array of inputs, or a set whose targets are ignored."""
    x = _inputs_and_targets(ood, "ood")[0] if _is_set(ood) else as_array(ood, "ood")
    return _npz({"x": x}, "ood")


def _is_set(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_torch_data(value) or (is_pair and isinstance(value[0], np.ndarray | Tensor))


def _inputs_and_targets(part: Any, name: str = "data") -> tuple[NDArray[Any], NDArray[Any]]:
    if is_torch_data(part):
        part = read_torch_data(part, name)
    if not isinstance(part, tuple | list) or len(part) != 2:
        raise InputError(
            f"{name} must be a path, a data frame, a pair of x and y, a torch Dataset or a "
            f"DataLoader, not {type(part).__name__}"
        )
    x, y = part
    if isinstance(x, pd.DataFrame):
        raise InputError("give a data frame with its targets as a column, and name that as target=")
    require_paired(x, y, "x", "y")
    return as_array(x, "x"), to_numpy(y, "y")


def _npz(arrays: Mapping[str, NDArray[Any]], name: str) -> bytes:
    if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES / 1e9:g} GB")
    plain: dict[str, Any] = {}
    for key, array in arrays.items():
        if array.dtype == object and pd.isna(array).any():
            raise InputError(
                f"{key} has a missing value in row {np.argwhere(pd.isna(array))[0, 0]}"
            )
        plain[key] = np.array(array.tolist()) if array.dtype == object else array
    np.savez(file := io.BytesIO(), **plain)
    return file.getvalue()
