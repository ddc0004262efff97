"""Compares the evidence of runs with a baseline."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from uqbench.errors import InputError, require_known
from uqbench.gating.baseline import Baseline, Expected, recorded_methods
from uqbench.gating.evidence import Evidence, Key
from uqbench.gating.measure import SIGNS, Measure
from uqbench.gating.report import Finding
from uqbench.results.manifest import Cell, Manifest, differences


@dataclass(frozen=True)
class Scope:
    """What the user asked to have judged. Patterns are `[[benchmark:]method:]metric`."""

    methods: Sequence[str] | None = None
    benchmarks: Sequence[str] | None = None
    judge: Sequence[str] = ()
    tolerances: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for pattern, tolerance in self.tolerances.items():
            if not tolerance >= 0:
                raise InputError(f"the tolerance of {pattern} must be 0 or more, not {tolerance}")

    def wants(self, item: Key | Cell) -> bool:
        return (self.methods is None or item.method in self.methods) and (
            self.benchmarks is None or item.benchmark in self.benchmarks
        )

    def require_known(self, known: Sequence[Key | Cell]) -> None:
        for kind, asked in (("method", self.methods), ("benchmark", self.benchmarks)):
            require_known(kind, asked or (), {getattr(item, kind) for item in known})


def matching(pattern: str, keys: Collection[Key]) -> list[Key]:
    full = ":".join(["*"] * (2 - pattern.count(":")) + [pattern])
    if matches := [k for k in keys if fnmatchcase(f"{k.benchmark}:{k.method}:{k.metric}", full)]:
        return matches
    metrics = ", ".join(sorted({key.metric for key in keys}))
    raise InputError(
        f"the pattern {pattern!r} matches no [[benchmark:]method:]metric; the metrics are {metrics}"
    )


class Judge:
    def __init__(self, baseline: Baseline, scope: Scope) -> None:
        self.baseline, self.scope = baseline, scope
        everything = {one.key: one for one in baseline.metrics}
        self.expected = {key: one for key, one in everything.items() if scope.wants(key)}
        if not self.expected:
            raise InputError("the baseline holds nothing for these methods and benchmarks")
        tolerances: dict[Key, float] = {}
        for pattern, tolerance in (*baseline.tolerances.items(), *scope.tolerances.items()):
            tolerances |= dict.fromkeys(matching(pattern, everything), tolerance)
        asked = {key for pattern in scope.judge for key in matching(pattern, everything)}
        groups: dict[Key, list[Expected]] = {}
        for key, one in everything.items():
            if one.judged or key in asked or key in tolerances:
                groups.setdefault(key._replace(split=0), []).append(one)
        # Over the whole baseline, so that a subset is held to the same limits.
        tails = sum(2 - abs(SIGNS[splits[0].direction]) for splits in groups.values())
        self.measures = [
            Measure(splits, tails, tolerances.get(splits[0].key))
            for key, splits in groups.items()
            if scope.wants(key)
        ]

    def require_same_protocol(self, manifest: Manifest) -> None:
        protocols, names = self.baseline.protocols, {key.benchmark for key in self.expected}
        changes = list(differences(self.baseline.profile, manifest.profile, "profile"))
        for name in sorted(names & protocols.keys() & manifest.benchmarks.keys()):
            # An edit to the network is a change to judge, like one to a method.
            pair = protocols[name], manifest.benchmarks[name].protocol
            was, now = (one.model_dump(exclude={"network_revisions"}) for one in pair)
            changes += differences(was, now, name)
        if changes:
            what = "data have" if all(".data." in change for change in changes) else "protocol has"
            raise InputError(
                f"the {what} changed since the baseline ({'; '.join(changes[:5])}); "
                "run with the baseline's settings and data, or record a new baseline"
            )

    def findings(self, evidence: Evidence, more_to_come: bool = False) -> list[Finding]:
        """Judge every metric. `more_to_come` means that the gate can still run more seeds.

        In that case, metrics that are identical to the baseline's pass without a test.
        """
        findings = {finding.key: finding for finding in self._gaps(evidence)}
        whole = [key for key in self.expected if key not in findings]
        settled = {key for key in whole if more_to_come and not self._changed(key, evidence)}
        moved = {(key.benchmark, key.method) for key in self.expected.keys() - settled}
        findings |= {
            key: Finding(key, "present" if (key.benchmark, key.method) in moved else "unchanged")
            for key in whole
        }
        for measure in self.measures:
            if all(findings[one.key].status == "present" for one in measure.splits):
                for one in measure.splits:
                    del findings[one.key]
                finding = measure.judge(measure.observed(evidence), more_to_come)
                changed = any(self._changed(one.key, evidence) for one in measure.splits)
                if finding.status == "too noisy" and not changed:
                    finding = Finding(measure.key, "unchanged")
                findings[measure.key] = finding
        return [findings[key] for key in sorted(findings)]

    def exact_findings(self, evidence: Evidence) -> list[Finding]:
        findings = {finding.key: finding for finding in self._gaps(evidence)}
        for key in self.expected.keys() - findings.keys():
            findings[key] = Finding(key, "unchanged")
            for seed in self._changed(key, evidence)[:1]:
                numbers = self._recorded(key)[seed], evidence.values[key][seed]
                findings[key] = Finding(key, "changed", numbers, f"seed {seed}")
        return [findings[key] for key in sorted(findings)]

    def notes(self, manifest: Manifest) -> Iterator[str]:
        was, current = self.baseline.environment, recorded_methods(manifest)
        if changes := [
            change
            for now in manifest.used_environments()
            for old, new in ((was.hardware, now.hardware), (was.versions, now.versions))
            for change in differences(old, {name: new.get(name, "absent") for name in old})
        ]:
            listed = "; ".join(dict.fromkeys(changes))
            yield (
                "the hardware or software differs from the baseline's, which may act as a new "
                f"seed ({listed})"
            )
        for label in sorted({key.method for key in self.expected} & current.keys()):
            old, new = self.baseline.methods.get(label, current[label]), current[label]
            for dataset in sorted(old.settings.keys() & new.settings.keys()):
                if changes := list(differences(old.fits[dataset], new.fits[dataset])):
                    yield f"{label} has other settings on {dataset} ({'; '.join(changes)})"

    def _recorded(self, key: Key) -> dict[int, float]:
        return dict(zip(self.baseline.seeds, self.expected[key].values, strict=True))

    def _changed(self, key: Key, evidence: Evidence) -> list[int]:
        """The seeds whose values differ from the baseline's in any digit."""
        recorded = self._recorded(key)
        return [seed for seed, value in evidence.values[key].items() if value != recorded.get(seed)]

    def _gaps(self, evidence: Evidence) -> Iterator[Finding]:
        """Findings for metrics that are missing from the run, or missing from the baseline."""
        keys = {*self.expected, *filter(self.scope.wants, evidence.values)}
        for key in keys:
            if gap := evidence.gap(key):
                yield Finding(key, "missing", reason=gap)
            elif key not in self.expected:
                yield Finding(key, "new")
        covered = {(key.benchmark, key.method) for key in keys}
        for one in evidence.manifest.failures:  # of a method that the baseline does not know
            if self.scope.wants(one.cell) and (one.benchmark, one.method) not in covered:
                key = Key(one.benchmark, one.dataset, one.split, one.dataset, one.method, "", "all")
                yield Finding(key, "missing", reason=f"failed: {one.reason}")
