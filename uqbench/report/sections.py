"""The report's tables: leaderboards, claims, costs and tuning budgets."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from uqbench.base.fit_spec import FitSpec
from uqbench.base.reporting import Metric
from uqbench.errors import plural
from uqbench.report.costs import COSTS
from uqbench.report.costs import entries as cost_entries
from uqbench.report.statistics import ROWS_ALONE
from uqbench.report.table import Entry, Table
from uqbench.results.manifest import Manifest

ON_VALIDATION_ROWS = "The validation rows stand in for the test rows here."
BLANKS = "A column has no best entry if some method of these results lacks its score."
NOT_APPLICABLE = Entry("n/a")
_MARKS = {
    "best": "The best entry is bold.",
    "tied": "A † marks one that the test cannot tell apart from the best, though it may be worse.",
    "noisy": "A ‡ marks one that the test cannot tell apart only because its variance is high.",
}
NamesOn = Callable[[str], Mapping[str, str]]
"""A function from a training set to the name of each method on that set."""
Spread = Literal["interval", "se", "none"]
_STEPS = COSTS["training steps"]
_ARROWS = {"higher": " ↑", "lower": " ↓"}


def leaderboards(
    leaders: pd.DataFrame,
    manifest: Manifest,
    names_on: NamesOn,
    footnotes: Mapping[str, Sequence[str]],
    order: Sequence[str] | None = None,
    spread: Spread = "interval",
    costs: pd.DataFrame | None = None,
) -> Iterator[Table]:
    """One table for each training set, with the budgets in `costs`. `footnotes` are by data set."""
    for dataset, rows in leaders.groupby("dataset"):
        present, headings, columns = set(rows["method"]), ["method"], []
        names = names_on(str(dataset))
        methods = [m for m in dict.fromkeys(order or sorted(present)) if m in present]
        for heading, column in rows.groupby("heading", sort=False):
            metric = manifest.metric(column["metric"].iloc[0])
            headings.append(f"{heading}{_ARROWS.get(metric.direction, '')}")
            entries = dict(zip(column["method"], _entries(column, metric, spread), strict=True))
            entries |= dict.fromkeys(column["inapplicable"].iloc[0], NOT_APPLICABLE)
            columns.append([entries.get(method, Entry("")) for method in methods])
        budgets = [] if costs is None else cost_entries(costs, str(dataset), _STEPS, methods)
        if any(entry.text for entry in budgets):
            headings.insert(1, _STEPS.heading)
            columns.insert(0, budgets)
        body = [[Entry(names.get(m, m)), *row] for m, *row in zip(methods, *columns, strict=True)]
        words = [_how_to_read(rows, spread)]
        words += [text for standing, text in _MARKS.items() if standing in {*rows["standing"]}]
        if any(NOT_APPLICABLE in column for column in columns):
            words.append("An n/a marks a score that the method cannot have.")
        if rows["has_blanks"].any():
            words.append(BLANKS)
        words += filter(None, rows["note"].unique())
        if manifest.scores_validation_rows(str(dataset)):
            words.insert(0, ON_VALIDATION_ROWS)
        note = " ".join([*words, *footnotes.get(str(dataset), ())])
        yield Table(f"leaderboard-{dataset}", str(dataset), headings, body, note)


def _entries(rows: pd.DataFrame, metric: Metric, spread: Spread) -> Iterator[Entry]:
    """Format one column's entries, all with the same number of decimals."""
    sizes = rows["mean"].abs()
    typical = max(float(sizes[sizes > 0].median()), 1e-6) if sizes.any() else 1
    decimals = max(2 - math.floor(math.log10(typical)), 0) if typical < 1 else 2 * (typical < 1000)
    style = metric.format or f".{decimals}f"
    shown = rows[["mean", "standard_error", "low", "high", "standing"]]
    for mean, error, low, high, standing in shown.to_numpy():
        entry = Entry(format(mean, style), mean, standing)
        # Two seeds that differ much give an interval with no useful upper end.
        ends = (format(end, style if abs(end) < 1e6 else ".0e") for end in (low, high))
        dash = " to " if low < 0 else "\N{EN DASH}"
        if spread == "interval" and not math.isnan(high):
            entry = replace(entry, interval=dash.join(ends).replace("%", ""))
        elif spread == "se" and not math.isnan(error):
            entry = replace(entry, error=format(error, style).replace("%", ""))
        yield entry


