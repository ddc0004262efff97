"""Gives `run`, `gate` and `tune` the options that `runner/options.py` lists."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, cast

from typer import Option

from uqbench.cli.options import assignments, declared, names
from uqbench.errors import InputError
from uqbench.runner.options import ABOUT, Options

Command = Callable[..., None]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would run, and estimate its time.")]


def with_request_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the shared options to a command, which receives their values as its argument `given`.

    A command that needs different help text for an option declares that option itself.
    """

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()
        keyword, taken = inspect.Parameter.KEYWORD_ONLY, {*without, *(one.name for one in own)}
        shared = [
            inspect.Parameter(name, keyword, default=about.default, annotation=declared(name))
            for name, about in ABOUT.items()
            if name not in taken
        ]

        @functools.wraps(command)
        def expanded(**values: Any) -> None:
            given = {name: value for name, value in values.items() if name in ABOUT}
            command(given, **{one.name: values[one.name] for one in own})

        vars(expanded)["__signature__"] = inspect.Signature([*own, *shared])
        expanded.__annotations__ = {one.name: one.annotation for one in (*own, *shared)}
        return expanded

    return decorate


def parse(given: dict[str, Any]) -> Options:
    """Convert command-line strings to the lists and dictionaries of the Python interface."""
    parsed: dict[str, Any] = {
        name: names(given[name]) for name in ("methods", "benchmarks", "seeds")
    }
    parsed["settings"] = assignments(given["settings"])
    if sweep := given.get("sweep"):
        parsed["sweep"] = assignments(sweep)
        if len(parsed["sweep"]) < len(sweep):
            raise InputError("a setting is swept twice; list all its values in one --sweep")
    return cast(Options, {**given, "sweep": None, **parsed})
