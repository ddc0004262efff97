"""A results folder on disk. Only the files that its manifest lists are ever replaced or removed."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from uqbench.errors import InputError, unknown
from uqbench.files import check_format, parse_json, validated
from uqbench.results import migration, transaction
from uqbench.results.describe import describe_if_old
from uqbench.results.manifest import FORMAT, FORMAT_VERSION, FileName, Manifest, to_json
from uqbench.results.merge import Run
from uqbench.results.old_fits import upgrade_fits
from uqbench.results.stored_methods import upgrade_manifest
from uqbench.results.tables import checksum, parse_table, required_columns

MANIFEST = "manifest.json"
_SHIPPED = "_published"
_REBUILD = "restore it, or repeat the manifest's commands in a new --out, which reuses the cache"

_IGNORES_CASE = sys.platform in ("darwin", "win32")


class FigureManifest(pydantic.BaseModel):
    """The manifest of a folder that `plot --out` wrote, which holds no results of its own."""

    format: str = "uqbench-figures"
    format_version: int = 1
    files: dict[FileName, str] = {}


class Folder:
    """A snapshot of a results folder as it was when opened. The folder need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: Manifest | None = None
        self.files: dict[str, bytes] = {}
        """The content of the files that uqbench wrote and that are still there."""
        self._checksums: dict[str, str] = {}
        self._is_migrated = False
        # If the manifest has changed meanwhile, another run has written: read again.
        seen = None
        while (data := transaction.read(path, MANIFEST)) != seen and data is not None:
            self._open(seen := data)
        self._has_manifest = seen is not None

    def _open(self, data: bytes) -> None:
        path = self.path / MANIFEST
        try:
            document = parse_json(data, path)
            if isinstance(document, dict) and document.get("format") == FigureManifest().format:
                check_format(document, FigureManifest().format, 1, str(path))
                self._checksums = validated(FigureManifest, document, path).files
            else:
                self.manifest = self._read_manifest(document, path)
        except InputError as error:
            raise InputError(f"{error} (the folder is left as it is)") from None
        if self.manifest:
            self._checksums = self.manifest.files
        contents = {name: self.read(name) for name in self._checksums}
        self.files = {name: data for name, data in contents.items() if data is not None}

    def _read_manifest(self, document: Any, path: Path) -> Manifest:
        """Parse a manifest of any format version, and migrate it to the current one."""
        version = check_format(document, FORMAT, FORMAT_VERSION, str(path))["format_version"]
        if version < 3:
            upgrade_fits(document, path)
        document["format_version"], self._is_migrated = FORMAT_VERSION, version == 1
        if version == 1:
            manifest = migration.from_version_1(document, path, self.read)
        else:
            manifest = validated(Manifest, document, path)
        upgrade_manifest(manifest)
        if version < 3:
            describe_if_old(manifest)
        return manifest

    def read(self, name: str) -> bytes | None:
        return transaction.read(self.path, name)

    def require_manifest(self) -> Manifest:
        if self.manifest is None:
            lack = "figures but no results" if self._has_manifest else f"no {MANIFEST}"
            raise InputError(f"{self.path} holds {lack}; give the --out folder of a run")
        return self.manifest

    def table(self, name: str) -> pd.DataFrame:
        columns, path = required_columns(self.require_manifest())[name], self.path / f"{name}.csv"
        if path.name not in self.files:
            raise InputError(f"cannot read {path}: the manifest lists it, but it is missing")
        return parse_table(self.files[path.name], path, columns)

    @cached_property
    def run(self) -> Run:
        """The results in the tables, whether or not the tables have been edited."""
        manifest = self.require_manifest()
        return Run(manifest, {name: self.table(name) for name in required_columns(manifest)})

    def intact_run(self, way_out: str = _REBUILD) -> Run:
        """The results. Raises `InputError` if a table was edited, truncated or deleted."""
        self.require_intact(self.table_files, way_out)
        return self.run

    def require_intact(self, names: Collection[str], way_out: str = _REBUILD) -> None:
        if changed := [name for name in self.changed_tables() if name in names]:
            name = changed[0]
            state = "has changed since uqbench wrote it" if name in self.files else "is missing"
            raise InputError(
                f"{self.path / name} {state}, so the manifest no longer describes the folder; "
                f"{way_out}"
            )

    def changed_tables(self) -> list[str]:
        lost = [name for name in self.table_files if name not in self.files]
        return lost + [name for name in self.table_files if self._edited(name)]

    @property
    def table_files(self) -> list[str]:
        return [f"{name}.csv" for name in required_columns(self.manifest)] if self.manifest else []

    def require_free(self, names: Iterable[str]) -> None:
        """Raise `InputError` if writing the files `names` would overwrite a user's work."""
        transaction.require_no_links(self.path)
        for name in sorted(self.files.keys() - self.table_files):
            if self._edited(name):
                raise InputError(
                    f"{self.path / name} has been edited since uqbench wrote it, and would be "
                    "drawn again; rename or delete it, or use another --out"
                )
        ours = {*self.files, MANIFEST} if self._has_manifest else set(self.files)
        names, spelled = sorted({*names, MANIFEST}), {name.casefold(): name for name in ours}
        for name in names:
            if _IGNORES_CASE and (other := spelled.setdefault(name.casefold(), name)) != name:
                raise InputError(
                    f"{name} and {other} are one file on this system; rename a plug-in"
                )
            path = self.path / name
            blocked = os.path.lexists(path.parent) and not path.parent.is_dir()
            if blocked or path.is_symlink() or (path.exists() and name not in ours):
                raise InputError(
                    f"{path.parent if blocked else path} is in the way, and uqbench did not write "
                    "it; move it, or use another --out"
                )

    def write(
        self,
        manifest: Manifest | FigureManifest,
        files: Mapping[str, bytes],
        keep: Iterable[str] = (),
    ) -> list[Path]:
        """Replace uqbench's files, except `keep`. The folder must be opened under its lock."""
        self.require_free(files)
        if self._is_migrated:
            migration.keep_copy(self.path, self.files)
        checksums = {name: checksum(data) for name, data in files.items()}
        for name in keep:  # keep the old checksum, so that an edit stays detectable
            checksums[name] = self._checksums[name]
        manifest.files = dict(sorted(checksums.items()))
        files = {
            MANIFEST: to_json(manifest, ("completed", "skips", "failures", "warnings")),
            **files,
        }
        transaction.commit(self.path, files, self.files.keys() - checksums.keys())
        return [self.path / name for name in files]

    def _edited(self, name: str) -> bool:
        return name in self.files and checksum(self.files[name]) != self._checksums[name]


def locate(folder: str | os.PathLike[str]) -> Path:
    """The path of a results folder. `published:NAME` refers to a run that comes with uqbench."""
    prefix, colon, name = os.fspath(folder).partition(":")
    if prefix != "published" or not colon or Path(folder).exists():
        return Path(folder).expanduser()
    package = Path(__file__).resolve().parent.parent
    shipped = package / _SHIPPED
    runs = shipped if shipped.is_dir() else package.parent / "results" / "published"  # a checkout
    if name not in (known := [path.parent.name for path in runs.glob(f"*/{MANIFEST}")]):
        others = ". A clone of the repository has the other runs" if shipped.is_dir() else ""
        raise InputError(f"{unknown('published run', name, known)}{others}")
    return runs / name


def is_published(path: Path) -> bool:
    """Whether `path` lies among a checkout's committed runs, or those of an installed copy."""
    full, places = path.resolve(), (("results", "published"), ("uqbench", _SHIPPED))
    return any(one.parts[-2:] in places for one in (full, *full.parents))
