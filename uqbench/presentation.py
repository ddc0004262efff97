"""Data frames, figures and tables from existing results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from uqbench.errors import require_known, unknown
from uqbench.report.contents import Contents
from uqbench.report.frames import Results, as_results, run_of
from uqbench.report.labels import Style
from uqbench.report.sections import Spread
from uqbench.report.selection import Layout, selection
from uqbench.results.describe import describe
from uqbench.results.folder import Folder, locate
from uqbench.results.merge import Run
from uqbench.results.tables import RESAMPLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from uqbench.plugins.registry import Registry

PathLike = str | os.PathLike[str]


def read(folder: PathLike) -> Results:
    """Open a results folder as data frames, like those that `compare` returns.

    Args:
        folder: The `out` folder of a run or a merge, or "published:paper".
    """
    return as_results(Folder(locate(folder)).intact_run())


def plot(
    results: Results | PathLike,
    *,
    methods: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    highlight: Sequence[str] = (),
    width: float | None = None,
    plugins: Sequence[PathLike] = (),
) -> dict[str, "Figure"]:
    """Return the figures that `uqbench plot` draws, by file name, without writing any files.

    Args:
        results: The result of `compare` or `read`, a results folder, or "published:paper".
        methods: The methods or labels to show, in order. By default, all are shown.
        names: Display names by method or label. The default is the name in the method's paper.
        highlight: The methods to emphasise.
        width: Figure width in inches. The panels are rearranged to fit, the text stays legible, and
            the title is omitted.
        plugins: Python files that define any additional methods and benchmarks in the results.
    """
    from uqbench.report.drawings import drawings, views_of
    from uqbench.report.figures import house_style

    style = Style(_listed(methods), names or {}, _listed(highlight) or (), width)
    run, files = _opened(results, plugins)
    benchmarks = _described(run, files).benchmark_classes
    contents, figures = Contents(run, style), {}
    style.require_known(contents.manifest)
    with house_style(width):
        for drawing in drawings(contents, views_of(contents, benchmarks)):
            if figure := drawing.figure():
                figure.draw_without_rendering()  # ticks take their style when they are first drawn
                figures[drawing.name] = figure
    return figures


def table(
    results: Results | PathLike,
    *,
    columns: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    dataset: str | Sequence[str] | None = None,
    datasets_as: Layout | None = None,
    format: str = "markdown",
    intervals: bool = True,
    standard_errors: bool = False,
    plugins: Sequence[PathLike] = (),
) -> str:
    """Return the table that `uqbench table` prints.

    Args:
        results: The result of `compare` or `read`, a results folder, or "published:paper".
        columns: The columns to show, in order. Each is a leaderboard heading, a score written as
            "benchmark:metric:condition", or a cost such as "training FLOPs". The default is the
            leaderboard's scores.
        methods: The methods or labels to show, in order. By default, all are shown.
        names: Display names for methods, columns or data sets.
        dataset: The training set or sets to show. It is needed only if several training sets have
            the requested columns.
        datasets_as: "rows" or "columns", to show several training sets in one table.
        format: "markdown", or "latex" for a booktabs table.
        intervals: Whether to show a 95% confidence interval with each mean.
        standard_errors: Whether to show the standard error instead of the interval.
        plugins: Python files that define any additional methods and benchmarks in the results.
    """
    if format not in ("markdown", "latex"):
        raise unknown("format", format, ("markdown", "latex"))
    if datasets_as is not None:
        require_known("layout", [datasets_as], get_args(Layout))
    run, _ = _opened(results, ())
    if plugins:
        _described(run, [Path(file) for file in plugins])
    needed = {k: v for k, v in run.tables.items() if k in ("metrics", "costs") or RESAMPLES in k}
    contents = Contents(Run(run.manifest, needed), Style(_listed(methods), names or {}))
    spread: Spread = "se" if standard_errors else "interval" if intervals else "none"
    chosen = selection(contents, _listed(columns), _listed(dataset) or (), spread, datasets_as)
    return chosen.latex() if format == "latex" else chosen.markdown()


def _listed(names: Sequence[str] | None) -> list[str] | None:
    """A single name counts as a list of one, not as its letters."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _opened(results: Results | PathLike, plugins: Sequence[PathLike]) -> tuple[Run, list[Path]]:
    """The results, and the files of their plug-ins."""
    files = [Path(file) for file in plugins]
    if not isinstance(results, Results):
        return Folder(locate(results)).intact_run(), files
    return run_of(results), list(dict.fromkeys([*results._plugins, *files]))


def _described(run: Run, files: Sequence[Path]) -> "Registry":
    """Load the plug-ins, and update the run's manifest with their current display attributes."""
    from uqbench.plugins.registry import Registry  # it imports torch, which a table rarely needs

    describe(run.manifest, registry := Registry(files, for_jobs=False))
    return registry
