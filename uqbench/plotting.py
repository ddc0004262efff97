"""Helpers with which benchmarks draw their figures in a common style."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

__all__ = ["PlotData", "dots", "grid", "legend", "lines", "panels"]

_MARKERS = "osD^vP*X<>hpd"
_MARKS_ON_A_LINE = 5
_RANGE = ("pi", 100)
_GROUPING = {"estimator", "size", "style", "units", "weights"}  # seaborn's own ways to aggregate
_MOST_LINES = 9  # in one panel, before the methods are divided into groups
_GROUP = 6  # the most methods in such a group
_LEGEND_INCHES, _LEGEND_ROW_INCHES = 2.2, 0.2  # the width that figures leave free; a row's height


@dataclass(frozen=True)
class PlotData:
    """One benchmark's results on one training set, as read from the CSV files."""

    dataset: str
    """The training set's name. With `Benchmark.one_figure`, all the names joined by commas."""
    rows: pd.DataFrame
    """The rows of `<benchmark>.csv`."""
    metrics: pd.DataFrame
    """The benchmark's rows of `metrics.csv`."""
    tables: Mapping[str, pd.DataFrame]
    """The further tables that `Benchmark.prepare` and `Benchmark.evaluate` returned."""
    colors: dict[str, str]
    """The methods present, in order, each with the colour that it has in every figure."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The display name of each method and data set."""
    highlighted: tuple[str, ...] = ()
    """The methods that the user wants to stand out."""
    width: float | None = None
    """The width in inches that the user chose, if any, to which the figure will be fitted."""
    _markers: Mapping[str, str | int] = field(default_factory=dict)
    """Each method's marker, or its index in the cycle of markers."""
    _joining: tuple[str, ...] | None = None
    """The methods that `only` always keeps, or None if the user has listed the methods."""

    def only(self, methods: Iterable[str]) -> "PlotData":
        """Keep the results of these methods, in this order, and then those of the user's methods.

        The user's methods are their plug-ins, their labels and the methods that they highlighted.
        If the user has listed the methods to draw, that list is kept instead.
        """
        if self._joining is None:
            return self
        return self.among([m for m in (*methods, *self._joining) if m in self.colors])

    def distinct(self, rows: pd.DataFrame | None = None) -> "PlotData":
        """Merge the methods whose `rows` are identical in every shared seed, under a joint name."""
        table = self.rows if rows is None else rows
        values = pd.util.hash_pandas_object(table.drop(columns="method"), index=False)
        digests = values.groupby([table["method"], table["seed"]]).sum().unstack()
        kept, names = list[str](), dict(self.names)
        for method in (method for method in self.colors if method in digests.index):
            shared = {m: digests.loc[[m, method]].dropna(axis=1) for m in kept}
            twins = [m for m, both in shared.items() if both.size and both.nunique().max() == 1]
            if twins and method not in self.highlighted:
                names[twins[0]] = f"{names.get(twins[0], twins[0])} = {names.get(method, method)}"
            else:
                kept.append(method)
        return replace(self.among(kept), names=names)

    @property
    def is_crowded(self) -> bool:
        """Whether there are too many methods to draw a line for each in one panel."""
        return len(self.colors) > _MOST_LINES

    def among(self, methods: Iterable[str]) -> "PlotData":
        """Keep the results of exactly these methods, in this order."""
        colors = {method: self.colors[method] for method in methods}

        def kept(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["method"].isin(colors)] if "method" in table else table

        tables = {name: kept(table) for name, table in self.tables.items()}
        rows, metrics = kept(self.rows), kept(self.metrics)
        return replace(self, rows=rows, metrics=metrics, tables=tables, colors=colors)

    def name(self, method: str) -> str:
        """The display name of a method or data set, with any note, escaped for Matplotlib."""
        return self.names.get(method, method).replace("$", r"\$")  # or it would start a formula

    @property
    def dataset_name(self) -> str:
        """The display name of the training set."""
        return self.name(self.dataset)

    def title(self, method: str) -> str:
        """The method's display name, broken into lines that fit above a panel."""
        name = self.name(method)
        parts = name.replace(" (", "\n(").splitlines() if len(name) > 30 else [name]
        return "\n".join(textwrap.fill(part, 30) for part in parts)

    def mark(self, method: str) -> dict[str, Any]:
        """Matplotlib's keywords for the method's colour and marker. Markers differ in grey too."""
        color = face = self.colors[method]
        marker = self._markers.get(method, [*self.colors].index(method))
        if isinstance(marker, int):
            lap, shape = divmod(marker, len(_MARKERS))
            marker, face = _MARKERS[shape], "white" if lap % 2 else color
        size = (7 if method in self.highlighted else 5) + (2 if marker == "*" else 0)
        return {"color": color, "marker": marker, "ms": size, "mfc": face, "mec": color}

    @property
    def seeds(self) -> list[int]:
        """The seeds that any method has, in order."""
        return sorted({*self.rows["seed"], *self.metrics["seed"]})

    @property
    def repeats(self) -> str:
        """The repeats in words, such as "3 seeds" or "5 splits". Empty for a single run."""
        counts = {"seeds": len(self.seeds), "splits": self.metrics["split"].nunique()}
        text = " and ".join(f"{count} {name}" for name, count in counts.items() if count > 1)
        uneven = self.metrics.groupby("method")["seed"].nunique().nunique() > 1
        return f"up to {text}" if uneven else text

    @property
    def caption(self) -> str:
        """A caption for the output of `lines`, such as "mean and range of 3 seeds"."""
        return f"mean and range of {self.repeats}" if self.repeats else f"seed {self.seeds[0]}"


