"""Whether a run of the `paper` profile agrees with the published seeds that come with uqbench."""

from collections.abc import Iterator, Set

from uqbench._gate.baseline import Baseline, record
from uqbench._gate.evidence import Evidence, values_of
from uqbench._gate.judge import Judge, Scope
from uqbench._gate.report import Finding
from uqbench._plugins.registry import Registry
from uqbench._results.folder import Folder, locate
from uqbench._results.identity import conflicts
from uqbench._results.manifest import Cell, Manifest
from uqbench._results.merge import Run

PROFILE = "paper"


def published() -> Evidence:
    return Evidence.read(Folder(locate(f"published:{PROFILE}")))


def two_sided(evidence: Evidence, registry: Registry) -> Baseline:
    """The results that have every seed. A better number fails to reproduce as a worse one does."""
    seeds = len(evidence.manifest.seeds)
    whole = {key: values for key, values in evidence.values.items() if len(values) == seeds}
    baseline = record(Evidence(evidence.manifest, whole), registry)
    for expected in baseline.metrics:
        expected.direction = "neither"
    return baseline


def verdict(run: Run, reference: Evidence, registry: Registry) -> list[str]:
    """One line, and one more for each number outside the noise. Empty for other methods' runs."""
    manifest, baseline = run.manifest, two_sided(reference, registry)
    known = {one.key.place for one in baseline.metrics}
    cells = {cell for cell in manifest.completed_cells() if cell[:4] in known}
    places = set(_comparable(manifest, cells, reference.manifest))
    values = values_of(run.tables["metrics"], "the run")
    evidence = Evidence.of(manifest, values)
    findings = [
        measure.judge(measure.observed(evidence), more_to_come=False)
        for measure in Judge(baseline, Scope()).measures
        if all(one.key.place in places and one.key in values for one in measure.splits)
    ]
    changed = sorted({cell.method for cell in cells if cell[:4] not in places})
    left_out = f"{', '.join(changed)} ran with other settings, data or code than were published"
    if not findings:
        return [f"Not compared with the published results: {left_out}."] if changed else []
    outside = [finding for finding in findings if finding.fails]
    numbers = f"{len(findings)} headline numbers"
    noise = f"the noise of the {len(baseline.seeds)} published seeds"
    line = f"Reproduced: all {numbers} lie within {noise}"
    if outside:
        line = f"Not reproduced: {len(outside)} of {numbers} lie outside {noise}"
    return [line + f" (left out: {left_out})" * bool(changed) + ".", *map(_described, outside)]


def _comparable(
    manifest: Manifest, cells: Set[Cell], reference: Manifest
) -> Iterator[tuple[str, str, int, str]]:
    for cell in {cell[:4]: cell for cell in cells}.values():
        if not conflicts(reference, {cell}, manifest, {cell}):
            yield cell[:4]


def _described(finding: Finding) -> str:
    expected, observed, limit = finding.numbers
    place = f"{finding.key.method} in {finding.key.benchmark}, {finding.metric}"
    return f"  {place}: {observed}, against a published {expected} and a limit of {limit}"
