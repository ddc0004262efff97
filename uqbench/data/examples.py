"""A user's labelled data, read but not yet split or encoded."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from uqbench.data.leaks import find_copies
from uqbench.data.schema import Schema
from uqbench.data.targets import Index, Targets

Inputs = pd.DataFrame | Tensor
"""Columns that are yet to be encoded, or a tensor such as images that are yet to be scaled."""


@dataclass(kw_only=True)
class Examples:
    inputs: Inputs
    targets: Targets
    schema: Schema | None = None
    """How a table's input columns are written."""
    centre: bool = True
    """Whether each column's median is subtracted from it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """For each column that is not used, the reason."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    parts: NDArray[np.str_] | None = None
    """Each row's part ("train", "validation" or "test"), if the source specifies it."""
    groups: NDArray[np.intp] | None = None
    times: NDArray[np.float64] | None = None
    pixel_range: tuple[float, float] | None = (0.0, 1.0)
    """The float pixel values that map to 0 and 1. None means the training images' range."""

    @property
    def are_images(self) -> bool:
        return isinstance(self.inputs, Tensor) and self.inputs.ndim == 4

    @property
    def are_texts(self) -> bool:
        return bool(self.schema and self.schema.is_text)

    @cached_property
    def copies(self) -> Index:
        """An identifier for each row, shared by rows that have the same inputs and target."""
        if isinstance(self.inputs, pd.DataFrame):
            inputs = self.inputs.reset_index(drop=True)
        else:
            rows = self.inputs.contiguous().numpy()
            inputs = pd.DataFrame([(zlib.crc32(x), zlib.adler32(x)) for x in rows])
        y = pd.DataFrame(self.targets.y.numpy().reshape(len(inputs), -1))
        return find_copies(pd.concat([inputs, y], axis=1, ignore_index=True))


def texts_of(inputs: Inputs) -> list[str]:
    assert isinstance(inputs, pd.DataFrame)
    return list(inputs.iloc[:, 0])


def take(inputs: Inputs, rows: Index) -> Inputs:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]
