"""`baseline` and `check`, which work from results folders and train nothing."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from uqbench.files import require_writable
from uqbench.gating.baseline import record
from uqbench.gating.evidence import Evidence
from uqbench.gating.judge import Judge, Scope
from uqbench.gating.recording import Destination
from uqbench.gating.report import GateReport, Recording
from uqbench.gating.stored import completed, read_baseline
from uqbench.results.folder import Folder, locate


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

    Raises `InputError` if the run and the baseline are not comparable.

    Args:
        results: The `out` folder of a run.
        baseline: The file that `gate` or `uqbench baseline` recorded.
        methods: The methods to judge. Defaults to all the methods in the baseline.
        benchmarks: The benchmarks to judge. Defaults to all the benchmarks in the baseline.
        tolerances: The allowed distance from the baseline, by `[[benchmark:]method:]metric`
            pattern.
        judge: Patterns of the same form, for metrics to judge in addition to the headlines.
    """
    recorded, evidence = read_baseline(Path(baseline)), Evidence.read(Folder(locate(results)))
    scope = Scope(methods, benchmarks, judge, tolerances or {})
    scope.require_known(
        [*(m.key for m in recorded.metrics), *evidence.values, *evidence.manifest.cells()]
    )
    arbiter = Judge(completed(recorded, evidence), scope)
    arbiter.require_same_protocol(evidence.manifest)
    words = ["uqbench", "check", str(results), "--baseline", str(baseline), *as_options(scope)]
    notes = list(arbiter.notes(evidence.manifest))
    return GateReport(arbiter.findings(evidence), notes, shlex.join(words))


def record_folder(folder: Path, out: Path, scope: Scope, overwrite: bool) -> Recording:
    destination = Destination.open(out, overwrite)
    baseline = record(Evidence.read(Folder(locate(folder))))
    destination.choose_metrics(baseline, scope)
    if earlier := destination.earlier:
        if (fewer := len(earlier.seeds) - len(baseline.seeds)) > 0:
            destination.require_kept({f"{fewer} of its seeds"})
        was, now = ({k: v.fits for k, v in one.methods.items()} for one in (earlier, baseline))
        if earlier.protocols == baseline.protocols and was == now:
            baseline.options = earlier.options
    require_writable(out.parent, "baseline's")
    return destination.save(baseline)


def as_options(scope: Scope) -> list[str]:
    """The scope's patterns and tolerances, as command-line arguments."""
    tolerances = (f"--tolerance={pattern}={value}" for pattern, value in scope.tolerances.items())
    return [*(f"--judge={pattern}" for pattern in scope.judge), *tolerances]
