"""Imports plug-ins from their text, so that the code that runs is the code that was hashed."""

import linecache
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from uqbench.plugins import opened
from uqbench.plugins.sources import Source, is_core

_served: dict[str, Source] = {}


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source = _served[fullname]
        if not fullname.startswith("uqbench."):
            opened.watch(fullname, source.path)
        lines = source.text.splitlines(keepends=True)  # for tracebacks where the file is absent
        linecache.cache[source.path] = (len(source.text), None, lines, source.path)
        return compile(source.text, source.path, "exec", dont_inherit=True)


class _Finder:
    serves_plugins = True

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _served:
            return None
        file = Path(_served[name].path)
        spec = ModuleSpec(name, _Loader(name, str(file)), origin=str(file))
        spec.has_location = True
        if file.name == "__init__.py":
            spec.submodule_search_locations = [str(file.parent)]
            if not file.exists():  # a namespace package may have further folders
                further = (Path(folder, file.parent.name) for folder in path or sys.path)
                spec.submodule_search_locations += [str(f) for f in further if f.is_dir()]
        return spec


_FINDER = _Finder()


def install(sources: Mapping[str, Source]) -> None:
    """Serve these modules from now on. One that has changed is loaded afresh, with its users."""
    sources = {name: source for name, source in sources.items() if not is_core(name)}
    stale = {name for name, source in sources.items() if _has_changed(name, source)}
    _served.update(sources)
    while stale and (
        users := {
            name
            for name, source in _served.items()
            if name not in stale and stale & {*source.imports, name.rpartition(".")[0]}
        }
    ):
        stale |= users
    for name in stale:
        sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _has_changed(name: str, source: Source) -> bool:
    if name in _served:
        return _served[name] != source or not opened.unchanged(opened.read_by([name]))
    # The user's program, such as a notebook, may have imported it before an edit.
    file = Path(source.path)
    if name not in sys.modules or not file.is_file():
        return False
    return file.stat().st_mtime > psutil.Process().create_time()
