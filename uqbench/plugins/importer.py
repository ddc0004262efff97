"""Imports plug-ins from their text, so that the code that runs is the code that was hashed."""

import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from uqbench.plugins.sources import Source

_served: dict[str, Source] = {}
_sessions: dict[str, str] = {}
"""The session in which each of the users' modules was last served."""
_outdated: set[str] = set()
"""Modules that must run again, since their source or that of one of their imports changed."""


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        source = _served[fullname]
        lines = source.text.splitlines(keepends=True)  # for tracebacks where the file is absent
        linecache.cache[source.path] = (len(source.text), None, lines, source.path)
        return _compiled(source.text, source.path)


@lru_cache(maxsize=16)  # a snapshot is imported for each job, and may be large
def _compiled(text: str, path: str) -> CodeType:
    return compile(text, path, "exec", dont_inherit=True)


class _Finder:
    serves_plugins = True

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _served or target:  # a user's `reload` wants the file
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


@contextmanager
def serving(sources: Mapping[str, Source], session: str, afresh: bool = False) -> Iterator[None]:
    """Import modules from the given sources inside the block.

    A user's module is executed again in each session, and a snapshot on each import, so that
    neither keeps state from earlier use. If the user's own program, such as a notebook, has already
    imported one of the modules, that module is set aside during the block and restored afterwards.
    """
    users = {name for name in sources if not name.startswith("uqbench.")}
    theirs = {name: sys.modules[name] for name in users if _is_imported_elsewhere(name)}
    changed = {name for name, source in sources.items() if _has_changed(name, source)}
    _served.update(sources)
    _outdated.update(_with_importers(changed))
    _outdated.update(name for name in users if afresh or theirs or _sessions.get(name) != session)
    _sessions.update(dict.fromkeys(users, session))
    for name in _outdated & sources.keys():
        _outdated.remove(name)
        sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        if parent in sys.modules and parent not in theirs:
            vars(sys.modules[parent]).pop(child, None)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    try:
        yield
    finally:
        sys.modules.update(theirs)


def _is_imported_elsewhere(name: str) -> bool:
    loader = getattr(sys.modules.get(name), "__loader__", None)
    return name in sys.modules and not isinstance(loader, _Loader)


def _has_changed(name: str, source: Source) -> bool:
    if name in _served:
        return _served[name] != source or source.is_snapshot
    # A built-in that was imported in the ordinary way, and edited since.
    file = Path(source.path)
    if name not in sys.modules or not file.is_file():
        return False
    return file.stat().st_mtime > psutil.Process().create_time()


def _with_importers(stale: set[str]) -> set[str]:
    """The `stale` modules, and every served module that imports one of them, transitively."""
    while importers := {
        name
        for name, source in _served.items()
        if name not in stale and stale & {*source.imports, name.rpartition(".")[0]}
    }:
        stale = stale | importers
    return stale
