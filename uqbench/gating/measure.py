"""One judged metric: its limits in its own units, and the verdict on a run's seeds."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, count

import numpy as np

from uqbench.gating.baseline import Expected
from uqbench.gating.evidence import Evidence
from uqbench.gating.limits import Noise, most_seeds
from uqbench.gating.report import Finding, Status
from uqbench.results.scales import Array, Scale, binomial_noise

SIGNS = {"higher": 1, "lower": -1, "neither": 0}
_LEAST_NOISE = {"fraction": 0.002, "log": 0.005}


class Measure:
    """One judged metric. If its data set has several splits, it is the mean over splits."""

    def __init__(self, splits: Sequence[Expected], tails: int, tolerance: float | None) -> None:
        self.splits, self.tails, self.tolerance = splits, tails, tolerance
        self.key, self.sign = splits[0].key, SIGNS[splits[0].direction]
        self.past = np.mean([one.values for one in splits], axis=0)
        self.mean = float(self.past.mean())
        self.scale = Scale.of(splits[0].record, self.past)

    @cached_property
    def noise(self) -> Noise:
        rows = sum(one.rows for one in self.splits) if self.scale.kind == "fraction" else 0
        floor = _LEAST_NOISE.get(self.scale.kind, 1e-3 * abs(self.mean) + 1e-9)
        floor = binomial_noise(rows) if rows else floor
        return Noise(self.scale.forward(self.past), floor, bool(rows), self.sign, self.tails)

    def observed(self, evidence: Evidence) -> Array:
        """The run's value of the metric for each seed."""
        by_split = [evidence.values[one.key] for one in self.splits]
        seeds = sorted(set.intersection(*map(set, by_split)))
        return np.array([np.mean([values[seed] for values in by_split]) for seed in seeds])

    def judge(self, values: Array, more_to_come: bool) -> Finding:
        """Judge the values.

        With `more_to_come`, a doubtful metric is "suspect" until its last seed.
        """
        noise, new = self.noise, self.scale.forward(values)
        early = more_to_come and len(new) < most_seeds(len(self.past))
        status: Status
        if self.tolerance is not None:
            change = float(values.mean()) - self.mean
            worsening, width = -self.sign * change or abs(change), self.tolerance
            suspect, limits = worsening > 0.7 * width, (self.mean - width, self.mean + width)
            improved = -worsening > width
        elif noise.gross(new):
            outliers = values[noise.worsening(new) > noise.single_seed_limit()]
            seeds = f"{len(outliers)} of {len(new)}"
            return self._finding(
                "regressed", outliers, seeds, self._limits(float(noise.single_seed_limit()))
            )
        else:
            worsening, suspect = float(noise.worsening(new.mean(0))), bool(noise.suspect(new))
            width = self._passable(float(noise.detectable_change() if early else noise.limit(new)))
            improved, limits = -worsening > float(noise.limit(new)), self._limits(width)
        if early and (suspect or worsening > width):
            status = "suspect"
        elif worsening > width:
            status = "regressed"
        elif improved:
            status = "improved"
        else:
            status = "too noisy" if self._cannot_fail(limits) else "ok"
        return self._finding(status, values, str(len(new)), limits)

    def too_noisy(self, baseline_seeds: int | None = None) -> bool:
        """Whether the t test's limit is out of range, given `baseline_seeds` seeds."""
        return self._cannot_fail(self._limits(float(self.noise.detectable_change(baseline_seeds))))

    def _passable(self, width: float) -> float:
        """Move an out-of-range limit halfway to the bound, if that is well beyond noise."""
        if not self._cannot_fail(self._limits(width)):
            return width
        ends = {1: [self.scale.low], -1: [self.scale.high]}.get(self.sign, [])
        halfway = self.noise.worsening(self.scale.forward([(self.mean + end) / 2 for end in ends]))
        farthest = max(self.noise.worsening(self.noise.past).max(), 2 * self.noise.deviation)
        return min([width, *halfway[halfway > farthest]])

    def _cannot_fail(self, limits: tuple[float, float]) -> bool:
        """Whether no possible value is past the limits.

        Two cases are exempt: a tolerance, which is the user's own choice, and a baseline that
        already has the worst possible value.
        """
        worst = {1: self.scale.low, -1: self.scale.high}.get(self.sign)
        return self.tolerance is None and self.mean != worst and not self._sides(limits)

    def sensitivity(self) -> tuple[str, str]:
        """The smallest detectable regression, and the number of seeds that would halve it."""
        smallest = float(self.noise.detectable_change())
        limits = self._limits(smallest)
        halving = str(
            next(
                n for n in count(len(self.past)) if self.noise.detectable_change(n) <= smallest / 2
            )
        )
        if self.tolerance is not None:
            limits, halving = (self.mean - self.tolerance, self.mean + self.tolerance), "-"
        changes = (f"{limit - self.mean:+.3g}" for limit in self._sides(limits))
        return " or ".join(changes) or "none", halving

    def _limits(self, width: float) -> tuple[float, float]:
        centre = float(self.noise.centre)
        return self.scale.backward(centre - width), self.scale.backward(centre + width)

    def _sides(self, limits: tuple[float, float]) -> list[float]:
        """The limits on the worse side that lie within the metric's range."""
        (low, high), scale = limits, self.scale
        clipped = scale.kind == "log" and self.tolerance is None
        lowest = scale.least if clipped else scale.low
        passable = self.sign >= 0 and low > lowest, self.sign <= 0 and high < scale.high
        return list(compress(limits, passable))

    def _finding(
        self, status: Status, values: Array, seeds: str, limits: tuple[float, float]
    ) -> Finding:
        observed = float(values.mean())
        upper = self.sign < 0 if self.sign and status != "improved" else observed > self.mean
        numbers = self.mean, observed, limits[upper]
        return Finding(self.key, status, numbers, seeds, splits=len(self.splits))
