"""Converts a data frame's many dtypes to the few that a `Table` has."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqbench.data.header import Header
from uqbench.data.limits import require_cells, require_text
from uqbench.data.spelling import MISSING, as_cell, normalize
from uqbench.data.table import Table
from uqbench.errors import InputError

FRAME, TEXT = "the data frame", "text"
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def from_frame(frame: pd.DataFrame, origin: str = FRAME) -> Table:
    """Convert a data frame to a `Table`. A named index becomes a column."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"{origin} has several levels of column names; flatten them")
    require_cells(origin, frame.size)
    if frame.empty:
        raise InputError(f"{origin} holds no rows, or no columns")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    row_names = () if named else frame.index.tolist()
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    names = [normalize(str(name)).strip() for name in frame.columns]
    frame = named_columns(origin, with_plain_types(origin, frame), names)
    return Table(origin, frame, row_names=row_names)


def frame_of_texts(texts: Any, name: str = TEXT) -> pd.DataFrame:
    """A list, array or series of strings as a frame of one column."""
    column = np.array([texts] if isinstance(texts, str) else list(texts), object)
    if column.ndim != 1 or not all(isinstance(text, str) or pd.isna(text) for text in column):
        raise InputError("a text network takes a list of strings, or a data frame")
    return pd.DataFrame({name: column}, texts.index if isinstance(texts, pd.Series) else None)


def has_names(frame: pd.DataFrame) -> bool:
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def require_paired(a: object, b: object, a_name: str, b_name: str) -> None:
    """Refuse rows that pandas would pair in one way, and NumPy in another."""
    if not isinstance(a, pd.Series | pd.DataFrame) or not isinstance(b, pd.Series | pd.DataFrame):
        return
    if not a.index.equals(b.index) and {*a.index} == {*b.index}:
        raise InputError(
            f"{a_name} and {b_name} have the same index in different orders, so their rows could "
            f"be paired by index (pass {b_name}.loc[{a_name}.index]) or by position (pass "
            f"{b_name}.to_numpy())"
        )


def require_only_rows(origin: str, cells: pd.DataFrame, header: Header) -> None:
    """Refuse a repeated header or a last row of totals, which would be read as examples."""
    first, last = cells.iloc[:, 0], cells.iloc[:, -1]
    repeats = cells.index[(first == header.names[0]) & (last == header.names[-1])]
    if header.is_present and len(repeats) and not header.names[-1].isdecimal():
        raise InputError(f"{origin}, line {repeats[0]}: remove this copy of the header")
    is_total = re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", str(first.iloc[-1]))
    if is_total and (first == first.iloc[-1]).sum() == 1:
        raise InputError(f"{origin}, line {cells.index[-1]}: remove this row of totals")


def named_columns(origin: str, frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The frame under `names`, without the nameless columns of an index or a margin at its left."""
    keep = [i for i, name in enumerate(names) if not re.fullmatch(r"|Unnamed: [\d.]+", name)]
    if not keep:
        raise InputError(f"{origin} has no named columns")
    for place in sorted(set(range(keep[0], frame.shape[1])) - set(keep)):
        if frame.iloc[:, place].dropna().ne("").any():
            raise InputError(f"{origin}: column {place + 1} holds values but has no header")
    kept = [names[place] for place in keep]
    name, count = Counter(kept).most_common(1)[0]
    if count > 1:
        raise InputError(f"{origin} has {count} columns named {name!r}")
    return frame.iloc[:, keep].set_axis(pd.Index(kept, dtype=object), axis=1)


def with_plain_types(origin: str, frame: pd.DataFrame) -> pd.DataFrame:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame
    require_text(origin, frame)
    return pd.concat([_plain(column) for _, column in frame.items()], axis=1)


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.rename_categories(lambda one: one if np.isscalar(one) else str(one))
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(column.dt.to_timestamp())
    if isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) and column.dtype.kind in "biufmM":
        return column
    column = _without_marks(column.astype(object))
    match pd.api.types.infer_dtype(column):
        case "integer" if not column.hasnans and column.abs().max() < 2**63:
            return column.astype(np.int64)
        case kind if kind in _NUMBERS:
            return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
        case "boolean" if not column.hasnans:
            return column.astype(bool)
        case "datetime" | "timedelta" if column.infer_objects().dtype.kind in "mM":
            return column.infer_objects()
        case "string":
            return column.where(column.notna(), "")
    return pd.Series(column.map(_text).where(column.notna(), ""), dtype=object)


def _without_marks(column: pd.Series) -> pd.Series:
    """Among numbers or dates, treat strings such as n/a as missing values."""
    is_string = np.array([isinstance(cell, str) for cell in column.tolist()], bool)
    if column[~is_string].notna().any():
        strings = {as_cell(cell).casefold() for cell in column[is_string].unique()}
        return column.mask(is_string, None) if strings <= MISSING else column
    return column


def _text(cell: object) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
