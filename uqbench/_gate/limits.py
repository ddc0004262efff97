"""How far a metric may move by seed noise alone.

The limits are a Student-t prediction interval for a new seed, with the false-alarm rate shared
among all comparisons (Bonferroni), on a scale where the metric's noise is close to Gaussian.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

FALSE_ALARM_RATE = 0.005
Scale = Literal["fraction", "log", "linear"]

_FRACTIONS = {"accuracy", "aupr", "auroc", "coverage95", "fpr95", "normalized_entropy"}
_POSITIVE = {
    *("aurc", "brier", "crps", "ece", "mean_entropy", "mutual_information", "rmse"),
    *("spread_ratio", "spread_std", "temperature", "wasserstein"),
}
_LOG_OFFSET = 1e-3
# A few seeds can agree by chance, above all on counts, so the spread is never taken below these.
_MIN_SPREAD = {"fraction": 0.002, "log": 0.005}


def choose_scale(metric: str, values: Sequence[float]) -> Scale:
    if metric in _FRACTIONS and all(0 <= value <= 1 for value in values):
        return "fraction"
    return "log" if metric in _POSITIVE and min(values) >= 0 else "linear"


def forward(values: ArrayLike, scale: Scale) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if scale == "fraction":
        return np.asarray(np.arcsin(np.sqrt(array.clip(0, 1))))
    return np.log(array.clip(0) + _LOG_OFFSET) if scale == "log" else array


def backward(value: float, scale: Scale) -> float:
    if scale == "fraction":
        return math.sin(min(max(value, 0), math.pi / 2)) ** 2
    return max(math.exp(min(value, 700)) - _LOG_OFFSET, 0) if scale == "log" else value


def multiplier(seeds: int, tails: int) -> float:
    """The half-width in standard deviations, when `tails` one-sided comparisons are made."""
    return float(stats.t.isf(FALSE_ALARM_RATE / tails, seeds - 1)) * math.sqrt(1 + 1 / seeds)


def spread(values: Sequence[float], scale: Scale) -> float:
    floor = _MIN_SPREAD.get(scale, 1e-3 * abs(float(np.mean(values))) + 1e-9)
    return max(float(forward(values, scale).std(ddof=1)), floor)


def narrowing(baseline_seeds: int, run_seeds: int) -> float:
    """The factor on a one-seed tolerance when the run's mean is over several seeds."""
    return math.sqrt((1 / run_seeds + 1 / baseline_seeds) / (1 + 1 / baseline_seeds))
