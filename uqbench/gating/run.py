"""`uqbench gate`, which records a baseline or checks the current code against one."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Unpack, cast

from uqbench.errors import InputError, as_option
from uqbench.files import require_writable
from uqbench.gating import baseline as baselines
from uqbench.gating.check import as_options
from uqbench.gating.confirm import Pairs, confirm
from uqbench.gating.evidence import Evidence, values_of
from uqbench.gating.judge import Judge, Scope
from uqbench.gating.options import own_network, remembered, to_remember
from uqbench.gating.recording import Destination, seeds_needed
from uqbench.gating.report import GateReport
from uqbench.gating.stored import completed, read_baseline
from uqbench.plugins.registry import Registry
from uqbench.runner import run as runner
from uqbench.runner.options import Options, showing_options
from uqbench.runner.python_values import with_files
from uqbench.runner.request import Request

SEEDS = 20
logger = logging.getLogger("uqbench")


@showing_options
def gate(
    baseline: str | os.PathLike[str],
    *,
    record: bool = False,
    exact: bool = False,
    judge: Sequence[str] = (),
    tolerances: Mapping[str, float] | None = None,
    **options: Unpack[Options],
) -> GateReport:
    """Run the methods of a baseline and judge them against it, as `uqbench gate` does.

    Invalid input, such as data that differ from the baseline's, raises `InputError`.

    Args:
        baseline: The baseline's JSON file, which stores the options that it was recorded with.
        record: Whether to write the baseline instead of checking it. Recording runs all the seeds,
            twenty by default.
        exact: Whether to fail if any digit differs from the baseline.
        judge: Patterns `[[benchmark:]method:]metric`, for metrics to judge in addition to the
            headlines.
        tolerances: The allowed distance from the baseline, by patterns of the same form.
        **options: The options in `Options`. A check needs only `plugins` and any `network` file.
    """
    return start(Path(baseline), record, exact, judge, tolerances or {}, options).run()


def start(
    path: Path,
    record: bool,
    exact: bool,
    judge: Sequence[str],
    tolerances: Mapping[str, float],
    options: Options,
) -> "Recorder | Checker":
    """Validate the options and prepare the recording or the check, without running it."""
    if record and exact:
        raise InputError("--exact applies only to checking, and cannot be combined with --record")
    if record:
        return Recorder(path.expanduser(), Scope(None, None, judge, tolerances), options)
    options = with_files(options)
    methods, benchmarks = (
        cast(list[str] | None, options.get(k)) for k in ("methods", "benchmarks")
    )
    scope = Scope(methods, benchmarks, judge, tolerances)
    return Checker(path.expanduser(), scope, options | {"methods": None, "benchmarks": None}, exact)


def _request(
    options: Options, baseline: baselines.Baseline | None, path: Path, words: list[str]
) -> Request:
    base = remembered(baseline, path) if baseline else {"seeds": range(SEEDS)}
    request = Request.of(options, base, ["gate", "--baseline", str(path), *words])
    if baseline and not request.network and (network := own_network(baseline, path)):
        raise InputError(
            f"{path} was recorded with a network from a Python file, which is run only if you "
            f"name it; if you trust that file, add {as_option('network', network)}"
        )
    return request.using(apart=True)


def _evidence(finished: runner.Finished) -> Evidence:
    run = finished.run
    return Evidence.of(run.manifest, values_of(run.tables["metrics"], "the run"))


class Recorder:
    def __init__(self, path: Path, scope: Scope, options: Options) -> None:
        self._destination = Destination.open(path, options.get("overwrite", False))
        earlier = self._destination.earlier
        self.request, self._scope = _request(options, earlier, path, ["--record"]), scope
        baselines.require_enough_seeds(self.request.seeds)
        if earlier:
            named = {*(self.request.methods or ()), *(self.request.benchmarks or ())}
            self._destination.require_kept({*earlier.methods, *earlier.protocols} - named)

    def plan(self, stack: ExitStack) -> runner.PlannedRun:
        return runner.prepare(self.request, stack)

    def run(self) -> GateReport:
        require_writable(self._destination.path.parent, "baseline's")
        baseline = self._record(request := self.request)
        while (more := seeds_needed(baseline) - len(baseline.seeds)) > 0:
            logger.info("a metric is too noisy to fail, so %d more seeds will be run", more)
            request, last = request.using(fresh=False), max(request.seeds)
            request.seeds = [*request.seeds, *range(last + 1, last + 1 + more)]
            baseline = self._record(request)
        return self._destination.save(baseline)

    def _record(self, request: Request) -> baselines.Baseline:
        baseline = baselines.record(_evidence(runner.run(request)))
        baseline.options = to_remember(request, self._destination.path)
        self._destination.choose_metrics(baseline, self._scope)
        return baseline


class Checker:
    def __init__(self, path: Path, scope: Scope, options: Options, exact: bool) -> None:
        if not path.exists():
            raise InputError(f"there is no baseline {path}; write one with --record")
        baseline = read_baseline(path)
        scope.require_known([one.key for one in baseline.metrics])
        self._judge, self._exact = Judge(baseline, scope), exact
        words = ["--exact", *as_options(scope)] if exact else as_options(scope)
        request = _request(options, baseline, path, words)
        self._seeds, registry = request.seeds, Registry(request.plugins, for_jobs=False)
        methods = [name for name in baseline.methods if name in (scope.methods or baseline.methods)]
        benchmarks = list(scope.benchmarks or baseline.protocols)
        needed = {*(baseline.methods[label].method for label in methods), *benchmarks}
        if absent := needed - {*registry.methods, *registry.benchmarks}:
            raise InputError(
                f"the baseline holds {min(absent)}, which is not loaded; add --plugin FILE"
            )
        if exact and (other := set(request.seeds) - set(baseline.seeds)):
            raise InputError(
                "--exact needs seeds that the baseline holds, and it does not hold seed "
                f"{min(other)}"
            )
        first = request.seeds if exact and options.get("seeds") is not None else request.seeds[:1]
        self.request = request.part(first, frozenset(product(benchmarks, methods)))

    def plan(self, stack: ExitStack) -> runner.PlannedRun:
        return runner.prepare(self.request.using(fresh=True), stack)

    def run(self) -> GateReport:
        """Run the check with an empty cache, so that every number comes from the current code."""
        with tempfile.TemporaryDirectory(prefix="uqbench-gate-") as cache:
            return self._judged(self.request.using(cache_dir=Path(cache)))

    def _judged(self, request: Request) -> GateReport:
        def further(seeds: list[int], pairs: Pairs) -> Evidence:
            return _evidence(runner.run(request.part(seeds, pairs).using(out=None)))

        evidence = _evidence(runner.run(request, self._judge.require_same_protocol))
        baseline = completed(self._judge.baseline, evidence)
        judge = Judge(baseline, self._judge.scope)
        if self._exact:
            findings = judge.exact_findings(evidence)
        else:
            findings = confirm(judge, evidence, self._seeds, further)
        return GateReport(findings, list(judge.notes(evidence.manifest)), request.command())
