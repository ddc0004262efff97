"""Accuracy and calibration on the whole clean test set."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure
from pydantic import PositiveInt
from scipy import stats

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Score,
    Task,
    classify,
    metrics,
    plotting,
)


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    bins: PositiveInt = 15


class Calibration(Benchmark):
    """Accuracy, NLL, Brier score, ECE and a reliability diagram on the clean test set."""

    name = "calibration"
    config: Config

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        result = classify(model.sample(self.config.draws), task.test.x)
        probs, labels, bins = result.mean, task.test.y.cpu(), self.config.bins
        scores = [
            Score("accuracy", metrics.accuracy(probs, labels)),
            Score("nll", metrics.nll(probs, labels)),
            Score("brier", metrics.brier(probs, labels)),
            Score("ece", metrics.ece(probs, labels, bins)),
            Score("mean_entropy", float(result.entropy.mean())),
        ]
        columns = ("bin", "count", "confidence", "accuracy")
        rows = dict(zip(columns, metrics.reliability(probs, labels, bins), strict=True))
        return Evaluation(pd.DataFrame(rows), scores, result.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        figure, axes = plotting.panels(data, sharex=True, sharey=True)
        means = data.metrics.groupby(["method", "metric"])["value"].mean()
        for method, panel in axes.items():
            rows, color = data.rows[data.rows["method"] == method], data.colors[method]
            # Seeds are averaged, not added: they share one test set.
            totals = rows[["confidence", "accuracy"]].mul(rows["count"], axis=0)
            bins = totals.assign(count=rows["count"]).groupby(rows["bin"]).sum()
            bins /= rows["seed"].nunique()
            right, wrong = bins["accuracy"], (bins["count"] - bins["accuracy"]).clip(lower=0)
            low, high = stats.beta.ppf([[0.025], [0.975]], right + 0.5, wrong + 0.5)
            x = bins["confidence"] / bins["count"]
            panel.plot([0, 1], [0, 1], "k--", lw=0.9)
            panel.vlines(x, low, high, color=color, alpha=0.35, lw=2)
            panel.plot(x, right / bins["count"], "o", color=color, ms=4)
            panel.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.03), ylim=(-0.03, 1.03))
            accuracy, ece = means[method, "accuracy"], means[method, "ece"]
            panel.set_title(f"{method}\naccuracy {accuracy:.2%}, ECE {ece:.3f}")
        seeds = f"mean of {len(data.seeds)} seeds" if len(data.seeds) > 1 else data.caption
        figure.suptitle(
            f"Reliability on {data.dataset}, with 95% binomial intervals ({seeds})\n"
            "Above the diagonal a method is underconfident"
        )
        return figure
