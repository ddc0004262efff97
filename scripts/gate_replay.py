"""Runs the gate's decisions on stored or simulated seeds, without training anything."""

from collections.abc import Callable, Sequence

import numpy as np

from uqbench.gating.baseline import Baseline, record
from uqbench.gating.confirm import Pairs, confirm
from uqbench.gating.evidence import Evidence
from uqbench.gating.judge import Judge, Scope
from uqbench.gating.limits import Noise, interim_seed_counts
from uqbench.gating.report import GateReport
from uqbench.results.scales import Array


def pooled(baseline: Baseline, further: Evidence) -> Evidence:
    """The baseline's seeds and the further ones, as if one run had measured them all."""
    manifest = further.manifest
    done = [
        one.model_copy(update={"seed": seed})
        for one in manifest.completed
        if one.seed == manifest.seeds[0]
        for seed in baseline.seeds
    ]
    values = {
        one.key: dict(zip(baseline.seeds, one.values, strict=True)) | further.values[one.key]
        for one in baseline.metrics
    }
    changes = {"seeds": baseline.seeds + manifest.seeds, "completed": done + manifest.completed}
    return Evidence.of(manifest.model_copy(update=changes), values)


def part(pool: Evidence, seeds: Sequence[int], pairs: Pairs | None = None) -> Evidence:
    """What a run of these seeds would have measured."""

    def wanted(benchmark: str, method: str) -> bool:
        return pairs is None or (benchmark, method) in pairs

    done = [c for c in pool.manifest.completed if c.seed in seeds and wanted(c.benchmark, c.method)]
    values = {
        key: {seed: by_seed[seed] for seed in seeds}
        for key, by_seed in pool.values.items()
        if wanted(key.benchmark, key.method)
    }
    changes = {"seeds": list(seeds), "completed": done}
    return Evidence.of(pool.manifest.model_copy(update=changes), values)


def without(pool: Evidence, seeds: Sequence[int], size: int) -> Baseline:
    """A baseline of `size` of the pool's other seeds."""
    others = [seed for seed in pool.manifest.seeds if seed not in seeds]
    return record(part(pool, others[:size]))


def replay(baseline: Baseline, pool: Evidence, seeds: Sequence[int]) -> GateReport:
    judge, first = Judge(baseline, Scope()), part(pool, seeds[:1])
    return GateReport(confirm(judge, first, seeds, lambda s, pairs: part(pool, s, pairs)), [])


def simulate(
    baseline: Baseline, draw: Callable[[tuple[int, ...]], Array], worse_by: float, runs: int
) -> float:
    """The share of runs that fail, each with a new baseline and independent noise in each metric.

    With `worse_by`, one metric of each run is worse by so many standard deviations, and only its
    own failure counts.
    """
    measures, totals = Judge(baseline, Scope()).measures, interim_seed_counts(len(baseline.seeds))
    deviation, floor, counts, sign = (
        np.array([getattr(one.noise, name) for one in measures])
        for name in ("deviation", "floor", "counts", "sign")
    )
    places = np.array([f"{one.key.benchmark} {one.key.method}" for one in measures])
    together = (places[:, None] == places).astype(float)
    past, new = (draw((n, runs, len(measures))) for n in (len(baseline.seeds), totals[-1]))
    planted = np.arange(len(measures)) == np.arange(runs)[:, None] % len(measures)
    new = deviation * (new - worse_by * planted * np.where(sign < 0, -1, 1))
    noise = Noise(deviation * past, floor, counts, sign, measures[0].tails)
    running, failed = np.ones_like(planted), np.zeros_like(planted)
    for total in totals:
        test = noise.regressed if total == totals[-1] else noise.gross
        failed |= running & test(new[:total])
        running &= noise.suspect(new[:total]) @ together > 0
    return float((failed & planted if worse_by else failed).any(1).mean())
