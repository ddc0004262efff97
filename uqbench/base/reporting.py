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
    """The properties of a metric that the report and the gate need."""

    direction: Direction = "neither"
    range: tuple[float | None, float | None] = (None, None)
    """The metric's lower and upper bounds, with None for an unbounded side."""
    scale: MetricScale = "linear"
    """The scale on which seed noise is close to Gaussian. Intervals and tests use this scale."""
    format: str | None = None
    """Format specification for tables, such as ".2%". The default shows about three digits."""
    counts: bool = False
    """Whether the metric is a proportion of the test rows, and so takes discrete values."""

    def allows(self, value: float) -> bool:
        """Return whether `value` lies within the metric's range."""
        low, high = self.range
        return (low is None or value >= low) and (high is None or value <= high)


@dataclass(frozen=True)
class Headline:
    """A score that represents its benchmark as a column of the leaderboard."""

    heading: str
    metric: str
    condition: str = ""
    """The score's condition as written in `metrics.csv`, such as "attack=pgd;epsilon=0.1"."""
    against_cost: bool = False
    """Whether the figure of quality against cost shows this score."""
    record: Metric | None = None
    """A more specific `Metric` for this column, such as one that bounds a classifier's NLL."""
    optional: bool = False
    """Whether the score may be absent from a run without a warning."""
    note: str = ""
    """A sentence that is printed below every table that has this column."""

    def within(self, conditions: Iterable[str]) -> Iterator["Headline"]:
        """Expand a trailing `*` in the condition into one headline for each match in `conditions`.

        The text that the `*` matches replaces any `*` in the heading. A headline without a trailing
        `*` is yielded unchanged.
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
    """A paper's claim, expressed as the test that a measured quantity reaches a threshold."""

    claim: str
    """The claim, in a few words."""
    measure: str
    """A description of the measured quantity."""
    at_least: float
    """The smallest value that supports the claim."""
    values: "pd.Series[float]"
    """The measured value for each seed. The series is empty if the run did not measure it."""
    against: "pd.Series[float] | None" = None
    """Values to compare with. The quantity is then the difference of the means, or their ratio."""
    ratio: bool = False
    """Whether to use geometric means, and so a ratio rather than a difference."""
    format: str = ".2f"
    """Format specification for the values in tables."""
    record: Metric = Metric()
    """The range and scale of `values`, for the interval of a claim without `against`."""


@dataclass(frozen=True)
class Gap:
    """The point at which a method's curve lies farthest from the one that a paper shows."""

    curve: str
    """The paper's figure and what the curve measures."""
    method: str
    at: str
    """A description of the point, such as "ε = 0.2"."""
    ours: float
    theirs: float
    format: str = ".2f"
    """Format specification for `ours` and `theirs` in tables."""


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
