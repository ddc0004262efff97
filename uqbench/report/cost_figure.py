"""The figure of quality against cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqbench import plotting
from uqbench.report.costs import by_method
from uqbench.report.headlines import Column
from uqbench.results.manifest import Manifest

NAME = "quality-vs-cost"
CAPTION = (
    "Each dot is a method, with quality upwards and cost to the right, so the top left is best. "
    "Training includes any teacher's. FLOPs take the place of times from different machines."
)
_MARGIN = 0.1  # of each axis's range, so that the outermost markers lie whole inside the frame


def quality_against_cost(
    columns: Sequence[Column], costs: pd.DataFrame, manifest: Manifest, looks: plotting.PlotData
) -> Figure | None:
    """A row of panels for each main measure, on the first data set that has the most methods."""
    chosen: dict[tuple[str, str], Column] = {}
    for column in (column for column in columns if column.headline.against_cost):
        measure = column.key["benchmark"], column.key["metric"]
        rivals = chosen.get(measure, column), column
        chosen[measure] = max(rivals, key=lambda one: one.rows["method"].nunique())
    if not chosen or costs.empty:  # predictions that were made elsewhere have no costs
        return None
    figure = Figure(figsize=(11, max(0.8 + 2.1 * len(chosen), 3.6)))
    grid = figure.subplots(len(chosen), 3, squeeze=False, sharey="row")
    for column, panels in zip(chosen.values(), grid, strict=True):
        dataset, metric = column.key["dataset"], column.key["metric"]
        means = column.rows.groupby("method")["value"].mean().reset_index()
        fits = by_method(means.merge(costs[costs["dataset"] == dataset]))
        for (cost, label), panel in zip(_axes(fits), panels, strict=True):
            values = fits[cost].clip(lower=0.01)
            for method, x, y in zip(fits["method"], values, fits["value"], strict=True):
                panel.plot(x, y, **looks.mark(method))
            decades = np.log10(values) if values.notna().any() else np.zeros(1)
            low, high = np.floor(decades.min()), np.ceil(decades.max())
            margin = _MARGIN * max(high - low, 1)
            limits = 10.0 ** (low - margin), 10.0 ** (high + margin)
            panel.set(xscale="log", xlabel=label, xlim=limits, ymargin=_MARGIN)
            panel.tick_params(axis="x", which="minor", labelbottom=False)
        panels[0].set_ylabel(f"{looks.name(dataset)}\n{column.heading}".replace(" (", "\n("))
        if manifest.metric(metric).direction == "lower":
            panels[0].invert_yaxis()
    costed = {
        method: color for method, color in looks.colors.items() if method in {*costs["method"]}
    }
    plotting.legend(figure, replace(looks, colors=costed))
    figure.suptitle("Quality against cost (better is up and to the left)")
    return figure


def _axes(fits: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The column and the label of each panel."""
    for stage in ("training", "prediction"):
        timed = fits[fits[f"{stage}_seconds"].notna()]
        if timed["machine"].nunique() <= 1:
            yield f"{stage}_seconds", f"{stage} time (s)"
        elif timed[f"{stage}_flops"].notna().all():
            yield f"{stage}_flops", f"{stage} FLOPs"
        else:
            yield f"{stage}_seconds", f"{stage} time (s),\non different machines"
    yield "stored_parameters", "stored parameters"
