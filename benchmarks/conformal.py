"""Split conformal prediction: each method's set size and coverage, also under distribution shift.

The test rows are halved at random: one half sets the threshold, and the other is scored. The
validation rows cannot set it, since fits and searches have seen them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    Headline,
    InputError,
    Metric,
    PredictionBenchmark,
    Predictions,
    Probabilities,
    Regression,
    Score,
    Task,
    metrics,
    plotting,
)

from ._conformal import Array, adaptive, rows_needed, thresholded
from ._corruptions import corrupt_in_turn
from ._images import require_unit_range, rotate

Level = Annotated[float, Field(gt=0, lt=1)]
Index = NDArray[np.intp]
CLEAN, OUTER = "none", "outer"
SHIFTS = {
    CLEAN: "clean rows",
    "rotation": "rotated images",
    "corruption": "corrupted images",
    OUTER: "the outer quarter of rows",
}
_BY_CLASS = "level=0.9;sets=by-class"
AXES = {
    "coverage": "coverage",
    "set_size": "classes in a set",
    "width": "width of an interval",
    "worst_class_coverage": "coverage of the worst class",
}


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    levels: Annotated[tuple[Level, ...], Field(min_length=1)] = (0.8, 0.9, 0.95)
    halvings: Annotated[int, Field(gt=0, le=1000)] = 20
    """The number of random calibration splits to average over. All methods share them."""
    shift: Literal["rotation", "corruption"] = "rotation"
    """The shift applied to images. Corruptions are those of `corruption-shift`, at strength 3."""
    angle: int = 30
    """The rotation angle, in degrees."""


@dataclass(frozen=True)
class Answers:
    """One method's nonconformity scores on some rows."""

    true: Array
    """The scores of the true targets, [n]. In regression, the maximum over the outputs."""
    classes: Array | None = None
    """The scores of every class, [n, classes]."""
    scale: Array | None = None
    """In regression, an interval's half-width for a threshold of 1, [n]."""
    labels: Index | None = None
    """The true classes, if each class has a threshold of its own."""

    def limits(self, held: Index, level: float) -> Array:
        """The threshold that the `held` rows set, or one for each class."""
        if self.labels is None or self.classes is None:
            return np.array(metrics.conformal_threshold(self.true[held], level))
        scores, labels = self.true[held], self.labels[held]
        groups = (scores[labels == label] for label in range(self.classes.shape[1]))
        return np.array(
            [metrics.conformal_threshold(one, level) if len(one) else math.inf for one in groups]
        )

    def covered(self, limits: Array) -> NDArray[np.bool_]:
        return self.true <= (limits if self.labels is None else limits[self.labels])

    def sizes(self, limits: Array) -> Array:
        if self.classes is not None:
            return np.asarray((self.classes <= limits).sum(1), float)
        assert self.scale is not None
        return 2 * limits * self.scale