def panels(
    data: PlotData, *, columns: int = 4, also: Iterable[str] = (), **sharing: Any
) -> tuple[Figure, dict[str, Axes]]:
    """Create a figure with a titled panel for each method.

    Args:
        columns: The most panels in a row.
        also: The titles of further panels.
        **sharing: Passed to `Figure.subplots`, as `sharex=True` is.
    """
    titles = [*data.colors, *also]
    rows = math.ceil(len(titles) / columns)
    columns = math.ceil(len(titles) / rows)
    figure = Figure(figsize=(max(3.0 * columns, 7), 2.8 * rows + 0.9))
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in grid[len(titles) :]:
        spare.remove()
    axes = dict(zip(titles, grid, strict=False))
    for method, panel in axes.items():
        panel.set_title(data.title(method))
        panel.tick_params(labelbottom=True)
        if method in data.highlighted:
            panel.title.set_fontweight("bold")
            panel.spines[:].set(color=data.colors[method], linewidth=2.5)
    return figure, axes


def grid(
    data: PlotData, rows: int, columns: int, size: tuple[float, float] = (3.6, 2.9)
) -> tuple[Figure, list[tuple[PlotData, list[Axes]]]]:
    """Create a figure with `rows` by `columns` panels for `lines`, each of `size` inches.

    Returns the figure and a list of groups, each with its data and its panels. There is one group
    unless the data are crowded. In that case the methods are divided into groups, and each group
    gets one row of all the panels, with the same axes as the other groups.
    """
    methods, each = list(data.colors), rows * columns
    count = math.ceil(len(methods) / _GROUP) if data.is_crowded else 1
    if count > 1:
        rows, columns = (count, each) if each > 1 else (math.ceil(count / 4), min(count, 4))
        size = (min(size[0], 3.6 if each == 1 else 2.9), min(size[1], 3.4 if each == 1 else 2.5))
    figure = Figure(figsize=(_LEGEND_INCHES + 0.3 + size[0] * columns, 0.7 + size[1] * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for spare in axes[count * each :]:
        spare.remove()
    for place in range(each, count * each):
        axes[place].sharex(axes[place % each])
        axes[place].sharey(axes[place % each])
    parts = (data.among(map(str, part)) for part in np.array_split(methods, count))
    return figure, [(part, axes[n * each : (n + 1) * each]) for n, part in enumerate(parts)]


def dots(
    axes: Axes, data: PlotData, rows: pd.DataFrame, x: str, shift: float = 0, **style: Any
) -> None:
    """Draw a row for each method: the mean over seeds, on a line from the least to the greatest.

    Args:
        shift: Moves the dots down by this share of a row, to make room for others.
        **style: Matplotlib's keywords for the dots.
    """
    values = rows.groupby("method")[x].agg(["mean", "min", "max"]).reindex(list(data.colors))
    for place, (method, (mean, low, high)) in enumerate(
        zip(data.colors, values.to_numpy(), strict=True)
    ):
        mark = data.mark(method)
        if "marker" in style:  # the method's own marker may need another size
            mark["ms"] = 7 if method in data.highlighted else 5
        axes.plot([low, high], [place + shift] * 2, color=data.colors[method], lw=1.2)
        axes.plot(mean, place + shift, **mark | style)
    names = map(data.name, data.colors)
    axes.set_yticks(
        range(len(values)), [n.replace(" (", "\n(") if len(n) > 30 else n for n in names]
    )
    axes.set_ylim(len(values) - 0.5, -0.5)
    for label, method in zip(axes.get_yticklabels(), data.colors, strict=False):
        label.set_fontweight("bold" if method in data.highlighted else "normal")


def lines(axes: Axes, data: PlotData, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """Draw a line for each method: the mean over seeds, in a band from the least to the greatest.

    Args:
        **style: Passed to seaborn's `lineplot`. Without a `marker`, each method has its own.
            `errorbar=None` leaves the bands out.
    """
    import seaborn as sns

    earlier, scale = len(axes.lines), axes.get_yscale()
    if scale == "log":  # on which seaborn would draw the geometric mean
        axes.set_yscale("linear")
    band: dict[str, Any] = {
        "alpha": min(0.15, 1 / max(rows["method"].nunique(), 1)),
        "linewidth": 0,
    }
    is_plain = not style.keys() & _GROUPING and pd.api.types.is_numeric_dtype(rows[x])
    if (
        style.setdefault("errorbar", _RANGE if data.repeats else None) in (_RANGE, None)
        and is_plain
    ):
        # Seaborn would aggregate point by point, which is slow.
        points = rows.groupby(["method", x])[y].agg(["mean", "min", "max"]).reset_index()
        if style.pop("errorbar"):
            for label, color in data.colors.items():
                if len(own := points[points["method"] == label]):
                    axes.fill_between(own[x], own["min"], own["max"], color=color, **band)
        rows, style = points.rename(columns={"mean": y}), style | {"estimator": None}
    sns.lineplot(
        rows,
        x=x,
        y=y,
        hue="method",
        hue_order=list(data.colors),
        palette=data.colors,
        err_kws=band,
        legend=False,
        ax=axes,
        **style,
    )
    if scale == "log":
        axes.set_yscale(scale)
    present = set(rows["method"])
    methods = {to_hex(color): method for method, color in data.colors.items() if method in present}
    for line in axes.lines[earlier:]:
        if (method := methods.get(to_hex(line.get_color()))) is None:
            continue
        if "marker" not in style:  # staggered, so that lines that coincide show all their markers
            gap = max(len(line.get_xydata()) // _MARKS_ON_A_LINE, 1)  # type: ignore[arg-type]
            first = gap * [*data.colors].index(method) // len(data.colors)
            line.set(**data.mark(method), markeredgewidth=0.8, markevery=(first, gap))
        if method in data.highlighted:
            line.set(linewidth=3, zorder=3)
        elif data.highlighted:
            line.set(linewidth=1, alpha=0.7)


def legend(figure: FigureBase, data: PlotData, styles: Mapping[str, str] | None = None) -> None:
    """Add a legend of the methods to the right of the figure, and enlarge the figure to fit it.

    Args:
        styles: Further entries, each a label and its line style.
    """
    handles = [
        Line2D([], [], lw=3 if m in data.highlighted else 1.5, label=data.name(m), **data.mark(m))
        for m in data.colors
    ]
    handles += [Line2D([], [], color="0.1", ls=ls, label=n) for n, ls in (styles or {}).items()]
    made = figure.legend(handles=handles, loc="outside right center", frameon=False)
    for method, text in zip(data.colors, made.get_texts(), strict=False):
        text.set_fontweight("bold" if method in data.highlighted else "normal")
    if isinstance(figure, Figure):
        width, height = figure.get_size_inches()
        wider = max(made.get_window_extent().width / figure.dpi - _LEGEND_INCHES, 0)
        figure.set_size_inches(width + wider, max(height, _LEGEND_ROW_INCHES * len(handles) + 0.8))
