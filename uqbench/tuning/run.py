"""One `tune` command from start to end."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Unpack

import pandas as pd

from uqbench.errors import InputError, as_option, plural
from uqbench.files import require_writable
from uqbench.plugins.registry import Registry
from uqbench.runner.cache import Cache
from uqbench.runner.options import Keywords, showing_options
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request
from uqbench.runner.run import start_executor
from uqbench.runner.run_cache import RunCache
from uqbench.tuning import output
from uqbench.tuning.search import Search, Tuner

MOST_TRIALS = 1000


@showing_options
def tune(
    methods: Sequence[str | type] | None = None,
    benchmarks: Sequence[str | type] | None = None,
    *,
    trials: int = 16,
    **options: Unpack[Keywords],
) -> pd.DataFrame:
    """Tune each method on validation rows with the same number of trials, as `uqbench tune` does.

    The keyword arguments are listed in `Options`. Here `out` is the config file to write, which can
    be passed to `compare` as `config`.

    Returns:
        A data frame with a row for each data set and method. Its `chosen` column lists the selected
        changes to the settings for each split, or is None if every trial failed.
    """
    request = Request.of({"methods": methods, "benchmarks": benchmarks, **options})
    return output.as_frame(search(request, trials))


def search(request: Request, trials: int) -> list[Search]:
    out, overwrite = request.resources.out, request.resources.overwrite
    with ExitStack() as stack:
        executor, device = start_executor(request.resources, stack)
        tuner = _tuner(request, trials, device)
        if out:
            require_writable(out.parent, "config's")
        cache = RunCache(Cache(request.resources.cache_dir), tuner.jobs(), request.resources.fresh)
        with cache.in_use():
            tuner.run(executor, cache)
    if out and not all(one.failed for one in tuner.searches):
        output.write_config(out, request, overwrite)
    return tuner.searches


def describe_plan(request: Request, trials: int) -> Iterator[str]:
    resources = request.resources
    with ExitStack() as stack:
        tuner = _tuner(request, trials, start_executor(resources, stack)[1])
    cache = RunCache(Cache(resources.cache_dir), tuner.jobs(), resources.fresh)
    for one in tuner.searches:
        fits = sum(job.kind == "fit" for job in tuner.schedule([one], cache).pending.values())
        count = len(one.trials[0])
        yield f"{one.label} on {one.dataset}: {count} {plural('trial', count)}, {fits} fits to run"


def _tuner(request: Request, trials: int, device: str) -> Tuner:
    if request.sweep:
        raise InputError("a sweep is for `run`; `tune` searches by itself")
    if not 1 <= trials <= MOST_TRIALS:
        raise InputError(f"{as_option('trials')} must be from 1 to {MOST_TRIALS:,}, not {trials}")
    if out := request.resources.out:
        output.require_config_or_free(out, request.resources.overwrite)
    return Tuner(Planner(request, Registry(request.plugins), device), trials)
