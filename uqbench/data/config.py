"""The settings of `own-data`: how to read a user's data, and how to split their rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from uqbench.base.profile import OWN_DATA
from uqbench.base.task import Kind
from uqbench.errors import as_setting

Decimal = Literal[".", ","]
REDUCED_SIDE, BACKBONE_SIDE, LARGEST_SIDE = 32, 224, 1024


@dataclass(frozen=True)
class DataConfig:
    path: str = ""
    target: str = ""
    task: Kind | None = None
    group: str = ""
    time: str = ""
    splits: Annotated[int, Field(ge=1, le=20)] | None = None
    """The number of splits. The default is 5, or 1 for images, text and large tables.

    A single split holds out a fifth of the rows.
    """
    select: bool = True
    """Whether to choose among candidates on a table's validation rows."""
    references: bool = True

    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    """Columns to keep as numbers, even if they seem to count or name the rows."""
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Additional missing-value markers, such as -999."""
    not_missing: tuple[str, ...] = ()
    """Values that look like missing-value markers, but are ordinary values in these data."""
    text: str | None = None
    """The column that a text network reads. "" selects the table's only column of free text."""
    decimal: Decimal | None = None
    dayfirst: bool | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    centre: bool = True
    """Whether to subtract each column's median. Set it to False for a network with embeddings."""
    raw: bool = False
    """Whether the network gets the columns unchanged and in order, as a checkpoint requires."""

    side: Annotated[int, Field(ge=1, le=LARGEST_SIDE)] = REDUCED_SIDE
    """The side length, in pixels, to which large images are reduced."""


DEFAULTS = DataConfig()
_TAKES_SETTINGS = ContextVar("takes_settings", default=True)


@contextmanager
def without_settings() -> Iterator[None]:
    """Read files for a command that has no data settings, so that no message suggests one."""
    token = _TAKES_SETTINGS.set(False)
    try:
        yield
    finally:
        _TAKES_SETTINGS.reset(token)


def remedy(by_setting: str, by_editing: str) -> str:
    """The advice to add a setting or, if the command takes none, the advice to edit the file."""
    return by_setting if _TAKES_SETTINGS.get() else by_editing


def setting(name: str, value: object) -> str:
    """How the user gives one of these settings, for a message."""
    return as_setting(f"{OWN_DATA}.{name}", value)
