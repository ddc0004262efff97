"""One run from start to end: plan, compute, write."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import psutil

from uqbench.errors import InputError
from uqbench.files import require_writable
from uqbench.plugins.registry import Registry
from uqbench.report.output import Written, add_run, check_destination
from uqbench.results.manifest import Manifest
from uqbench.results.merge import Run
from uqbench.runner.cache import Cache
from uqbench.runner.collect import collect_plan
from uqbench.runner.estimate import critical_paths
from uqbench.runner.local import InProcess, Processes
from uqbench.runner.machine import available_devices, choose_device, visible_gpus
from uqbench.runner.plan import Plan, Planner
from uqbench.runner.progress import Bars
from uqbench.runner.request import Request
from uqbench.runner.resources import Resources
from uqbench.runner.run_cache import RunCache
from uqbench.runner.schedule import Schedule
from uqbench.runner.work import Executor

if TYPE_CHECKING:
    from uqbench.runner.cluster import Cluster


@dataclass(frozen=True)
class PlannedRun:
    plan: Plan
    registry: Registry
    cache: RunCache
    executor: Executor

    def schedule(self) -> Schedule:
        jobs, session = self.plan.cells.values(), self.registry.session
        return Schedule(jobs, self.cache, session, critical_paths(self.plan))


@dataclass(frozen=True)
class Finished:
    run: Run
    """The results of this run only, without any that the output folder already held."""
    written: Written | None
    computed: int
    cached: int


def run(request: Request, approve: Callable[[Manifest], None] | None = None) -> Finished:
    """Plan the jobs, compute those that the cache lacks, collect their rows, and write them.

    `approve` sees the plan before any training, and may refuse it.
    """
    resources, written = request.resources, None
    with ExitStack() as stack:
        planned = prepare(request, stack)
        if approve:
            approve(planned.plan.manifest)
        stack.enter_context(planned.cache.in_use(announce=not request.is_part))
        if resources.out:
            require_writable(resources.out, "output")
        schedule = planned.schedule()
        counts = len(schedule.pending), len(schedule.cached)
        with closing(Bars(len(schedule.pending))) as bars, closing(planned.executor):
            schedule.run(planned.executor, bars)
        results = collect_plan(planned.plan, schedule.results)
        if resources.out:
            how = resources.overwrite, resources.report
            written = add_run(resources.out, results, planned.registry, *how)
    return Finished(results, written, *counts)


def prepare(request: Request, stack: ExitStack) -> PlannedRun:
    """Validate the request and plan its jobs, without computing or writing anything."""
    registry, resources = Registry(request.plugins), request.resources
    executor, device = start_executor(resources, stack)
    plan = Planner(request, registry, device).plan()
    if out := resources.out:
        inputs = [path for path in (request.data, request.ood) if path]
        check_destination(
            out, plan.manifest, set(plan.cells), registry, resources.overwrite, inputs
        )
    cache = RunCache(Cache(resources.cache_dir), plan.cells.values(), resources.fresh)
    return PlannedRun(plan, registry, cache, executor)


def start_executor(resources: Resources, stack: ExitStack) -> tuple[Executor, str]:
    """Start the executor that runs the jobs, and choose their device."""
    if resources.jobs is not None and resources.jobs < 1:
        raise InputError(f"jobs must be at least 1, not {resources.jobs}")
    if (timeout := resources.timeout) is not None and not timeout > 0:
        raise InputError(f"the timeout must be a positive number of seconds, not {timeout:g}")
    if resources.scheduler:
        cluster = stack.enter_context(closing(_connect(resources.scheduler, timeout)))
        devices = ["cpu"] if resources.device == "cpu" else cluster.devices()
        return cluster, choose_device(resources.device, devices)
    device = choose_device(resources.device, available_devices())
    gpus = visible_gpus() if device == "cuda" else []
    jobs = resources.jobs or (_default_jobs() if device == "cpu" else max(len(gpus), 1))
    # A CUDA assert would leave this process unable to use the GPU again.
    here = jobs == 1 and not timeout and not resources.apart and device != "cuda"
    executor = InProcess() if here else Processes(jobs, timeout, gpus)
    return stack.enter_context(closing(executor)), device


def _connect(address: str, timeout: float | None) -> "Cluster":
    try:
        from uqbench.runner.cluster import Cluster
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    return Cluster(address, timeout)


def _default_jobs() -> int:
    """One worker for each usable core, limited so that each has 1.5 GB of available memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = min(cores or 1, 60) if os.name == "nt" else cores or 1  # Windows waits on no more pipes
    return max(min(most, int(psutil.virtual_memory().available / 1.5e9)), 1)
