"""Where a run computes, reads and writes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from uqbench.runner.options import PathLike


@dataclass(frozen=True, kw_only=True)
class Resources:
    data_dir: Path
    cache_dir: Path
    out: Path | None
    overwrite: bool = False
    report: bool = True
    fresh: bool = False
    jobs: int | None = None
    device: str = "cpu"
    scheduler: str | None = None
    timeout: float | None = None
    apart: bool = False
    """Whether jobs always run in a separate process, so that a crash cannot end this one."""

    @classmethod
    def of(
        cls,
        out: PathLike | None = None,
        data_dir: PathLike | None = None,
        cache_dir: PathLike | None = None,
        **rest: Any,
    ) -> "Resources":
        folder = Path(out).expanduser() if out else None
        return cls(
            data_dir=data_folder(data_dir), cache_dir=cache_folder(cache_dir), out=folder, **rest
        )


def data_folder(given: PathLike | None) -> Path:
    return _folder(given, "UQBENCH_DATA", "data")


def cache_folder(given: PathLike | None) -> Path:
    return _folder(given, "UQBENCH_CACHE", "runs")


def _folder(given: PathLike | None, variable: str, name: str) -> Path:
    default = platformdirs.user_cache_path("uqbench") / name
    return Path(given or os.environ.get(variable) or default).expanduser()
