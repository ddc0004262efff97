"""How far a metric may move by seed noise alone. All of it is on the metric's own scale.

A run regresses if its mean fails a pooled t test against the baseline's seeds, with the
false-alarm rate shared among all the judged metrics (Bonferroni). A gross fault can inflate the
run's variance and so hide from that test, so a run also regresses if two seeds are outliers.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from uqbench.results.scales import Array

FALSE_ALARM_RATE = 0.01
SUSPECT = 1.5
"""A metric whose mean is worse by this many standard deviations is run with more seeds."""
FAR = 6.0
"""The smallest single-seed limit, in standard deviations. Real seeds have heavy tails."""
COUNT_CAP = 13.0
"""A cap on Student's quantile, which is huge with three seeds.

The cap applies in full to a proportion whose seeds agree within its binomial noise, and grows with
the baseline's standard deviation beyond that.
"""
Flags = NDArray[np.bool_]


def most_seeds(baseline_seeds: int) -> int:
    """The maximum number of seeds that the gate runs for a suspect metric."""
    return max(6, round(0.3 * baseline_seeds))


def interim_seed_counts(baseline_seeds: int) -> list[int]:
    """The cumulative numbers of seeds at which the gate tests its suspect metrics."""
    most = most_seeds(baseline_seeds)
    return [*(2**power for power in range(math.ceil(math.log2(most)))), most]


@dataclass(frozen=True)
class Noise:
    """The baseline's seed noise in one metric, or in many metrics along additional axes."""

    past: Array
    """The baseline's values, [seeds, ...]."""
    floor: ArrayLike
    """A lower bound on the standard deviation, since seeds can agree by chance."""
    counts: ArrayLike
    """Whether the floor is binomial noise."""
    sign: ArrayLike
    """1 where higher is better, -1 where lower is, and 0 where any change is bad."""
    tails: int
    """The number of one-sided tests that share the false-alarm rate."""

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.past.mean(0))

    @cached_property
    def deviation(self) -> Array:
        return np.asarray(np.maximum(self.past.std(0, ddof=1), self.floor))

    def worsening(self, values: Array) -> Array:
        """How far `values` lie on the worse side of the baseline's mean."""
        change = values - self.centre
        return np.where(np.equal(self.sign, 0), np.abs(change), -np.multiply(self.sign, change))

    def single_seed_limit(self, baseline_seeds: int | None = None) -> Array:
        """The limit for a single seed."""
        n = baseline_seeds or len(self.past)
        return self.deviation * np.maximum(self._quantile(n - 1) * math.sqrt(1 + 1 / n), FAR)

    def detectable_change(self, baseline_seeds: int | None = None) -> Array:
        """The limit after the gate has run all its seeds, if they vary as the baseline's do."""
        n = baseline_seeds or len(self.past)
        return self._limit(self.deviation, n, most_seeds(n))

    def limit(self, new: Array) -> Array:
        """How much worse the mean of the seeds in `new` may be."""
        n, m = len(self.past), len(new)
        if m == 1:
            return self.single_seed_limit()
        pooled = ((n - 1) * self.past.var(0, ddof=1) + (m - 1) * new.var(0, ddof=1)) / (n + m - 2)
        return self._limit(np.maximum(np.sqrt(pooled), self.floor), n, m)

    def gross(self, new: Array) -> Flags:
        """Whether at least two seeds are past the single-seed limit."""
        return np.asarray((self.worsening(new) > self.single_seed_limit()).sum(0) >= 2)

    def regressed(self, new: Array) -> Flags:
        return np.asarray((self.worsening(new.mean(0)) > self.limit(new)) | self.gross(new))

    def suspect(self, new: Array) -> Flags:
        """Whether the mean is bad enough that more seeds might confirm a regression."""
        threshold = np.minimum(SUSPECT * self.deviation, 0.7 * self.detectable_change())
        return np.asarray(self.worsening(new.mean(0)) > threshold)

    def _limit(self, deviation: Array, n: int, m: int) -> Array:
        return deviation * self._quantile(n + m - 2) * math.sqrt(1 / n + 1 / m)

    def _quantile(self, freedom: int) -> Array:
        student = special.stdtrit(freedom, 1 - FALSE_ALARM_RATE / self.tails)
        cap = np.where(self.counts, COUNT_CAP * self.deviation / np.asarray(self.floor), np.inf)
        return np.asarray(np.minimum(student, cap))
