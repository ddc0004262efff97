"""Turns Python's own values among the options into the names and paths of a command line."""

import os
from typing import Any, cast

import pandas as pd

from uqbench.base.profile import is_built_in
from uqbench.data.frames import as_parquet
from uqbench.errors import InputError
from uqbench.plugins.classes import file_of
from uqbench.plugins.networks import name_of
from uqbench.runner import sweep as sweeps
from uqbench.runner.cache import Cache
from uqbench.runner.options import Options


def with_files(options: Options) -> Options:
    """Each class among them becomes its name, and a plug-in file."""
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


def as_fields(given: dict[str, Any], cache: Cache) -> dict[str, Any]:
    """Python's values as a command line would name them. A frame is kept for `export` to find."""
    for key in ("data", "ood"):
        if isinstance(given.get(key), pd.DataFrame):
            given[key] = cache.keep_frame(as_parquet(given[key]))
        elif not isinstance(given.get(key, ""), str | os.PathLike):
            raise InputError(f"{key}= takes a data frame or a path; save arrays as an .npz file")
    if callable(given.get("network")):
        given["network"] = name_of(given["network"])
    if "sweep" in given:
        given["sweep"] = {path: sweeps.as_list(values) for path, values in given["sweep"].items()}
    if "target" in given:
        given["target"] = str(given["target"])
    if not given.get("plugins"):
        given.pop("plugins", None)
    return given
