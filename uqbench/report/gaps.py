"""The largest gaps between a run's curves and a paper's, as the benchmarks declare them."""

from collections.abc import Mapping

import pandas as pd

from uqbench.base.benchmark import Benchmark
from uqbench.base.reporting import Gap
from uqbench.report.problems import recording_failure
from uqbench.report.table import Entry, Table

NAME = "against-paper"
COLUMNS = ["curve", "method", "at", "ours", "theirs"]


def find_gaps(
    tables: Mapping[str, pd.DataFrame], benchmarks: Mapping[str, type[Benchmark]]
) -> tuple[list[Gap], list[str]]:
    """Return the gaps sorted by curve, and a message for each benchmark whose gaps raised."""
    gaps: list[Gap] = []
    failures: list[str] = []
    for name in sorted(benchmarks.keys() & tables.keys()):
        with recording_failure(f"the gaps of {name}", failures):
            gaps += benchmarks[name].gaps(tables[name]) if len(tables[name]) else ()
    return sorted(gaps, key=lambda gap: gap.curve), failures


def gaps_table(gaps: list[Gap], names: Mapping[str, str]) -> Table:
    rows = []
    for gap in gaps:
        texts = gap.curve, names.get(gap.method, gap.method), gap.at
        values = [Entry(format(value, gap.format), value) for value in (gap.ours, gap.theirs)]
        difference = Entry(format(gap.ours - gap.theirs, f"+{gap.format}"), gap.ours - gap.theirs)
        rows.append([*map(Entry, texts), *values, difference])
    note = (
        "Each row is the point at which the mean of our seeds is farthest from the authors' curve."
    )
    return Table(NAME, "Largest gaps from the authors' curves", [*COLUMNS, "gap"], rows, note)
