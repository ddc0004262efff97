"""What the claims of Henning et al. (2018) share. The paper states most of them in words, so each
benchmark's rule is our reading."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from uqbench import Claim

HYPERNET, PAPERS = "adversarial-hypernet", "paper-discriminator"
BASELINES = ("bbb", "bbh", "deep-ensemble", "mc-dropout", "mnf")
Tables = Mapping[str, pd.DataFrame]
Methods = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class PaperRun:
    tables: Tables
    methods: Methods

    def __bool__(self) -> bool:
        """Whether the run has the paper's method on the paper's data."""
        records = [self.methods[name] for name in (HYPERNET, PAPERS) if name in self.methods]
        return any("mnist" in record["settings"] for record in records)

    def recipes(self) -> Iterator[tuple[str, str]]:
        """The label of each recipe that a claim is judged for, and the words that end the claim."""
        yield self.hypernet(), ""
        if papers := self.hypernet("paper"):
            yield papers, ", with the paper's discriminator"

    def hypernet(self, discriminator: str = "projection", source: str = "noisy-one-hot") -> str:
        """The label of the paper's method with these settings, its plain name first; or ""."""
        wanted = {"source": source, "teacher": "fidelity-ensemble", "matching": 0, "outliers": 0}
        labels = [
            label
            for label, record in self.methods.items()
            if record["method"] in (HYPERNET, PAPERS)
            and wanted.items() <= (settings := record["settings"].get("mnist", {})).items()
            and settings["discriminator"].removesuffix("-wide") == discriminator
        ]
        return min(labels, key=lambda label: label not in (HYPERNET, PAPERS), default="")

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

    def robustness(self, benchmark: str, attack: str, title: str) -> Iterator[Claim]:
        # The ensemble trains on attacked inputs, so it is no measure of robustness that comes free.
        plain = [name for name in BASELINES if name != "deep-ensemble"]
        condition = f"attack={attack};epsilon=0.2"
        for label, recipe in self.recipes():
            yield Claim(
                f"very strong robustness: {title}{recipe}",
                "accuracy at ε = 0.2, minus the mean of bbb, bbh, mc-dropout and mnf",
                0.2,
                self.metric([label], benchmark, "accuracy", condition),
                self.metric(plain, benchmark, "accuracy", condition),
                format="+.2%",
            )
