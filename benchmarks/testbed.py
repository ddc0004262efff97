"""The distance from predictions to a known truth, after Osband et al.'s Neural Testbed (2022)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import comb
from types import MappingProxyType
from typing import Annotated

import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from pydantic import Field

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Headline,
    InputError,
    Metric,
    Profile,
    Score,
    Task,
    plotting,
)

from ._dyadic import joint_losses, log_probabilities, pairs

_MOST_COUNTS, _FLOOR = 20_000, "true-prior"
_AXES = {"kl": "KL to the truth", "joint_kl": "joint KL to the truth"}


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    size: Annotated[int, Field(gt=0, le=1000)] = 10
    """The number of inputs in each batch of the joint prediction, τ."""


class Testbed(Benchmark):
    """The KL from the true class probabilities, for one input and for a batch of ten."""

    name = "testbed"
    revision = 1
    profiles = ("decisions",)
    # Not on the log scale: problems differ so widely that their geometric mean is far off.
    metric_records = MappingProxyType(dict.fromkeys(_AXES, Metric("lower", (0, None), "linear")))
    headlines = (Headline("KL", "kl"), Headline("joint KL", "joint_kl", against_cost=True))
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=("testbed-problems",), draws=200)

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        if task.truth is None:
            raise InputError(f"testbed needs the true probabilities, which {task.name} lacks")
        if comb(self.config.size + 2 * task.truth.shape[1] - 1, self.config.size) > _MOST_COUNTS:
            raise InputError("testbed cannot sum over so many labellings; lower testbed.size")
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        assert task.truth is not None
        predictor, paired = model.sample(self.config.draws), pairs(len(task.test))
        log_probs = torch.cat([log_probabilities(predictor, x) for x in task.test.x.split(256)], 1)
        truth = task.truth.cpu().double().log_softmax(-1)[paired].flatten(1)
        entropy, values = -(truth.exp() * truth).sum(1) / 2, {}
        sizes = {"kl": 1} | ({"joint_kl": self.config.size} if model.method.has_joint_draws else {})
        for name, size in sizes.items():
            losses = joint_losses(log_probs[:, paired].flatten(2), truth.exp() / 2, size)
            values[name] = max(float((losses - size * entropy).mean()), 0.0)
        problem = {"dimensions": task.test.x[0].numel(), "rows": model.method.problem.rows}
        rows = pd.DataFrame([problem | values], columns=[*problem, *_AXES])
        return Evaluation(rows, [Score(*item) for item in values.items()], len(log_probs))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The mean distance from the truth over problems and seeds. Lower is better, and on average
        no method can beat the sampler that knows the prior. The joint KL shows what the draws
        know of their own errors."""
        dimensions = sorted(set(data.rows["dimensions"]))
        data = data.distinct()
        others = {method: color for method, color in data.colors.items() if method != _FLOOR}
        shown = replace(data, colors=others or data.colors)
        figure, groups = plotting.grid(shown, 2, len(dimensions))
        for group, panels in groups:
            for panel, (metric, count) in zip(panels, product(_AXES, dimensions), strict=True):
                rows = data.rows[data.rows["dimensions"] == count].dropna(subset=metric)
                floor = rows[rows["method"] == _FLOOR].groupby("rows")[metric].mean()
                panel.plot(floor, "k:", lw=1.5, zorder=3)
                own = rows[rows["method"].isin(group.colors)]
                plotting.lines(panel, group, own, "rows", metric, errorbar=None)
                panel.set(xscale="log", xlabel="training rows", ylabel=_AXES[metric])
                panel.set(title=f"{count} dimensions", yscale="log" if len(rows) else "linear")
                panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                for axis in (panel.xaxis, panel.yaxis):
                    axis.set_major_formatter("{x:g}")
                    axis.set_minor_formatter("")
        floor_style = {data.name(_FLOOR): ":"} if _FLOOR in data.colors and others else {}
        plotting.legend(figure, shown, floor_style)
        figure.suptitle("Problems with a known truth, mean over problems and seeds")
        return figure
