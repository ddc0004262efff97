"""The limits on a table's size, which are checked before the memory is spent."""

from typing import Any

import pandas as pd

from uqbench.errors import InputError

MAX_BYTES, MAX_CELLS, MAX_FEATURES = 500_000_000, 50_000_000, 5000


def require_bytes(origin: object, count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"{origin} holds more than the limit of {MAX_BYTES // 10**6} MB")


def require_cells(origin: object, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{origin} has more than the limit of {MAX_CELLS:,} cells")


def require_text(origin: object, frame: pd.DataFrame) -> None:
    """Limit the total size of the text, counting a shared string once for each cell."""
    cells = (cell for _, cells in frame.items() if cells.dtype.kind == "O" for cell in cells)
    require_bytes(origin, sum(len(cell) for cell in cells if isinstance(cell, str | bytes)))


def expanded_size(array: Any) -> int:
    """The bytes of an Arrow array once each row has its own copy of its value."""
    from pyarrow import compute, types

    if types.is_struct(array.type):
        return sum(map(expanded_size, array.flatten()))
    if types.is_nested(array.type):
        return expanded_size(array.values)
    if not types.is_dictionary(array.type):
        return int(array.nbytes)
    lengths = compute.binary_length(array.dictionary.cast("large_binary"))
    return int(compute.sum(lengths.take(array.indices)).as_py() or 0)
