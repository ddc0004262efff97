"""The quality of a method's joint predictions over several inputs, which marginal scores miss."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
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
    UncertaintyMethod,
    plotting,
)

from ._dyadic import joint_losses, log_probabilities, pairs, require_joint_draws
from ._paper import averaged

_PREDICTIONS = 12_800  # (draw, row) pairs held at once


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 10_000
    size: Annotated[int, Field(gt=0, le=1000)] = 10
    """The number of inputs in a batch, τ."""


class Joint(Benchmark):
    """The joint NLL of ten inputs that are drawn from a pair of test rows."""

    name = "joint"
    revision = 1
    asked_by = "data"
    display_order = 1.7
    metric_records = MappingProxyType({"joint_nll": Metric("lower", (0, None), "log")})
    headlines = (Headline("joint NLL", "joint_nll"),)
    config: Config

    def check_method(self, method: type[UncertaintyMethod]) -> None:
        require_joint_draws(method)

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        predictor, test = model.sample(self.config.draws), task.test[: self.config.images]
        block, parts = min(max(_PREDICTIONS // self.config.draws, 16), 512), []
        for x, y in zip(test.x.split(block), test.y.split(block), strict=True):
            parts.append(log_probabilities(predictor, x).take_along_dim(y.cpu()[None, :, None], 2))
        of_labels = torch.cat(parts, 1)[..., 0][:, pairs(len(test))]
        halves = torch.full_like(of_labels[0], 0.5)
        losses = joint_losses(of_labels, halves, self.config.size).numpy()
        alone = self.config.size * float(joint_losses(of_labels, halves, 1).mean())
        score = Score("joint_nll", float(losses.mean()), resampling=Resampling(np.mean, (losses,)))
        table = pd.DataFrame({"joint_nll": [score.value], "independent_nll": [alone]})
        return Evaluation(table, [score], len(of_labels))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Each line runs from the NLL of a batch with its inputs predicted independently to the
        joint NLL, which the marker shows. A long line means that the draws capture dependence
        between the labels. A single network has no such dependence, and so no line.
        """
        data = data.distinct()
        means = data.rows.groupby("method")[["independent_nll", "joint_nll"]].mean()
        methods = [method for method in data.colors if method in means.index]
        figure = Figure(figsize=(7, 1.7 + 0.3 * len(methods)))
        panel = figure.subplots()
        for place, method in enumerate(methods):
            alone, joint = means["independent_nll"][method], means["joint_nll"][method]
            panel.plot([alone, joint], [place] * 2, color=data.colors[method], marker="|", lw=1.5)
            panel.plot(joint, place, **data.mark(method))
        panel.set_yticks(range(len(methods)), map(data.name, methods))
        panel.set(xlabel="NLL of a batch (nats)", xlim=(0, None), ylim=(len(methods) - 0.5, -0.5))
        kinds = {"joint": "o", "independent": "|"}
        marks = [Line2D([], [], c="k", ls="", marker=m, label=kind) for kind, m in kinds.items()]
        figure.legend(handles=marks, loc="outside lower center", ncols=len(marks))
        figure.suptitle(f"Joint and independent NLL on {data.dataset_name}, {averaged(data)}")
        return figure
