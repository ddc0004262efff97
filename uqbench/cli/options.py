"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option

from uqbench.errors import InputError
from uqbench.runner.options import ABOUT

ResultsFolder = Annotated[Path, Argument(metavar="DIR", help="The --out folder of a run.")]
Methods = Annotated[str | None, Option(metavar="A,B", help="Include only these methods or labels.")]
Benchmarks = Annotated[str | None, Option(metavar="A,B", help="Include only these benchmarks.")]


def _option(name: str) -> Any:
    about = ABOUT[name]
    text = f"{about.text} Repeatable." if get_origin(about.parsed_as) is list else about.text
    return Option(*filter(None, [about.flag]), metavar=about.metavar or None, help=text)


def declared(name: str) -> Any:
    """The annotation from which Typer makes one of the options in `runner/options.py`."""
    about = ABOUT[name]
    return Annotated[(about.parsed_as | None) if about.metavar else bool, _option(name)]


Plugins = Annotated[list[Path] | None, _option("plugins")]
DataDir = Annotated[Path | None, _option("data_dir")]
CacheDir = Annotated[Path | None, _option("cache_dir")]
Overwrite = Annotated[bool, _option("overwrite")]
Report = Annotated[bool, _option("report")]
Device = Annotated[str, _option("device")]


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
