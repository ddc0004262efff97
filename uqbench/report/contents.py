"""The data behind the figures and tables of a run, before anything is drawn or written."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from uqbench.report import costs
from uqbench.report.headlines import Column, headlines
from uqbench.report.labels import PLAIN, Style, method_names
from uqbench.report.statistics import analyse, leaderboard
from uqbench.results.merge import Run
from uqbench.results.tables import typed


class Contents:
    """A run's typed tables and statistics, restricted to the methods that the style shows."""

    def __init__(self, run: Run, style: Style = PLAIN) -> None:
        self.manifest, self.style = run.manifest, style
        self.tables = {name: self._shown(typed(table)) for name, table in run.tables.items()}

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        methods = self.style.methods
        return table[table["method"].isin(methods)] if methods and "method" in table else table

    @cached_property
    def columns(self) -> list[Column]:
        return list(headlines(self.tables["metrics"], self.manifest))

    @cached_property
    def costs(self) -> pd.DataFrame:
        return costs.per_fit(self.tables["costs"], self.manifest)

    def leaders(self, columns: Sequence[Column]) -> pd.DataFrame:
        return leaderboard(columns, self.manifest, self.tables)

    def names_on(self, dataset: str) -> dict[str, str]:
        return method_names(self.manifest, self.style, [dataset])

    @cached_property
    def analysis(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return analyse(self.columns, self.manifest, self.tables)
