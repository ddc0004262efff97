"""How well each method's uncertainty separates OOD inputs from the test set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import PositiveInt
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    PredictionBenchmark,
    Predictions,
    Profile,
    Task,
    metrics,
    plotting,
)

from ._detection import (
    HEADLINES,
    IN_DISTRIBUTION,
    SCORES,
    detection_score,
    first_inputs,
    require_eval_datasets,
    uncertainties,
)
from ._ranking import plot_ranking, ranking_height

FALSE_POSITIVE_RATES = np.logspace(-3, 0, 61)


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 10_000
    """The number of inputs to score, from the start of each data set."""


class OODDetection(PredictionBenchmark):
    """AUROC, AUPR and FPR95 on OOD inputs, by every score that a method has."""

    name = "ood-detection"
    revision = 1
    asked_by = "ood"
    draws_seed = name
    display_order = 3
    headlines = HEADLINES
    kind = None
    profiles = ("extended", "cifar", "text")
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        downloaded = ("fashion-mnist",) if profile.dataset == "mnist" else ()
        return Config(datasets=(profile.dataset,), eval_datasets=(profile.ood_dataset, *downloaded))

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_eval_datasets(self)
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return first_inputs(task, others, self.config.images)

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        values, curves, scores = uncertainties(predictions), [], []
        for name in others:
            for score in [score for score in values[IN_DISTRIBUTION] if score in values[name]]:
                pair = values[IN_DISTRIBUTION][score], values[name][score]
                scores += [
                    detection_score(metric, *pair, score, name)
                    for metric in (metrics.auroc, metrics.aupr, metrics.fpr95)
                ]
                flagged = np.interp(FALSE_POSITIVE_RATES, *metrics.roc(*pair))
                curve = {"fpr": FALSE_POSITIVE_RATES, "tpr": flagged}
                curves.append(pd.DataFrame({"eval_dataset": name, "score": score, **curve}))
        return Evaluation(pd.concat(curves), scores, predictions[IN_DISTRIBUTION].draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The dots give each score's AUROC. With few methods, curves show how many OOD inputs a
        threshold catches, against how many test inputs it flags: nearer the top left is better."""
        names = sorted(set(data.rows["eval_dataset"]))
        shared = data.metrics.groupby("condition")["method"].nunique() >= min(len(data.colors), 2)
        curves = [] if data.is_crowded else [s for s in SCORES if shared.get(f"score={s}")]
        height = max(3.3, 1 + ranking_height(data))
        if curves:
            figure = Figure(figsize=(7.5 + 3.4 * len(curves), 0.7 + height * len(names)))
            grid = figure.subplots(len(names), len(curves) + 1, squeeze=False)
            plotting.legend(figure, data, {"chance": ":"})
        else:
            figure = Figure(figsize=(3 + 3.8 * len(names), 0.7 + height))
            grid = figure.subplots(1, len(names), squeeze=False, sharey=True).T
        for name, (*panels, ranking) in zip(names, grid, strict=True):
            for score, panel in zip(curves, panels, strict=True):
                _plot_curves(panel, data, name, score)
            marks = plot_ranking(ranking, data, data.metrics[data.metrics["eval_dataset"] == name])
            ranking.set_title(data.name(name))
        columns = min(len(marks), 5, int(figure.get_figwidth() / 2))
        figure.legend(handles=marks, loc="outside lower center", ncols=columns)
        figure.suptitle(f"OOD detection after training on {data.dataset_name} ({data.caption})")
        return figure


def _plot_curves(panel: Axes, data: plotting.PlotData, name: str, score: str) -> None:
    scored = data.metrics.loc[data.metrics["condition"] == f"score={score}", "method"]
    rows = data.rows[(data.rows[["eval_dataset", "score"]] == [name, score]).all(axis=1)]
    plotting.lines(panel, data, rows[rows["method"].isin(scored)], "fpr", "tpr")
    panel.plot(FALSE_POSITIVE_RATES, FALSE_POSITIVE_RATES, "k:")
    panel.set(title=f"{data.name(name)}, by {score.replace('_', ' ')}", xscale="log")
    panel.set(xlabel="share of test inputs flagged", xlim=(1e-3, 1))
    panel.set(ylabel="share of OOD inputs flagged", ylim=(0, 1.02))
