"""Lists the figures and the footnotes of some results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from uqbench.base.benchmark import Benchmark
from uqbench.report import cost_figure, figures, sweep
from uqbench.report.contents import Contents
from uqbench.report.figures import Drawing, View
from uqbench.report.labels import swept_name
from uqbench.report.problems import recording_failure


def views_of(shown: Contents, benchmarks: Mapping[str, type[Benchmark]]) -> list[View]:
    return list(figures.benchmark_views(shown.manifest, shown.tables, benchmarks, shown.style))


def drawings(shown: Contents, views: Sequence[View]) -> list[Drawing]:
    figures.warn_of_missing_glyphs(shown.style)
    looks = figures.styled(shown.manifest, shown.style)
    given = shown.columns, shown.costs, shown.manifest, looks
    of_costs = partial(cost_figure.quality_against_cost, *given)
    found = [
        *figures.benchmark_drawings(views),
        Drawing(cost_figure.NAME, cost_figure.CAPTION, of_costs),
    ]
    if any(record.sweep for record in shown.manifest.methods.values()):
        found.insert(0, Drawing(sweep.NAME, sweep.CAPTION, partial(_sweep_figure, shown)))
    found.sort(key=lambda drawing: drawing.place)
    return [replace(drawing, width=shown.style.width) for drawing in found]


def _sweep_figure(shown: Contents) -> Figure | None:
    records = shown.manifest.methods.values()
    names = {one.sweep.of: swept_name(one) for one in records if one.sweep}
    return sweep.plot(shown.analysis[0], shown.manifest, names)


def footnotes(views: Iterable[View]) -> tuple[dict[str, list[str]], list[str]]:
    """Return the footnotes of each data set's leaderboard, and a message for each that raised."""
    notes: dict[str, list[str]] = {}
    failures: list[str] = []
    for name, cls, data in views:
        with recording_failure(f"the footnote of {name}", failures):
            if note := cls.footnote(data):
                for dataset in data.dataset.split(", "):
                    notes.setdefault(dataset, []).append(note)
    return notes, failures
