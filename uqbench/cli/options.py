"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from uqbench.errors import InputError

ResultsFolder = Annotated[Path, Argument(metavar="DIR", help="The --out folder of a run.")]
Methods = Annotated[str | None, Option(metavar="A,B", help="Only these methods or labels.")]
Benchmarks = Annotated[str | None, Option(metavar="A,B", help="Only these benchmarks.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="Add a method, benchmark or data set. Repeatable."),
]
DataDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Data folder. [default: UQBENCH_DATA, or the user's cache]"),
]
CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Stored fits. [default: UQBENCH_CACHE, or the user's cache]"),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Discard the earlier results in --out.")]
Report = Annotated[bool, Option(help="Whether to draw the figures and the report too.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or mps.")]


def names(text: str | None) -> list[str] | None:
    """The items of a comma-separated option."""
    return None if text is None else [item.strip() for item in text.split(",") if item.strip()]


def assignments(items: Iterable[str] | None) -> dict[str, object]:
    """`NAME=VALUE` options as a dictionary."""
    values: dict[str, object] = {}
    for item in items or ():
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"{item!r} must be NAME=VALUE")
        values[name.strip()] = value.strip()
    return values


def default_out(*parts: str) -> Path:
    """A folder under `results/`, for a command that was given no `--out`."""
    from uqbench.results.folder import is_published

    if is_published(out := Path("results", *parts)):
        raise InputError(f"{out.resolve()} lies among the published results; choose an --out")
    return out
