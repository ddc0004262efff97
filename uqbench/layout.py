"""Where the built-in plug-ins lie: in this package once installed, and beside it in a checkout."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

PLUGIN_FOLDERS = ("methods", "benchmarks", "datasets", "networks")
PACKAGE = Path(__file__).resolve().parent
PLUGIN_ROOT = PACKAGE if (PACKAGE / "methods").is_dir() else PACKAGE.parent


class _CheckoutFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, folder = name.partition(".")
        if package == "uqbench" and folder in PLUGIN_FOLDERS:
            return PathFinder.find_spec(name, [str(PLUGIN_ROOT)])
        return None


def find_plugin_folders() -> None:
    """Make a checkout's plug-in folders importable as `uqbench.methods` and so on."""
    if PLUGIN_ROOT != PACKAGE:
        sys.meta_path.insert(0, _CheckoutFinder())
