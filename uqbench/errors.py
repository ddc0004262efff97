"""uqbench's exception classes, and helpers for wording error messages."""

import json
import shlex
import sys
import traceback
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path

LIBRARIES = {
    *("matplotlib", "numpy", "pandas", "PIL", "pydantic"),
    *("scipy", "seaborn", "sklearn", "torch", "torchvision"),
}
"""uqbench's dependencies. They never count as a user's code, however they were installed."""


ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
"""Whether messages spell options in command-line syntax, rather than as Python keywords."""


class InputError(ValueError):
    """Invalid input or usage. The command line prints the message and exits with status 2."""


class UnknownName(InputError):
    """A mistyped name."""


class Unsupported(Exception):
    """Raised by a method's constructor to decline a problem; the message is the reason."""


class BadPrediction(ValueError):
    """A predictor returned a value that violates the prediction interface."""


class StorageError(OSError):
    """A file could not be written. This error stops the run, since later jobs would be lost too."""


class ClusterError(OSError):
    """The connection to the scheduler was lost. The run stops, and finished jobs stay cached."""


def as_option(name: str, value: object = None) -> str:
    """`--task regression` or `task="regression"`, for a message."""
    if ON_COMMAND_LINE.get() and isinstance(value, list):  # of names, in prose
        return f"--{name} {','.join(value)}"
    if ON_COMMAND_LINE.get():
        return f"--{name}" if value is None else f"--{name} {_quoted(value)}"
    name = name.replace("-", "_")
    return f"{name}=" if value is None else f"{name}={json.dumps(value, ensure_ascii=False)}"


def as_setting(name: str, value: object) -> str:
    return f"{'--set' if ON_COMMAND_LINE.get() else 'the setting'} {name}={_quoted(value)}"


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def _quoted(value: object) -> str:
    return shlex.quote(str(value))


def unknown(kind: str, name: str, known: Iterable[str]) -> UnknownName:
    """Build the error for an unknown name, which lists close matches or else every choice."""
    choices = sorted(known)
    by_lower = {choice.lower(): choice for choice in choices}
    near = [by_lower[one] for one in get_close_matches(name.lower(), by_lower, n=3, cutoff=0.6)]
    near = [one for one in choices if one.lower().startswith(f"{name.lower()} ")] or near
    if near:
        return UnknownName(f"unknown {kind} {name!r}; did you mean {' or '.join(near)}?")
    return UnknownName(f"unknown {kind} {name!r}; the choices are: {', '.join(choices) or 'none'}")


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if mistyped := set(names) - set(choices := list(known)):
        raise unknown(kind, min(mistyped), choices)


def explain(error: BaseException, suspect: object = None) -> str:
    """Describe an error on one line, with the innermost line of plug-in code in its traceback.

    If the traceback contains no plug-in code, the location of the function `suspect` is given
    instead.
    """
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _is_authors(frame.f_globals.get("__name__", "uqbench"))
    ]
    code = getattr(suspect, "__code__", None)
    if not places and code and _is_authors(suspect.__module__):
        places = [(code.co_filename, code.co_firstlineno)]
    # An installed plug-in's line comes before those of any further library that it calls.
    places = [place for place in places if "site-packages" not in place[0]] or places[:1]
    where = f" ({Path(places[-1][0]).name}, line {places[-1][1]})" if places else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()).rstrip('.')}{where}"


def _is_authors(module: str) -> bool:
    return module.partition(".")[0] not in {*LIBRARIES, "uqbench", *sys.stdlib_module_names}
