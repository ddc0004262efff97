"""Means with intervals, and comparisons between methods, each on its metric's scale.

Seeds are independent, between methods too, so they are compared by Welch's t. They share one test
set, so the variance of a paired bootstrap over its rows is added. Splits are paired. Where they
also share training rows, the variance of their mean is not s² / k but s² (1 / k + test rows /
training rows) (Nadeau and Bengio, 2003).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from uqbench.report.estimates import ALPHA, Estimate, difference_interval
from uqbench.report.headlines import KEY, Column
from uqbench.results.identity import duplicates
from uqbench.results.manifest import Manifest
from uqbench.results.scales import Array, Scale, binomial_noise
from uqbench.results.tables import RESAMPLE_COLUMNS, RESAMPLES

CANNOT_TELL, NOT_SEPARABLE, ROWS_ALONE = "cannot tell", "not separable", "test rows"
LEADERBOARD_COLUMNS = [
    *(*KEY, "heading", "method", "over", "n"),
    *("mean", "standard_error", "low", "high", "standing", "covers"),
]
COMPARISON_COLUMNS = [
    *(*KEY, "method_a", "method_b", "over", "n", "comparisons"),
    *("difference", "low", "high", "verdict", "p_value", "covers"),
]
Pair = tuple[str, str]


def analyse(
    columns: Sequence[Column], manifest: Manifest, tables: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `leaderboard.csv`, with notes and gaps, and the rows of `comparisons.csv`."""
    pairs = (row for one in columns for row in _MetricAnalysis(one, manifest, tables).comparisons())
    return leaderboard(columns, manifest, tables), pd.DataFrame(pairs, columns=COMPARISON_COLUMNS)


