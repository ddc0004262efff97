"""The errors that uqbench raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The command line prints it on one line and exits with status 2."""


class Unsupported(Exception):
    """Raised by a method's constructor to decline a problem; the message is the reason."""


class StorageError(OSError):
    """A file could not be written. It stops the run, since later jobs would be lost too."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name: its near matches or, failing those, every choice."""
    choices = sorted(known)
    near = get_close_matches(name.lower(), choices, n=3, cutoff=0.6)
    if near:
        return InputError(f"unknown {kind} {name!r}; did you mean {' or '.join(near)}?")
    return InputError(f"unknown {kind} {name!r}; the choices are: {', '.join(choices) or 'none'}")
