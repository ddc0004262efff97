"""Plug-ins by name. It imports none of them, and so neither does it import torch."""

from typing import TYPE_CHECKING, TypeVar

from uqbench.errors import unknown

if TYPE_CHECKING:
    from uqbench.base.benchmark import Benchmark
    from uqbench.base.dataset import Dataset
    from uqbench.base.method import UncertaintyMethod
    from uqbench.plugins.registry import Plugin

T = TypeVar("T")


class Catalogue(dict[str, "Plugin[T]"]):
    """Plug-ins of one kind by name. A missing name raises an error that lists near matches."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __missing__(self, name: str) -> "Plugin[T]":
        raise unknown(self.kind, name, self)

    def run_by(self, profile: str) -> list[str]:
        """The names that `profile` runs without being asked to."""
        wanted = {name: getattr(plugin.cls, "profiles", None) for name, plugin in self.items()}
        return [name for name, only in wanted.items() if only is None or profile in only]


class Catalogues:
    """One of each kind, empty. Results then show what their manifest says of their plug-ins."""

    def __init__(self) -> None:
        self.methods: Catalogue[UncertaintyMethod] = Catalogue("method")
        self.benchmarks: Catalogue[Benchmark] = Catalogue("benchmark")
        self.datasets: Catalogue[Dataset] = Catalogue("data set")
