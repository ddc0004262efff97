"""A table for a paper: chosen scores and costs of chosen methods, on one or more training sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from uqbench.base.reporting import Headline
from uqbench.errors import InputError, as_option, require_known, unknown
from uqbench.report import costs
from uqbench.report.contents import Contents
from uqbench.report.headlines import KEY, Column
from uqbench.report.labels import display_names, method_looks
from uqbench.report.sections import BLANKS, Spread, leaderboards
from uqbench.report.table import Entry, Table
from uqbench.results.tables import meaningful

Layout = Literal["rows", "columns"]


def selection(
    contents: Contents,
    columns: Sequence[str] | None,
    datasets: Sequence[str] = (),
    spread: Spread = "interval",
    layout: Layout | None = None,
) -> Table:
    """Build the table. The best mean and its ties are judged among the chosen methods alone."""
    style, present = contents.style, sorted(set(contents.tables["metrics"]["dataset"]))
    headings = columns or [column.heading for column in contents.columns]
    style.require_known(contents.manifest, [*headings, *present])
    require_known("training set in these results", datasets, present)
    if len(datasets := list(dict.fromkeys(datasets))) > 1:
        layout = layout or "columns"
    datasets = datasets or _likeliest(contents, columns or (), present, several=bool(layout))
    if len(datasets) > 1 and not layout:
        raise InputError(
            f"a table shows one training set; choose a dataset of {', '.join(datasets)}, or add "
            f"{as_option('datasets-as', 'rows')} or columns"
        )
    order = list(style.methods or method_looks(contents.manifest))
    tables = {
        name: _of_dataset(contents, columns, name, order, spread) for name in datasets or [""]
    }
    for method in style.methods or ():
        if not any(method in methods for methods, _ in tables.values()):
            raise InputError(f"{method} has no score in these columns on {', '.join(datasets)}")
    if not layout:
        return next(iter(tables.values()))[1]
    return _across_datasets(contents, tables, order, layout)


def _of_dataset(
    contents: Contents, asked: Sequence[str] | None, dataset: str, order: list[str], spread: Spread
) -> tuple[list[str], Table]:
    """The table, and the method of each of its rows."""
    manifest, names = contents.manifest, contents.style.names
    headlines = [column for column in contents.columns if column.key["dataset"] == dataset]
    asked = [column.heading for column in headlines] if asked is None else asked
    scores = {n: _column(contents, headlines, dataset, n) for n in asked if not costs.named(n)}
    scores = {n: replace(one, heading=names.get(n, one.heading)) for n, one in scores.items()}
    if not scores:
        raise InputError(f"there is no score to show for {dataset}; choose some with --columns")
    if len({column.heading for column in scores.values()}) < len(scores) or (
        len(set(asked)) < len(asked)
    ):
        raise InputError("two columns have the same heading")
    shown = display_names(manifest, contents.style, [dataset])
    leaders = contents.leaders(list(scores.values()))
    (table,) = leaderboards(leaders, manifest, lambda _: shown, {}, order, spread)
    methods = [method for method in order if method in set(leaders["method"])]
    for place, name in enumerate(asked, 1):
        if cost := costs.named(name):
            entries = costs.entries(contents.costs, dataset, cost, methods)
            table = table.with_column(names.get(name, cost.heading), entries, place)
            if cost.is_time and costs.has_several_machines(contents.costs, dataset):
                table = replace(table, note=f"{table.note} {costs.MIXED_MACHINES}")
    return methods, table


def _across_datasets(
    contents: Contents, tables: dict[str, tuple[list[str], Table]], order: list[str], layout: Layout
) -> Table:
    """Join the tables. Columns are grouped by data set, or by score if data sets are rows."""
    style = contents.style
    names = display_names(contents.manifest, style, list(tables))
    cells = {
        (dataset, heading, method): entry
        for dataset, (methods, table) in tables.items()
        for method, row in zip(methods, table.rows, strict=True)
        for heading, entry in zip(table.headings[1:], row[1:], strict=True)
    }
    headings = list(dict.fromkeys(heading for _, heading, _ in cells))
    methods = [method for method in order if any(method == key[2] for key in cells)]
    incomplete = {(d, h) for d, h, _ in cells if any((d, h, m) not in cells for m in methods)}
    cells = {k: replace(v, standing="") if k[:2] in incomplete else v for k, v in cells.items()}
    titles = {dataset: style.names.get(dataset, dataset) for dataset in tables}
    blank = Entry("")
    if layout == "columns":
        pairs = [(d, h) for d in tables for h in headings if h in tables[d][1].headings]
        corner, tops = "method", [(titles[d], h) for d, h in pairs]
        rows = [
            [Entry(names[m]), *(cells.get((d, h, m), blank) for d, h in pairs)] for m in methods
        ]
        if len(headings) == 1:
            tops = [(heading, title) for title, heading in tops]
    else:
        pairs = [(h, m) for h in headings for m in methods]
        corner, tops = "data set", [(h, names[m]) for h, m in pairs]
        rows = [
            [Entry(titles[d]), *(cells.get((d, h, m), blank) for h, m in pairs)] for d in tables
        ]
    notes = (f"{part.rstrip('.')}." for _, one in tables.values() for part in one.note.split(". "))
    return Table(
        "selection",
        ", ".join(titles.values()),
        [corner, *(heading for _, heading in tops)],
        rows,
        " ".join(dict.fromkeys([*notes, BLANKS] if incomplete else notes)),
        groups=["", *(group for group, _ in tops)],
    )


def _likeliest(
    contents: Contents, columns: Sequence[str], datasets: list[str], several: bool
) -> list[str]:
    """The data sets with most of the requested columns; for a single one, the widest of them."""
    wanted, metrics = {name.casefold() for name in columns}, contents.tables["metrics"]

    def fitness(dataset: str) -> tuple[int, int]:
        headings = [c.heading.casefold() for c in contents.columns if c.key["dataset"] == dataset]
        benchmarks = set(metrics.loc[metrics["dataset"] == dataset, "benchmark"])
        spelled = sum(name.partition(":")[0] in benchmarks for name in wanted)
        return len(wanted.intersection(headings)) + spelled, 0 if several else len(headings)

    most = max(map(fitness, datasets), default=None)
    return [dataset for dataset in datasets if fitness(dataset) == most]


def _column(contents: Contents, headlines: Sequence[Column], dataset: str, name: str) -> Column:
    """Find a column by its heading, or by `benchmark:metric[:condition[:eval_dataset]]`."""
    for column in headlines:
        if column.heading.casefold() == name.casefold():
            return column
    if ":" not in name:
        known = [*(column.heading for column in headlines), *costs.COSTS]
        raise unknown(f"column of {dataset}", name, known)
    benchmark, metric, condition, scored_on, *_ = (*name.split(":"), "", "")
    rows = meaningful(contents.tables["metrics"])
    rows = rows[rows["dataset"] == dataset]
    parts = {"benchmark": benchmark, "metric": metric, "condition": condition}
    for part, value in (parts | ({"eval_dataset": scored_on} if scored_on else {})).items():
        if value not in (values := set(rows[part])):
            raise unknown(f"{part} in {name}", value, values - {""})
        rows = rows[rows[part] == value]
    if len(sets := sorted(set(rows["eval_dataset"]))) > 1:
        examples = " or ".join(f"{benchmark}:{metric}:{condition}:{one}" for one in sets)
        raise InputError(f"{name} was scored on several sets; name one, as in {examples}")
    details = ", ".join(filter(None, (condition, scored_on)))
    heading = f"{metric} ({details})" if details else metric
    key = {part: rows[part].iloc[0] for part in KEY}
    return Column(heading, key, rows, Headline(heading, metric, condition))
