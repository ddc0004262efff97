"""`uqbench merge`, `uqbench plot` and `uqbench table`, which need neither data nor training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from uqbench.cli.options import (
    Methods,
    Overwrite,
    Plugins,
    Report,
    ResultsFolder,
    default_out,
    names,
)

Shown = Annotated[str | None, Option(metavar="A,B", help="Show only these methods, in this order.")]
Names = Annotated[
    list[str] | None,
    Option("--name", metavar="LABEL=TEXT", help="Rename a method, column or data set. Repeatable."),
]


def merge(
    folders: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="The --out folders of runs, or published:paper."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the joined results.")],
    methods: Methods = None,
    overwrite: Overwrite = False,
    report: Report = True,
    plugins: Plugins = None,
) -> None:
    """Join runs from any machines; rebuild the figures and report."""
    from uqbench.cli import summary
    from uqbench.plugins.registry import Registry
    from uqbench.report.output import merge_folders
    from uqbench.results.folder import locate

    paths = [locate(folder) for folder in folders]
    written = merge_folders(
        paths,
        out.expanduser(),
        Registry(plugins or [], for_jobs=False),
        overwrite,
        report,
        names(methods),
    )
    print(summary.of_folder(written))
    if written.failures:
        raise Exit(1)


def plot(
    folder: ResultsFolder,
    out: Annotated[
        Path | None,
        Option(
            metavar="OTHER",
            help="Write to this folder, and leave DIR unchanged. [default: DIR itself]",
        ),
    ] = None,
    methods: Shown = None,
    renamed: Names = None,
    highlight: Annotated[
        str | None, Option(metavar="A,B", help="Make these methods stand out.")
    ] = None,
    width: Annotated[
        float | None,
        Option(metavar="INCHES", help="Draw the figures at this width, without titles."),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Redraw a run's figures and report from its CSV files alone."""
    from uqbench.cli import summary
    from uqbench.plugins.registry import Registry
    from uqbench.report.labels import Style
    from uqbench.report.output import redraw
    from uqbench.results.folder import is_published, locate

    style = Style(names(methods), _pairs(renamed), names(highlight) or (), width)
    folder = locate(folder)
    if out is None and is_published(folder):
        out = default_out("redrawn", folder.resolve().name)
        print(f"The published results are left as they are; drawing into {out}.")
    written = redraw(
        folder, (out or folder).expanduser(), Registry(plugins or [], for_jobs=False), style
    )
    print(*(f"Failed: {failure}" for failure in written.failures), summary.where(written), sep="\n")
    if written.failures:
        raise Exit(1)


def table(
    folder: ResultsFolder,
    columns: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help=(
                "The columns to show: leaderboard headings, scores as "
                "BENCHMARK:METRIC:CONDITION, or costs such as parameters."
            ),
        ),
    ] = None,
    methods: Shown = None,
    renamed: Names = None,
    dataset: Annotated[
        str | None,
        Option(metavar="A,B", help="The training sets to show, if several have the columns."),
    ] = None,
    datasets_as: Annotated[
        str | None, Option(metavar="rows|columns", help="Show several training sets in one table.")
    ] = None,
    form: Annotated[
        str, Option("--format", metavar="NAME", help="The output format: markdown or latex.")
    ] = "markdown",
    intervals: Annotated[
        bool, Option(help="Show a 95% confidence interval with each mean.")
    ] = True,
    standard_errors: Annotated[
        bool,
        Option("--standard-errors", help="Show mean ± standard error instead of the interval."),
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Print a table for a paper, as Markdown or LaTeX."""
    from uqbench import presentation

    text = presentation.table(
        folder,
        columns=names(columns),
        methods=names(methods),
        names=_pairs(renamed, names(columns) or ()),
        dataset=names(dataset),
        datasets_as=cast(Any, datasets_as),
        standard_errors=standard_errors,
        format=form,
        intervals=intervals,
        plugins=plugins or (),
    )
    print(text, end="")


def _pairs(assignments: list[str] | None, columns: Sequence[str] = ()) -> dict[str, str]:
    """Parse `LABEL=TEXT` options. A label ends at the first `=`, unless it is one of `columns`."""
    from uqbench.errors import InputError

    pairs = {}
    for assignment in assignments or ():
        if "=" not in assignment:
            raise InputError(f"--name {assignment!r} must be LABEL=TEXT, as in mnf=Flows")
        named = (column for column in columns if assignment.startswith(f"{column}="))
        label = max(named, key=len, default=assignment.partition("=")[0])
        pairs[label.strip()] = assignment.removeprefix(f"{label}=")
    return pairs
