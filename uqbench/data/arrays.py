"""Reads arrays: from `.npz` and `.npy` files, without ever unpickling, or from Python values."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqbench.errors import InputError

MAX_BYTES = 2_000_000_000
"""The size limit of an array file, once unpacked."""
INPUT_NAMES = ("x", "images", "features")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError, RuntimeError)


def to_numpy(values: object, name: str) -> NDArray[Any]:
    """Convert a user's tensor, array, list or data frame to a NumPy array."""
    if isinstance(values, Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} must be an array, with rows of one length") from None


def as_array(values: object, name: str) -> NDArray[Any]:
    """Like `to_numpy`, but the result must be numeric and have at least one row."""
    array = to_numpy(values, name)
    if array.dtype == object:
        with suppress(TypeError, ValueError):
            array = array.astype(float)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers")
    if array.ndim == 0 or len(array) == 0:
        raise InputError(f"{name} holds no rows")
    return array


def as_inputs(values: object) -> Tensor:
    """A user's array as finite inputs [n, ...]; a flat array is one feature."""
    x = torch.tensor(np.ascontiguousarray(as_array(values, "x")), device="cpu")
    x = x[:, None] if x.ndim == 1 else x
    if x.dtype == torch.uint8 and x.ndim != 4:  # only images are read as pixels
        x = x.float()
    if not (finite := x.isfinite().flatten(1).all(1)).all():
        raise InputError(f"x holds NaN or infinity in row {int((~finite).nonzero()[0])}")
    return x


def is_array_file(path: Path) -> bool:
    return is_npz(path) or is_npy(path)


def read_inputs(path: Path) -> NDArray[Any]:
    if is_npz(path):
        return Archive(path).numbers(*INPUT_NAMES, "x_test")
    return as_array(read_npy(path), str(path))


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


class Archive:
    """Named arrays, in an `.npz` file or a mapping. Their names match in any letter case."""

    def __init__(self, source: Path | Mapping[str, Any], origin: str = "") -> None:
        self._source, self.origin = source, origin or str(source)
        if isinstance(source, Mapping):
            self._keys = {str(key).casefold(): key for key in source}
            return
        with self._opened("") as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                limit = f"{MAX_BYTES / 1e9:g} GB"
                raise InputError(f"{source} unpacks to more than the limit of {limit}")
            self._keys = {key.removesuffix(".npy").casefold(): key for key in archive.namelist()}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def array(self, *names: str) -> NDArray[Any]:
        """The array with the first of `names` that the archive holds."""
        if (name := next(filter(self._keys.__contains__, names), None)) is None:
            held = ", ".join(self.names[:20]) or "none"
            raise InputError(f"{self.origin} needs an array named {names[0]!r}; it holds: {held}")
        if isinstance(self._source, Mapping):
            return to_numpy(self._source[self._keys[name]], f"{name!r} in {self.origin}")
        with self._opened(name) as archive, archive.open(self._keys[name]) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def numbers(self, *names: str) -> NDArray[Any]:
        array = self.array(*names)
        if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
            raise InputError(f"{names[0]!r} in {self.origin} must be a non-empty array of numbers")
        return array

    @contextmanager
    def _opened(self, name: str) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(str(self._source)) as archive:
                yield archive
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {self.origin}: {error.strerror or error}") from None
        except _DAMAGE as error:
            if "allow_pickle" in str(error):
                raise _pickled(f"{name!r} in {self.origin}") from None
            raise InputError(f"{self.origin} is not a readable .npz file: {error}") from None


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def read_npy(path: Path) -> NDArray[Any]:
    """Read an `.npy` file. It is memory-mapped first, so that its size can be checked."""
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        if "Python objects" in str(error):
            raise _pickled(path) from None
        raise InputError(f"{path} is not a readable .npy file: {error}") from None
    if mapped.size * max(mapped.itemsize, 8) > MAX_BYTES:
        raise InputError(f"{path} takes more than the limit of {MAX_BYTES / 1e9:g} GB as float64")
    return np.array(mapped)


def _pickled(origin: object) -> InputError:
    return InputError(
        f"{origin} holds Python objects, which are never unpickled; "
        "save it as an array of numbers or of strings"
    )
