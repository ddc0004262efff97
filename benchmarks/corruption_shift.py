"""Whether confidence falls with accuracy as the corruption of the test images increases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import pandas as pd
from matplotlib.figure import Figure
from pydantic import PositiveInt

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Headline,
    Metric,
    Score,
    Task,
    classify,
    plotting,
)

from ._corruptions import STRENGTHS, corrupt
from ._images import SHIFT_AXES, plot_shift, require_images, require_unit_range, shift_scores


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 1000


class CorruptionShift(Benchmark):
    """Accuracy, NLL, ECE and entropy under six corruptions at five strengths."""

    name = "corruption-shift"
    revision = 1
    display_order = 4.5
    headlines = (
        Headline("corrupted accuracy", "accuracy", "strength=3"),
        Headline("corrupted NLL", "nll", "strength=3", record=Metric("lower", (0, None), "log")),
    )
    profiles = ("cifar",)
    further_figures = MappingProxyType({"kinds": True})
    config: Config

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_images(task, self.name)
        require_unit_range(task, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        predictor, test = model.sample(self.config.draws), task.test[: self.config.images]
        clean, rows = classify(predictor, test.x), []
        for corruption, amounts in STRENGTHS.items():
            for strength in range(len(amounts) + 1):
                result = clean
                if strength:
                    result = classify(predictor, corrupt(test.x, corruption, strength))
                place = {"corruption": corruption, "strength": strength}
                rows.append(place | shift_scores(result, test.y.cpu()))
        table = pd.DataFrame(rows)
        means = table.groupby("strength")[list(SHIFT_AXES)].mean()
        scores = [
            Score(metric, value, {"strength": strength})
            for metric in SHIFT_AXES
            for strength, value in enumerate(means[metric])
        ]
        return Evaluation(table, scores, clean.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The mean over the corruptions, from clean images at strength 0. A method that notices
        the shift has rising entropy, and its NLL and calibration error stay low."""
        key = [name for name in ("method", "seed", "split", "strength") if name in data.rows]
        means = data.rows.groupby(key, as_index=False)[list(SHIFT_AXES)].mean()
        figure = plot_shift(replace(data, rows=means), "strength", "strength of the corruption")
        figure.suptitle(f"Corrupted images of {data.dataset_name} ({data.caption})")
        return figure

    @classmethod
    def plot_kinds(cls, data: plotting.PlotData) -> Figure:
        """The NLL under each kind of corruption."""
        figure, groups = plotting.grid(data := data.distinct(), 1, len(STRENGTHS), (2.6, 2.9))
        for group, panels in groups:
            for kind, panel in zip(STRENGTHS, panels, strict=True):
                rows = group.rows[group.rows["corruption"] == kind]
                plotting.lines(panel, group, rows, "strength", "nll")
                panel.set(title=kind, ylabel=SHIFT_AXES["nll"])
        plotting.legend(figure, data)
        figure.suptitle(f"Each corruption of {data.dataset_name} ({data.caption})")
        return figure
