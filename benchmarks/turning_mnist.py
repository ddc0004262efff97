"""Figure 3 of the paper: class probabilities as a digit turns away from upright."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from string import ascii_lowercase
from types import MappingProxyType
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import Field

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Claim,
    Evaluation,
    FittedMethod,
    Headline,
    Score,
    Task,
    classify,
    plotting,
)

from ._images import require_images, rotate
from ._paper import HYPERNET, Methods, PaperRun, Tables

FAR = 50  # degrees
NUMERALS = 4  # as many as fit side by side at one angle
INCHES_PER_ANGLE = 0.3  # the least room for those numerals


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    angles: Annotated[tuple[int, ...], Field(min_length=1)] = tuple(range(-90, 91, 10))
    """The rotation angles, in degrees counter-clockwise."""


class TurningMNIST(Benchmark):
    """Each class's probability, and its spread over draws, as a 3 turns (Figure 3)."""

    name = "turning-mnist"
    revision = 1
    display_order = 10
    profiles = ("quick", "paper", "extended")
    headlines = ()
    also_gated = (Headline("entropy", "mean_entropy"),)
    further_figures = MappingProxyType({"figure-3": True})
    opening_figures = MappingProxyType({"figure-3": 3})
    config: Config

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_images(task, self.name)
        images = (
            self._turned(Task(test=task.test.to("cpu"), showcase=task.showcase)).mean(1).numpy()
        )
        axes = [self._angles(), range(images.shape[1]), range(images.shape[2])]
        index = pd.MultiIndex.from_product(axes, names=["angle", "row", "column"])
        pixels = pd.DataFrame({"value": images.ravel().clip(0, 1).round(2) + 0.0}, index)
        return {"images": pixels.reset_index()}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        result = classify(model.sample(self.config.draws), self._turned(task))
        classes = result.mean.shape[1]
        index = pd.MultiIndex.from_product(
            [self._angles(), range(classes)], names=["angle", "class"]
        )
        columns = {
            "mean": result.mean.numpy().ravel(),
            "variance": result.variance.numpy().ravel(),
            "entropy": result.entropy.numpy().repeat(classes),
        }
        scores = [
            Score("mean_entropy", float(result.entropy.mean())),
            Score("mutual_information", float(result.mutual_information.mean())),
        ]
        return Evaluation(pd.DataFrame(columns, index).reset_index(), scores, result.draws)

    def _angles(self) -> list[int]:
        return sorted(set(self.config.angles))

    def _turned(self, task: Task) -> torch.Tensor:
        return torch.stack([rotate(task.test.x[task.showcase], a) for a in self._angles()])

    @classmethod
    def claims(cls, tables: Tables, methods: Methods) -> Iterator[Claim]:
        if not (run := PaperRun(tables, methods)):
            return

        def far_turned(method: str, column: str) -> "pd.Series[float]":
            if (rows := tables.get(cls.name)) is None or rows.empty:
                return pd.Series(dtype=float)
            at = (rows["dataset"] == "mnist") & (rows["method"] == method)
            return rows[at & (rows["angle"].abs() >= FAR)].groupby("seed")[column].mean()

        for column, quality in (("entropy", "low confidence"), ("variance", "high variance")):
            for label, recipe in run.recipes():
                yield Claim(
                    f"{quality} on the rotated 3, comparable to MNF{recipe}",
                    f"{column} from {FAR}° on / MNF's (our rule)",
                    0.5,
                    far_turned(label, column),
                    far_turned("mnf", column),
                    ratio=True,
                )

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """One test digit is rotated further and further. Once it no longer looks like its class, a
        method should lose confidence and its draws should disagree."""
        import seaborn as sns

        angles, count = _angles_that_fit(data), len(data.colors)
        rows, images = (t[t["angle"].isin(angles)] for t in (data.rows, data.tables["images"]))
        figure = Figure(figsize=(10.5, 1.6 + 1.25 * count))
        strip, *panels = figure.subplots(count + 1, sharex=True, height_ratios=[0.55] + [1] * count)
        for place, (_, pixels) in enumerate(images.groupby("angle")):
            image = pixels.pivot(index="row", columns="column", values="value")
            extent = (place - 0.46, place + 0.46, 0, 1)
            strip.imshow(image, cmap="gray_r", vmin=0, vmax=1, extent=extent, aspect="auto")
        strip.set_axis_off()

        colors = sns.color_palette("dark", data.rows["class"].nunique())
        for panel, method in zip(panels, data.colors, strict=True):
            # Pooling seeds would show an ensemble of them, less sure than any one fit.
            own = rows[rows["method"] == method]
            _plot_classes(panel, own[own["seed"] == own["seed"].min()], colors)
            plain = data.highlighted and method not in data.highlighted
            panel.set_title(data.name(method), loc="left", weight="normal" if plain else "bold")
            if method in data.highlighted:
                panel.spines[:].set(color=data.colors[method], linewidth=2.5)
            panel.set(ylabel="probability", ylim=(-0.1, 1.1), yticks=[0, 0.5, 1])
        panels[-1].set_xticks(range(len(angles)), [f"{angle}°" for angle in angles])
        panels[-1].set(xlabel="rotation, counter-clockwise", xlim=(-0.5, len(angles) - 0.5))
        seeds = f"the first of {data.repeats}" if data.repeats else data.caption
        figure.suptitle(
            f"Class probabilities on {data.dataset_name}: mean ± standard deviation over draws\n"
            f"Numerals mark up to {NUMERALS} classes above 5% ({seeds})"
        )
        return figure

    @classmethod
    def plot_figure_3(cls, data: plotting.PlotData) -> Figure | None:
        """The paper's Figure 3: BbB, MNF and the hypernetwork on a rotated digit."""
        data = data.only(("bbb", "mnf", HYPERNET))
        names = {
            method: f"({letter}) {data.names.get(method, method)}"
            for letter, method in zip(ascii_lowercase, data.colors, strict=False)
        }
        return cls.plot(replace(data, names={**data.names, **names})) if data.colors else None


