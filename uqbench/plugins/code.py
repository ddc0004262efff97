"""The code that a job runs, and the digest that identifies that code in the cache."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uqbench.errors import InputError
from uqbench.layout import PACKAGE, PLUGIN_FOLDERS
from uqbench.plugins.hashes import source_hash
from uqbench.plugins.libraries import release_versions
from uqbench.plugins.sources import FILE_PACKAGE, Source

_NO_JOB_RUNS = ("cli", "gating", "report")


@dataclass(frozen=True)
class Code:
    """One plug-in, in the form that is sent to a worker."""

    reference: str
    """`module:name`"""
    sources: Mapping[str, Source]
    digest: str
    """A digest of the plug-in's source, its libraries' versions, and any files that it reads."""
    reusable: bool
    """Whether the digest covers everything that the plug-in reads, so that results are reusable."""

    @classmethod
    def of(
        cls, reference: str, sources: Mapping[str, Source], facts: object, reusable: bool = True
    ) -> "Code":
        texts = {_portable_name(name): _text(source) for name, source in sources.items()}
        libraries = release_versions(name for one in sources.values() for name in one.imports)
        return cls(reference, sources, digest_of([texts, libraries, facts]), reusable)


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@cache
def core_digest() -> str:
    """A digest of the core's text, apart from the packages that no job runs."""
    skipped = (*PLUGIN_FOLDERS, *_NO_JOB_RUNS)
    files = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
    kept = (file for file in files if file.parts[0] not in skipped)
    return digest_of({file.as_posix(): (PACKAGE / file).read_text("utf-8") for file in kept})


def declared_files(depends_on: Iterable[str | os.PathLike[str]], owner: str) -> dict[str, str]:
    """The SHA-256 of each file that a class's `depends_on` names, by its path."""
    entries = depends_on if isinstance(depends_on, list | tuple | set | frozenset) else [depends_on]
    digests = {}
    for entry in entries:
        if not isinstance(entry, str | os.PathLike):
            raise InputError(f"depends_on of {owner} must be a list of paths, not {entry!r:.60}")
        path = Path(entry).expanduser()
        matches = [path] if path.exists() else [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207
        if not matches:
            raise InputError(f"{owner} depends on {path}, which matches no file from {Path.cwd()}")
        for file in (one for match in matches for one in _files_in(match)):
            try:
                with file.open("rb") as stream:
                    digests[str(file)] = hashlib.file_digest(stream, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"cannot read {file} for {owner}: {error.strerror}") from None
    return digests


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folders = os.walk(path, followlinks=True)
    return [Path(folder, name) for folder, _, names in folders for name in names]


def _portable_name(module: str) -> str:
    """The module's name without the package of a plug-in file, which depends on its folder."""
    return "." + module.partition(".")[2] if module.startswith(FILE_PACKAGE) else module


def _text(source: Source) -> str:
    """The text to hash. A snapshot's pickle differs between sessions, so its digest is used."""
    return source_hash({"": source}) if source.is_snapshot else source.text
