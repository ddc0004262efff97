"""Errors and predictive intervals on a regression set's test rows, split by split."""

from collections.abc import Mapping
from typing import ClassVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    Headline,
    PredictionBenchmark,
    Predictions,
    Profile,
    Resampling,
    Score,
    Task,
    metrics,
    plotting,
)

from ._chosen import as_cell
from ._regression import default_dataset, measures

AXES = {"rmse": "RMSE", "nll": "NLL (nats)", "crps": "CRPS", "coverage95": "95% coverage"}


class RegressionScores(PredictionBenchmark):
    """RMSE, NLL, CRPS and coverage on the test rows; what `--data` runs for regression."""

    name = "regression"
    revision = 1
    asked_by = "data"
    draws_seed = name
    display_order = 9
    headlines = (
        Headline("RMSE", "rmse"),
        Headline("NLL", "nll", against_cost=True),
        Headline("CRPS", "crps"),
        Headline("95% coverage", "coverage95"),
    )
    kind = "regression"
    profiles: ClassVar[tuple[str, ...]] = ()
    one_figure = True
    config: BenchmarkConfig

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        return BenchmarkConfig(datasets=(default_dataset(profile),))

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return {"test": task.test.x}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        prediction, y = predictions["test"], task.test.y.cpu()
        hows = {"rmse": Resampling(metrics.rmse, (prediction.mean, y)), **measures(prediction, y)}
        values = {name: float(how.function(*how.arrays)) for name, how in hows.items()}
        scores = [Score(name, values[name], resampling=how) for name, how in hows.items()]
        rows = pd.DataFrame([{**values, "chosen": as_cell(predictions.chosen)}])
        return Evaluation(rows, scores, prediction.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Each dot is a method's mean, with two standard errors on either side. Further left is
        better, except for coverage, which should lie on the dashed line."""
        names = sorted(set(data.metrics["dataset"]))
        figure = Figure(figsize=(11, 0.8 + (0.9 + 0.19 * len(data.colors)) * len(names)))
        grid = figure.subplots(len(names), len(AXES), squeeze=False, sharey=True)
        for name, panels in zip(names, grid, strict=True):
            for (metric, label), panel in zip(AXES.items(), panels, strict=True):
                panel.set(title=name, xlabel=label)
                panel.margins(x=0.08)
                _plot_panel(panel, data, name, metric)
        grid[0, 0].set_yticks(range(len(data.colors)), map(data.name, data.colors))
        grid[0, 0].set_ylim(len(data.colors) - 0.4, -0.6)
        title = f"Mean ± 2 standard errors over {data.repeats}" if data.repeats else data.caption
        figure.suptitle(title)
        if _published(data)["method"].isin(data.colors).any():
            cross = Line2D([], [], c="k", ls="", marker="x", label="published result")
            figure.legend(handles=[cross], loc="outside lower center")
        return figure


def _published(data: plotting.PlotData) -> pd.DataFrame:
    return data.tables.get("published", pd.DataFrame(columns=["dataset", "method"]))


def _plot_panel(panel: Axes, data: plotting.PlotData, dataset: str, metric: str) -> None:
    rows = data.metrics[(data.metrics["dataset"] == dataset) & (data.metrics["metric"] == metric)]
    published = _published(data)
    for place, method in enumerate(data.colors):
        unit = "split" if rows["split"].nunique() > 1 else "seed"
        values = rows[rows["method"] == method].groupby(unit)["value"].mean()
        error = 2 * values.std() / len(values) ** 0.5 if len(values) > 1 else 0
        panel.errorbar(values.mean(), place, xerr=error, **data.mark(method))
        theirs = published[(published["dataset"] == dataset) & (published["method"] == method)]
        if metric in theirs:
            panel.plot(theirs[metric], [place] * len(theirs), "kx", ms=6)
    if metric == "coverage95":
        panel.axvline(0.95, color="k", ls="--", lw=0.9)
