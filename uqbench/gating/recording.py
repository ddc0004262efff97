"""Writes a baseline that can fail, and that checks no less than the one that it replaces."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from filelock import SoftFileLock, Timeout

from uqbench.errors import InputError
from uqbench.files import require_replaceable, write_atomically, writing
from uqbench.gating.baseline import Baseline
from uqbench.gating.judge import Judge, Scope, matching
from uqbench.gating.limits import most_seeds
from uqbench.gating.report import Finding, Recording
from uqbench.gating.stored import read_baseline
from uqbench.results.manifest import to_json

MOST_SEEDS = 100
"""The largest number of seeds that `--record` runs without being asked."""
logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class Destination:
    path: Path
    earlier: Baseline | None
    """The baseline that the file held at the start, unless it is to be overwritten."""
    overwrite: bool

    @classmethod
    def open(cls, path: Path, overwrite: bool) -> "Destination":
        return cls(path, _held(path, overwrite), overwrite)

    def choose_metrics(self, baseline: Baseline, scope: Scope) -> None:
        """Apply the earlier baseline's judged metrics and tolerances, and then those of `scope`."""
        metrics, earlier = {one.key: one for one in baseline.metrics}, self.earlier
        if earlier:
            self.require_kept(_checked(earlier) - _checked(baseline, judged_only=False))
        asked = {key for pattern in scope.judge for key in matching(pattern, metrics)}
        if earlier:
            asked |= {one.key for one in earlier.metrics if one.judged}
        for key in asked & metrics.keys():
            metrics[key].judged = True
        baseline.tolerances = {**(earlier.tolerances if earlier else {}), **scope.tolerances}

    def require_kept(self, dropped: set[str]) -> None:
        if dropped:
            more = f" and {len(dropped) - 3} more" if len(dropped) > 3 else ""
            raise InputError(
                f"this would drop {', '.join(sorted(dropped)[:3])}{more} from {self.path}, so the "
                "gate would no longer check that; include it, or start a new baseline with "
                "--overwrite"
            )

    def save(self, baseline: Baseline) -> Recording:
        """Write the baseline, merged with any concurrent recording, and report its sensitivity."""
        if (needed := seeds_needed(baseline)) > len(baseline.seeds):
            raise InputError(
                f"with {len(baseline.seeds)} seeds, no value of {_too_noisy(baseline)} could "
                f"fail; about {needed} seeds are needed, or a --tolerance for that metric"
            )
        with _locked(self.path):
            if (current := _held(self.path, self.overwrite)) and current != self.earlier:
                baseline = self._joined(baseline, current)
            write_atomically({self.path: to_json(baseline, ["metrics"])})
        if (seeds := len(baseline.seeds)) < 10:
            logger.warning(
                "%d seeds give wide limits; twenty seeds detect much smaller regressions", seeds
            )
        rows = [
            (Finding(one.key, "recorded", (one.mean,), splits=len(one.splits)), *one.sensitivity())
            for one in Judge(baseline, Scope()).measures
        ]
        wrote = f"Wrote {self.path}: {len(baseline.metrics)} metrics from {seeds} seeds."
        judged = f"The gate judges {len(rows)}, on up to {most_seeds(seeds)} seeds each."
        return Recording(rows, f"{wrote} {judged}")

    def _joined(self, ours: Baseline, theirs: Baseline) -> Baseline:
        """Merge two baselines. `ours` wins for each method and benchmark that it has."""
        options = theirs.options | ours.options
        settings = [one.options.get("settings", {}) for one in (theirs, ours)]
        if "settings" in options:
            options["settings"] = settings[0] | settings[1]
        shared = ours.protocols.keys() & theirs.protocols.keys()
        if (
            (ours.profile, ours.seeds) != (theirs.profile, theirs.seeds)
            or any(ours.protocols[name] != theirs.protocols[name] for name in shared)
            or any(
                options[key] != theirs.options[key] for key in theirs.options.keys() - {"settings"}
            )
        ):
            raise InputError(
                f"another command has meanwhile recorded {self.path} with other seeds or options; "
                "record again, with its methods too"
            )
        pairs = {(one.benchmark, one.method) for one in ours.metrics}
        judged = {one.key for one in theirs.metrics if one.judged}
        for one in ours.metrics:
            one.judged |= one.key in judged
        added = [one for one in theirs.metrics if (one.benchmark, one.method) not in pairs]
        return ours.model_copy(
            update={
                "options": options,
                "tolerances": theirs.tolerances | ours.tolerances,
                "protocols": theirs.protocols | ours.protocols,
                "methods": theirs.methods | ours.methods,
                "metrics": sorted([*ours.metrics, *added], key=lambda one: one.key),
            }
        )


def seeds_needed(baseline: Baseline) -> int:
    """The smallest number of seeds, at least the current one, at which every metric could fail."""
    measures, least = Judge(baseline, Scope()).measures, len(baseline.seeds)
    for seeds in range(least, max(least, MOST_SEEDS) + 1):
        if not any(one.too_noisy(seeds) for one in measures):
            return seeds
    raise InputError(
        f"no value of {_too_noisy(baseline, seeds)} could fail, even with {seeds} seeds; give it a "
        "--tolerance"
    )


def _too_noisy(baseline: Baseline, seeds: int | None = None) -> str:
    key = next(one.key for one in Judge(baseline, Scope()).measures if one.too_noisy(seeds))
    return f"{key.benchmark}:{key.method}:{key.metric}"


def _checked(baseline: Baseline, judged_only: bool = True) -> set[str]:
    """Descriptions of each method in each benchmark of the baseline, and of its metrics."""
    found = set()
    for one in baseline.metrics:
        found.add(place := f"{one.method} in {one.benchmark} on {one.dataset}")
        if not judged_only or one.judged:
            found.add(f"{place}: {one.metric}")
    return found


def _locked(path: Path) -> AbstractContextManager[object]:
    with writing(path):
        try:
            return SoftFileLock(f"{path}.lock", timeout=60).acquire()
        except Timeout:  # an OSError, which `writing` would report as a full disk
            raise InputError(
                f"{path}.lock has been held for a minute; if no other command is recording this "
                "baseline, delete it"
            ) from None


def _held(path: Path, overwrite: bool) -> Baseline | None:
    require_replaceable(path, "baseline", rb'(?s).*"format":\s*"uqbench-baseline"')
    return read_baseline(path) if not overwrite and path.is_file() and path.stat().st_size else None
