"""The cache of fits, predictions, scores and checkpoints. Several runs may share it.

An entry is one file, written atomically: a line with the SHA-256 of the rest, a line of JSON,
and the payload.
"""

import hashlib
import json
import logging
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uqbench.files import write_atomically, writing

FORMAT_VERSION = 1
_FILE = r"\.?[0-9a-f]{32}\.(features|fit|prediction|scores|checkpoint|lock)(\.[0-9a-f]{8}\.part)?"
_FRAME = r"\.?[0-9a-f]{16}\.(csv|npz|parquet)(\.[0-9a-f]{8}\.part)?"
logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class CacheEntry:
    title: str
    costs: dict[str, float]
    data: bytes
    origins: dict[str, Any] = field(default_factory=dict)
    """The environment and source hash of the entry's job and of its model's fit, by kind of job."""
    fits: dict[str, str] = field(default_factory=dict)
    """Digests of the fitted models that the entry holds or was computed from, by job key."""


@dataclass(frozen=True)
class Listing:
    path: Path
    kind: str
    title: str
    size: int
    idle_days: float


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / f"store-v{FORMAT_VERSION}"
        self.frames = folder / "frames"
        self._reported: set[Path] = set()

    def get(self, kind: str, key: str) -> CacheEntry | None:
        """The entry, or None if it is absent, damaged, or made from a fit since replaced."""
        path = self.folder / f"{key}.{kind}"
        try:
            checksum, _, body = path.read_bytes().partition(b"\n")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            checksum = body = b""
        if hashlib.sha256(body).hexdigest().encode() != checksum:
            if path not in self._reported:
                self._reported.add(path)
                logger.warning("the cache entry %s is damaged and will be recomputed", path)
            return None
        with suppress(OSError):
            os.utime(path)  # pruning goes by last use
        header, _, data = body.partition(b"\n")
        entry = CacheEntry(**json.loads(header), data=data)
        for fit, digest in entry.fits.items():
            if _header(self.folder / f"{fit}.fit").get("fits", {}).get(fit, digest) != digest:
                return None
        return entry

    def put(self, kind: str, key: str, entry: CacheEntry) -> None:
        header = {name: value for name, value in vars(entry).items() if name != "data"}
        body = json.dumps(header).encode() + b"\n" + entry.data
        checksum = hashlib.sha256(body).hexdigest().encode()
        write_atomically({self.folder / f"{key}.{kind}": checksum + b"\n" + body})

    def keep_frame(self, content: bytes, suffix: str = ".parquet") -> Path:
        path = self.frames / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
        with writing(path):  # only the owner may read the rows, even while they are written
            self.frames.mkdir(parents=True, exist_ok=True)
            self.frames.chmod(0o700)
        write_atomically({path: content})
        path.chmod(0o600)
        return path

    def discard(self, kind: str, key: str) -> None:
        with writing(path := self.folder / f"{key}.{kind}"):
            path.unlink(missing_ok=True)

    def starting(self, prefix: str) -> list[tuple[str, str]]:
        """The kind and key of each entry whose key starts with `prefix`."""
        return [(path.suffix[1:], path.stem) for path in self.folder.glob(f"{prefix}*")]

    def listings(self) -> list[Listing]:
        """List every entry, and any temporary or lock file that is over an hour old."""
        paths = [path for path in self.folder.glob("*") if re.fullmatch(_FILE, path.name)]
        paths += [path for path in self.frames.glob("*") if re.fullmatch(_FRAME, path.name)]
        found = []
        for path in paths:
            with suppress(OSError):  # another run may remove it
                status, kind = path.stat(), path.suffix[1:]
                idle = (time.time() - status.st_mtime) / 86_400
                if path.parent == self.frames:
                    found.append(Listing(path, "frame", path.name, status.st_size, idle))
                elif kind not in ("part", "lock") or idle > 1 / 24:
                    title = _header(path).get("title", "damaged")
                    found.append(Listing(path, kind, title, status.st_size, idle))
        return sorted(found, key=lambda listing: (listing.kind, listing.title))


def _header(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError), path.open("rb") as stream:
        stream.readline(100)
        return dict(json.loads(stream.readline(10_000_000)))
    return {}
