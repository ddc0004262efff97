"""How fast a method learns when its uncertainty chooses what to label (Gal et al., 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pydantic import Field, PositiveInt
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    Headline,
    InputError,
    Metric,
    Predictor,
    Profile,
    Round,
    Rows,
    Score,
    SequentialBenchmark,
    Task,
    UncertaintyMethod,
    Unsupported,
    classify,
    metrics,
    plotting,
)

from ._paper import averaged

Acquisition = Literal["random", "entropy", "bald"]
_NAMES = {"random": "random", "entropy": "entropy", "bald": "BALD"}
_TARGETS = (0.9, 0.95)
_RESERVED = 0.1  # the share of the training rows reserved for the initial labelled set


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    acquisitions: Annotated[tuple[Acquisition, ...], Field(min_length=1)] = (
        "random",
        "entropy",
        "bald",
    )
    start: Annotated[int, Field(ge=2)] = 20
    step: PositiveInt = 40
    """The number of labels that each round adds."""
    labels: PositiveInt = 300
    """The number of labels in the last round, unless the data run out earlier."""
    pool: PositiveInt = 2000
    """The number of unlabelled rows that each round draws at random as candidates."""
    images: PositiveInt = 2000

    def __post_init__(self) -> None:
        if self.labels < self.start + self.step or self.pool < self.step:
            raise ValueError("labels must be at least start + step, and pool at least step")


class ActiveLearning(SequentialBenchmark):
    """Accuracy as labels are added at random, by entropy or by BALD, with a refit each round."""

    name = "active-learning"
    revision = 1
    profiles = ("decisions",)
    display_order = 20
    metric_records = MappingProxyType(
        {
            "area": Metric("higher", (0, 1), "fraction", ".2%"),
            "labels_needed": Metric("lower", (0, None), "log", ".0f"),
        }
    )
    headlines = (
        *(
            Headline(f"area, {v}", "area", f"acquisition={k}", optional=True)
            for k, v in _NAMES.items()
        ),
        *(
            Headline(
                f"labels to {target:.0%}, BALD",
                "labels_needed",
                f"acquisition=bald;accuracy={target}",
                optional=True,
                note="A curve that never reaches an accuracy counts as needing one round more.",
            )
            for target in _TARGETS
        ),
    )
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=(profile.dataset,), draws=20)

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        if self._most_labels(task) < self.config.start + self.config.step:
            raise InputError(
                f"active-learning needs more than the {len(task.train)} training rows of "
                f"{task.name}; lower active-learning.start and active-learning.step"
            )
        return {}

    def check_method(self, method: type[UncertaintyMethod]) -> None:
        if self.config.acquisitions == ("bald",) and not method.stochastic:
            raise Unsupported("BALD needs draws that disagree, and it is a single network")

    def rounds(self, task: Task, method: type[UncertaintyMethod]) -> Mapping[str, Sequence[Config]]:
        """BALD is omitted for a deterministic method, whose mutual information is zero."""
        config = self.config
        counts = range(config.start, self._most_labels(task) + 1, config.step)
        return {
            name: [
                replace(config, acquisitions=(name,), labels=count + config.step)
                for count in counts
            ]
            for name in config.acquisitions
            if name != "bald" or method.stochastic
        }

    def run_round(self, given: Round) -> Mapping[str, Tensor]:
        """Fit the labelled rows, score the fit, and choose the rows for the next round."""
        train, config = given.task.train, self.config
        random = np.random.RandomState(given.seed % 2**32)
        order = torch.tensor(random.permutation(len(train)), device="cpu")
        reserved, pool = order.tensor_split([self._reserved(given.task)])
        labelled = given.previous.get("next", reserved[balanced(train.y[reserved], config.start)])
        model = given.fit(train[labelled])
        predictor, test = model.sample(config.draws), given.task.test[: config.images]
        result = classify(predictor, test.to(model.device).x)

        pool = pool[~torch.isin(pool, labelled)]
        shuffle = np.random.RandomState([given.seed % 2**32, len(labelled)]).permutation(len(pool))
        offered = pool[torch.tensor(shuffle[: config.pool], device="cpu")]
        if len(offered) and (acquisition := config.acquisitions[0]) != "random":
            offered = offered[
                ranked(predictor, Rows(train.x[offered]).to(model.device).x, acquisition)
            ]
        facts = metrics.accuracy(result.mean, test.y), len(labelled), result.draws
        return {
            "next": torch.cat([labelled, offered[: config.step]]),
            **dict(zip(("accuracy", "labels", "draws"), map(torch.tensor, facts), strict=True)),
        }

    def summarize(
        self, results: Mapping[str, Sequence[Mapping[str, Tensor]]], task: Task
    ) -> Evaluation:
        rows, scores, draws = [], [], 1
        for name, rounds in results.items():
            labels = [int(one["labels"]) for one in rounds]
            curve = [round(float(one["accuracy"]), 7) for one in rounds]
            draws = int(rounds[0]["draws"])
            for count, accuracy in zip(labels, curve, strict=True):
                rows.append({"acquisition": name, "labels": count, "accuracy": accuracy})
                scores.append(Score("accuracy", accuracy, {"acquisition": name, "labels": count}))
            area = float(np.average(np.add(curve[:-1], curve[1:]) / 2, weights=np.diff(labels)))
            scores.append(Score("area", area, {"acquisition": name}))
            for target in _TARGETS:
                needed = labels_needed(labels, curve, target)
                scores.append(
                    Score("labels_needed", needed, {"acquisition": name, "accuracy": target})
                )
        return Evaluation(pd.DataFrame(rows), scores, draws)

    def _reserved(self, task: Task) -> int:
        return max(self.config.start, int(_RESERVED * len(task.train)))

    def _most_labels(self, task: Task) -> int:
        return min(self.config.labels, self.config.start + len(task.train) - self._reserved(task))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Test accuracy as labels are added. A method's uncertainty is useful if entropy and BALD,
        which is the draws' disagreement, rise above random choice. Each round fits with a
        method's `quick` defaults, whatever the profile."""
        figure, panels = plotting.panels(data, sharex=True, sharey=True)
        styles = dict(zip(_NAMES, (":", "--", "-"), strict=True))
        for method, panel in panels.items():
            own = data.rows[data.rows["method"] == method]
            for name, rows in own.groupby("acquisition"):
                style = {"marker": "", "ls": styles[str(name)], "errorbar": None}
                plotting.lines(panel, data, rows, "labels", "accuracy", **style)
            panel.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
            panel.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        shown = {_NAMES[n]: ls for n, ls in styles.items() if n in set(data.rows["acquisition"])}
        plotting.legend(figure, replace(data, colors={}), shown)
        figure.suptitle(f"Active learning on {data.dataset_name}, {averaged(data)}")
        return figure


def balanced(labels: Tensor, count: int) -> Tensor:
    """The indices of `count` class-balanced rows, taken from each class in turn."""
    turns = pd.Series(labels.numpy()).groupby(labels.numpy()).cumcount().to_numpy()
    return torch.tensor(turns.argsort(kind="stable")[:count], device="cpu")


def ranked(predictor: Predictor, x: Tensor, acquisition: Acquisition) -> Tensor:
    """The indices of `x`, from the most to the least uncertain. No labels are used."""
    result = classify(predictor, x)
    values = result.mutual_information if acquisition == "bald" else result.entropy
    return values.argsort(descending=True, stable=True)


def labels_needed(labels: Sequence[int], curve: Sequence[float], target: float) -> float:
    """The label count at which the curve first reaches `target`, or one round past its end."""
    place = next((place for place, value in enumerate(curve) if value >= target), None)
    if place is None:
        return 2 * labels[-1] - labels[-2]
    around = slice(max(place - 1, 0), place + 1)
    return float(np.interp(target, curve[around], labels[around]))
