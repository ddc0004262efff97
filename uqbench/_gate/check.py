"""`baseline` and `check`, which work from results folders and train nothing."""

import logging
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from uqbench._gate.baseline import (
    Baseline,
    from_version_1,
    read_baseline,
    record,
    require_baseline_or_free,
    write_baseline,
)
from uqbench._gate.evidence import Evidence
from uqbench._gate.judge import Judge, Scope, matching
from uqbench._gate.limits import most_seeds
from uqbench._gate.report import Finding, GateReport, Recording
from uqbench._plugins.registry import Registry
from uqbench._results.folder import Folder, locate

logger = logging.getLogger("uqbench")


def check(
    results: str | os.PathLike[str],
    baseline: str | os.PathLike[str],
    *,
    methods: Sequence[str] | None = None,
    benchmarks: Sequence[str] | None = None,
    tolerances: Mapping[str, float] | None = None,
    judge: Sequence[str] = (),
) -> GateReport:
    """Judge a finished run against a baseline, as `uqbench check` does.

    It raises `InputError` if the two are not comparable.

    Args:
        results: The `out` folder of a run.
        baseline: The file that `gate` or `uqbench baseline` recorded.
        methods: Judge only these. By default, all of the baseline's.
        benchmarks: Judge only these. By default, all of the baseline's.
        tolerances: By `[[benchmark:]method:]metric`, the distance allowed from the baseline.
        judge: Such patterns, to judge beside the headline metrics.
    """
    recorded, evidence = read_baseline(Path(baseline)), Evidence.read(Folder(locate(results)))
    scope = Scope(methods, benchmarks, judge, tolerances or {})
    scope.require_known(
        [*(m.key for m in recorded.metrics), *evidence.values, *evidence.manifest.cells()]
    )
    if recorded.format_version == 1:
        recorded = from_version_1(recorded, evidence, Registry())
    arbiter = Judge(recorded, scope)
    arbiter.require_same_protocol(evidence.manifest)
    words = ["uqbench", "check", str(results), "--baseline", str(baseline), *as_options(scope)]
    notes = list(arbiter.notes(evidence.manifest))
    return GateReport(arbiter.findings(evidence), notes, shlex.join(words))


def record_folder(folder: Path, out: Path, judge: Sequence[str]) -> Recording:
    require_baseline_or_free(out)
    return save(record(Evidence.read(Folder(locate(folder))), Registry()), out, Scope(judge=judge))


def save(baseline: Baseline, path: Path, scope: Scope) -> Recording:
    """Write the baseline with the scope's choice of metrics, and say what it can show."""
    if (seeds := len(baseline.seeds)) < 10:
        logger.warning("%d seeds give wide limits; twenty catch much more", seeds)
    metrics = {one.key: one for one in baseline.metrics}
    for key in (key for pattern in scope.judge for key in matching(pattern, metrics)):
        metrics[key].judged = True
    baseline.tolerances = dict(scope.tolerances)
    rows = [
        (Finding(one.key, "recorded", (one.mean,), splits=len(one.splits)), *one.sensitivity())
        for one in Judge(baseline, Scope()).measures
    ]
    write_baseline(path, baseline)
    most = most_seeds(len(baseline.seeds))
    summary = f"Wrote {path}: {len(metrics)} metrics from {len(baseline.seeds)} seeds"
    return Recording(rows, f"{summary}. The gate judges {len(rows)}, on up to {most} seeds each.")


def as_options(scope: Scope) -> list[str]:
    """Its patterns, as words of a command line."""
    tolerances = (f"--tolerance={pattern}={value}" for pattern, value in scope.tolerances.items())
    return [*(f"--judge={pattern}" for pattern in scope.judge), *tolerances]