class Conformal(PredictionBenchmark):
    """Coverage and size of split-conformal sets or intervals, on clean data and under shift."""

    name = "conformal"
    revision = 1
    kind = None
    display_order = 10
    profiles = ("extended", "cifar", "text")
    metric_records = MappingProxyType(
        {
            "coverage": Metric("neither", (0, 1), "fraction", ".1%"),
            "worst_class_coverage": Metric("higher", (0, 1), "fraction", ".1%"),
            "set_size": Metric("lower", (0, None), format=".3f"),
            "width": Metric("lower", (0, None), "log"),
        }
    )
    headlines = (
        Headline("set size at 90%", "set_size", "level=0.9", optional=True),
        Headline("width at 90%", "width", "level=0.9", optional=True),
        Headline("worst class at 90%", "worst_class_coverage", "level=0.9", optional=True),
        Headline("worst class at 90%, by class", "worst_class_coverage", _BY_CLASS, optional=True),
        Headline("set size at 90%, by class", "set_size", _BY_CLASS, optional=True),
        Headline("coverage at 90% (*)", "coverage", "level=0.9;shift=*", optional=True),
    )
    config: Config

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        if len(task.test) < 8:
            raise InputError(f"{self.name} needs 8 test rows, and {task.name} has {len(task.test)}")
        if self.config.eval_datasets:
            raise InputError(f"{self.name} shifts the test rows itself, and takes no eval_datasets")
        if task.images and self.config.shift == "corruption":
            require_unit_range(task, self.name)
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        x, shift = task.test.x, self.config.shift
        if not task.images:
            return {"test": x}
        shifted = rotate(x, self.config.angle) if shift == "rotation" else corrupt_in_turn(x, 3)
        return {"test": x, shift: shifted}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        y = task.test.y.cpu()
        answers = {name: dict(_answers(result, y)) for name, result in predictions.results.items()}
        halves = list(_halves(len(y), self.config.halvings))
        rows: list[dict[str, Any]] = []
        for level in sorted(set(self.config.levels)):
            if (held := len(halves[0][0])) < rows_needed(level):
                predictions.warn(
                    f"{self.name} at level {level} needs {rows_needed(level)} rows to calibrate "
                    f"and has {held}, so its threshold is infinite and it covers everything"
                )
            elif few := _rare_classes(task, rows_needed(level)):
                predictions.warn(
                    f"{self.name} with sets=by-class needs {rows_needed(level)} rows of a class to "
                    f"calibrate at level {level}, and on average has fewer for {few} of the "
                    f"{task.classes} classes; such a class is in every set"
                )
            for sets, clean in answers["test"].items():
                limits = [clean.limits(held, level) for held, _ in halves]
                scored = [rest for _, rest in halves]
                cases = {CLEAN: (clean, scored)}
                if task.images:
                    cases[self.config.shift] = answers[self.config.shift][sets], scored
                elif not task.has_tokens:
                    cases[OUTER] = clean, _outer_quarters(task.test.x.cpu(), scored)
                for shift, case in cases.items():
                    place = {"level": level, "sets": sets, "shift": shift}
                    rows.append(place | _measure(*case, limits, y))
        scores = [
            Score(metric, float(row[metric]), _condition(row))
            for row in rows
            for metric in AXES
            if math.isfinite(row.get(metric, math.inf))
        ]
        return Evaluation(pd.DataFrame(rows), scores, predictions["test"].draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """At the level nearest 90%. On clean rows every method should lie on the dotted line, so
        they differ in the size of their sets or intervals: smaller is better. Under shift nothing
        is promised, and a method that notices it loses less coverage."""
        data = data.distinct()
        level = min(data.rows["level"], key=lambda level: abs(level - 0.9))
        rows = data.rows[data.rows["level"] == level].replace(math.inf, math.nan)
        shown = [metric for metric in AXES if metric in rows and rows[metric].notna().any()]
        shifts, kinds = list(dict.fromkeys(rows["shift"])), list(dict.fromkeys(rows["sets"]))
        size = 2.6 + 2.7 * len(shown), 0.9 + (0.9 + 0.3 * len(data.colors)) * len(shifts)
        figure = Figure(figsize=size)
        grid = figure.subplots(len(shifts), len(shown), squeeze=False, sharey=True)
        looks = dict(zip(kinds, (("o", None), ("o", "white"), ("s", "white")), strict=False))
        for (shift, metric), panel in zip(product(shifts, shown), grid.flat, strict=True):
            for place, (sets, (marker, face)) in enumerate(looks.items()):
                part = rows[(rows["shift"] == shift) & (rows["sets"] == sets)]
                down = 0.8 * ((place + 0.5) / len(looks) - 0.5)
                plotting.dots(panel, data, part, metric, down, marker=marker, mfc=face)
            if "coverage" in metric:
                panel.axvline(level, color="k", ls=":")
                panel.update_datalim([(level - 0.02, 0), (level + 0.02, 0)], updatey=False)
            panel.set(title=SHIFTS[shift], xlabel=AXES[metric])
        marks = [
            Line2D([], [], c="k", ls="", marker=marker, mfc=face, label=sets)
            for sets, (marker, face) in looks.items()
        ]
        figure.legend(handles=marks, loc="outside lower center", ncols=len(marks))
        figure.suptitle(
            f"Split conformal prediction at {level:.0%} on {data.dataset_name} ({data.caption})"
        )
        return figure


def _answers(result: Probabilities | Regression, y: Tensor) -> Iterator[tuple[str, Answers]]:
    if isinstance(result, Regression):
        std = result.total_std.clamp(min=1e-12)
        errors = ((y - result.mean).abs() / std).amax(1)
        yield "intervals", Answers(errors.numpy(), scale=std.mean(1).numpy())
        return
    probs, uniform = result.mean.numpy(), np.random.RandomState(1).uniform(size=len(y))
    for sets, scores in (
        ("thresholded", thresholded(probs)),
        ("adaptive", adaptive(probs, uniform)),
    ):
        yield sets, Answers(scores[np.arange(len(y)), y.numpy()], classes=scores)
    scores, labels = thresholded(probs), y.numpy()
    yield "by-class", Answers(scores[np.arange(len(y)), labels], classes=scores, labels=labels)


def _rare_classes(task: Task, needed: int) -> int:
    """The number of classes with fewer than `needed` rows in an average half of the test rows."""
    if not task.classes:
        return 0
    return int((task.test.y.bincount(minlength=task.classes) < 2 * needed).sum())


def _halves(rows: int, count: int) -> Iterator[tuple[Index, Index]]:
    random = np.random.RandomState(0)
    for order in (random.permutation(rows) for _ in range(count)):
        yield order[: rows // 2], order[rows // 2 :]


def _outer_quarters(x: Tensor, parts: list[Index]) -> list[Index]:
    """For each part, the quarter of rows whose standardised inputs lie farthest from the mean."""
    x = x.flatten(1).double()
    reach = ((x - x.mean(0)) / x.std(0).clamp(min=1e-12)).norm(dim=1).numpy()
    return [part[np.argsort(-reach[part], kind="stable")[: len(part) // 4]] for part in parts]


def _measure(
    answers: Answers, parts: list[Index], limits: list[Array], y: Tensor
) -> dict[str, Any]:
    pairs = list(zip(parts, limits, strict=True))
    covered = np.concatenate([answers.covered(limit)[part] for part, limit in pairs])
    size = float(np.mean([answers.sizes(limit)[part].mean() for part, limit in pairs]))
    if answers.classes is None:
        return {"coverage": covered.mean(), "width": size}
    by_class = pd.Series(covered).groupby(y.numpy()[np.concatenate(parts)]).mean()
    return {"coverage": covered.mean(), "set_size": size, "worst_class_coverage": by_class.min()}


def _condition(row: Mapping[str, Any]) -> dict[str, str | float]:
    """A score's condition, without the default values (thresholded sets, intervals, no shift)."""
    plain = ("thresholded", "intervals", CLEAN)
    return {name: row[name] for name in ("level", "sets", "shift") if row[name] not in plain}
