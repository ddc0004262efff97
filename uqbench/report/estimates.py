"""An estimate with its variance, and the Student intervals and tests that follow."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uqbench.results.scales import Scale

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    variance: float
    """The variance of the estimate, or NaN if there is a single repeat."""
    freedom: float

    @classmethod
    def mean_of(cls, values: ArrayLike, overlap: float = 0, step: float = 0) -> "Estimate":
        """Estimate the mean of repeats.

        Values that move in steps can agree by chance, so their variance is at least that of
        rounding to one `step`. `overlap` is the ratio of test to training rows for splits that
        share training rows.
        """
        array = np.asarray(values, np.float64)
        if len(array) < 2:
            return cls(float(array[0]) if len(array) else math.nan, math.nan, 0)
        variance = max(float(array.var(ddof=1)), step**2 / 12)
        return cls(float(array.mean()), variance * (1 / len(array) + overlap), len(array) - 1)

    def __add__(self, other: "Estimate") -> "Estimate":
        """The sum of independent estimates, with Welch's degrees of freedom."""
        variance, freedom = self.variance + other.variance, max(self.freedom, other.freedom)
        if variance > 0:
            freedom = variance**2 / sum(side.variance**2 / side.freedom for side in (self, other))
        return Estimate(self.value + other.value, variance, freedom)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + Estimate(-other.value, other.variance, other.freedom)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half = float(special.stdtrit(self.freedom, 1 - alpha / 2)) * math.sqrt(self.variance)
        return self.value - half, self.value + half

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a true value of 0."""
        if self.variance == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / math.sqrt(self.variance)))


def difference_interval(
    a: Estimate, b: Estimate, difference: Estimate, scale: Scale, alpha: float
) -> tuple[float, float]:
    """The confidence interval of a minus b, in the metric's own units.

    The three estimates are on `scale`. The interval is the range of the difference over the
    confidence ellipse of a and b, so it excludes 0 exactly when the test rejects. In the metric's
    units one side's noise may dominate, and that side has fewer degrees of freedom than the test.
    The ellipse is widened accordingly, but never so far that it contradicts the test.
    """
    if scale.kind == "linear" or not difference.variance > 0:
        ends = difference.interval(alpha)
        return ends if scale.kind == "linear" else (ends[0] - ends[1], ends[1] - ends[0])
    stds = math.sqrt(a.variance), math.sqrt(b.variance)
    covariance = (a.variance + b.variance - difference.variance) / 2
    shift = math.acos(np.clip(covariance / max(stds[0] * stds[1], 1e-300), -1, 1))
    angles = np.linspace(0, 2 * math.pi, 360)

    def extent(freedom: float) -> tuple[float, float]:
        t = float(special.stdtrit(freedom, 1 - alpha / 2))
        first = scale.backward_all(a.value + t * stds[0] * np.cos(angles - shift / 2))
        second = scale.backward_all(b.value + t * stds[1] * np.cos(angles + shift / 2))
        return float((first - second).min()), float((first - second).max())

    first, second = (_in_units(side, scale) for side in (a, b))
    narrow = extent(difference.freedom)
    low, high = extent(min((first + second).freedom, difference.freedom))
    return (
        narrow[0] if low <= 0 < narrow[0] else low,
        narrow[1] if narrow[1] < 0 <= high else high,
    )


def _in_units(estimate: Estimate, scale: Scale) -> Estimate:
    low, high = (scale.backward(estimate.value + s * estimate.variance**0.5) for s in (-1, 1))
    variance = min((high - low) / 2, 1e60) ** 2
    return Estimate(scale.backward(estimate.value), variance, estimate.freedom)
