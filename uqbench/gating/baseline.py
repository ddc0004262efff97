"""The baseline format, and how to record one from a run."""

import logging
import math
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic
from pydantic import Field, FiniteFloat, NonNegativeFloat, NonNegativeInt

from uqbench.base.reporting import Direction, Metric, MetricScale
from uqbench.errors import InputError
from uqbench.gating.evidence import Evidence, Key
from uqbench.report.headlines import declarations
from uqbench.results.manifest import (
    Environment,
    Manifest,
    MethodRecord,
    Name,
    Protocol,
)

FORMAT, FORMAT_VERSION = "uqbench-baseline", 3
LEAST_SEEDS = 3
logger = logging.getLogger("uqbench")


class Expected(pydantic.BaseModel):
    benchmark: Name
    dataset: Name
    split: int
    eval_dataset: str
    method: Name
    condition: str
    metric: str
    judged: bool = True
    """Whether the metric is tested for regressions.

    If not, it only has to be present and finite.
    """
    direction: Direction
    range: tuple[float | None, float | None] = (None, None)
    scale: MetricScale
    rows: NonNegativeInt = 0
    """The number of test rows, if the metric is a proportion of them."""
    values: Annotated[list[FiniteFloat], Field(min_length=2)]
    """The metric's value for each of the baseline's seeds, in their order."""

    @property
    def key(self) -> Key:
        return Key(*(getattr(self, name) for name in Key._fields))

    @property
    def record(self) -> Metric:
        return Metric(self.direction, self.range, self.scale)


class RecordedMethod(MethodRecord):
    source: str


class Baseline(pydantic.BaseModel):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    profile: str
    seeds: list[int]
    options: dict[str, Any] = {}
    """The options of `gate --record`, as config-file keys. Paths are relative to the baseline."""
    tolerances: dict[str, NonNegativeFloat] = {}
    environment: Environment
    protocols: dict[Name, Protocol]
    methods: dict[Name, RecordedMethod]
    metrics: Annotated[list[Expected], Field(min_length=1)]

    @pydantic.model_validator(mode="after")
    def _has_every_seed(self) -> "Baseline":
        for one in self.metrics:
            if len(one.values) != len(self.seeds):
                raise ValueError(f"{one.metric} of {one.method} needs one value for each seed")
            if one.method not in self.methods or one.benchmark not in self.protocols:
                raise ValueError(
                    f"the settings of {one.method} in {one.benchmark} are not recorded"
                )
        if len({one.key for one in self.metrics}) < len(self.metrics):
            raise ValueError("the baseline holds a metric twice")
        return self


def require_enough_seeds(seeds: Sequence[int]) -> None:
    if len(seeds) < LEAST_SEEDS:
        raise InputError(
            f"a baseline needs at least {LEAST_SEEDS} seeds, not {len(seeds)}; use --seeds"
        )


def _shared_seeds(evidence: Evidence) -> list[int]:
    """The seeds that all results share. In an extended folder, some methods may have more."""
    seeds = evidence.manifest.seeds
    require_enough_seeds(seeds)
    shared = [seed for seed in seeds if all(seed in own for own in evidence.attempts.values())]
    if len(shared) < LEAST_SEEDS:
        (benchmark, *_, method), own = min(evidence.attempts.items(), key=lambda one: len(one[1]))
        lacking = next(seed for seed in seeds if seed not in own)
        raise InputError(
            f"{benchmark}: {method} lacks seed {lacking}, "
            f"and a baseline needs {LEAST_SEEDS} seeds that all results share"
        )
    if left_out := ", ".join(str(seed) for seed in seeds if seed not in shared):
        logger.warning("the baseline leaves out the seeds that some results lack: %s", left_out)
    return shared


def record(evidence: Evidence) -> Baseline:
    manifest, seeds, metrics = evidence.manifest, _shared_seeds(evidence), []
    if manifest.failures:
        failure = manifest.failures[0]
        raise InputError(f"the run has a failure ({failure.cell}): {failure.reason}")
    if not evidence.values or not manifest.completed:
        raise InputError("the run holds no metrics")
    for key, by_seed in sorted(evidence.values.items()):
        if gaps := [seed for seed in seeds if not math.isfinite(by_seed.get(seed, math.nan))]:
            raise InputError(f"{key.benchmark}: {key.method} lacks {key.metric} for seed {gaps[0]}")
        metrics.append(expected(key, [by_seed[seed] for seed in seeds], manifest))
    return Baseline(
        profile=manifest.profile,
        seeds=seeds,
        environment=manifest.used_environments()[0],
        protocols={name: one.protocol for name, one in manifest.benchmarks.items()},
        methods=recorded_methods(manifest),
        metrics=judging_something(metrics),
    )


def recorded_methods(manifest: Manifest) -> dict[str, RecordedMethod]:
    sources = {one.method: one.fit.source for one in manifest.completed}
    return {
        label: RecordedMethod(**manifest.methods[label].model_dump(exclude={"look"}), source=source)
        for label, source in sorted(sources.items())
    }


def expected(key: Key, values: list[float], manifest: Manifest) -> Expected:
    headlines, further = declarations(key.benchmark, manifest)
    declared = [one for h in (*(headlines or ()), *further) for one in h.within([key.condition])]
    matches = [
        one for one in declared if (one.metric, one.condition) == (key.metric, key.condition)
    ]
    metric = (matches[0].record if matches else None) or manifest.metric(key.metric)
    rows = manifest.scored_rows(key.benchmark, key.eval_dataset) if metric.counts else 0
    return Expected(
        **key._asdict(),
        judged=bool(matches),
        direction=metric.direction,
        range=metric.range,
        scale=metric.scale,
        rows=rows,
        values=values,
    )


def judging_something(metrics: list[Expected]) -> list[Expected]:
    """Mark all of a benchmark's metrics as judged, if none of its headlines was scored."""
    covered = {one.benchmark for one in metrics if one.judged}
    for one in metrics:
        one.judged |= one.benchmark not in covered
    return metrics
