"""The scale on which a metric's noise is close to Gaussian, for intervals, tests and limits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uqbench.base.reporting import Metric, MetricScale

Array = NDArray[np.float64]
_DOMAINS = {"fraction": (0, 1), "log": (0, math.inf), "linear": (-math.inf, math.inf)}


@dataclass(frozen=True)
class Scale:
    """arcsin √v for a fraction, ln v for a positive and skewed metric, and otherwise v."""

    kind: MetricScale = "linear"
    low: float = -math.inf
    high: float = math.inf
    least: float = 0
    """Lower bound to which values are clipped on the log scale, since ln 0 is undefined."""

    @classmethod
    def of(cls, metric: Metric, values: ArrayLike) -> "Scale":
        """The metric's declared scale and range, or a linear scale if any value is out of range."""
        array, (low, high) = np.asarray(values, np.float64), _DOMAINS[metric.scale]
        low = low if metric.range[0] is None else max(low, metric.range[0])
        high = high if metric.range[1] is None else min(high, metric.range[1])
        if not array.size or (array < low).any() or (array > high).any():
            return cls()
        positive = array[array > 0]
        return cls(metric.scale, low, high, 0.1 * positive.min() if positive.size else 1e-12)

    def forward(self, values: ArrayLike) -> Array:
        array = np.asarray(values, np.float64)
        if self.kind == "fraction":
            return np.asarray(np.arcsin(np.sqrt(array.clip(0, 1))))
        return np.asarray(np.log(array.clip(self.least))) if self.kind == "log" else array

    def backward(self, value: float) -> float:
        """Transform a value back to the metric's own units, clipped to its range."""
        return float(self.backward_all(np.asarray(value)))

    def backward_all(self, values: Array) -> Array:
        if self.kind == "fraction":
            values = np.sin(values.clip(0, math.pi / 2)) ** 2
        elif self.kind == "log":
            values = np.exp(np.minimum(values, 700))
        return np.clip(values, self.low, self.high)


def binomial_noise(rows: int) -> float:
    """The binomial standard deviation of a proportion of `rows` rows, on the arcsine scale."""
    return 0.5 / math.sqrt(rows)
