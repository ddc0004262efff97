"""A sweep's tidy table, and its figure of each headline against the swept setting."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqbench.report.labels import as_cell
from uqbench.results.manifest import Manifest

NAME = "sweep"
CAPTION = (
    "Each headline against the swept setting. Bars are the leaderboard's 95% intervals. These are "
    "test scores: to choose a setting, use uqbench tune, which sees only validation rows."
)
_MOST_PANELS, _COLUMNS = 24, 4


def points(manifest: Manifest) -> pd.DataFrame:
    """A row for each swept label and data set, with its method and a dictionary of its values."""
    rows = [
        (label, dataset, record.sweep.of, {name: settings[name] for name in record.sweep.settings})
        for label, record in manifest.methods.items()
        if record.sweep
        for dataset, settings in record.settings.items()
    ]
    return pd.DataFrame(rows, columns=["method", "dataset", "swept", "values"], dtype=object)


def table(metrics: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The swept rows of `metrics.csv`, with a column for each setting."""
    rows = metrics.merge(points(manifest), on=["method", "dataset"])
    cells = [{name: as_cell(value) for name, value in own.items()} for own in rows["values"]]
    values = pd.DataFrame(cells, rows.index).fillna("")
    values = values.rename(columns=lambda name: f"{name}_setting" if name in rows else name)
    rows = rows.assign(label=rows["method"], method=rows["swept"])
    place = list(metrics.columns).index("method") + 1
    first, rest = list(metrics.columns[:place]), list(metrics.columns[place:])
    return pd.concat([rows[first], values, rows[[*rest, "label"]]], axis=1)


def plot(leaders: pd.DataFrame, manifest: Manifest, names: Mapping[str, str]) -> Figure | None:
    """Plot each headline against the first swept setting, with a line for the others' values."""
    import seaborn as sns

    rows = leaders.merge(points(manifest), on=["method", "dataset"])
    if rows.empty:
        return None
    rows["setting"] = [next(iter(values)) for values in rows["values"]]
    rows["x"] = pd.Series([next(iter(values.values())) for values in rows["values"]], dtype=object)
    rows["line"] = [
        ", ".join([names.get(swept, swept), *(f"{k}={as_cell(v)}" for k, v in [*own.items()][1:])])
        for swept, own in zip(rows["swept"], rows["values"], strict=True)
    ]
    lines = list(dict.fromkeys(rows["line"]))
    palette = sns.color_palette("colorblind" if len(lines) <= 10 else "turbo", len(lines))
    groups = list(rows.groupby(["setting", "dataset", "heading"], sort=False))[:_MOST_PANELS]
    height = math.ceil(len(groups) / _COLUMNS)
    width = math.ceil(len(groups) / height)
    figure = Figure(figsize=(max(2.9 * width, 5), 2.5 * height + 1))
    grid = list(figure.subplots(height, width, squeeze=False).flat)
    handles = {}
    for ((setting, dataset, heading), own), panel in zip(groups, grid, strict=False):
        places = _axis(panel, own["x"].tolist())
        for line, curve in own.assign(place=places).sort_values("place").groupby("line"):
            number = lines.index(str(line))
            errors = (curve[["low", "high"]].sub(curve["mean"], axis=0)).abs().fillna(0).T
            look: dict[str, Any] = {"color": palette[number], "marker": "osD^vP"[number % 6]}
            panel.errorbar(
                curve["place"], curve["mean"], errors.to_numpy(), ls="", capsize=2, **look
            )
            (handles[line],) = panel.plot(curve["place"], curve["mean"], **look)
        direction = manifest.metric(own["metric"].iloc[0]).direction
        arrow = {"higher": " ↑", "lower": " ↓"}.get(direction, "")
        panel.set_xlabel(str(setting))
        panel.set_ylabel(f"{heading}{arrow}", parse_math=False)
        panel.set_title(str(dataset), parse_math=False)
    for spare in grid[len(groups) :]:
        spare.remove()
    texts = [str(line).replace("$", r"\$") for line in handles]
    figure.legend(handles.values(), texts, loc="outside lower center", ncols=min(len(texts), 3))
    has_intervals = rows["low"].notna().any()
    figure.suptitle("Sweep, with 95% intervals" if has_intervals else "Sweep, with one seed")
    return figure


def _axis(panel: Axes, values: list[Any]) -> list[float]:
    """Set up the x axis, and return each value's position. Wide ranges get a log scale."""
    if not all(type(value) in (int, float) for value in values):
        texts = list(dict.fromkeys(map(as_cell, values)))
        panel.set_xticks(range(len(texts)), texts, parse_math=False)
        return [texts.index(as_cell(value)) for value in values]
    ticks = sorted(set(values))
    if ticks[0] > 0 and ticks[-1] >= 20 * ticks[0]:
        panel.set_xscale("log")
    if len(ticks) <= 6:
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.set_xticks([], minor=True)
    return values
