"""The panel that sets every method's OOD scores side by side."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray

from uqbench import plotting

from ._detection import in_order


def ranking_height(data: plotting.PlotData) -> float:
    """The panel's height in inches, with room to stack each method's scores."""
    return len(data.colors) * min(0.12 + 0.08 * data.metrics["condition"].nunique(), 0.45)


def plot_ranking(panel: Axes, data: plotting.PlotData, metrics: pd.DataFrame) -> list[Line2D]:
    """Draw the AUROCs among `metrics`, and return the marks for a legend."""
    scores, marks = metrics[metrics["metric"] == "auroc"], list[Line2D]()
    names = in_order(scores["condition"].str.removeprefix("score="))
    own = {name: scores[scores["condition"] == f"score={name}"] for name in names}
    shifts = np.linspace(-0.4, 0.4, len(names) + 2)[1:-1]
    for name, shift, marker in zip(names, shifts, cycle("os^vD*PXd"), strict=False):
        face: dict[str, Any] = {"mfc": "white" if marks else None}
        plotting.dots(panel, data, own[name], "value", shift, marker=marker, ms=4, **face)
        label = f"by {name.replace('_', ' ')}"
        marks.append(Line2D([], [], c="k", ls="", marker=marker, label=label, **face))
    panel.set_xlabel("AUROC")
    if scores["value"].max() > 0.95 and scores["value"].min() < 0.9:
        _stretch_near_one(panel, scores["value"].min(), scores["value"].max())
    return marks


def _stretch_near_one(panel: Axes, least: float, most: float) -> None:
    """Plot AUROC on a -log(1 - x) axis, to spread the good scores."""
    pole = 1.0005  # just above 1, so that a perfect score has a place

    def forward(auroc: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(-np.log(np.maximum(np.subtract(pole, auroc), 1e-9)))

    def backward(place: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(pole - np.exp(np.negative(place)))

    panel.set_xscale("function", functions=(forward, backward))
    ticks = [0, 0.5, 0.8, 0.9, 0.97, 0.99, 0.997, 1]
    panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.set_xlim(*backward(forward([least, most]) + np.array([-0.2, 0.2])))
    panel.set_xlabel("AUROC, stretched near 1")
