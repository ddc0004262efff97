"""A mapping by name whose errors suggest near matches."""

from collections.abc import Mapping
from typing import TypeVar

from uqbench.errors import unknown

T = TypeVar("T")


class Catalogue(dict[str, T]):
    def __init__(self, kind: str, items: Mapping[str, T] | None = None) -> None:
        super().__init__(items or {})
        self.kind = kind

    def __missing__(self, name: str) -> T:
        raise unknown(self.kind, name, self)
