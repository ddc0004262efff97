"""What the figures and claims of Henning et al. (2018) share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from uqbench import plotting

HYPERNET = "adversarial-hypernet"
IN_FIGURE_2 = ("deep-ensemble", "mc-dropout", "mnf", "bbb", "bbh", HYPERNET)
IN_FIGURE_4 = ("deep-ensemble", "mc-dropout", "mnf", "bbb", "map", HYPERNET)
WITH_PROJECTION = ", with a projection discriminator"
Tables = Mapping[str, pd.DataFrame]
Methods = Mapping[str, Mapping[str, Any]]


def averaged(data: plotting.PlotData) -> str:
    """The caption of lines that have no bands."""
    return f"mean of {data.repeats}" if data.repeats else data.caption


@dataclass(frozen=True)
class PaperRun:
    tables: Tables
    methods: Methods

    def __bool__(self) -> bool:
        """Whether the run has the paper's method, under its own name, on the paper's data."""
        return HYPERNET in self.methods and any(self.recipes())

    def recipes(self) -> Iterator[tuple[str, str]]:
        """Yield each label that claims are judged for, with a suffix that names its recipe."""
        for kind, words in (("paper", ""), ("projection", WITH_PROJECTION)):
            if label := self.hypernet(kind):
                yield label, words

    def hypernet(self, discriminator: str, source: str = "noisy-one-hot") -> str:
        """The label of the paper's method with the given kind of discriminator, or "".

        If several labels match, the method's own name is preferred, and then the first label.
        """
        wanted = {"source": source, "teacher": "fidelity-ensemble", "outliers": 0}
        labels = [
            label
            for label, record in self.methods.items()
            if record["method"] == HYPERNET
            and wanted.items() <= (settings := record["settings"].get("mnist", {})).items()
            and settings["discriminator"].startswith(discriminator)
        ]
        return min(labels, key=lambda label: label != HYPERNET, default="")

    def metric(
        self,
        methods: Sequence[str],
        benchmark: str,
        metric: str,
        condition: str = "",
        dataset: str = "mnist",
        scored_on: str | None = None,
    ) -> "pd.Series[float]":
        """The mean over `methods`, for each seed that all of them have."""
        rows = self.tables["metrics"]
        wanted = [benchmark, dataset, scored_on or dataset, metric, condition]
        at = rows[["benchmark", "dataset", "eval_dataset", "metric", "condition"]] == wanted
        table = rows[at.all(axis=1)].pivot_table("value", "seed", "method")
        return table.reindex(columns=list(methods)).dropna().mean(axis=1).astype(float)
