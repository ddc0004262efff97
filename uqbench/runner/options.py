"""The keyword arguments of the Python functions, and how they become names and paths."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, cast

import pandas as pd

from uqbench.base.profile import is_built_in
from uqbench.data.frames import as_parquet
from uqbench.errors import InputError
from uqbench.plugins.classes import file_of
from uqbench.plugins.networks import name_of
from uqbench.runner import sweep as sweeps
from uqbench.runner.cache import Cache
from uqbench.runner.resources import PathLike


class Options(TypedDict, total=False):
    """The keyword arguments of `compare`, `gate` and `tune`, which are the options of `run`."""

    methods: Sequence[str | type] | None
    """Names, labels or classes of your own. By default, those of the profile."""
    benchmarks: Sequence[str | type] | None
    """Names or classes. By default those of the profile, or those that suit `data`."""
    profile: str | None
    """One of "quick" (the default), "paper", "extended", "cifar" and "decisions"."""
    seeds: Iterable[int] | str | None
    """Numbers, or text such as "0-4". By default, 0."""
    settings: Mapping[str, object] | None
    """Values by full name, such as {"mc-dropout.rate": 0.3}."""
    sweep: Mapping[str, Sequence[object]] | None
    """For `compare`, values to run in turn, such as {"mc-dropout.rate": [0.1, 0.3]}."""
    base: str | type | None
    """The method that post-hoc methods build on. By default, `map`."""
    config: PathLike | None
    """A TOML file with the same choices, which the arguments override."""
    plugins: Sequence[PathLike | type] | None
    """Python files, or classes, with further methods, benchmarks or data sets."""
    network: str | Callable[..., Any] | None
    """The main network: a name, "FILE.py:function", or such a function itself."""
    data: PathLike | pd.DataFrame | None
    """Your own table, data frame, `.npz` file or folder of images."""
    target: str | None
    """The column of that table to predict."""
    task: str | None
    """Either "classification" or "regression". By default, it is inferred."""
    group: str | None
    """A column whose groups each stay on one side of every split."""
    time: str | None
    """A column by which to train on the past and test on the future."""
    ood: PathLike | pd.DataFrame | None
    """Out-of-distribution inputs, in the form of `data`."""
    out: PathLike | None
    """A folder for the tables, figures and report; for `tune`, the config file to write."""
    overwrite: bool
    """Whether to discard what `out` holds."""
    report: bool
    """Whether `out` gets the figures and the report as well as the CSV files."""
    fresh: bool
    """Whether to recompute everything, whatever the cache holds."""
    data_dir: PathLike | None
    """Where downloaded data sets lie."""
    cache_dir: PathLike | None
    """Where fits, predictions and scores are stored."""
    jobs: int | None
    """The number of worker processes. By default, one for each core."""
    device: str
    """One of "auto", "cpu" (the default), "cuda" and "mps"."""
    scheduler: str | None
    """The address of a Dask scheduler to run the jobs on."""
    timeout: float | None
    """The seconds after which one job is ended, and fails alone."""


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
