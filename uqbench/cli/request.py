"""The options that `run`, `gate` and `tune` share, which make a `Request`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from uqbench.cli.options import (
    Benchmarks,
    CacheDir,
    DataDir,
    Device,
    Methods,
    Plugins,
    Report,
    assignments,
    names,
)

if TYPE_CHECKING:
    from uqbench.runner.options import Options


def _text(metavar: str, words: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=words)]


def _path(metavar: str, words: str) -> Any:
    return Annotated[Path | None, Option(metavar=metavar, help=words)]


_OPTIONS = {
    "profile": _text("NAME", "quick (offline, the default), paper, extended, cifar or decisions."),
    "methods": Methods,
    "benchmarks": Benchmarks,
    "settings": Annotated[
        list[str] | None,
        Option("--set", metavar="NAME.SETTING=VALUE", help="As mc-dropout.rate=0.3. Repeatable."),
    ],
    "config": _path("FILE.toml", "Choices and settings; options override it."),
    "plugins": Plugins,
    "network": _text("NAME", "The main network: FILE.py:function, resnet-8, timm:NAME..."),
    "base": _text("METHOD", "What post-hoc methods such as laplace build on. [default: map]"),
    "data": _path("PATH", "Your own data: a table, an .npz or a folder of images."),
    "target": _text("COLUMN", "The column of the table to predict."),
    "task": _text("KIND", "classification or regression. [default: inferred]"),
    "group": _text("COLUMN", "Keep each of its groups on one side of a split."),
    "time": _text("COLUMN", "Train on the past and test on the future."),
    "ood": _path("PATH", "Out-of-distribution inputs, in the form of --data."),
    "report": Report,
    "fresh": Annotated[bool, Option("--fresh", help="Recompute all, whatever the cache holds.")],
    "data_dir": DataDir,
    "cache_dir": CacheDir,
    "jobs": Annotated[
        int | None, Option(metavar="N", help="Worker processes. [default: one for each core]")
    ],
    "device": Device,
    "scheduler": _text("ADDRESS", "Run the jobs on this Dask scheduler."),
    "timeout": Annotated[
        float | None, Option(metavar="SECONDS", help="End any one job that runs for longer.")
    ],
}
_DEFAULTS = {"report": True, "fresh": False, "device": "cpu"}
DryRun = Annotated[bool, Option("--dry-run", help="Show what would run, and estimate its time.")]


def with_request_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command takes them too. They reach it unparsed, as the dictionary `given`.

    Each command declares `seeds`, `out` and `overwrite` itself, since their help differs.
    """
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=annotation
        )
        for name, annotation in _OPTIONS.items()
    ]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        command({name: values.pop(name) for name in _OPTIONS}, **values)

    vars(expanded)["__signature__"] = inspect.Signature([*own, *shared])
    expanded.__annotations__ = {one.name: one.annotation for one in (*own, *shared)}
    return expanded


def parse(given: dict[str, Any], seeds: str | None, out: Path | None, overwrite: bool) -> "Options":
    lists = {name: names(given[name]) for name in ("methods", "benchmarks")}
    own = {"seeds": names(seeds), "settings": assignments(given["settings"]), "out": out}
    return cast("Options", {**given, **lists, **own, "overwrite": overwrite})
