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
    """The placeholder for the value in `--help`. It is empty for a flag that takes no value."""
    parsed_as: Any = str
    """The type of the value on the command line."""
    flag: str = ""
    """The option's name on the command line, if that differs from the keyword."""
    default: object = None
    in_python: str = ""
    """Additional help text for the Python interface."""


class Keywords(TypedDict, total=False):
    """All the options but `methods` and `benchmarks`, which functions also take by position."""

    profile: Annotated[
        str | None,
        About(
            "The profile to run: quick (offline, the default), paper, extended, cifar, "
            "decisions or text.",
            "NAME",
        ),
    ]
    seeds: Annotated[
        Iterable[int] | str | None,
        About("The random seeds, as numbers or as ranges such as 0-4. The default is 0.", "0,1,2"),
    ]
    settings: Annotated[
        Mapping[str, object] | None,
        About(
            "Change a setting, such as mc-dropout.rate=0.3.",
            "NAME.SETTING=VALUE",
            list[str],
            "--set",
            in_python='In Python, pass a dictionary such as {"mc-dropout.rate": 0.3}.',
        ),
    ]
    sweep: Annotated[
        Mapping[str, Sequence[object]] | None,
        About(
            "Run each value of a setting. Several sweeps of one method give a grid.",
            "NAME.SETTING=A,B",
            list[str],
            in_python=(
                'In Python, pass a dictionary such as {"mc-dropout.rate": [0.1, 0.3]}. Only '
                "`compare` accepts it."
            ),
        ),
    ]
    config: Annotated[
        PathLike | None,
        About(
            "A TOML file of options. Options that are given directly override the file.",
            "FILE.toml",
            Path,
        ),
    ]
    plugins: Annotated[
        Sequence[PathLike | type] | None,
        About(
            "A Python file that defines additional methods, benchmarks or data sets.",
            "FILE.py",
            list[Path],
            "--plugin",
            in_python="In Python, pass a list of files or classes.",
        ),
    ]
    network: Annotated[
        str | Callable[..., Any] | None,
        About(
            "The main network, such as resnet-8, timm:NAME, hf:NAME or FILE.py:function.",
            "NAME",
            in_python="In Python, you can also pass the function itself.",
        ),
    ]
    base: Annotated[
        str | type | None,
        About(
            "The method that post-hoc methods such as laplace build on. The default is map.",
            "METHOD",
        ),
    ]
    data: Annotated[
        "PathLike | pd.DataFrame | InMemory | None",
        About(
            "Your own data: a table, an .npz file or a folder of images.",
            "PATH",
            Path,
            in_python=(
                "In Python, you can also pass a data frame, a pair (x, y), or a torch Dataset or "
                "DataLoader."
            ),
        ),
    ]
    target: Annotated[str | None, About("The column of the table to predict.", "COLUMN")]
    task: Annotated[
        str | None,
        About(
            "The kind of task: classification or regression. By default, it is inferred from the "
            "target.",
            "KIND",
        ),
    ]
    group: Annotated[
        str | None,
        About("A column of group identifiers. No group is divided by a split.", "COLUMN"),
    ]
    time: Annotated[
        str | None,
        About(
            "A column of times. Each split trains on earlier rows and tests on later rows.",
            "COLUMN",
        ),
    ]
    ood: Annotated[
        "PathLike | pd.DataFrame | InMemory | None",
        About("Out-of-distribution inputs, in the same format as the data.", "PATH", Path),
    ]
    out: Annotated[
        PathLike | None,
        About(
            "The folder for the results. The default is results/<profile> or results/own-<name>.",
            "DIR",
            Path,
            in_python=(
                "In Python, nothing is written by default. For `tune`, it is the config file to "
                "write."
            ),
        ),
    ]
    overwrite: Annotated[
        bool,
        About(
            "Discard the results that the output folder already holds.",
            flag="--overwrite",
            default=False,
        ),
    ]
    report: Annotated[
        bool,
        About(
            "Whether to write the figures and the report as well as the CSV files.", default=True
        ),
    ]
    fresh: Annotated[
        bool,
        About("Recompute everything, ignoring cached results.", flag="--fresh", default=False),
    ]
    data_dir: Annotated[
        PathLike | None,
        About(
            "The folder for data sets. The default is UQBENCH_DATA, or your user cache folder.",
            "DIR",
            Path,
        ),
    ]
    cache_dir: Annotated[
        PathLike | None,
        About(
            "The folder for cached fits. The default is UQBENCH_CACHE, or your user cache folder.",
            "DIR",
            Path,
        ),
    ]
    jobs: Annotated[
        int | None,
        About("The number of worker processes. The default is one for each core.", "N", int),
    ]
    device: Annotated[
        str, About("The device to compute on: auto, cpu, cuda or mps.", "NAME", default="cpu")
    ]
    scheduler: Annotated[str | None, About("Run the jobs on this Dask scheduler.", "ADDRESS")]
    timeout: Annotated[
        float | None,
        About("Stop any job that runs for longer than this many seconds.", "SECONDS", float),
    ]


class Options(Keywords, total=False):
    """The keyword arguments of `compare`, `gate` and `tune`, which are the options of `run`."""

    methods: Annotated[
        Sequence[str | type] | None,
        About(
            "The methods or labels to run. The default is the profile's methods.",
            "A,B",
            in_python="In Python, pass a list of names or classes.",
        ),
    ]
    benchmarks: Annotated[
        Sequence[str | type] | None,
        About(
            "The benchmarks to run. The default is the profile's benchmarks, or those that suit "
            "your own data.",
            "A,B",
            in_python="In Python, pass a list of names or classes.",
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