def _how_to_read(rows: pd.DataFrame, spread: Spread) -> str:
    intervals = spread == "interval"
    least, most = rows["n"].min(), rows["n"].max()
    if not any(rows["covers"]):
        return "There is one seed and so no interval, and differences may be noise."
    count = str(most) if least == most else f"{least} to {most}"
    behind = f"is the mean of {count} {rows['over'].iloc[0]}" if most > 1 else "has one seed"
    words = [f"Each entry {behind}, with a 95% interval." if intervals else f"Each entry {behind}."]
    if most > 1 and spread == "se":
        words = [f"Each entry {behind} ± its standard error."]
    if most > 1 and intervals:
        resampled = rows["covers"].str.contains(ROWS_ALONE).groupby(rows["heading"]).any()
        if resampled.all():
            words.append("It allows for the choice of test rows too.")
        elif resampled.any():
            which = ", ".join(resampled.index[resampled])
            words.append(f"For {which}, it allows for the choice of test rows too.")
    if (rows["covers"] == ROWS_ALONE).any():
        words.append(
            "With one seed, only the choice of test rows counts as noise, so another seed may "
            "differ by more."
        )
    if most > 1 and not all(rows["covers"]):
        lone = "without an interval has one seed, and" if intervals else "with one seed"
        words.append(f"An entry {lone} is compared with no other.")
    return " ".join(words)


def claims_table(claims: pd.DataFrame) -> Table:
    rows = []
    for claim in claims.to_dict("records"):
        numbers = (claim[key] for key in ("value", "low", "high", "at_least"))
        value, low, high, limit = (format(number, claim["format"]) for number in numbers)
        figure = {0: "not run", 1: f"{value} (one seed)"}.get(
            claim["seeds"], f"{value} ({low} to {high})"
        )
        texts = claim["claim"], figure, f"{claim['measure']} ≥ {limit}", claim["verdict"]
        rows.append([Entry(text) for text in texts])
    note = (
        "Intervals are 95%, over seeds. A verdict needs the whole interval on one side of the rule."
    )
    return Table(
        "claims", "The paper's claims", ["claim", "measured", "rule", "verdict"], rows, note
    )


def cost_tables(costs: pd.DataFrame, names_on: NamesOn) -> Iterator[Table]:
    """One table of costs for each training set, from the frame that `per_fit` returns."""
    for dataset, fits in costs.groupby("dataset"):
        several, names = fits["machine"].nunique() > 1, names_on(str(dataset))
        known = [c for c in COSTS.values() if c != _STEPS and fits[c.column].notna().any()]
        headings, rows = ["method", *(cost.heading for cost in known)], []
        for fit in fits.to_dict("records"):
            row = [Entry(names.get(fit["method"], fit["method"]))]
            row += [cost.entry(fit[cost.column]) for cost in known]
            rows.append([Entry(fit["machine"]), *row] if several else row)
        note = (
            "Compare times only within one machine."
            if several
            else f"On {fits['machine'].iloc[0]}."
        )
        shown = ["machine", *headings] if several else headings
        yield Table(f"costs-{dataset}", str(dataset), shown, rows, note)


def tuning_tables(manifest: Manifest, names: Mapping[str, str]) -> Iterator[Table]:
    """How hard each method's settings were searched, on each training set."""
    datasets = sorted({on for record in manifest.methods.values() for on in record.settings})
    rows = []
    for label, record in sorted(manifest.methods.items()):
        fits = record.fits
        budgets = (_budget(fits[dataset]) if dataset in fits else "" for dataset in datasets)
        rows.append([Entry(text) for text in (names.get(label, label), *budgets)])
    note = (
        "Trials are those of uqbench tune, and candidates are tried within the run; both are "
        "judged on validation rows. Without either, a method has its defaults or settings given "
        "by hand, and how much search lies behind those is not recorded."
    )
    if rows:
        yield Table("tuning", "Tuning budgets", ["method", *datasets], rows, note)


def _budget(spec: FitSpec) -> str:
    parts = []
    for fit in spec.chain():
        if tuning := fit.tuning:
            whose = "" if fit is spec else f" for its teacher {fit.method}"
            caveat = f" ({tuning.caveat})" if tuning.caveat else ""
            parts.append(f"{tuning.trials} {plural('trial', tuning.trials)}{whose}{caveat}")
    if len(spec.candidates) > 1:
        parts.append(f"{len(spec.candidates)} candidates")
    return "; ".join(parts) or "no search"
