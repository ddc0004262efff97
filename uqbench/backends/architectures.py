"""Looks up a main network's name among the files of `networks/`."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Literal, NamedTuple

from torch import nn

from uqbench.base.method import Problem
from uqbench.errors import InputError, unknown

Form = Literal["layers", "factory", "backbone", "text"]
_FORMS: tuple[Form, ...] = ("layers", "factory", "backbone", "text")


class Architecture(NamedTuple):
    family: ModuleType
    """The module in `networks/` that recognises the name."""
    form: Form
    """The name of that module's function which recognised the name."""
    build: Callable[..., nn.Module]


def look_up(name: str) -> Architecture | None:
    for family in families():
        for form in _FORMS:
            if hasattr(family, form) and (build := getattr(family, form)(name)) is not None:
                return Architecture(family, form, build)
    return None


def pinned(name: str) -> str:
    """The name with the exact revision of any weights that it stands for."""
    found = look_up(name)
    return str(found.family.pinned(name)) if found and hasattr(found.family, "pinned") else name


def presets(method: str, problem: Problem) -> dict[str, object]:
    """The settings of a built-in method that suit the family of the problem's network."""
    found = look_up(problem.network.name)
    has_presets = found and hasattr(found.family, "presets")
    return dict(found.family.presets(method, problem)) if found and has_presets else {}


def unknown_network(name: str) -> InputError:
    names = [known for family in families() for known in family.NAMES]
    return unknown("network", name, [*names, "FILE.py:function"])


def default_network(images: bool) -> str:
    defaults: dict[str, str] = {}
    for family in families():
        defaults |= getattr(family, "DEFAULT_FOR", {})
    return defaults["images" if images else "features"]


@cache
def families() -> list[ModuleType]:
    package = importlib.import_module("uqbench.networks")
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return [importlib.import_module(f"uqbench.networks.{n}") for n in names if n[0] != "_"]
