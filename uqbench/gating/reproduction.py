"""Checks a run of the `paper` profile against the published seeds that come with uqbench.

The mean of m new seeds may differ from the mean of n published seeds by FAR s sqrt(1/n + 1/m), on
the metric's scale. Five seeds estimate s too poorly for the gate's t test, whose limits would span
most of a metric's range. Here s is therefore at least the median s of all methods on that score.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Set
from statistics import median

from uqbench.gating.baseline import LEAST_SEEDS, record
from uqbench.gating.evidence import Evidence, Key, Values, values_of
from uqbench.gating.judge import Judge, Scope
from uqbench.gating.limits import FAR
from uqbench.gating.measure import Measure
from uqbench.gating.report import Finding
from uqbench.results.folder import Folder, locate
from uqbench.results.identity import conflicts
from uqbench.results.manifest import Cell, Manifest
from uqbench.results.merge import Run

PROFILE = "paper"


def published() -> Evidence:
    return Evidence.read(Folder(locate(f"published:{PROFILE}")))


def verdict(run: Run, reference: Evidence) -> list[str]:
    """A summary line, and a line for each outlying score. Empty if no published method was run."""
    measures, manifest = list(_measures(reference)), run.manifest
    known = {measure.key.place for measure in measures}
    cells = {cell for cell in manifest.completed_cells() if cell[:4] in known}
    places = set(_comparable(manifest, cells, reference.manifest))
    evidence = Evidence.of(manifest, values_of(run.tables["metrics"], "the run"))
    deviations: dict[Key, list[float]] = defaultdict(list)
    for measure in measures:
        deviations[measure.key._replace(method="")].append(float(measure.noise.deviation))
    compared = [m for m in measures if m.key.place in places and m.key in evidence.values]
    outside = [
        line
        for measure in compared
        for line in _outside(measure, evidence, median(deviations[measure.key._replace(method="")]))
    ]
    changed = sorted({cell.method for cell in cells if cell[:4] not in places})
    left_out = f"{', '.join(changed)} ran with other settings, data or code than were published"
    if not compared:
        return [f"Not compared with our published seeds: {left_out}."] if changed else []
    line = _sentence(len(compared), len(outside))
    return [f"{line} (left out: {left_out})." if changed else f"{line}.", *outside]


def _sentence(compared: int, outside: int) -> str:
    share = f"{outside} of" if outside else "all"
    subject = f"{share} {compared} headline numbers" if compared > 1 else "the one headline number"
    opening, side = ("Differs from", "outside") if outside else ("Matches", "within")
    verb = "lies" if (outside or compared) == 1 else "lie"
    return f"{opening} our published seeds: {subject} {verb} {side} their noise"


def _measures(reference: Evidence) -> Iterator[Measure]:
    """The metrics that the gate would judge. Different methods may have different seeds."""
    by_seeds: dict[tuple[int, ...], Values] = defaultdict(dict)
    for key, values in reference.values.items():
        by_seeds[tuple(sorted(values))][key] = values
    for seeds, part in by_seeds.items():
        if len(seeds) >= LEAST_SEEDS:
            manifest = reference.manifest.model_copy(update={"seeds": list(seeds)})
            yield from Judge(record(Evidence(manifest, part)), Scope()).measures


def _comparable(
    manifest: Manifest, cells: Set[Cell], reference: Manifest
) -> Iterator[tuple[str, str, int, str]]:
    for cell in {cell[:4]: cell for cell in cells}.values():
        if not conflicts(reference, {cell}, manifest, {cell}):
            yield cell[:4]


def _outside(measure: Measure, evidence: Evidence, least_deviation: float) -> Iterator[str]:
    """Yield a line if the metric differs from the published seeds, in either direction."""
    values, noise, key = measure.observed(evidence), measure.noise, measure.key
    deviation, centre = max(float(noise.deviation), least_deviation), float(noise.centre)
    width = FAR * deviation * math.sqrt(1 / len(measure.past) + 1 / len(values))
    if abs(float(measure.scale.forward(values).mean()) - centre) > width:
        low, high = (measure.scale.backward(centre + side * width) for side in (-1, 1))
        yield (
            f"  {key.method} in {key.benchmark}, {Finding(key, 'changed').metric}: "
            f"{values.mean():.4g}, against a published {measure.mean:.4g} ({low:.4g} to {high:.4g})"
        )
