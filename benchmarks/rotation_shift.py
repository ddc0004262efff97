"""Whether confidence falls with accuracy as the rotation of the test images increases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, PositiveInt

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Headline,
    Metric,
    Resampling,
    Score,
    Task,
    classify,
    metrics,
    plotting,
)

from ._images import plot_shift, require_images, rotate, shift_scores


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 2000
    angles: Annotated[tuple[int, ...], Field(min_length=1)] = tuple(range(0, 181, 15))


class RotationShift(Benchmark):
    """Accuracy, NLL, ECE and entropy on test images rotated from 0° to 180°."""

    name = "rotation-shift"
    revision = 1
    display_order = 4
    headlines = (
        Headline("NLL at 60°", "nll", "angle=60", record=Metric("lower", (0, None), "log")),
    )
    profiles = ("extended",)
    config: Config

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_images(task, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        predictor, test = model.sample(self.config.draws), task.test[: self.config.images]
        labels, rows, scores = test.y.cpu(), [], []
        for angle in sorted(set(self.config.angles)):
            result = classify(predictor, rotate(test.x, angle))
            values = shift_scores(result, labels)
            rows.append({"angle": angle, **values})
            resampled = {"nll": Resampling(metrics.nll, (result.mean, labels))}
            scores += [
                Score(metric, value, {"angle": angle}, resampling=resampled.get(metric))
                for metric, value in values.items()
            ]
        return Evaluation(pd.DataFrame(rows), scores, result.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Accuracy falls as the images rotate. If a method detects the shift, its entropy rises,
        and its NLL and calibration error stay low.
        """
        figure = plot_shift(data, "angle", "rotation (degrees)")
        figure.suptitle(f"Rotated images of {data.dataset_name} ({data.caption})")
        return figure
