"""Per-class metrics that accuracy hides: each class's recall, and the rarest class's ranking."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor

from uqbench import (
    Evaluation,
    Headline,
    Metric,
    PredictionBenchmark,
    Predictions,
    Resampling,
    Score,
    Task,
    metrics,
    plotting,
)

LEAST_ROWS, MOST_SHOWN = 5, 20
_SHARE = Metric("higher", (0, 1), "fraction", ".1%")


class PerClass(PredictionBenchmark):
    """Each class's recall, and the rarest class's AUROC and average precision (AP)."""

    name = "per-class"
    revision = 1
    asked_by = "data"
    profiles = ()
    display_order = 1.5
    metric_records = MappingProxyType(
        {
            **dict.fromkeys(("recall", "rare_recall", "mean_recall"), _SHARE),
            "average_precision": Metric("higher", (0, 1), "fraction", ".3f"),
        }
    )
    headlines = (
        Headline("mean recall", "mean_recall"),
        Headline("recall of '*'", "rare_recall", "class=*", optional=True),
        Headline("AUROC of '*'", "auroc", "class=*", optional=True),
        Headline("AP of '*'", "average_precision", "class=*", optional=True),
    )

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return {"test": task.test.x}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        result = predictions["test"]
        probs, labels = result.mean.numpy(), task.test.y.cpu().numpy()
        tested = np.bincount(labels, minlength=probs.shape[1])
        counts = task.class_rows or {str(label): int(n) for label, n in enumerate(tested)}
        names = [{"class": name} for name in counts]
        right = probs.argmax(1) == labels
        rows = pd.DataFrame({"class": np.flatnonzero(tested), "rows": tested[tested > 0]})
        rows["recall"] = recalls(right, labels)
        scores = [
            Score(
                "mean_recall",
                mean_recall(right, labels),
                resampling=Resampling(mean_recall, (right, labels)),
            ),
            *(
                Score("recall", v, names[c])
                for c, v in zip(rows["class"], rows["recall"], strict=True)
            ),
        ]
        rare = rarest(list(counts.values()))
        if (is_rare := labels == rare).any() and not is_rare.all():
            ranked = probs[~is_rare, rare], probs[is_rare, rare]
            scored = partial(_resampled, condition=names[rare])
            scores += [
                scored("rare_recall", np.mean, (right[is_rare],)),
                scored("auroc", metrics.auroc, ranked),
                scored("average_precision", metrics.aupr, ranked),
            ]
        return Evaluation(rows, scores, result.draws)

    @classmethod
    def footnote(cls, data: plotting.PlotData) -> str:
        if not (data.metrics["metric"] == "average_precision").any():
            return ""
        return (
            f"The class named is the rarest with {LEAST_ROWS} rows or more. "
            "Recall is the share of a class's rows for which it is the likeliest class, so a rare "
            "class's can be near 0 for a useful model. AUROC and average precision (AP) need no "
            "such cut: they judge how well its probability ranks the rows."
        )

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Each cell is the share of a class's test rows that a method assigns to that class.
        Darker is better. A method can be accurate and still miss all of a rare class."""
        import seaborn as sns

        scores = data.metrics[data.metrics["metric"] == "recall"]
        # A fit's rows and its scores list the classes in the same order.
        rows = data.rows.assign(name=scores["condition"].str.removeprefix("class=").to_numpy())
        rows["right"] = rows["recall"] * rows["rows"]
        totals = rows.groupby(["method", "name"], sort=False)[["right", "rows"]].sum()
        table = (totals["right"] / totals["rows"]).unstack()
        sizes = (totals["rows"] / rows.groupby("method")["seed"].nunique()).groupby("name").max()
        # Each cell takes 0.3 inches, and the methods' names 1.4.
        most = min(max(int((data.width - 1.4) / 0.3), 2), MOST_SHOWN) if data.width else MOST_SHOWN
        shown = sizes.sort_values(kind="stable").index[:most]
        figure = Figure(figsize=(max(3.5 + 0.62 * len(shown), 11), 1.8 + 0.3 * len(table)))
        panel = figure.subplots()
        cells = table.reindex(list(data.colors))[shown]
        sns.heatmap(
            cells.to_numpy(),
            vmin=0,
            vmax=1,
            cmap="Blues",
            annot=True,
            fmt=".0%",
            cbar=False,
            ax=panel,
        )
        labels = [f"{name[:24]} ({sizes[name]:,.0f})" for name in shown]
        slanted = {"rotation": 40, "ha": "right"} if len(shown) > 3 else {"rotation": 0}
        panel.set_xticks(np.arange(len(shown)) + 0.5, labels, parse_math=False, **slanted)
        panel.set_yticks(np.arange(len(cells)) + 0.5, map(data.name, cells.index), rotation=0)
        which = f"the {most} rarest classes" if len(sizes) > most else "each class"
        panel.set_xlabel(f"recall of {which} (test rows in brackets)")
        figure.suptitle(
            f"Recall of {which} on {data.dataset_name} ({data.repeats or data.caption})"
        )
        return figure


def recalls(right: NDArray[np.bool_], labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """The recall of each class that occurs in `labels`, in class order."""
    counts = np.bincount(labels)
    return np.asarray(np.bincount(labels, right)[counts > 0] / counts[counts > 0])


def mean_recall(right: NDArray[np.bool_], labels: NDArray[np.intp]) -> float:
    return float(recalls(right, labels).mean())


def rarest(counts: list[int]) -> int:
    """Index of the rarest class, preferring classes with enough rows to judge.

    A tie goes to the later class, so that "yes" is chosen over "no".
    """
    return min(range(len(counts)), key=lambda c: (counts[c] < LEAST_ROWS, counts[c], -c))


def _resampled(
    metric: str, measure: Callable[..., Any], arrays: tuple[Any, ...], condition: Mapping[str, str]
) -> Score:
    resampling = Resampling(measure, arrays, aligned=False)
    return Score(metric, float(measure(*arrays)), condition, resampling=resampling)
