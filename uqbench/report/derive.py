"""Makes every file that derives from a run's tables and manifest."""

import base64
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
import pandas as pd

from uqbench.base.benchmark import Benchmark
from uqbench.report import cost_figure, figures, gaps, sweep
from uqbench.report.claims import CLAIM_COLUMNS, check_claims
from uqbench.report.contents import Contents
from uqbench.report.drawings import drawings, footnotes, views_of
from uqbench.report.headlines import unscored_headlines
from uqbench.report.labels import PLAIN, Style, display_names, method_names
from uqbench.report.problems import problems
from uqbench.report.sections import claims_table, cost_tables, leaderboards, tuning_tables
from uqbench.report.statistics import LEADERBOARD_COLUMNS
from uqbench.report.table import Table
from uqbench.report.verdict import data_warnings, verdict
from uqbench.results.manifest import Manifest
from uqbench.results.merge import Run
from uqbench.results.provenance import provenance_notes
from uqbench.results.tables import METRIC_COLUMNS, to_csv, typed

Benchmarks = Mapping[str, type[Benchmark]]
"""The classes that draw figures, write footnotes and state claims, by name."""
logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class Report:
    files: dict[str, bytes]
    failures: list[str]
    """A reason for each figure or claim that could not be made."""
    leaderboards: list[Table]
    verdict: list[str]


def derive(run: Run, benchmarks: Benchmarks, style: Style = PLAIN, report: bool = True) -> Report:
    """Make the derived CSV files, the figures, the formatted tables and the page.

    The CSV files and the claims cover every method, whichever methods `style` shows. Without
    `report`, only the CSV files are made.
    """
    manifest, whole = run.manifest, Contents(run)
    shown = whole if style == PLAIN else Contents(run, style)
    for warning in unscored_headlines(whole.tables["metrics"], manifest):
        logger.warning("%s", warning)
    leaders, comparisons = whole.analysis
    claims, failures = check_claims(manifest, whole.tables, benchmarks)
    largest_gaps, unmeasured = gaps.find_gaps(whole.tables, benchmarks)
    names, in_figures = (of(manifest, style) for of in (method_names, display_names))
    views = views_of(shown, benchmarks) if report else []
    pictures = [figures.render(drawing) for drawing in drawings(shown, views)] if report else []
    notes, unwritten = footnotes(views)
    failures += [
        *unmeasured,
        *unwritten,
        *(picture.failure for picture in pictures if picture.failure),
    ]
    ranked = shown.leaders(shown.columns) if style.methods else leaders
    sentences = verdict(whole)
    sections = {
        "leaderboards": list(
            leaderboards(ranked, manifest, shown.names_on, notes, style.methods, costs=shown.costs)
        ),
        "claims": [claims_table(claims)] if len(claims) else [],
        "gaps": [gaps.gaps_table(largest_gaps, names)] if largest_gaps else [],
        "costs": list(cost_tables(shown.costs, shown.names_on)),
        "tuning": list(tuning_tables(manifest, names)) if len(shown.costs) else [],
    }

    derived = {"leaderboard": leaders[LEADERBOARD_COLUMNS], "comparisons": comparisons}
    derived |= {"claims": claims[CLAIM_COLUMNS]} if len(claims) else {}
    if largest_gaps:
        derived[gaps.NAME] = pd.DataFrame(largest_gaps)[gaps.COLUMNS]
    if any(record.sweep for record in manifest.methods.values()):
        derived[sweep.NAME] = sweep.table(run.tables["metrics"], manifest)
    files = {f"{name}.csv": to_csv(table).encode() for name, table in derived.items()}
    if not report:
        return Report(files, failures, sections["leaderboards"], sentences)
    for picture in pictures:
        stem = f"figures/{picture.drawing.name}"
        files |= {f"{stem}.{kind}": data for kind, data in picture.files.items()}
    for table in (table for section in sections.values() for table in section):
        files[f"tables/{table.name}.md"] = table.markdown().encode()
        files[f"tables/{table.name}.tex"] = table.latex().encode()
    files["report.html"] = (
        _page()
        .render(
            manifest=manifest,
            verdict=sentences,
            data_warnings=data_warnings(run),
            networks={
                k: v for b in manifest.benchmarks.values() for k, v in b.protocol.networks.items()
            },
            pictures=[
                picture for picture in pictures if picture.files and picture.drawing.in_report
            ],
            renamed={
                label: name
                for label, name in in_figures.items()
                if style.shows(label) and name != names[label]
            },
            problems=[*problems(manifest), *(f"Failed: {failure}" for failure in failures)],
            notes=list(provenance_notes(manifest)),
            **sections,
        )
        .encode(errors="backslashreplace")
    )
    return Report(files, failures, sections["leaderboards"], sentences)


def possible_files(manifest: Manifest, benchmarks: Benchmarks) -> set[str]:
    """The file names that `derive` may return, which are known before there are results."""
    names = {"leaderboard.csv", "comparisons.csv", f"{gaps.NAME}.csv", "report.html"}
    names |= figures.figure_files(cost_figure.NAME, [])
    if any(record.sweep for record in manifest.methods.values()):
        names |= {f"{sweep.NAME}.csv", *figures.figure_files(sweep.NAME, [])}
    exported = ["tuning", gaps.NAME]
    for name, record in manifest.benchmarks.items():
        datasets = list(record.protocol.networks)
        further = benchmarks[name].further_figures if name in benchmarks else {}
        names |= figures.figure_files(name, datasets, further)
        exported += [f"{kind}-{on}" for kind in ("leaderboard", "costs") for on in datasets]
    no_results = {"metrics": typed(pd.DataFrame(columns=METRIC_COLUMNS))}
    if len(check_claims(manifest, no_results, benchmarks)[0]):
        names.add("claims.csv")
        exported.append("claims")
    return names | {f"tables/{name}.{kind}" for name in exported for kind in ("md", "tex")}


@cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("page.html")
