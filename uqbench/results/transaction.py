"""Changes a folder's files all at once or not at all.

The new files are written in full to a hidden folder, and one rename then commits them. They are
moved into place afterwards. If that is interrupted, readers see the folder as it will be, and the
next writer finishes the move.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import pydantic
from filelock import FileLock

from uqbench.errors import InputError
from uqbench.files import parse_json, validated, write_durably, writing
from uqbench.results.manifest import FileName

_LOCK, _STAGING, _COMMITTED = ".uqbench.lock", ".uqbench-staging", ".uqbench-committed"
_Names = pydantic.RootModel[list[FileName]]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the exclusive write lock on `folder`."""
    require_no_links(folder)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK).acquire()
    with held:
        _move_into_place(folder)
        yield


def require_no_links(folder: Path) -> None:
    """Refuse symbolic links, through which a write could reach files outside the folder."""
    own = (folder / name for name in ("figures", "tables", _LOCK, _STAGING, _COMMITTED))
    for path in chain(own, (folder / _COMMITTED).glob("**/*")):
        if os.path.realpath(path) != str(Path(os.path.realpath(path.parent), path.name)):
            raise InputError(
                f"{path} is a link, which uqbench does not write through; remove it, or use "
                "another --out"
            )


def commit(folder: Path, files: Mapping[str, bytes], removals: Iterable[str]) -> None:
    """Write `files` and remove `removals`. The caller holds the lock."""
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, data in files.items():
            with writing(folder / name):
                write_durably(staging / "files" / name, data)
        with writing(folder):
            write_durably(staging / "removals.json", json.dumps(sorted(removals)).encode())
            staging.replace(folder / _COMMITTED)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_into_place(folder)


def read(folder: Path, name: str) -> bytes | None:
    """A file as of the last commit, or None if there is none."""
    for path in (folder / _COMMITTED / "files" / name, folder / name):
        try:
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    return None


def _move_into_place(folder: Path) -> None:
    committed = folder / _COMMITTED
    if not committed.exists():
        return
    with writing(folder):
        with suppress(FileNotFoundError):
            path = committed / "removals.json"
            for name in validated(_Names, parse_json(path.read_bytes(), path), path).root:
                (folder / name).unlink(missing_ok=True)
        for path in sorted(path for path in committed.glob("files/**/*") if path.is_file()):
            name = path.relative_to(committed / "files").as_posix()
            if name != "manifest.json":
                validated(_Names, [name], committed)
            target = folder / name
            with writing(target):  # as on Windows, while a spreadsheet has it open
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
        shutil.rmtree(committed)
