"""Imports a plug-in's module, and keeps the source that it ran from."""

import hashlib
import importlib
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from uqbench.errors import InputError
from uqbench.layout import PLUGIN_FOLDERS
from uqbench.model.seeding import isolated
from uqbench.plugins.importer import serving
from uqbench.plugins.sources import FILE_PACKAGE, Roots, Source, closure


def module_of_file(file: Path) -> tuple[str, Roots]:
    """The name under which a user's file is imported, and where its helpers may lie."""
    path = file.expanduser().resolve()
    if not path.is_file() or path.suffix != ".py" or "." in path.stem:
        raise InputError(f"the plug-in {file} must be an existing file named NAME.py")
    for folder in PLUGIN_FOLDERS:  # a built-in is never imported under a second name
        if str(path.parent) in importlib.import_module(f"uqbench.{folder}").__path__:
            return f"uqbench.{folder}.{path.stem}", {}
    package = FILE_PACKAGE + hashlib.sha256(bytes(path.parent)).hexdigest()[:8]
    return f"{package}.{path.stem}", {package: [path.parent], "": [path.parent]}


def import_tracked(
    name: str, roots: Roots, origin: str, session: str
) -> tuple[ModuleType, Mapping[str, Source]]:
    """The module, and the sources that it was imported from."""
    sources: Mapping[str, Source] = {}
    try:
        with isolated(0):  # changes to torch's global state must not outlast the import
            with serving(sources := closure(name, roots), session):
                module = importlib.import_module(name)
            # The module may have changed `sys.path`, which can reveal more helper modules.
            if roots and (whole := closure(name, roots)) != sources:
                with serving(sources := whole, session, afresh=True):
                    module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        paths = {source.path for source in sources.values()}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        raise InputError(
            f"cannot load the plug-in {origin}{where}: {type(error).__name__}: {error}"
        ) from error
    return module, sources
