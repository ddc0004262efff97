"""How well each method's uncertainty separates unfamiliar images from the test set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import PositiveInt
from sklearn.metrics import roc_curve

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Profile,
    Score,
    Task,
    classify,
    metrics,
    plotting,
)

from ._images import require_eval_datasets

SCORES = ("entropy", "mutual_information")
FALSE_POSITIVE_RATES = np.logspace(-3, 0, 61)


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 10_000
    """The first so many of each data set."""


class OODDetection(Benchmark):
    """AUROC, AUPR and FPR95 on unfamiliar images, by entropy and by mutual information."""

    name = "ood-detection"
    profiles = ("extended",)
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        downloaded = ("fashion-mnist",) if profile.budget == "full" else ()
        return Config(datasets=(profile.digits,), eval_datasets=(profile.letters, *downloaded))

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_eval_datasets(self)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        predictor, count = model.sample(self.config.draws), self.config.images
        familiar = classify(predictor, task.test.x[:count])
        curves, scores = [], []
        for name, other in others.items():
            novel = classify(predictor, other.test.x[:count])
            for score in SCORES:
                pair = getattr(familiar, score).numpy(), getattr(novel, score).numpy()
                scores += [
                    Score(metric.__name__, metric(*pair), {"score": score}, name)
                    for metric in (metrics.auroc, metrics.aupr, metrics.fpr95)
                ]
                is_novel = np.repeat([False, True], [len(values) for values in pair])
                fpr, tpr, _ = roc_curve(is_novel, np.concatenate(pair))
                curve = {
                    "fpr": FALSE_POSITIVE_RATES,
                    "tpr": np.interp(FALSE_POSITIVE_RATES, fpr, tpr),
                }
                curves.append(pd.DataFrame({"eval_dataset": name, "score": score, **curve}))
        return Evaluation(pd.concat(curves), scores, familiar.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        names = sorted(set(data.rows["eval_dataset"]))
        figure = Figure(figsize=(10, 0.5 + 3.3 * len(names)))
        panels = figure.subplots(len(names), len(SCORES), squeeze=False).flat
        groups = data.rows.groupby(["eval_dataset", "score"])
        for panel, ((name, score), rows) in zip(panels, groups, strict=True):
            plotting.lines(panel, data, rows, "fpr", "tpr")
            panel.plot(FALSE_POSITIVE_RATES, FALSE_POSITIVE_RATES, "k:")
            panel.set(title=f"{name}, by {str(score).replace('_', ' ')}", xscale="log")
            panel.set(xlabel="share of test images flagged", xlim=(1e-3, 1))
            panel.set(ylabel="share of unfamiliar images flagged", ylim=(0, 1.02))
        plotting.legend(figure, data, {"chance": ":"})
        figure.suptitle(f"Detection after training on {data.dataset} ({data.caption})")
        return figure
