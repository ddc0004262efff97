"""The authors' curves from their poster of Figures 2 and 4, and overlays with our curves.

The poster is assets/pdf/BDL18Poster.pdf in the GitHub repository chrhenning/chrhenning.github.io,
at commit 19c8646d. A model read these values from its pixels. They are accurate to about 1 in y on
the toy, and to one or two percentage points elsewhere. The poster's `l2` is our `map`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uqbench import Gap, plotting

_FEW_POINTS = 5  # a line through so few would suggest a shape that was never read
# The standard deviation of the draws, by x. The baselines' are rough, and the ensemble's is too
# small to read.
_SPREAD = {
    "adversarial-hypernet": {-6: 52, -4: 12, 0: 7, 4: 15, 6: 39},
    **{"mc-dropout": {6: 22}, "mnf": {6: 38}, "bbb": {6: 16}, "bbh": {6: 15}},
}
MEAN_ENTROPY = pd.Series(
    {"adversarial-hypernet": 1.34, "deep-ensemble": 1.06, "mc-dropout": 1.28}
    | {"mnf": 1.14, "bbb": 0.70, "map": 0.55}
)
"""Mean entropy on notMNIST in nats, computed as the area above each curve of Figure 4a."""
# The percentage of letters at or below an entropy of 0, 0.1, ..., 2.3 nats.
_CDF = {
    "adversarial-hypernet": [
        0, 0, 1, 2, 6, 10, 13, 16, 19, 23, 27, 32,
        37, 42, 48, 54, 61, 67, 75, 83, 92, 98, 99, 99,
    ],
    "deep-ensemble": [
        0, 6, 9, 12, 15, 18, 21, 25, 30, 36, 42, 48,
        56, 64, 72, 79, 86, 90, 93, 96, 97, 98, 99, 100,
    ],
    "mc-dropout": [
        0, 1, 2, 4, 7, 9, 13, 16, 18, 22, 26, 31,
        36, 43, 52, 61, 71, 81, 90, 95, 98, 99, 99, 100,
    ],
    "mnf": [
        0, 4, 7, 10, 15, 19, 22, 26, 30, 36, 41, 47,
        52, 58, 63, 69, 75, 80, 84, 88, 92, 94, 98, 100,
    ],
    "bbb": [
        0, 17, 25, 31, 36, 41, 46, 53, 59, 65, 71, 76,
        81, 86, 89, 92, 95, 96, 96, 97, 97, 97, 99, 100,
    ],
    "map": [
        0, 24, 32, 38, 44, 50, 55, 63, 70, 76, 84, 88,
        92, 95, 96, 97, 99, 99, 99, 100, 100, 100, 100, 100,
    ],
}  # fmt: skip
# The accuracy in percent at ε = 0, 0.05, ..., 0.4.
_ACCURACY: dict[str, list[int | None]] = {
    "adversarial-hypernet": [97, 88, 81, 74, 63, 57, 51, 45, 41],
    "deep-ensemble": [100, 99, 94, 82, 69, 56, 42, 25, 14],
    "mc-dropout": [100, 95, 82, 60, 41, 24, 15, 9, 7],
    "mnf": [100, 91, 76, 58, 36, 19, 10, 5, 3],
    "bbb": [None, 90, 53, 17, 5, 0, 0, 0, 0],
    "map": [99, 87, 50, 22, 6, 1, 1, 0, 0],
}


@dataclass(frozen=True, eq=False)
class Curves:
    """One of the authors' figures. Our curves are a frame of `method`, `seed`, `x` and `y`."""

    figure: str
    x_label: str
    y_label: str
    theirs: pd.DataFrame
    """The authors' curves, with a column for each method, indexed by x."""
    format: str

    def at(self, ours: pd.DataFrame, method: str, x: float) -> "pd.Series[float]":
        """Our curve's value for each seed, interpolated at `x` if the curve reaches `x`."""
        seeds = ours[ours["method"] == method].sort_values("x").groupby("seed")
        values = {s: np.interp(x, one["x"], one["y"], np.nan, np.nan) for s, one in seeds}
        return pd.Series(values, dtype=float).dropna()

    def gaps(self, ours: pd.DataFrame) -> Iterator[Gap]:
        """For each method, where the mean of our seeds lies farthest from the authors' curve."""
        for method in self.theirs:
            theirs = self.theirs[method].dropna()
            mean = ours[ours["method"] == method].groupby("x")["y"].mean()
            if mean.empty:
                continue
            inside = np.interp(theirs.index, mean.index, mean, left=np.nan, right=np.nan)
            means = pd.Series(inside, theirs.index)
            if means.notna().any():
                x = theirs.index[int((means - theirs).abs().argmax())]
                curve = f"{self.figure}: {self.y_label}"
                place = f"{self.x_label} = {x:g}" + " (the only reading)" * (len(theirs) == 1)
                yield Gap(curve, str(method), place, means.loc[x], theirs.loc[x], self.format)

    def plot(self, data: plotting.PlotData, ours: pd.DataFrame) -> Figure | None:
        """Draw a panel for each method that has both our curve and the authors'."""
        gaps = {gap.method: gap for gap in self.gaps(ours) if gap.method in data.colors}
        if not gaps:
            return None
        data = replace(data.among(gaps), highlighted=tuple(gaps.keys() & {*data.highlighted}))
        figure, axes = plotting.panels(data, columns=3, sharex=True, sharey=True)
        style: dict[str, Any] = {"color": "k", "marker": "o", "ms": 4, "mfc": "white", "lw": 1}
        for method, panel in axes.items():
            theirs = self.theirs[method].dropna()
            plotting.lines(panel, data, ours[ours["method"] == method], "x", "y", marker="", lw=2)
            line = ":" if len(theirs) > _FEW_POINTS else ""
            panel.plot(theirs.index, theirs, ls=line, clip_on=False, zorder=4, **style)
            panel.set(xlabel=self.x_label, ylabel=self.y_label)
        panel.set_ylim(bottom=0)
        handles = [
            Line2D([], [], color="0.5", lw=2, label=f"ours, in colour ({data.caption})"),
            Line2D([], [], label="the authors', read from their poster", ls="", **style),
        ]
        figure.legend(handles=handles, loc="outside lower center", ncols=2)
        figure.suptitle(f"Our curves and the authors' {self.figure}")
        return figure


FIGURE_2 = Curves(
    "Figure 2", "x", "spread of the draws", pd.DataFrame(_SPREAD).sort_index(), format=".1f"
)
FIGURE_4A = Curves(
    "Figure 4a",
    "entropy (nats)",
    "share of letters at or below",
    pd.DataFrame(_CDF, np.arange(24) / 10) / 100,
    format=".0%",
)
FIGURE_4B = Curves(
    "Figure 4b",
    "ε",
    "accuracy under mean-sign",
    pd.DataFrame(_ACCURACY, np.arange(9) / 20, dtype=float) / 100,
    format=".0%",
)
