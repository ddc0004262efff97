"""Converts Python objects among the options to the names and paths of a command line."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pandas as pd

from uqbench.backends.factory import as_factory
from uqbench.base.profile import OWN_DATA, is_built_in
from uqbench.base.settings import override
from uqbench.data.config import DataConfig
from uqbench.data.in_memory import ood_npz, training_npz
from uqbench.data.stored import ood_parquet, training_parquet
from uqbench.plugins.classes import file_of
from uqbench.plugins.networks import name_of
from uqbench.runner import sweep as sweeps
from uqbench.runner.cache import Cache
from uqbench.runner.options import Options


def with_files(options: Options) -> Options:
    """Replace each class in the options with its name, and add a plug-in file for it."""
    given: dict[str, Any] = dict(options)
    files: list[object] = []

    def named(item: Any) -> Any:
        if not isinstance(item, type):
            return item
        if not is_built_in(item):
            files.append(file_of(item))
        return vars(item)["name"]

    for key in ("methods", "benchmarks"):
        if isinstance(given.get(key), list | tuple):
            given[key] = [named(item) for item in given[key]]
    given["base"] = named(given.get("base"))
    for item in given.get("plugins") or ():
        if isinstance(item, type):
            named(item)
        else:
            files.append(item)
    return cast(Options, given | {"plugins": list(dict.fromkeys(files))})


def keep_frames(
    given: Mapping[str, Any], settings: Mapping[str, object], cache: Cache
) -> dict[str, Path]:
    """Save any data in memory among the options, for workers and `export` to find.

    `settings` are those of `own-data`, which decide the columns that the cache needs.
    """
    kept, config = {}, override(DataConfig(), settings, OWN_DATA)
    if isinstance(frame := given.get("data"), pd.DataFrame):
        kept["data"] = cache.keep_frame(training_parquet(frame, config))
    elif is_in_memory(given.get("data")):
        kept["data"] = cache.keep_frame(training_npz(given["data"]), ".npz")
    if kept:
        config = replace(config, path=str(kept["data"]))
    if isinstance(frame := given.get("ood"), pd.DataFrame):
        kept["ood"] = cache.keep_frame(ood_parquet(frame, config))
    elif is_in_memory(given.get("ood")):
        kept["ood"] = cache.keep_frame(ood_npz(given["ood"]), ".npz")
    return kept


def is_in_memory(data: object) -> bool:
    return not isinstance(data, str | os.PathLike | None)


def as_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Convert Python objects to their command-line form. In-memory data get their path later."""
    given = dict(given)
    for key in ("data", "ood"):
        if is_in_memory(given.get(key)):
            given[key] = Path(key)
    if callable(given.get("network")):
        given["network"] = name_of(as_factory(given["network"]))
    if "sweep" in given:
        given["sweep"] = {path: sweeps.as_list(values) for path, values in given["sweep"].items()}
    if "target" in given:
        given["target"] = str(given["target"])
    if not given.get("plugins"):
        given.pop("plugins", None)
    return given
