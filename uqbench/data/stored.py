"""The Parquet file in which the cache keeps a data frame, with only the cells that a run uses.

An unused column keeps its name, so that settings and reports can still refer to it.
"""

import io
import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from uqbench.data.config import DataConfig
from uqbench.data.examples import Examples
from uqbench.data.frames import from_frame
from uqbench.data.inputs import CONSTANT
from uqbench.data.own import read_examples
from uqbench.data.sources import LEFT_OUT
from uqbench.data.table import Table
from uqbench.data.tabular import from_table
from uqbench.errors import InputError, as_option


def training_parquet(frame: pd.DataFrame, config: DataConfig) -> bytes:
    if not config.target:
        raise InputError(f"say which column to predict, with {as_option('target', 'COLUMN')}")
    table = from_frame(frame)
    examples = from_table(table, config)
    kept = _constants(table, examples)
    return _parquet(table, {n: why for n, why in examples.left_out.items() if n not in kept})


def ood_parquet(frame: pd.DataFrame, config: DataConfig) -> bytes:
    """`config` names the training data, whose inputs are the columns to keep."""
    if not config.path:
        raise InputError(f"a data frame of OOD inputs needs {as_option('data')}")
    table, examples = from_frame(frame), read_examples(config)
    if not examples.schema or not examples.schema.header:  # the columns go by place
        return _parquet(table, {})
    kept = {table.find(column.name) for column in examples.schema.columns}
    kept |= _constants(table, examples)
    return _parquet(table, {name: "it is no input" for name in table.names if name not in kept})


def _constants(table: Table, examples: Examples) -> set[str]:
    """Columns of numbers that were constant in training, which a checkpoint takes as inputs."""
    found = (table.find(name) for name, why in examples.left_out.items() if why == CONSTANT)
    return {name for name in found if name and table.frame[name].dtype.kind in "iuf"}


def _parquet(table: Table, left_out: Mapping[str, str]) -> bytes:
    """A file that reads back as the same table, but for the cells of the columns `left_out`."""
    import pyarrow.parquet

    plain = table.frame.copy()
    for name in table.names:
        if name in left_out:
            plain[name] = np.nan
        elif plain[name].dtype == "category":  # Parquet keeps only categories that are strings
            plain[name] = pd.Categorical(pd.Series(table.strings(name)).replace("", None))
    stored = pyarrow.Table.from_pandas(plain, preserve_index=False)
    metadata = {**stored.schema.metadata, LEFT_OUT: json.dumps(left_out)}
    pyarrow.parquet.write_table(stored.replace_schema_metadata(metadata), file := io.BytesIO())
    return file.getvalue()
