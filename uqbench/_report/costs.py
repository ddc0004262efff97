"""What each method costs, and the figure of quality against cost."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

AXES = {
    "training_seconds": "training time (s)",
    "prediction_seconds": "prediction time (s)",
    "stored_parameters": "stored parameters",
}
CAPTION = (
    "Each dot is a method, with quality upwards and cost to the right, so the top left is best. "
    "Training time includes any teacher's."
)
# Benchmarks whose time is that of predicting, not of attacking; the first present is used.
_PREDICTING = ("calibration", "regression", "uci-regression", "toy-regression")
_QUALITIES = ("nll", "auroc", "wasserstein", "crps")
_MARKERS = "osD^v<>PX*hp8"


def per_fit(costs: pd.DataFrame) -> pd.DataFrame:
    """The costs of one fit and one pass over the test rows, by data set and method.

    Times are those of the fastest seed. A busy or slower machine only ever adds time, and a mean
    would charge that to whichever methods ran on it.
    """
    rank = costs["benchmark"].map(lambda name: [*_PREDICTING, name].index(name))
    first = costs.assign(rank=rank).sort_values(["rank", "benchmark"]).groupby("dataset")
    own = costs[costs["benchmark"] == first["benchmark"].transform("first").sort_index()]
    by_seed = own.groupby(["dataset", "method", "seed"])[[*AXES, "peak_memory_mb"]].mean()
    summaries = {name: "min" if name.endswith("_seconds") else "mean" for name in by_seed.columns}
    return by_seed.groupby(["dataset", "method"]).agg(summaries).reset_index()


def quality_against_cost(
    leaders: pd.DataFrame, costs: pd.DataFrame, colors: dict[str, str]
) -> Figure | None:
    """A row of panels for the main measure of quality on each training set."""
    chosen = []
    # Detection is by entropy, since a single network has no mutual information to show.
    shown = leaders[leaders["condition"] != "score=mutual_information"]
    for dataset, own in shown.groupby("dataset"):
        present = [own[own["metric"] == metric] for metric in _QUALITIES]
        for rows in [rows for rows in present if len(rows)][
            : 2 if "accuracy" in set(own["metric"]) else 1
        ]:
            plain = rows[rows["condition"] == ""]
            heading = (plain if len(plain) else rows)["heading"].iloc[-1]
            chosen.append((dataset, heading, rows[rows["heading"] == heading].merge(costs)))
    if not chosen:
        return None
    markers = {method: _MARKERS[index % len(_MARKERS)] for index, method in enumerate(colors)}
    figure = Figure(figsize=(11, max(0.8 + 2.1 * len(chosen), 3.6)))
    grid = figure.subplots(len(chosen), len(AXES), squeeze=False, sharey="row")
    for (dataset, heading, rows), panels in zip(chosen, grid, strict=True):
        for (cost, label), panel in zip(AXES.items(), panels, strict=True):
            for method, x, y in zip(rows["method"], rows[cost], rows["mean"], strict=True):
                panel.plot(max(x, 0.01), y, markers[method], color=colors[method], ms=6.5)
            decades = np.log10(rows[cost].clip(lower=0.01))
            limits = 10.0 ** (np.floor(decades.min()) - 0.1), 10.0 ** (np.ceil(decades.max()) + 0.1)
            panel.set(xscale="log", xlabel=label, xlim=limits)
            panel.tick_params(axis="x", which="minor", labelbottom=False)
        panels[0].set_ylabel(f"{dataset}\n{heading}".replace(" (", "\n("))
        if rows["metric"].iloc[0] != "auroc":
            panels[0].invert_yaxis()
    handles = [
        Line2D([], [], ls="", marker=markers[method], color=color, label=method)
        for method, color in colors.items()
        if method in set(costs["method"])
    ]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    figure.suptitle("Quality against cost (better is up and to the left)")
    return figure