def leaderboard(
    columns: Sequence[Column], manifest: Manifest, tables: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """The leaderboard's rows alone, which need no pairs but those with the best method.

    A column is not ranked if a method lacks its score, since that method might be the best.
    """
    rows = []
    for column in columns:
        beside = (one.rows for one in columns if one.key["dataset"] == column.key["dataset"])
        shown = {method for table in beside for method in table["method"].unique()}
        blank, inapplicable = _gaps(column, shown, manifest, tables.get("metrics", column.rows))
        gaps = {"has_blanks": bool(blank), "inapplicable": inapplicable}
        leaders = _MetricAnalysis(column, manifest, tables).leaders(ranked=not blank)
        rows += [leader | gaps for leader in leaders]
    return pd.DataFrame(rows, columns=[*LEADERBOARD_COLUMNS, "note", "has_blanks", "inapplicable"])


def holm_divisors(p_values: Mapping[Pair, float]) -> dict[Pair, int]:
    """By how much Holm's procedure divides the error rate for each test.

    From the smallest p-value on, each rejection lowers the divisor by one, until a test fails.
    """
    tested = sorted((pair for pair, p in p_values.items() if p >= 0), key=p_values.__getitem__)
    divisors, left = {}, len(tested)
    for pair in tested:
        divisors[pair] = left
        left -= p_values[pair] < ALPHA / left
    return divisors


class _MetricAnalysis:
    """All the methods' values of one metric. Where there are splits, seeds are averaged in each."""

    def __init__(
        self, column: Column, manifest: Manifest, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        self.column, rows, self.metric = column, column.rows, column.record(manifest)
        self.unit = "split" if rows["split"].nunique() > 1 else "seed"
        self.values = {
            str(method): repeats.groupby(self.unit)["value"].mean()
            for method, repeats in rows.groupby("method")
        }
        self.originals = duplicates(manifest, column.key["dataset"])
        self.scale = Scale.of(self.metric, rows["value"])
        self.pair_scale = self.scale
        if self.unit == "split":  # on a classifier's log scale, one very easy fold would rule
            self.pair_scale = Scale.of(manifest.metric(column.key["metric"]), rows["value"])
        self.sign = {"higher": 1, "lower": -1, "neither": 0}[self.metric.direction]
        self.means = {method: float(repeats.mean()) for method, repeats in self.values.items()}
        self.best = max(self.means, key=lambda method: self.sign * self.means[method])
        record, self.overlap = manifest.datasets.get(column.key["dataset"], {}), 0.0
        sizes = None if record.get("independent_splits") else record.get("rows")
        if sizes and self.unit == "split":
            self.overlap = sizes["test"] / (sizes["train"] + sizes["validation"])
        self.counted = self.metric.counts and manifest.scored_rows(
            column.key["benchmark"], column.key["eval_dataset"]
        )
        resamples = tables.get(f"{column.key['benchmark']}-{RESAMPLES}")
        self.resampled = {} if resamples is None else self._resampled(resamples)
        self._step, self._scaled = cache(self._step_of), cache(self._scaled_values)
        self._over_repeats = cache(self._estimate_over_repeats)

    def _resampled(self, table: pd.DataFrame) -> dict[str, Array]:
        """Each method's mean over seeds in every resample. Empty if any method lacks resamples.

        If only some of a method's seeds have resamples, the variance is slightly overestimated.
        """
        found = self.column.rows.merge(table, on=[*KEY[1:], "method", "seed"])
        if set(found["method"]) != self.values.keys():
            return {}
        values = self.scale.forward(found[RESAMPLE_COLUMNS])
        return {str(m): values[rows].mean(0) for m, rows in found.groupby("method").indices.items()}

    def _same_method(self, a: str, b: str) -> bool:
        return self.originals.get(a, a) == self.originals.get(b, b)

    def _step_of(self, method: str) -> float:
        """The change that one test row makes to a counted metric, on the metric's scale."""
        if not self.counted:
            return 0
        ends = self.scale.forward(self.means[method] + np.array([-0.5, 0.5]) / self.counted)
        return float(ends[1] - ends[0])

    def _scaled_values(self, method: str, scale: Scale) -> "pd.Series[float]":
        return pd.Series(scale.forward(self.values[method]), self.values[method].index)

    def _estimate_over_repeats(self, method: str) -> Estimate:
        estimate = Estimate.mean_of(
            self._scaled(method, self.scale), self.overlap, self._step(method)
        )
        if self.resampled and not estimate.freedom:  # the test rows then stand alone
            return Estimate(estimate.value, 0, 1)
        return estimate

    def _with_rows(self, estimate: Estimate, *methods: str) -> Estimate:
        """Add the variance from the choice of test rows, for one method or a difference of two."""
        if not self.resampled:
            return estimate
        first, *second = samples = [self.resampled[method] for method in methods]
        variance = float(np.var(first - sum(second), ddof=1))
        if self.counted:  # at 0% or 100%, every resample agrees however few the rows are
            variance += binomial_noise(self.counted) ** 2 * sum(np.ptp(s) == 0 for s in samples)
        return estimate + Estimate(0, variance, len(first) - 1)

    def _difference(self, a: str, b: str) -> tuple[int, Estimate]:
        """The number of repeats behind the difference a minus b, and its estimate."""
        if self.unit == "split":
            paired = (self._scaled(a, self.pair_scale) - self._scaled(b, self.pair_scale)).dropna()
            step = max(self._step(a), self._step(b))
            return len(paired), Estimate.mean_of(paired, self.overlap, step)
        count = min(len(self.values[a]), len(self.values[b]))
        return count, self._with_rows(self._over_repeats(a) - self._over_repeats(b), a, b)

    def _side(self, method: str, other: str) -> Estimate:
        """The estimate of one method's mean, over the repeats used to compare it with `other`."""
        if self.unit == "split":
            shared = self.values[method].index.intersection(self.values[other].index)
            return Estimate.mean_of(self._scaled(method, self.pair_scale)[shared], self.overlap)
        return self._with_rows(self._over_repeats(method), method)

    def _covers(self, count: int) -> str:
        """The kinds of noise that an interval over so many repeats allows for."""
        kinds = [f"{self.unit}s"] if count > 1 else []
        if self.resampled:
            kinds.append(ROWS_ALONE)
        return " and ".join(kinds)

    def _tests(self, with_best_only: bool) -> Iterator[tuple[Pair, int, Estimate, int, str]]:
        """Each pair's repeats, difference, divisor of the error rate, and verdict.

        Pairs with the best follow Holm's procedure, and the rest Bonferroni's over all pairs.
        """
        found = {
            pair: self._difference(*pair)
            for pair in combinations(self.values, 2)
            if self.sign and not self._same_method(*pair)
            if self.best in pair or not with_best_only
        }
        divisors = holm_divisors({p: e.p_value for p, (_, e) in found.items() if self.best in p})
        tested = max(sum(estimate.p_value >= 0 for _, estimate in found.values()), 1)
        for (a, b), (count, estimate) in found.items():
            divisor, covers = divisors.get((a, b), tested), self._covers(count)
            difference = self.means[a] - self.means[b]
            verdict = NOT_SEPARABLE if covers else CANNOT_TELL
            if estimate.p_value < ALPHA / divisor and estimate.value * difference > 0:
                verdict = f"{a if self.sign * difference > 0 else b} is better"
                if covers == ROWS_ALONE:
                    verdict += " in these fits"
            yield (a, b), count, estimate, divisor, verdict

    def comparisons(self) -> Iterator[dict[str, object]]:
        for (a, b), count, estimate, divisor, verdict in self._tests(with_best_only=False):
            difference = self.means[a] - self.means[b]
            sides = self._side(a, b), self._side(b, a)
            low, high = difference_interval(*sides, estimate, self.pair_scale, ALPHA / divisor)
            yield self.column.key | {
                **{"method_a": a, "method_b": b, "over": f"{self.unit}s", "n": count},
                **{"comparisons": divisor, "difference": difference, "verdict": verdict},
                **_around(difference, low, high),
                **{"p_value": estimate.p_value, "covers": self._covers(count)},
            }

    def leaders(self, ranked: bool) -> Iterator[dict[str, object]]:
        """Yield each method's row of the leaderboard.

        The `standing` is "best" for the best mean, and "tied" for a method that is not
        significantly worse. It is "noisy" instead of "tied" if a method with a better mean is
        significantly worse, so that only high variance hides the gap. Unless the column is
        `ranked`, no method has a standing.
        """
        tests = self._tests(with_best_only=True) if ranked else ()
        verdicts = {pair: verdict for pair, *_, verdict in tests}
        against = {
            m: verdicts.get((m, self.best)) or verdicts.get((self.best, m)) for m in self.means
        }
        beaten = (
            m for m, said in against.items() if said not in (None, NOT_SEPARABLE, CANNOT_TELL)
        )
        bar = max((self.sign * self.means[method] for method in beaten), default=-math.inf)
        for method, repeats in self.values.items():
            mean, standing = self.means[method], ""
            if verdicts and (
                against[method] == NOT_SEPARABLE or self._same_method(method, self.best)
            ):
                standing = "noisy" if self.sign * mean < bar else "tied"
            ends = self._with_rows(self._over_repeats(method), method).interval()
            yield self.column.key | {
                **{"heading": self.column.heading, "method": method, "over": f"{self.unit}s"},
                **{"n": len(repeats), "mean": mean, "standard_error": repeats.sem()},
                **_around(mean, *map(self.scale.backward, ends)),
                "standing": "best" if verdicts and mean == self.means[self.best] else standing,
                "covers": self._covers(len(repeats)),
                "note": self.column.headline.note,
            }


def _gaps(
    column: Column, shown: set[str], manifest: Manifest, metrics: pd.DataFrame
) -> tuple[set[str], set[str]]:
    """Return the methods that lack the score, and the methods to which it does not apply.

    A score does not apply if the method declined the benchmark, or if the score measures the
    disagreement between draws and the method has a single draw.
    """
    key, scored = column.key, set(column.rows["method"])
    rows = metrics[
        (metrics["dataset"] == key["dataset"]) & (metrics["benchmark"] == key["benchmark"])
    ]
    trivial = set(rows.loc[(rows[KEY] == [key[name] for name in KEY]).all(axis=1), "method"])
    place = key["benchmark"], key["dataset"]
    declined = {one.method for one in manifest.skips if (one.benchmark, one.dataset) == place}
    inapplicable = (trivial | declined) - scored
    return {*shown, *rows["method"]} - scored - inapplicable, inapplicable


def _around(value: float, low: float, high: float) -> dict[str, float]:
    """Extend an interval to include the mean, which one from another scale may rarely miss."""
    if math.isnan(low):
        return {"low": low, "high": high}
    return {"low": min(low, value), "high": max(high, value)}
