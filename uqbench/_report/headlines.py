"""The few metrics that stand for each benchmark in summaries."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

_CHOSEN = {  # benchmark: heading, metric, condition
    "calibration": [
        ("accuracy", "accuracy", ""),
        ("NLL", "nll", ""),
        ("ECE", "ece", ""),
        ("AURC", "aurc", ""),
    ],
    "notmnist-cdf": [
        ("AUROC entropy", "auroc", "score=entropy"),
        ("AUROC MI", "auroc", "score=mutual_information"),
    ],
    "ood-detection": [
        ("AUROC entropy", "auroc", "score=entropy"),
        ("AUROC MI", "auroc", "score=mutual_information"),
    ],
    "rotation-shift": [("NLL at 60°", "nll", "angle=60")],
    "fgsm": [("FGSM 0.1", "accuracy", "attack=mixture;epsilon=0.1")],
    "pgd": [("PGD 0.1", "accuracy", "attack=pgd;epsilon=0.1")],
    "toy-regression": [
        ("RMSE inside", "rmse", "region=inside"),
        ("CRPS outside", "crps", "region=outside"),
    ],
    "posterior-fidelity": [
        ("to HMC, inside", "wasserstein", "region=inside"),
        ("to HMC, outside", "wasserstein", "region=outside"),
    ],
    "regression": [
        ("RMSE", "rmse", ""),
        ("NLL", "nll", ""),
        ("CRPS", "crps", ""),
        ("95% coverage", "coverage95", ""),
    ],
    "turning-mnist": [],
}
_CHOSEN["uci-regression"] = _CHOSEN["regression"]
KEY = ["benchmark", "dataset", "eval_dataset", "condition", "metric"]


@dataclass(frozen=True)
class Headline:
    heading: str
    key: dict[str, str]
    rows: pd.DataFrame
    """Of `metrics.csv`."""


def headlines(metrics: pd.DataFrame) -> Iterator[Headline]:
    """By data set, in a table's column order. A plug-in benchmark shows its first metric."""
    for _, own in metrics.groupby("dataset"):
        chosen = dict(_CHOSEN)
        for row in own.drop_duplicates("benchmark").itertuples():
            first = (f"{row.benchmark} {row.metric}", str(row.metric), str(row.condition))
            chosen.setdefault(str(row.benchmark), [first])
        found: dict[tuple[str, str], pd.DataFrame] = {}
        for benchmark, entries in chosen.items():
            for heading, metric, condition in entries:
                at = own[["benchmark", "metric", "condition"]] == [benchmark, metric, condition]
                for scored_on, rows in own[at.all(axis=1)].groupby("eval_dataset"):
                    earlier = found.pop((heading, str(scored_on)), rows)
                    # Of two benchmarks with one heading, show that which more methods ran.
                    found[heading, str(scored_on)] = max(rows, earlier, key=len)
        for (heading, scored_on), rows in found.items():
            several = sum(other == heading for other, _ in found) > 1
            key = {name: rows[name].iloc[0] for name in KEY}
            yield Headline(f"{heading} ({scored_on})" if several else heading, key, rows)
