"""What a benchmark declares for the report and the gate: metrics, headlines and claims."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

Direction = Literal["higher", "lower", "neither"]
MetricScale = Literal["fraction", "log", "linear"]


@dataclass(frozen=True)
class Metric:
    """All that the report and the gate know about one metric."""

    direction: Direction = "neither"
    range: tuple[float | None, float | None] = (None, None)
    """The least and the greatest value; None where there is no bound."""
    scale: MetricScale = "linear"
    """Where its noise over seeds is close to Gaussian. Intervals and tests use this scale."""
    format: str | None = None
    """How tables show it, such as ".2%". By default they show about three digits."""
    counts: bool = False
    """Whether it is a share of the test rows, and so moves in steps."""

    def allows(self, value: float) -> bool:
        """Whether a value lies within its range."""
        low, high = self.range
        return (low is None or value >= low) and (high is None or value <= high)


@dataclass(frozen=True)
class Headline:
    """A score that stands for its benchmark as a column of the leaderboard."""

    heading: str
    metric: str
    condition: str = ""
    """As `metrics.csv` writes it, such as "attack=pgd;epsilon=0.1"."""
    against_cost: bool = False
    """Whether the figure of quality against cost shows it."""
    record: Metric | None = None
    """For where more is known than of the metric in general, as that a classifier's NLL is >= 0."""
    optional: bool = False
    """Whether a run may lack it without a warning."""
    note: str = ""
    """A sentence to stand below every table that has this column."""

    def within(self, conditions: Iterable[str]) -> Iterator["Headline"]:
        """Itself or, if its condition ends in `*`, one for each of `conditions` that starts so.

        What the `*` stands for takes the place of a `*` in the heading.
        """
        if not self.condition.endswith("*"):
            yield self
            return
        start = self.condition.removesuffix("*")
        for condition in sorted(one for one in set(conditions) if one.startswith(start)):
            heading = self.heading.replace("*", condition.removeprefix(start))
            yield replace(self, heading=heading, condition=condition)


@dataclass(frozen=True)
class Claim:
    """A paper's statement, read as the rule that a measure is at least some value."""

    claim: str
    """The statement, in a few words."""
    measure: str
    """What the values are."""
    at_least: float
    """The least value that bears the claim out."""
    values: "pd.Series[float]"
    """One for each seed; empty where the run lacks them."""
    against: "pd.Series[float] | None" = None
    """Their mean is subtracted from that of `values` or, with `ratio`, divides it."""
    ratio: bool = False
    """Whether the means are geometric."""
    format: str = ".2f"
    """How tables show the values."""
    record: Metric = Metric()
    """The range and scale of `values`, for the interval of a claim without `against`."""


@dataclass(frozen=True)
class Gap:
    """The point at which a method's curve lies farthest from the one that a paper shows."""

    curve: str
    """The paper's figure and what the curve measures."""
    method: str
    at: str
    """The point, such as "ε = 0.2"."""
    ours: float
    theirs: float
    format: str = ".2f"
    """How tables show the two values."""


METRICS = {
    "accuracy": Metric("higher", (0, 1), "fraction", ".2%", counts=True),
    "aupr": Metric("higher", (0, 1), "fraction"),
    "aurc": Metric("lower", (0, 1), "log"),
    "auroc": Metric("higher", (0, 1), "fraction", ".4f"),
    "brier": Metric("lower", (0, 2), "log"),
    "coverage95": Metric("neither", (0, 1), "fraction", ".2%", counts=True),
    "crps": Metric("lower", (0, None), "log"),
    "ece": Metric("lower", (0, 1), "log"),
    "fpr95": Metric("lower", (0, 1), "fraction"),
    "gradient_masking": Metric("lower", (0, 1)),
    "mean_entropy": Metric("neither", (0, None), "log"),
    "mutual_information": Metric("neither", (0, None), "log"),
    "nll": Metric("lower"),
    "normalized_entropy": Metric("neither", (0, 1), "fraction"),
    "rmse": Metric("lower", (0, None), "log"),
    "spread_std": Metric("neither", (0, None), "log"),
}
"""The metrics that any benchmark may report without declaring them."""
