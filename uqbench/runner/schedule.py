"""Runs the jobs that the cache lacks. Only the client writes to the cache, never a worker."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

from uqbench.errors import InputError
from uqbench.runner.cache import CacheEntry
from uqbench.runner.job import Job
from uqbench.runner.progress import Bars
from uqbench.runner.run_cache import RunCache
from uqbench.runner.work import (
    Checkpoint,
    Done,
    Event,
    Executor,
    Failed,
    Lost,
    Progress,
    Work,
    software,
)

ATTEMPTS = 3
_NOT_ITS_COST = ("reference", "features", "network_state")
"""Needed jobs that all methods share, and whose costs are not charged to any method."""
logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class _Running:
    job: Job
    inputs: Mapping[str, CacheEntry]
    """The cache entries of the needed jobs by key, without their data."""
    seconds: float
    """Seconds that the job had spent before the checkpoint that it resumed from."""


class Schedule:
    def __init__(
        self,
        wanted: Collection[Job],
        cache: RunCache,
        session: str,
        seconds: Mapping[str, float] = MappingProxyType({}),
    ) -> None:
        """Find the jobs that the cache lacks.

        Args:
            session: The session of the registry whose plug-ins the jobs run.
            seconds: Estimated times by job key, which order jobs that have equally many rows.
        """
        self.cache, self._session = cache, session
        self.results: dict[str, CacheEntry | Failed] = {}
        """The result of every scoring job, and of every other job that failed, by key."""
        self.cached: dict[str, Job] = {}
        self.pending: dict[str, Job] = {}
        self._running: dict[str, _Running] = {}
        self._losses: Counter[str] = Counter()
        for job in wanted:
            self._want(job)
        # Long jobs first, so that the short ones fill the gaps at the end.
        jobs = sorted(self.pending.values(), key=lambda j: (-_size(j), -seconds.get(j.key, 0)))
        self.pending = {job.key: job for job in jobs}
        try:
            self._interval = float(os.environ.get("UQBENCH_CHECKPOINT_SECONDS", "30"))
        except ValueError:
            raise InputError("UQBENCH_CHECKPOINT_SECONDS must be a number") from None

    def _want(self, job: Job) -> None:
        if job.key in self.pending or job.key in self.cached:
            return
        if entry := self.cache.get(job):
            self.cached[job.key] = job
            if job.kind == "scores":
                self.results[job.key] = entry
            return
        for _, need in job.each_need():
            self._want(need)
        self.pending[job.key] = job

    def run(self, executor: Executor, bars: Bars) -> None:
        self._bars = bars
        if executor.timeout:  # so that each attempt leaves something to continue from
            self._interval = min(self._interval, executor.timeout / 3)
        self.cache.begin(self.pending.values())
        while self.pending or self._running:
            slots = executor.slots
            for job in list(self.pending.values()):
                if len(self._running) >= slots:
                    break
                if work := self._start(job):
                    executor.submit(job.key, work)
            if self._running:
                executor.wait(self._handle)

    def _start(self, job: Job) -> Work | None:
        """The job's work, or None if it must wait or turns out to need no running."""
        needs = [need for _, need in job.each_need()]
        if any(need.key in self.pending or need.key in self._running for need in needs):
            return None
        for need in needs:
            if isinstance(failure := self.results.get(need.key), Failed):
                self.results[self.pending.pop(job.key).key] = failure
                self._bars.finish(job.key, None)
                return None
        if entry := self.cache.get(job):  # another run has done it meanwhile
            self._keep(self.pending.pop(job.key), entry, "was cached meanwhile")
            return None
        entries = {}
        for need in needs:
            if not (entry := self.cache.get(need)):  # pruned meanwhile
                self.pending[need.key] = need
                return None
            entries[need.key] = entry
        if checkpoint := self.cache.get(job, "checkpoint"):
            logger.info("%s: resuming from a checkpoint", job.title)
        spent = checkpoint.costs["seconds"] if checkpoint else 0
        without_data = {key: replace(entry, data=b"") for key, entry in entries.items()}
        self._running[job.key] = _Running(self.pending.pop(job.key), without_data, spent)
        return Work(
            kind=job.kind,
            call=job.call,
            inputs={name: _outputs(need, entries) for name, need in job.needs.items()},
            session=self._session,
            software=software(),
            checkpoint=checkpoint.data if checkpoint else None,
            checkpoint_seconds=self._interval,
        )

    def _handle(self, key: str, event: Event) -> None:
        running = self._running[key]
        job = running.job
        match event:
            case Progress(step, steps):
                self._bars.advance(key, job.title, step, steps)
            case Checkpoint(data, seconds):
                spent = {"seconds": running.seconds + seconds}
                self.cache.put(job, CacheEntry(job.title, spent, data), "checkpoint")
            case Done(costs=costs):
                self.cache.put(job, entry := _entry(running, event, self.cache.key(job)))
                self.cache.discard(job, "checkpoint")
                self._keep(self._running.pop(key).job, entry, f"{costs['seconds']:.1f} s")
            case Lost(reason) if self._losses[key] + 1 < ATTEMPTS:
                self._losses[key] += 1
                logger.warning("%s: %s; trying again", job.title, reason)
                self.pending = {key: self._running.pop(key).job, **self.pending}
            case Lost(reason):
                self._handle(key, Failed(f"{reason}, {ATTEMPTS} times", resumable=True))
            case Failed(reason, details, resumable):
                if not resumable:
                    self.cache.discard(job, "checkpoint")
                self.results[self._running.pop(key).job.key] = event
                logger.error("%s failed: %s", job.title, details.rstrip() or reason)
                self._bars.finish(key, None)

    def _keep(self, job: Job, entry: CacheEntry, note: str) -> None:
        if job.kind == "scores":
            self.results[job.key] = entry
        self._bars.finish(job.key, f"{job.title}: {note}")


def _size(job: Job) -> int:
    """The number of training rows of a fit job, or 0 for a round or any other job."""
    return len(job.call.arguments["task"].train) if "spec" in job.call.arguments else 0


def _outputs(
    need: Job | Mapping[str, Job], entries: Mapping[str, CacheEntry]
) -> bytes | dict[str, bytes]:
    if isinstance(need, Job):
        return entries[need.key].data
    return {name: entries[job.key].data for name, job in need.items()}


def _entry(running: _Running, done: Done, stored_key: str) -> CacheEntry:
    """The cache entry of a finished job, whose costs include those of the jobs that it needs."""
    job, inputs = running.job, running.inputs
    parts = [inputs[need.key] for name, need in job.each_need() if name not in _NOT_ITS_COST]
    costs = (parts[0].costs if parts else {}) | done.costs
    clock = "training_seconds" if job.kind == "fit" else "prediction_seconds"
    costs[clock] = (
        costs.pop("seconds") + running.seconds + sum(p.costs.get(clock, 0) for p in parts)
    )
    counts = ("training_steps", "training_flops") if job.kind == "fit" else ("prediction_flops",)
    for name in counts:
        costs[name] = sum(own.get(name, 0) for own in (done.costs, *(p.costs for p in parts)))
    costs["peak_memory_mb"] = max(c["peak_memory_mb"] for c in (costs, *(p.costs for p in parts)))
    origin = {"environment": done.environment.model_dump(), "source": job.source}
    origins = (parts[0].origins if parts else {}) | {job.kind: origin}
    fits = {key: digest for entry in inputs.values() for key, digest in entry.fits.items()}
    if job.kind == "fit":
        fits[stored_key] = hashlib.sha256(done.data).hexdigest()[:16]
    return CacheEntry(job.title, costs, done.data, origins, fits)
