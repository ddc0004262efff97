"""The files that users' plug-ins have read, so that the cache notices when one of them changes.

An audit hook sees each file that Python opens, and ascribes it to the plug-ins on the stack. It is
kept for the whole process, since a module may read a file once and use it in every job.
"""

import hashlib
import os
import site
import sys
import traceback
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path

import uqbench

Digests = dict[str, str]
"""By path, as it was opened. That of an absent file is empty."""
_LOADER = "uqbench.runner.datasets"  # rows count by their own digest
_NOT_USERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *(Path(os.__file__).parent, *site.getsitepackages(), site.getusersitepackages()),
        *(Path(uqbench.__file__).parent, "/proc", "/sys", "/dev"),
    )
)
_read: dict[str, Digests] = {}
_ignored: set[str] = set()


def watch(module: str, source: str) -> None:
    """Start afresh for `module`, whose `source` file counts by its meaning instead."""
    _install_hook()
    _read[module] = {}
    _ignored.add(source)


def read_by(modules: Iterable[str]) -> Digests:
    files = (item for module in modules for item in _read.get(module, {}).items())
    return {path: digest for path, digest in files if path not in _ignored}


def unchanged(files: Mapping[str, str]) -> bool:
    return all(_digest(path) == digest for path, digest in files.items())


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event != "open" or not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    path, flags = os.fsdecode(arguments[0]), arguments[2]
    if path.startswith(_NOT_USERS) or not isinstance(flags, int):
        return
    callers = {
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe(1))
    }
    if __name__ in callers or _LOADER in callers or not (readers := callers & _read.keys()):
        return
    if flags & (os.O_WRONLY | os.O_RDWR):  # its own output, such as a log
        _ignored.add(path)
        return
    if Path(path).parent.name == "__pycache__":
        return
    for module in readers:
        _read[str(module)].setdefault(path, _digest(path))


def _digest(path: str) -> str:
    try:
        status = Path(path).stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _digest_at(path, stamp) if Path(path).is_file() else ""
    except (OSError, ValueError):
        return ""


@lru_cache(maxsize=4096)
def _digest_at(path: str, stamp: tuple[int, ...]) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
