"""What benchmarks need to draw their figures in one style."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

__all__ = ["PlotData", "legend", "lines", "panels"]

# Okabe and Ito's colours for the paper's methods, in the order of its figures; then Paul Tol's.
_FIXED = {
    "deep-ensemble": "#0072B2",
    "mc-dropout": "#E69F00",
    "mnf": "#009E73",
    "bbb": "#CC79A7",
    "bbh": "#56B4E9",
    "adversarial-hypernet": "#D55E00",
    "map": "#555555",
}
_SPARE = ("#332288", "#999933", "#882255", "#44AA99", "#000000", "#AA4499", "#DDCC77", "#117733")


@dataclass(frozen=True)
class PlotData:
    """One benchmark's results on one training set, as read from the CSV files."""

    dataset: str
    rows: pd.DataFrame
    """From `<benchmark>.csv`."""
    metrics: pd.DataFrame
    """From `metrics.csv`."""
    tables: Mapping[str, pd.DataFrame]
    """Those that `Benchmark.prepare` returned."""
    colors: dict[str, str]
    """The methods present, in order, each with the colour that it has in every figure."""

    @property
    def seeds(self) -> list[int]:
        return sorted({*self.rows["seed"], *self.metrics["seed"]})

    @property
    def caption(self) -> str:
        """Says how many seeds stand behind the lines that `lines` draws."""
        if len(self.seeds) == 1:
            return f"seed {self.seeds[0]}"
        return f"mean and range of {len(self.seeds)} seeds"


def panels(data: PlotData, *, columns: int = 4, **sharing: Any) -> tuple[Figure, dict[str, Axes]]:
    """A figure with one titled panel for each method; `sharing` goes to `Figure.subplots`."""
    columns = min(columns, len(data.colors))
    rows = math.ceil(len(data.colors) / columns)
    figure = Figure(figsize=(max(3.0 * columns, 7), 2.7 * rows + 0.9))
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[len(data.colors) :]:
        spare.remove()
    axes = dict(zip(data.colors, grid, strict=False))
    for method, panel in axes.items():
        panel.set_title(method)
        panel.tick_params(labelbottom=True)
    return figure, axes


def lines(axes: Axes, data: PlotData, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """A line for each method: the mean over seeds, in a band from the least to the greatest."""
    sns.lineplot(
        rows,
        x=x,
        y=y,
        hue="method",
        hue_order=list(data.colors),
        palette=data.colors,
        errorbar=("pi", 100) if len(data.seeds) > 1 else None,
        err_kws={"alpha": 0.15, "linewidth": 0},
        legend=False,
        ax=axes,
        **style,
    )


def legend(figure: FigureBase, data: PlotData, styles: Mapping[str, str] | None = None) -> None:
    """Name the methods' colours, and the line styles in `styles`, beside the figure."""
    handles = [Line2D([], [], color=color, lw=2.5, label=m) for m, color in data.colors.items()]
    handles += [Line2D([], [], color="0.1", ls=ls, label=n) for n, ls in (styles or {}).items()]
    figure.legend(handles=handles, loc="outside right center", frameon=False)


def _colors(labels: Iterable[str]) -> dict[str, str]:
    labels = set(labels)
    others = zip(sorted(labels - _FIXED.keys()), itertools.cycle(_SPARE))
    return {label: color for label, color in _FIXED.items() if label in labels} | dict(others)
