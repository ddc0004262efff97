"""Finds a table's column of free text, which is then a text network's only input."""

from collections.abc import Sequence

from uqbench.data.config import DataConfig, setting
from uqbench.data.inference import infer_column, sample_of
from uqbench.data.inputs import InputColumns
from uqbench.data.schema import Column
from uqbench.data.table import Table
from uqbench.errors import InputError


def choose_text(table: Table, names: Sequence[str], config: DataConfig) -> InputColumns:
    """`names` are the columns that could be inputs."""
    name = table.column(config.text) if config.text else _find(table, names, config)
    if name not in names:
        raise InputError(f"{name!r} cannot be the text, since it is the target, a group or ignored")
    column = Column(name, "text")
    if (values := column.read(table, config)).nunique() < 2:
        raise InputError(f"in {table.origin}, {name!r} holds the same text in every row")
    others = {other: "a text network reads only the text" for other in names if other != name}
    return InputColumns([column], {name: values}, others)


def _find(table: Table, names: Sequence[str], config: DataConfig) -> str:
    words = [
        name
        for name in names
        if table.is_text(name) and infer_column(table, name, config).kind == "category"
    ]
    found = [name for name in words if _is_free(sample_of(table, name, config))] or words
    if len(found) == 1:
        return found[0]
    listed = " and ".join(map(repr, found[:5]))
    raise InputError(
        f"in {table.origin}, {f'{listed} could each be' if found else 'no column looks like'} the "
        f"text to learn from; name the column with {setting('text', 'COLUMN')}"
    )


def _is_free(sample: Sequence[str]) -> bool:
    """Whether the cells vary, and most have three words or are in a script without spaces."""
    long = sum(len(cell.split()) >= 3 or (len(cell) >= 8 and not cell.isascii()) for cell in sample)
    return 2 * long > len(sample) and 4 * len(set(sample)) > len(sample)
