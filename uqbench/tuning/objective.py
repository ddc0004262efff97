"""Decides which score judges the trials on a data set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from uqbench.base.benchmark import Benchmark
from uqbench.base.method import UncertaintyMethod
from uqbench.base.reporting import Headline
from uqbench.base.sequential import SequentialBenchmark
from uqbench.base.task import Task
from uqbench.errors import InputError, Unsupported
from uqbench.runner.score_job import declared_metrics

_SIGNS = {"lower": 1, "higher": -1}


@dataclass(frozen=True)
class Objective:
    """A benchmark whose headline judges a trial, with the validation rows as its test rows."""

    benchmark: Benchmark
    headlines: Sequence[Headline]
    """In order of preference, since a method may lack a score."""

    def suits(self, method: type[UncertaintyMethod]) -> bool:
        try:
            self.benchmark.check_method(method)
        except Unsupported:
            return False
        return True

    def read(self, scores: Iterable[Mapping[str, Any]]) -> tuple[Headline, float] | None:
        """The first headline among a job's `scores`, with its value."""
        values = {(one["metric"], one["condition"]): float(one["value"]) for one in scores}
        keyed = ((one, (one.metric, one.condition)) for one in self.headlines)
        return next(((one, values[key]) for one, key in keyed if key in values), None)

    def sign(self, headline: Headline) -> int:
        """The factor that makes a lower value the better one."""
        return _sign(self.benchmark, headline)


def objective_of(benchmarks: Iterable[Benchmark], validation: Task) -> Objective | None:
    """The objective of the first benchmark, in display order, that validation rows can score.

    A benchmark's main headline is the one that it plots against cost, or else its first. None
    means the NLL, which `ValidationLoss` measures for every trial.
    """
    for benchmark in sorted(benchmarks, key=lambda one: (one.display_order, one.name)):
        directed = (one for one in benchmark.headlines or () if _sign(benchmark, one))
        headlines = sorted(directed, key=lambda one: not one.against_cost)
        if headlines and _needs_only(benchmark, validation):
            is_nll = (headlines[0].metric, headlines[0].condition) == ("nll", "")
            return None if is_nll else Objective(benchmark, headlines)
    return None


def _sign(benchmark: Benchmark, headline: Headline) -> int:
    record = headline.record or declared_metrics(benchmark).get(headline.metric)
    return _SIGNS.get(record.direction, 0) if record else 0


def _needs_only(benchmark: Benchmark, validation: Task) -> bool:
    """Whether it scores these rows without OOD data, a reference fit or rounds of its own."""
    needs_more = benchmark.config.eval_datasets or benchmark.requires()
    if needs_more or isinstance(benchmark, SequentialBenchmark):
        return False
    try:
        benchmark.prepare(validation)
    except InputError:
        return False
    return benchmark.kind in (None, validation.kind)
