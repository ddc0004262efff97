"""Finds the source that a module depends on, to key the cache and to send to workers."""

import ast
import hashlib
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import uqbench
from uqbench.layout import PACKAGE, PLUGIN_FOLDERS, PLUGIN_ROOT
from uqbench.plugins.libraries import unreleased_places

Roots = Mapping[str, Sequence[Path]]
"""The folders, or the one file, of each top-level name; under "", folders of loose modules."""


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    imports: frozenset[str]
    """Every module that it may import. Names that are not modules do no harm."""
    variables: str = ""
    """A digest of the environment variables that it names, if it reads any."""


def is_core(module: str) -> bool:
    top, _, rest = module.partition(".")
    return top == "uqbench" and rest.partition(".")[0] not in PLUGIN_FOLDERS


def closure(module: str, roots: Roots | None = None) -> dict[str, Source]:
    """The source of `module` and of all that it imports, down to the installed releases."""
    places = {**(roots or {}), "uqbench": [PLUGIN_ROOT]}
    found: dict[str, Source] = {}
    queue = [module]
    while queue:
        name = queue.pop()
        # The package's own __init__ names everything; `_imports` follows only the names used.
        if name in found or name in ("", "uqbench"):
            continue
        if is_core(name):
            sources, imports = _core_module(name)
            found |= sources
            queue += imports
            continue
        top, *parts = name.split(".")
        if top not in places:
            places[top] = unreleased_places(top, beside=places.get("", ()))
        if path := _locate(places[top], parts):
            text = _read(path)
            variables = "" if name.startswith("uqbench.") else _variables(text)
            found[name] = Source(str(path), text, _imports(text, _package(name, path)), variables)
            queue += [name.rpartition(".")[0], *found[name].imports]
    return found


@cache
def _core_module(name: str) -> tuple[Mapping[str, Source], Sequence[str]]:
    """Its source with any C files of its package, and the modules of uqbench that it needs."""
    if not (path := _locate_core(name)):
        return {}, ()
    text, package = read_core(path), _package(name, path)
    sources = {name: Source(str(path), text, imports := _imports(text, package))}
    for file in path.parent.glob("*.[ch]") if package == name else ():
        sources[f"{name}.{file.name}"] = Source(str(file), read_core(file), frozenset())
    own = (n for n in imports if n.startswith("uqbench") and (not is_core(n) or _locate_core(n)))
    return sources, (name.rpartition(".")[0], *own)


def _package(module: str, path: Path) -> str:
    return module if path.name == "__init__.py" else module.rpartition(".")[0]


def _variables(text: str) -> str:
    names = re.findall(r"""["'](\w+)["']""", text) if re.search("environ|getenv", text) else []
    values = sorted({(name, os.environ[name]) for name in names if name in os.environ})
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16] if values else ""


def _read(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes()) if path.is_file() else ""


read_core = cache(_read)  # the core is imported once, so later edits to it must not count


def _locate(places: Sequence[Path], parts: Sequence[str]) -> Path | None:
    bases = [place.joinpath(*parts) for place in places]
    for base in bases:
        if (base / "__init__.py").is_file():
            return base / "__init__.py"
        if (parts or base.suffix == ".py") and base.with_suffix(".py").is_file():
            return base.with_suffix(".py")
    return next((base / "__init__.py" for base in bases if base.is_dir()), None)


@cache
def _locate_core(module: str) -> Path | None:
    return _locate([PACKAGE], module.split(".")[1:])


@cache
def _imports(text: str, package: str) -> frozenset[str]:
    try:
        return frozenset(_imported(list(ast.walk(ast.parse(text))), package))
    except SyntaxError:  # if it is ever imported, Python says where
        return frozenset()


def _imported(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        with suppress(ImportError):  # a relative import that leads nowhere
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                    if any(alias.name.partition(".")[0] == "uqbench" for alias in names):
                        yield from (_home(n.attr) for n in nodes if isinstance(n, ast.Attribute))
                case ast.ImportFrom("uqbench", names, 0):
                    asked = [alias.name for alias in names]
                    yield from map(_home, uqbench.__all__ if asked == ["*"] else asked)
                case ast.ImportFrom(module, names, level):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in names))
                case ast.Call(function, [ast.Constant(str(name)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield importlib.util.resolve_name(name, package)


@cache
def _home(name: str) -> str:
    """The module that defines one of the package's public names."""
    stub = read_core(Path(uqbench.__file__).with_suffix(".pyi"))
    match = re.search(rf"^from (\S+) import {name} as", stub, re.MULTILINE)
    return f"uqbench{match[1]}" if match and match[1] != "." else f"uqbench.{name}"
