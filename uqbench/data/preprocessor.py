"""Converts a user's files, frames and arrays to a model's inputs. It is saved as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydantic
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqbench.data import images
from uqbench.data.arrays import as_array, is_array_file, read_inputs
from uqbench.data.config import DEFAULTS, DataConfig
from uqbench.data.examples import Examples, Inputs
from uqbench.data.features import ColumnEncoder, encode
from uqbench.data.frames import TEXT, frame_of_texts, from_frame, has_names
from uqbench.data.limits import MAX_FEATURES
from uqbench.data.schema import Column, Schema
from uqbench.data.table import Table
from uqbench.data.targets import Index
from uqbench.errors import InputError

Source = Path | pd.DataFrame | Tensor | ArrayLike


@dataclass(frozen=True)
class Unlabelled:
    inputs: Inputs
    files: Sequence[Path] = ()
    """The image files, if the source is a folder of images."""
    readable: Sequence[int] = ()
    """The index in `files` of each input."""


class Preprocessor(pydantic.BaseModel):
    table: Schema | None = None
    """How a table's columns are written."""
    columns: list[ColumnEncoder] = []
    centre: bool = True
    image_shape: tuple[int, ...] = ()
    pixel_range: tuple[float, float] = (0.0, 1.0)
    """The float pixels that become 0 and 1."""
    eight_bit: bool = False
    brightest: float | None = None
    """The largest absolute pixel value in the training images."""

    @classmethod
    def fitted_to(cls, examples: Examples, rows: Index) -> "Preprocessor":
        inputs = examples.inputs
        if isinstance(inputs, pd.DataFrame):
            schema = examples.schema
            assert schema
            if schema.is_text:
                return cls(table=schema)
            training = inputs.iloc[rows]
            columns = [ColumnEncoder.fitted_to(training[c.name], c.kind) for c in schema.columns]
            if (width := sum(column.width for column in columns)) > MAX_FEATURES:
                raise InputError(f"the data make {width:,} features; the limit is {MAX_FEATURES:,}")
            return cls(table=schema, columns=columns, centre=examples.centre)
        pixels = inputs[rows]
        darkest, lightest = (float(end) for end in pixels.aminmax())
        ends = examples.pixel_range or (darkest, lightest if lightest > darkest else darkest + 1)
        return cls(
            image_shape=tuple(pixels.shape[1:]),
            pixel_range=ends,
            eight_bit=not pixels.is_floating_point(),
            brightest=images.largest(pixels),
        )

    @classmethod
    def for_shape(cls, shape: Sequence[int]) -> "Preprocessor":
        """The preprocessor of a model that takes tensors of this shape as they are."""
        if len(shape) == 3:
            return cls(image_shape=tuple(shape), eight_bit=True)
        if len(shape) != 1:
            raise InputError(f"inputs of the shape {[*shape]} need the model's own predict()")
        names = tuple(f"feature {place}" for place in range(shape[0]))
        columns = [ColumnEncoder(name=name, low=-np.inf, high=np.inf) for name in names]
        schema = Schema(tuple(Column(name, is_partial=True) for name in names), names, header=None)
        return cls(table=schema, columns=columns, centre=False)

    @classmethod
    def for_text(cls) -> "Preprocessor":
        """The preprocessor of a model whose texts came from no table."""
        return cls(table=Schema((Column(TEXT, "text"),), (TEXT,)))

    def read(self, source: Source, config: DataConfig = DEFAULTS) -> Unlabelled:
        """New inputs. A table's columns go by name, and an array's by place.

        `config` holds any settings for reading this source, which add to the training data's.
        """
        if isinstance(source, Path):
            return self._read_path(source, config)
        if self.table and self.table.is_text and not isinstance(source, pd.DataFrame | Mapping):
            source = frame_of_texts(source, self.table.columns[0].name)
        if isinstance(source, Mapping) or (
            isinstance(source, pd.Series) and source.dtype.kind not in "iuf"
        ):
            raise InputError("give rows as a data frame, as frame.iloc[[0]] or pd.DataFrame([row])")
        has_header = self.table and self.table.header
        if isinstance(source, pd.DataFrame) and self.table and (has_header or has_names(source)):
            return self._of_table(from_frame(source), config)
        return self._of_array(as_array(source, "x"), "x", config)

    def encode(self, inputs: Inputs) -> Tensor:
        if isinstance(inputs, pd.DataFrame):
            return encode(self.columns, inputs, self.centre)
        low, high = self.pixel_range
        return (inputs - low) / (high - low) if inputs.is_floating_point() else inputs

    def flags(self, inputs: Inputs) -> list[str]:
        """For each row, how it is unlike the training rows."""
        found = [""] * len(inputs)
        if isinstance(inputs, pd.DataFrame):
            for column in self.columns:
                for flag, rows in column.novelties(inputs[column.name]):
                    for row in np.flatnonzero(rows):
                        found[row] += f"; {flag}"
        return [flags.removeprefix("; ") for flags in found]

    def range_warnings(self, x: Inputs) -> list[str]:
        """A warning if the pixels seem to be on a different scale from the training images'."""
        if not isinstance(x, Tensor) or not self.brightest:
            return []
        if 1 / 8 < (largest := images.largest(x)) / self.brightest < 8:
            return []
        return [
            f"the ranges of the pixels differ: these reach {largest:.4g} and "
            f"the training images {self.brightest:.4g}; save both on the same scale"
        ]

    def _read_path(self, path: Path, config: DataConfig) -> Unlabelled:
        if not path.exists():
            hint = "; give texts as a list of strings" if self.table and self.table.is_text else ""
            raise InputError(f"{path} does not exist{hint}")
        if is_array_file(path) and not (self.table and self.table.is_text):
            return self._of_array(read_inputs(path), str(path), config)
        if self.table:
            if path.is_dir():
                raise InputError(f"{path} is a folder, but the training data were a table")
            return self._of_table(self.table.open(path, config), config)
        if (channels := self.image_shape[0]) not in (1, 3):
            raise InputError(f"{path} must be an .npz of images with {channels} channels")
        files = images.files_under(path) if path.is_dir() else [path]
        white = self.pixel_range[1] if self.pixel_range in ((0, 1), (0, 255)) else images.RAW
        x, places = images.read_images(files, self.image_shape, None if self.eight_bit else white)
        if not places:
            raise InputError(f"{path} holds no readable image, and the training data were images")
        return Unlabelled(x, files, places)

    def _of_array(self, array: NDArray[Any], origin: str, config: DataConfig) -> Unlabelled:
        if not self.table:
            x = images.from_array(array, origin, self.image_shape)
            if self.pixel_range != (0, 1):
                return Unlabelled(x.float())
            is_rescaled = self.eight_bit and images.pixel_range(x) == (0, 255)
            return Unlabelled(x / 255 if is_rescaled else x)
        values, names = array[:, None] if array.ndim == 1 else array, list(self.table.given)
        if values.shape[1:] != (len(names),) or any(c.kind != "number" for c in self.columns):
            raise InputError(
                f"{origin} must be [n, {len(names)}], like the training data, and a table if "
                f"any column holds text or dates; it is {[*array.shape]}"
            )
        return self._of_table(Table(origin, pd.DataFrame(values, None, names, float)), config)

    def _of_table(self, table: Table, config: DataConfig) -> Unlabelled:
        assert self.table
        rows = self.table.apply(table, config)
        if (
            self.table.header is None
        ):  # nothing would flag the gap in the answer of an array's model
            is_unexpected = rows.isna().to_numpy() & [not c.has_gaps for c in self.columns]
            if is_unexpected.any():
                row = int(is_unexpected.any(1).argmax())
                raise InputError(f"row {row} holds NaN in a column that had none in training")
        return Unlabelled(rows)