def _angles_that_fit(data: plotting.PlotData) -> list[int]:
    """A narrow figure shows every second or third angle, counted from the most upright one."""
    angles = sorted(set(data.rows["angle"]))
    step = math.ceil(len(angles) * INCHES_PER_ANGLE / data.width) if data.width else 1
    return angles[angles.index(min(angles, key=abs)) % step :: step]


def _plot_classes(panel: Axes, rows: pd.DataFrame, colors: list[tuple[float, ...]]) -> None:
    """Draw the likeliest classes at each angle as numerals, side by side."""
    classes, angles = sorted(set(rows["class"])), sorted(set(rows["angle"]))
    likely = rows[rows["mean"] >= 0.05].sort_values("mean", ascending=False, kind="stable")
    likely = likely.groupby("angle").head(NUMERALS).sort_values(["angle", "class"])
    by_angle = likely.groupby("angle")["class"]
    offsets = (by_angle.cumcount() - (by_angle.transform("size") - 1) / 2) / (NUMERALS + 0.2)
    likely = likely.assign(x=likely["angle"].map(angles.index) + offsets)
    for label, own in likely.groupby("class"):
        x, mean, variance = own[["x", "mean", "variance"]].to_numpy(float).T
        color, std = colors[classes.index(label)], np.sqrt(variance)
        panel.vlines(x, (mean - std).clip(0, 1), (mean + std).clip(0, 1), color=color, alpha=0.6)
        panel.plot(x, mean, "o", color="white", ms=8)
        panel.plot(x, mean, ls="", marker=f"${label}$", color=color, ms=7, mew=0.4, zorder=3)
    panel.grid(axis="x", visible=False)
    boundaries = np.arange(0.5, len(angles) - 1)
    panel.vlines(boundaries, -0.1, 1.1, color="0.85", lw=0.8, zorder=0)
