"""Estimates a run's time from the costs of the published runs.

`make tables` writes those costs to `published_costs.csv`, so that an installed copy has them too.
In that file a student's time excludes its teacher's, unless no published run has that teacher
alone.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from uqbench.plugins.code import digest_of
from uqbench.results.manifest import Cell, Manifest
from uqbench.runner.job import Job
from uqbench.runner.plan import Plan

COSTS = Path(__file__).with_name("published_costs.csv")


@dataclass(frozen=True)
class TimeEstimate:
    seconds: float
    """The total time on one core."""
    longest: float
    """The time of the longest chain of dependent jobs."""
    unknown: list[str]
    """The methods with jobs that no published run had."""


def fit_keys(manifest: Manifest, cell: Cell) -> list[str]:
    """The key of the cell's fit, and then those of its teachers, the nearest first.

    Keys are equal for fits of one method, with the same settings, data set and network.
    """
    network = manifest.benchmarks[cell.benchmark].protocol.networks[cell.dataset]
    spec = manifest.methods[cell.method].fits[cell.dataset].essentials()
    return [digest_of([asdict(fit), cell.dataset, network])[:12] for fit in spec.chain()]


def estimate(plan: Plan, pending: Collection[str]) -> TimeEstimate:
    """Estimate the time of the jobs whose keys are in `pending`."""
    seconds: dict[str, float] = {}
    longest, unknown = 0.0, set()
    for cell, chain in _chains(plan):
        costs = {job: cost for job, cost in chain.items() if job in pending}
        known = {job: cost for job, cost in costs.items() if cost is not None}
        if len(known) < len(costs):
            unknown.add(cell.method)
        seconds |= known
        longest = max(longest, sum(known.values()))
    return TimeEstimate(sum(seconds.values()), longest, sorted(unknown))


def critical_paths(plan: Plan) -> dict[str, float]:
    """For each job, the seconds of it and of the jobs that wait for it; infinite if unknown."""
    paths: dict[str, float] = {}
    for _, chain in _chains(plan):
        seconds = 0.0
        for place, (job, cost) in enumerate(chain.items()):
            if cost is not None:
                seconds += cost
            elif place > 0:  # a fit; scoring is short by comparison
                seconds = math.inf
            paths[job] = max(paths.get(job, 0), seconds)
    return paths


def _chains(plan: Plan) -> Iterator[tuple[Cell, dict[str, float | None]]]:
    """The published seconds of each cell's scoring, fit and teachers, in that order, by job."""
    published = pd.read_csv(COSTS, dtype={"fit": str})
    training = published.groupby("fit")["training_seconds"].mean().to_dict()
    scoring = published.groupby(["fit", "benchmark"])["prediction_seconds"].mean().to_dict()
    for cell, job in plan.cells.items():
        if not isinstance(model := job.needs.get("model"), Job):  # a benchmark that fits for itself
            yield cell, dict.fromkeys(one.key for one in job.with_all_needs())
            continue
        keys = fit_keys(plan.manifest, cell)
        costs = {job.key: scoring.get((keys[0], cell.benchmark)), model.key: training.get(keys[0])}
        _, *teachers = (one for one in model.with_all_needs() if one.kind == "fit")
        costs |= {
            one.key: training.get(key, 0) for one, key in zip(teachers, keys[1:], strict=True)
        }
        yield cell, costs
