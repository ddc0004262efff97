"""Reading and writing single files."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import charset_normalizer
import pydantic

from uqbench.errors import InputError, StorageError

M = TypeVar("M", bound=pydantic.BaseModel)


def write_atomically(files: Mapping[Path, bytes]) -> None:
    """Write every file in full, and only then rename them into place, in order."""
    staged = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part") for path in files}
    try:
        for path, temporary in staged.items():
            with writing(path):
                write_durably(temporary, files[path])
        for path, temporary in staged.items():
            with writing(path):
                temporary.replace(path)
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Convert an `OSError` inside the block to a `StorageError` about writing `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error


def require_replaceable(path: Path, what: str, signature: bytes) -> None:
    """Refuse to overwrite `path`, unless it is absent, empty, or starts with `signature`."""
    if not path.exists():
        return
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                if not (start := stream.read(1000)) or re.match(signature, start):
                    return
    raise InputError(f"{path} exists and is not a {what} of uqbench's; choose another name")


def require_writable(folder: Path, what: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = (
            folder / f".{uuid.uuid4().hex[:8]}.part"
        )  # on Windows, `tempfile` would retry for hours
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write to the {what} folder {folder}: {error.strerror}") from None


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def decode(data: bytes, origin: Path) -> str:
    return str(match_encoding(data, origin))


def match_encoding(
    data: bytes, origin: Path, encoding: str | None = None
) -> charset_normalizer.CharsetMatch:
    """Detect the encoding, among UTF-8, UTF-16 and the code page `encoding`.

    Detection among all code pages would often choose a wrong one for text with few accents.
    """
    among = ["utf_8", "utf_16", encoding or "cp1252"]
    # The threshold can never be exceeded, so valid but unusual text is not rejected.
    matches = charset_normalizer.from_bytes(data, cp_isolation=among, threshold=100)
    if not matches:
        raise InputError(f"{origin} is not {encoding or 'UTF-8'} text")
    return min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)


def as_text(name: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `name` as a formula or convert it."""
    is_number = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", name)
    at_risk = re.match(r"[=+\-@\t\r]|[\d.][\d.,:/%eE+ -]*$", name)
    return f"'{name}" if at_risk and not is_number else name


def parse_json(data: bytes, origin: Path) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON: {error}") from None


def validated(model: type[M], document: object, origin: Path | str) -> M:
    try:
        return model.model_validate(document)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise InputError(f"{origin} is damaged{place}: {first['msg']}") from None


def check_format(document: object, name: str, version: int, origin: str) -> dict[str, Any]:
    """Refuse a document of another format, or of a version newer than `version`."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise InputError(f"{origin} is not a {name} file")
    if document.get("format_version") not in range(1, version + 1):
        raise InputError(
            f"{origin} has format version {document.get('format_version')!r}, and this uqbench "
            f"reads up to {version}; upgrade uqbench"
        )
    return document
