"""Distinguishes installed releases, which a version identifies, from code that a user can edit."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path

from uqbench.errors import LIBRARIES


def unreleased_places(top: str, beside: Sequence[Path] = ()) -> list[Path]:
    """The folders or the file that `import top` reads, unless they belong to a release.

    If Python's finders cannot locate the module, it is sought in the folders `beside`. It is then
    sought among the loaded modules, in case a plug-in changed `sys.path` to import it.
    """
    if is_known(top):
        return []
    places = _places(top)
    if not any(place.suffix or (place / "__init__.py").is_file() for place in places):
        places += [folder / name for folder in beside for name in (f"{top}.py", top)]
    if not (places := [place for place in places if place.exists()]):
        places = _of_spec(getattr(sys.modules.get(top), "__spec__", None))
    return [place for place in places if place.exists() and not _release(top, place.parent)]


def release_versions(modules: Iterable[str]) -> dict[str, str]:
    """The versions of the releases that `modules` belong to, apart from uqbench's libraries."""
    tops = {module.partition(".")[0] for module in modules}
    places = ((top, place) for top in sorted(tops) if not is_known(top) for place in _places(top))
    return {top: version for top, place in places if (version := _release(top, place.parent))}


def is_known(top: str) -> bool:
    return top in (*LIBRARIES, "uqbench", "__main__") or top in sys.stdlib_module_names


def _places(top: str) -> list[Path]:
    # Ask the finders, since `sys.modules` may hold a module that has moved or is served by us.
    finders = (f for f in sys.meta_path if not getattr(f, "serves_plugins", False))
    specs = (finder.find_spec(top, None) for finder in finders if hasattr(finder, "find_spec"))
    return _of_spec(next(filter(None, specs), None))


def _of_spec(spec: ModuleSpec | None) -> list[Path]:
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return [Path(place).absolute() for place in places or () if place]


def _release(top: str, folder: Path) -> str | None:
    """The version of the distribution that installed `top` in `folder`, if there is one."""
    owner = _owners(folder, folder.stat().st_mtime_ns).get(top) if folder.is_dir() else None
    return owner.version if owner else None


@cache
def _owners(folder: Path, modified: int) -> dict[str, metadata.Distribution]:
    # A project's own src/ may hold a top_level.txt too, but never the RECORD of an installer.
    is_site = folder.name in ("site-packages", "dist-packages")
    lists = ["RECORD", "top_level.txt"] if is_site else ["RECORD"]
    return {
        top: distribution
        for distribution in metadata.distributions(path=[str(folder)])
        for name in lists
        for top in re.findall(r"^\w+", distribution.read_text(name) or "", re.MULTILINE)
    }
