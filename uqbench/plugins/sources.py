"""Finds the source that a module depends on, to key the cache and to send to workers."""

import ast
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uqbench.layout import PLUGIN_FOLDERS, PLUGIN_ROOT
from uqbench.plugins.libraries import unreleased_places

FILE_PACKAGE = "_uqbench_plugins_"
"""Prefix of the package name under which the plug-in files of one folder are imported."""
SNAPSHOT_HEADING = "# A snapshot, written by uqbench.\n"
Roots = Mapping[str, Sequence[Path]]
"""The folders, or the single file, of each top-level module. The key "" lists folders to search."""


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    imports: frozenset[str]
    """Every module that the source may import. Extra names that are not modules are harmless."""

    @property
    def is_snapshot(self) -> bool:
        """Whether the source is a pickled class or function, rather than code that a user wrote."""
        return self.text.startswith(SNAPSHOT_HEADING)


def is_core(module: str) -> bool:
    top, _, rest = module.partition(".")
    return top == "uqbench" and rest.partition(".")[0] not in PLUGIN_FOLDERS


def closure(module: str, roots: Roots | None = None) -> dict[str, Source]:
    """The sources of `module` and its imports, excluding uqbench's core and installed releases."""
    places = {**(roots or {}), "uqbench": [PLUGIN_ROOT]}
    found: dict[str, Source] = {}
    queue = [module]
    while queue:
        name = queue.pop()
        if name in found or not name or is_core(name):
            continue
        top, *parts = name.split(".")
        if top not in places:
            places[top] = unreleased_places(top, beside=places.get("", ()))
        if path := _locate(places[top], parts):
            text = importlib.util.decode_source(path.read_bytes()) if path.is_file() else ""
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            found[name] = Source(str(path), text, _imports(text, package))
            queue += [name.rpartition(".")[0], *found[name].imports]
    return found


def _locate(places: Sequence[Path], parts: Sequence[str]) -> Path | None:
    bases = [place.joinpath(*parts) for place in places]
    for base in bases:
        if (base / "__init__.py").is_file():
            return base / "__init__.py"
        if (parts or base.suffix == ".py") and base.with_suffix(".py").is_file():
            return base.with_suffix(".py")
    return next((base / "__init__.py" for base in bases if base.is_dir()), None)


@cache
def _imports(text: str, package: str) -> frozenset[str]:
    try:
        return frozenset(_imported(list(ast.walk(ast.parse(text))), package))
    except SyntaxError:  # Python reports the error if the module is ever imported
        return frozenset()


def _imported(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        with suppress(ImportError):  # a relative import that leads nowhere
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in names))
                case ast.Call(function, [ast.Constant(str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield importlib.util.resolve_name(name, package)
