"""The options of `run`, `gate` and `tune`, listed once.

The command line, `help()` and the API reference are all made from this list. It imports nothing
slow, so that `--help` is quick.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar

if TYPE_CHECKING:
    import pandas as pd

    from uqbench.data.in_memory import InMemory

PathLike = str | os.PathLike[str]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class About:
    text: str
    metavar: str = ""
    """Empty for a flag that takes no value."""
    parsed_as: Any = str
    """The type of its value on the command line."""
    flag: str = ""
    """Its name on the command line, if that is not the keyword's."""
    default: object = None
    in_python: str = ""
    """What only Python's users need to know."""


class Keywords(TypedDict, total=False):
    """All the options but `methods` and `benchmarks`, which functions also take by position."""

    profile: Annotated[
        str | None,
        About("quick (offline, the default), paper, extended, cifar or decisions.", "NAME"),
    ]
    seeds: Annotated[
        Iterable[int] | str | None, About("Numbers, or ranges such as 0-4. By default, 0.", "0,1,2")
    ]
    settings: Annotated[
        Mapping[str, object] | None,
        About(
            "Change a setting, as mc-dropout.rate=0.3.",
            "NAME.SETTING=VALUE",
            list[str],
            "--set",
            in_python='Give a dictionary, as {"mc-dropout.rate": 0.3}.',
        ),
    ]
    sweep: Annotated[
        Mapping[str, Sequence[object]] | None,
        About(
            "Run each value of a setting. Several sweeps of one method give a grid.",
            "NAME.SETTING=A,B",
            list[str],
            in_python='Give a dictionary, as {"mc-dropout.rate": [0.1, 0.3]}, to `compare` alone.',
        ),
    ]
    config: Annotated[
        PathLike | None,
        About("A TOML file with the same choices, which options override.", "FILE.toml", Path),
    ]
    plugins: Annotated[
        Sequence[PathLike | type] | None,
        About(
            "A Python file with further methods, benchmarks or data sets.",
            "FILE.py",
            list[Path],
            "--plugin",
            in_python="Give a list of files or classes.",
        ),
    ]
    network: Annotated[
        str | Callable[..., Any] | None,
        About(
            "The main network: FILE.py:function, resnet-8, timm:NAME...",
            "NAME",
            in_python="It may also be such a function itself.",
        ),
    ]
    base: Annotated[
        str | type | None,
        About("What post-hoc methods such as laplace build on. By default, map.", "METHOD"),
    ]
    data: Annotated[
        "PathLike | pd.DataFrame | InMemory | None",
        About(
            "Your own data: a table, an .npz file or a folder of images.",
            "PATH",
            Path,
            in_python="It may also be a data frame, a pair of x and y, or torch data.",
        ),
    ]
    target: Annotated[str | None, About("The column of the table to predict.", "COLUMN")]
    task: Annotated[
        str | None, About("classification or regression. By default, it is inferred.", "KIND")
    ]
    group: Annotated[
        str | None, About("A column whose groups each stay on one side of every split.", "COLUMN")
    ]
    time: Annotated[
        str | None,
        About("A column by which to train on the past and test on the future.", "COLUMN"),
    ]
    ood: Annotated[
        "PathLike | pd.DataFrame | InMemory | None",
        About("Out-of-distribution inputs, in the form of the data.", "PATH", Path),
    ]
    out: Annotated[
        PathLike | None,
        About(
            "The folder for the results. By default, results/<profile> or results/own-<name>.",
            "DIR",
            Path,
            in_python="In Python, by default nothing is written. `tune` takes a file.",
        ),
    ]
    overwrite: Annotated[
        bool, About("Discard what the output already holds.", flag="--overwrite", default=False)
    ]
    report: Annotated[
        bool,
        About(
            "Whether to write the figures and the report as well as the CSV files.", default=True
        ),
    ]
    fresh: Annotated[
        bool,
        About("Recompute everything, whatever the cache holds.", flag="--fresh", default=False),
    ]
    data_dir: Annotated[
        PathLike | None,
        About("Where data sets lie. By default, UQBENCH_DATA or your user cache.", "DIR", Path),
    ]
    cache_dir: Annotated[
        PathLike | None,
        About("Where fits are stored. By default, UQBENCH_CACHE or your user cache.", "DIR", Path),
    ]
    jobs: Annotated[int | None, About("Worker processes. By default, one for each core.", "N", int)]
    device: Annotated[str, About("auto, cpu, cuda or mps.", "NAME", default="cpu")]
    scheduler: Annotated[str | None, About("Run the jobs on this Dask scheduler.", "ADDRESS")]
    timeout: Annotated[
        float | None, About("End any one job that runs for more seconds.", "SECONDS", float)
    ]


class Options(Keywords, total=False):
    """The keyword arguments of `compare`, `gate` and `tune`, which are the options of `run`."""

    methods: Annotated[
        Sequence[str | type] | None,
        About(
            "Only these methods or labels. By default, those of the profile.",
            "A,B",
            in_python="Give a list of names or classes.",
        ),
    ]
    benchmarks: Annotated[
        Sequence[str | type] | None,
        About(
            "Only these benchmarks. By default, those of the profile or those that suit the data.",
            "A,B",
            in_python="Give a list of names or classes.",
        ),
    ]


ABOUT: dict[str, About] = {
    name: Options.__annotations__[name].__metadata__[0]
    for name in ("methods", "benchmarks", *Keywords.__annotations__)
}


def in_python(name: str) -> str:
    return f"{ABOUT[name].text} {ABOUT[name].in_python}".strip()


def showing_options(function: F) -> F:
    """Spell out a function's `**options` in its signature and its docstring, for `help()`."""
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, keyword, default=about.default)
        for name, about in ABOUT.items()
        if name not in signature.parameters
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])
    lines = (
        textwrap.fill(
            f"{name}: {in_python(name)}",
            96,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        for name in ABOUT
    )
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
    return function
