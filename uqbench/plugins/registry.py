"""Discovers methods, benchmarks and data sets: built in, from entry points, and from files."""

import importlib
import importlib.metadata
import importlib.util
import inspect
import logging
import pkgutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from uqbench.base.benchmark import Benchmark
from uqbench.base.dataset import Dataset
from uqbench.base.method import UncertaintyMethod
from uqbench.base.names import check_name
from uqbench.base.profile import Profile, is_built_in
from uqbench.errors import InputError, unknown
from uqbench.plugins.catalogue import Catalogue
from uqbench.plugins.code import Code, declared_files, digest_of
from uqbench.plugins.hashes import source_hash
from uqbench.plugins.modules import import_tracked, module_of_file
from uqbench.plugins.sources import Roots, Source, is_core

ENTRY_POINT_GROUP = "uqbench.plugins"
T = TypeVar("T")
logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class Plugin(Generic[T]):
    cls: type[T]
    sources: Mapping[str, Source]
    """The plug-in's module and its imports, excluding uqbench's core and installed releases."""

    @property
    def reference(self) -> str:
        return f"{self.cls.__module__}:{self.cls.__qualname__}"

    @property
    def is_replaceable(self) -> bool:
        """Whether a user's plug-in or label of the same name may replace this plug-in."""
        return is_built_in(self.cls) and not is_core(self.cls.__module__)

    @property
    def reference_kind(self) -> str:
        """The class's own `reference_kind`, which subclasses do not inherit."""
        return str(vars(self.cls).get("reference_kind", ""))

    @property
    def revision(self) -> int | str:
        """The number that the class declares, or else a hash of its source and declared files."""
        if isinstance(declared := vars(self.cls).get("revision"), int):
            return declared
        source = source_hash(self.sources, drawing=not issubclass(self.cls, Benchmark))
        contents = [digest for _, digest in sorted(self._files.items())]
        return digest_of([source, contents])[: len(source)] if contents else source

    @cached_property
    def _files(self) -> dict[str, str]:
        return declared_files(vars(self.cls).get("depends_on") or (), vars(self.cls)["name"])

    @cached_property
    def code(self) -> Code:
        """The code to send to jobs. A user's class is cached only if it declares `depends_on`."""
        reusable = vars(self.cls).get("depends_on") is not None or is_built_in(self.cls)
        return Code.of(self.reference, self.sources, self._files, reusable)


class Registry:
    """Every plug-in that this installation offers, and the plug-ins in `files`.

    With `for_jobs=False`, the registry loads faster because it skips the built-ins' sources.
    """

    def __init__(self, files: Iterable[Path] = (), *, for_jobs: bool = True) -> None:
        self.methods: Catalogue[Plugin[UncertaintyMethod]] = Catalogue("method")
        self.benchmarks: Catalogue[Plugin[Benchmark]] = Catalogue("benchmark")
        self.datasets: Catalogue[Plugin[Dataset]] = Catalogue("data set")
        self._for_jobs = for_jobs
        self.session = uuid.uuid4().hex
        """Users' modules are imported again in each session, since their inputs may change."""
        self.profiles: dict[str, Profile] = {}
        importlib.invalidate_caches()
        for folder in ("methods", "benchmarks", "datasets"):
            package = importlib.import_module(f"uqbench.{folder}")
            for module in pkgutil.iter_modules(package.__path__):
                if not module.name.startswith("_"):
                    self._add_built_in(f"{package.__name__}.{module.name}")
        self._add_module("uqbench.data.own", {}, "uqbench")
        for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
            try:
                self._add_module(entry.module, _package_roots(entry.module), entry.value)
            except InputError as error:  # another package's fault should not stop every run
                logger.warning("ignoring the entry point %s: %s", entry.name, error)
        for file in files:
            self.add_file(file)

    def profile(self, name: str) -> Profile:
        if name not in self.profiles:
            raise unknown("profile", name, self.profiles)
        return self.profiles[name]

    @property
    def method_classes(self) -> Catalogue[type[UncertaintyMethod]]:
        return Catalogue("method", {name: plugin.cls for name, plugin in self.methods.items()})

    @property
    def benchmark_classes(self) -> dict[str, type[Benchmark]]:
        return {name: plugin.cls for name, plugin in self.benchmarks.items()}

    def __getitem__(self, name: str) -> Plugin[Any]:
        """The method, benchmark or data set called `name`. Names are unique across all three."""
        return self.benchmarks.get(name) or self.datasets.get(name) or self.methods[name]

    def add_file(self, file: Path) -> list[str]:
        """Load a plug-in file, and return the names that it defines."""
        names = self._add_module(*module_of_file(file), str(file))
        if not names:
            raise InputError(
                f"{file} defines no plug-in; it needs a subclass of UncertaintyMethod, Benchmark "
                'or Dataset that sets its own `name = "..."`'
            )
        return names

    def _add_built_in(self, name: str) -> None:
        self._add_module(name, {}, name)
        values = vars(importlib.import_module(name)).values()
        self.profiles |= {value.name: value for value in values if isinstance(value, Profile)}

    def _add_module(self, name: str, roots: Roots, origin: str) -> list[str]:
        if roots or self._for_jobs:
            module, sources = import_tracked(name, roots, origin, self.session)
        else:
            module, sources = importlib.import_module(name), {}
        # A package may define its classes in submodules and re-export them.
        defined: list[Any] = [
            cls
            for _, cls in inspect.getmembers(module, inspect.isclass)
            if f"{cls.__module__}.".startswith(f"{name}.") and "name" in vars(cls)
        ]
        return [cls.name for cls in defined if self._add_class(cls, sources, origin)]

    def _add_class(self, cls: Any, sources: Mapping[str, Source], origin: str) -> bool:
        catalogues: dict[type, Catalogue[Any]] = {
            UncertaintyMethod: self.methods,
            Benchmark: self.benchmarks,
            Dataset: self.datasets,
        }
        catalogue = next((c for base, c in catalogues.items() if issubclass(cls, base)), None)
        if catalogue is None:
            return False
        check_name(cls.name, f"the {catalogue.kind} name in {origin}")
        if inspect.isabstract(cls):
            missing = " and ".join(sorted(cls.__abstractmethods__))
            raise InputError(f"{cls.__name__} in {origin} must define {missing}")
        plugin = Plugin(cls, sources)
        for other in catalogues.values():
            if cls.name in other and other[cls.name].reference != plugin.reference:
                if not other[cls.name].is_replaceable:
                    raise InputError(
                        f"{origin}: there is already a {other.kind} named {cls.name!r}"
                    )
                logger.info("%s in %s takes the place of the built-in one", cls.name, origin)
                del other[cls.name]
        catalogue[cls.name] = plugin
        return True


def run_by(profile: str, plugins: Mapping[str, Plugin[Any]]) -> list[str]:
    """The names of the plug-ins that `profile` runs by default."""
    wanted = {name: plugin.cls.profiles for name, plugin in plugins.items()}
    return [name for name, only in wanted.items() if only is None or profile in only]


def _package_roots(module: str) -> Roots:
    top = module.partition(".")[0]
    spec = importlib.util.find_spec(top)
    if spec is None:
        return {}
    if spec.submodule_search_locations:
        return {top: [Path(folder) for folder in spec.submodule_search_locations]}
    return {top: [Path(spec.origin or "")]}  # a lone module
