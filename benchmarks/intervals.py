"""How well a regression's central intervals cover the test targets, and how wide they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    Headline,
    Metric,
    PredictionBenchmark,
    Predictions,
    Profile,
    Resampling,
    Score,
    Task,
    metrics,
    plotting,
)

from ._regression import default_dataset

AXES = {"interval_score": "interval score", "coverage": "coverage", "width": "mean width"}


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """The nominal coverage of the intervals."""


class Intervals(PredictionBenchmark):
    """Coverage, width and interval score of central intervals; what `score --level` runs."""

    name = "intervals"
    revision = 1
    asked_by = "level"
    kind = "regression"
    draws_seed = "regression"
    display_order = 9.5
    profiles: ClassVar[tuple[str, ...]] = ()
    metric_records = MappingProxyType(
        {
            "coverage": Metric("neither", (0, 1), "fraction", ".1%"),
            "width": Metric("lower", (0, None), "log"),
            "interval_score": Metric("lower", (0, None), "log"),
        }
    )
    headlines = (
        Headline("interval score at *", "interval_score", "level=*", optional=True),
        Headline("coverage at *", "coverage", "level=*", optional=True),
        Headline(
            "width at *",
            "width",
            "level=*",
            record=Metric("neither", (0, None), "log"),
            optional=True,
            note="A narrower interval is better only at the same coverage.",
        ),
    )
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=(default_dataset(profile),))

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return {"test": task.test.x}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        prediction, level, y = predictions["test"], self.config.level, task.test.y.cpu().numpy()
        low, high = prediction.quantiles([(1 - level) / 2, (1 + level) / 2]).numpy()
        hows = {
            "coverage": Resampling(np.mean, ((low <= y) & (y <= high),)),
            "width": Resampling(np.mean, (high - low,)),
            "interval_score": Resampling(
                partial(metrics.interval_score, level=level), (low, high, y)
            ),
        }
        values = {name: float(how.function(*how.arrays)) for name, how in hows.items()}
        scores = [
            Score(name, values[name], {"level": level}, resampling=hows[name]) for name in hows
        ]
        return Evaluation(pd.DataFrame([{"level": level, **values}]), scores, prediction.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Each dot is a method's mean. A lower interval score is better, and the coverage should
        lie on the dashed line."""
        figure = Figure(figsize=(9, 1.3 + 0.25 * len(data.colors)))
        panels = figure.subplots(1, len(AXES), sharey=True)
        for (metric, label), panel in zip(AXES.items(), panels, strict=True):
            panel.set_xlabel(label)
            plotting.dots(panel, data, data.rows, metric)
        level = data.rows["level"].iloc[0]
        panels[1].axvline(level, color="k", ls="--", lw=0.9)
        figure.suptitle(f"Central {100 * level:g}% intervals")
        return figure
