"""Reads a table's file. Each format is one call to a library."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.common import get_handle  # type: ignore[import-not-found]

from uqbench.data import limits
from uqbench.data.config import DEFAULTS, DataConfig, setting
from uqbench.data.frames import from_frame
from uqbench.data.table import Table
from uqbench.data.text import from_text
from uqbench.errors import InputError
from uqbench.files import match_encoding

LEFT_OUT = b"uqbench.left_out"
"""The key of `Table.left_out` in the metadata of a Parquet file from the cache."""
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_NOT_READ = {
    **{".dta": "Stata", ".sav": "SPSS", ".sas7bdat": "SAS", ".xpt": "SAS", ".mat": "MATLAB"},
    **{".rds": "R", ".rda": "R", ".rdata": "R", ".json": "JSON", ".jsonl": "JSON", ".xml": "XML"},
    **{".ods": "OpenDocument", ".xlsb": "binary Excel", ".numbers": "Numbers", ".pdf": "PDF"},
    **{".feather": "Feather", ".arrow": "Arrow", ".h5": "HDF5", ".hdf5": "HDF5", ".npy": "NumPy"},
    **{".pkl": "pickle", ".pickle": "pickle", ".pt": "PyTorch", ".pth": "PyTorch"},
    **{".db": "database", ".sqlite": "database", ".7z": "7-Zip", ".zst": "Zstandard"},
    **{".tar": "tar", ".tgz": "tar", ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"},
}


def read_table(source: Path, expected: str | None = None, config: DataConfig = DEFAULTS) -> Table:
    """The table whose header names the column `expected`. With None, it need have no header."""
    packed = source.suffix.lower() in _COMPRESSED
    suffix = Path(source.stem if packed else source.name).suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(
            f"{source} is in {_NOT_READ[suffix]} format; save the table as CSV, Excel or Parquet"
        )
    with _reading(source):
        data = _unpacked(source)
        if suffix in (".xlsx", ".xlsm", ".xls"):
            from uqbench.data.excel import from_workbook  # late, since openpyxl is slow to import

            return from_workbook(source, data, expected, config)
        if suffix in (".parquet", ".pq"):
            return _parquet(source, data)
        match = match_encoding(data, source, config.encoding)
        if suffix == ".arff":
            return from_frame(_arff(source, str(match)), str(source))
    if "\0" in (text := str(match)):
        raise InputError(f"{source} is not a table: it holds binary data")
    table = from_text(text, str(source), expected, config)
    if match.encoding != "cp1252" or config.encoding:
        return table
    note = (
        "the file is not UTF-8, and is read as Western European; for another code page, add "
        f"{setting('encoding', 'cp1251')} or the like"
    )
    return replace(table, notes=[note])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason = getattr(error, "strerror", None) or f"{error} (as a {path.suffix} file)"
        raise InputError(f"cannot read {path}: {reason}") from None


def _unpacked(path: Path) -> bytes:
    if path.is_file():
        limits.require_bytes(path, path.stat().st_size)
    with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as handles:
        data: bytes = handles.handle.read(limits.MAX_BYTES + 1)
    limits.require_bytes(path, len(data))
    return data


def _parquet(path: Path, data: bytes) -> Table:
    from pyarrow import parquet

    def read(columns: list[str] | None = None) -> Any:
        # A thread of Arrow's that still holds Python's bytes at exit aborts the process.
        file = parquet.ParquetFile(io.BytesIO(data), read_dictionary=columns, pre_buffer=False)
        return file.read(columns, use_threads=False, use_pandas_metadata=not columns)

    facts = parquet.read_metadata(io.BytesIO(data))
    limits.require_cells(path, facts.num_rows * facts.num_columns)
    groups = map(facts.row_group, range(facts.num_row_groups))
    limits.require_bytes(path, sum(group.total_byte_size for group in groups))
    # A text that the file stores once may stand in every row, so it is measured while still shared.
    if texts := [one.path for one in facts.schema if one.physical_type == "BYTE_ARRAY"]:
        chunks = (chunk for column in read(texts) for chunk in column.chunks)
        limits.require_bytes(path, sum(map(limits.expanded_size, chunks)))
    left_out = dict(json.loads((facts.metadata or {}).get(LEFT_OUT, "{}")))
    return replace(from_frame(read().to_pandas(use_threads=False), str(path)), left_out=left_out)


def _arff(path: Path, text: str) -> pd.DataFrame:
    from scipy.io import arff

    limits.require_cells(path, text.count(","))
    rows, facts = arff.loadarff(io.StringIO(text, newline=None))
    frame = pd.DataFrame(rows)
    for name in facts.names():
        if facts[name][0] == "nominal":
            frame[name] = frame[name].str.decode("utf-8").astype("category")
    return frame
