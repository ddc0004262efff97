"""The base class for data sets, and verified downloads of their files."""

import gzip
import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from uqbench.base.task import Task
from uqbench.errors import InputError
from uqbench.files import read_bytes, write_atomically

_RETRIES = 2


class Dataset(ABC):
    """Base class for data sets, which load or generate a `Task`.

    To give a data set settings, annotate `config` with a dataclass.
    """

    name: ClassVar[str]
    display_name: ClassVar[str]
    """Name shown in figures. Defaults to `name`."""
    revision: ClassVar[int]
    """Version number, needed only with `Task.recipe`. Other data are identified by their hash."""
    splits: int = 1
    independent_splits: ClassVar[bool] = False
    """Whether the splits are separate problems, rather than different partitions of one set."""
    config: Any

    def __init__(self, config: Any) -> None:
        self.config = config

    @abstractmethod
    def load(self, folder: Path, split: int) -> Task:
        """Load one split of the data set.

        Args:
            folder: The user's data folder, which may be read-only.
            split: Index of the split, from 0.
        """

    def stand_ins(self, folder: Path, split: int) -> Sequence[Task]:
        """Return similar problems, with validation rows, for `tune` to use instead of the split.

        Such a task has no test rows, and any `truth` in it belongs to its validation rows.
        """
        return ()


@dataclass(frozen=True)
class RemoteFile:
    """A downloadable file with a known checksum, stored under the data folder."""

    path: str
    """The file's path, relative to the data folder."""
    urls: tuple[str, ...]
    """Mirrors, tried in order."""
    sha256: str
    """The checksum of the file as it is downloaded."""
    unpacked_sha256: str | None = None
    """Checksum of a `.gz` file once unpacked. It allows torchvision's unpacked copy to be used."""

    def read(self, folder: Path) -> bytes:
        """Return the file's content, after downloading it if needed and verifying its checksum.

        The content of a `.gz` file is returned decompressed.

        Args:
            folder: The user's data folder, which may be read-only.
        """
        packed = folder / self.path
        unpacked = packed.with_suffix("")
        if self.unpacked_sha256 and not packed.exists() and unpacked.is_file():
            return self._verified(unpacked, self.unpacked_sha256)
        if not packed.exists():
            self._download(packed)
        content = self._verified(packed, self.sha256)
        try:
            return gzip.decompress(content) if packed.suffix == ".gz" else content
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot unpack {packed}: {error}") from None

    def _verified(self, path: Path, sha256: str) -> bytes:
        content = read_bytes(path)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise InputError(
                f"{path} is truncated or altered (its SHA-256 is not {sha256}); delete it to "
                f"have it downloaded again, or restore it from {self.urls[0]}"
            )
        return content

    def _download(self, target: Path) -> None:
        import pooch

        reasons = []
        for url in self.urls:
            try:
                files = {target.name: self.sha256}, {target.name: url}
                source = pooch.Pooch(target.parent, "", *files, retry_if_failed=_RETRIES)
                downloader = pooch.HTTPDownloader(progressbar=True, timeout=20)
                source.fetch(target.name, downloader=downloader)
            except OSError as error:  # requests' errors are OSErrors, and some ValueErrors too
                status = getattr(getattr(error, "response", None), "status_code", None)
                reason = f"HTTP {status}" if status else error.strerror or type(error).__name__
                reasons.append(f"{url}: {reason}")
            except ValueError as error:
                reasons.append(f"{url}: {'wrong checksum' if 'hash' in str(error) else error}")
            else:
                write_atomically({target: read_bytes(target)})  # pooch's copy is owner-only
                return
        raise InputError(
            f"{target} is missing and could not be downloaded ({'; '.join(reasons)}); download it "
            "on another machine and copy it to that path, or point --data-dir at a folder that "
            f"holds {self.path}"
        )
