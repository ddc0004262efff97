"""Results as data frames, for the Python interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from uqbench.errors import InputError
from uqbench.report.contents import Contents
from uqbench.report.statistics import LEADERBOARD_COLUMNS
from uqbench.results.manifest import Outcome
from uqbench.results.merge import Run
from uqbench.results.tables import typed


@dataclass(frozen=True)
class Results:
    """The result of `compare` and `read`: data frames with the columns of the CSV files.

    If a frame has a `condition` column, with values such as `attack=mixture;epsilon=0.1`, each part
    of the condition also gets a column, here `attack` and `epsilon`. Such a column is numeric if
    all its values are numbers. In a row that lacks the part, a numeric column is NaN and a text
    column is empty.
    """

    metrics: pd.DataFrame
    """One row for each score."""
    costs: pd.DataFrame
    """The time, memory and size of each fit."""
    tables: Mapping[str, pd.DataFrame]
    """The long-format data behind the figures, by file name without `.csv`."""
    skips: pd.DataFrame
    """The tasks that methods declined, with the reasons."""
    failures: pd.DataFrame
    """The fits and evaluations that failed, with the error messages."""
    _run: Run | None = field(default=None, repr=False, compare=False)
    _plugins: Sequence[Path] = field(default=(), repr=False, compare=False)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Each method's mean, interval and standing in each headline, as in `leaderboard.csv`."""
        return with_condition_parts(
            self._contents.leaders(self._contents.columns)[LEADERBOARD_COLUMNS]
        )

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The difference and verdict for each pair of methods, as in `comparisons.csv`."""
        return with_condition_parts(self._contents.analysis[1])

    @cached_property
    def _contents(self) -> Contents:
        return Contents(run_of(self))


def as_results(run: Run, plugins: Sequence[Path] = ()) -> Results:
    tables = {name: with_condition_parts(typed(table)) for name, table in run.tables.items()}
    skips, failures = (
        pd.DataFrame([one.model_dump() for one in outcomes], columns=list(Outcome.model_fields))
        for outcomes in (run.manifest.skips, run.manifest.failures)
    )
    metrics, costs = tables.pop("metrics"), tables.pop("costs")
    return Results(metrics, costs, tables, skips, failures, run, plugins)


def run_of(results: Results) -> Run:
    if results._run is None:
        raise InputError(
            "these results came from neither `compare` nor `read`: they lack a manifest"
        )
    return results._run


def with_condition_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Add a column for each part of `condition`. A name in use gets the suffix `_condition`."""
    if "condition" not in table:
        return table
    parts = {
        condition: dict(part.split("=", 1) for part in condition.split(";") if "=" in part)
        for condition in table["condition"].unique()
    }
    added = {}
    for name in dict.fromkeys(name for own in parts.values() for name in own):
        texts = pd.Series({condition: own.get(name, "") for condition, own in parts.items()})
        numbers = pd.to_numeric(texts, errors="coerce")
        values = numbers if (numbers.notna() == (texts != "")).all() else texts
        added[f"{name}_condition" if name in table else name] = table["condition"].map(values)
    return pd.concat([table, pd.DataFrame(added, index=table.index)], axis=1)
