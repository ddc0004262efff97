"""Atomic writes, and reading the versioned formats."""

import json
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from uqbench._errors import InputError, StorageError


def write_atomically(files: Mapping[Path, bytes]) -> None:
    """Write every file in full, and only then rename them into place, in order."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part") for path in files}
    try:
        for path, temporary in staged.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary.open("wb") as stream:
                stream.write(files[path])
                stream.flush()
                os.fsync(stream.fileno())
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def json_bytes(document: object) -> bytes:
    return (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """A text file, in UTF-8 with or without a byte-order mark, or in UTF-16 with one."""
    data = read_bytes(path)
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None


def read_json(path: Path, name: str, version: int) -> dict[str, Any]:
    """The JSON document at `path`, which must be of the format `name`."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    return check_format(document, name, version, str(path))


def check_format(document: object, name: str, version: int, origin: str) -> dict[str, Any]:
    """Refuse a document of another format, or of a version newer than `version`."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise InputError(f"{origin} is not a {name} file")
    if document.get("format_version") not in range(1, version + 1):
        raise InputError(
            f"{origin} has format version {document.get('format_version')}, and this uqbench "
            f"reads up to {version}; upgrade uqbench"
        )
    return document
