"""Finds the scores that stand for each benchmark in summaries."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from uqbench.base.reporting import Headline, Metric
from uqbench.results.manifest import Manifest
from uqbench.results.tables import meaningful

KEY = ["benchmark", "dataset", "eval_dataset", "condition", "metric"]
_PROPER_MEASURES = ("nll", "auroc", "crps")


@dataclass(frozen=True)
class Column:
    """One headline score, for one training set and one evaluation set."""

    heading: str
    key: dict[str, str]
    rows: pd.DataFrame
    """The score's rows of `metrics.csv`."""
    headline: Headline

    def record(self, manifest: Manifest) -> Metric:
        return self.headline.record or manifest.metric(self.key["metric"])


def in_display_order(benchmarks: Iterable[str], manifest: Manifest) -> list[str]:
    stored = {name: record.display_order for name, record in manifest.benchmarks.items()}
    places = {name: place for name, place in stored.items() if place is not None}
    return sorted(set(benchmarks), key=lambda name: (places.get(name, math.inf), name))


def headlines(metrics: pd.DataFrame, manifest: Manifest) -> Iterator[Column]:
    """Yield the leaderboard's columns, by data set and in display order."""
    for _, scores in meaningful(metrics).groupby("dataset"):
        found: dict[tuple[str, str], tuple[Headline, pd.DataFrame]] = {}
        for benchmark in in_display_order(scores["benchmark"], manifest):
            of_benchmark = scores[scores["benchmark"] == benchmark]
            for headline in _declared(benchmark, of_benchmark, manifest):
                at = of_benchmark[["metric", "condition"]] == [headline.metric, headline.condition]
                for scored_on, rows in of_benchmark[at.all(axis=1)].groupby("eval_dataset"):
                    _, earlier = found.pop(place := (headline.heading, str(scored_on)), (0, rows))
                    # Of two benchmarks with one heading, show that which more methods ran.
                    found[place] = headline, max(rows, earlier, key=len)
        for (heading, scored_on), (headline, rows) in found.items():
            if sum(other == heading for other, _ in found) > 1:
                heading = f"{heading} ({scored_on})"
            key = {name: rows[name].iloc[0] for name in KEY}
            yield Column(heading, key, rows, headline)


def declarations(
    benchmark: str, manifest: Manifest
) -> tuple[Sequence[Headline] | None, Sequence[Headline]]:
    """The benchmark's `headlines` and `also_gated`, as the manifest stores them."""
    record = manifest.benchmarks.get(benchmark)
    return (record.headlines, record.also_gated) if record else (None, ())


def unscored_headlines(metrics: pd.DataFrame, manifest: Manifest) -> Iterator[str]:
    """A warning for each headline that matches no score, such as a mistyped one."""
    for benchmark, rows in metrics.groupby("benchmark"):
        scored = set(zip(rows["metric"], rows["condition"], strict=True))
        for one in declarations(str(benchmark), manifest)[0] or ():
            if (one.metric, one.condition) not in scored and not one.optional:
                score = f"{one.metric} {one.condition}".strip()
                yield f"the leaderboard lacks {one.heading!r}: {benchmark} did not score {score}"


def _declared(benchmark: str, scores: pd.DataFrame, manifest: Manifest) -> Sequence[Headline]:
    if (declared := declarations(benchmark, manifest)[0]) is not None:
        spelled: dict[tuple[str, str], Headline] = {}
        for one in (one for headline in declared for one in headline.within(scores["condition"])):
            spelled.setdefault((one.metric, one.condition), one)
        return list(spelled.values())
    metric, condition = scores["metric"].iloc[0], scores["condition"].iloc[0]
    return [Headline(f"{benchmark} {metric}", metric, condition, metric in _PROPER_MEASURES)]
