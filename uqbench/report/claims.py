"""Judges the claims that benchmarks declare.

A claim is reproduced if the whole 95% interval over seeds meets its rule, not reproduced if none
of it does, and otherwise inconclusive.
"""

from collections.abc import Mapping

import pandas as pd

from uqbench.base.benchmark import Benchmark
from uqbench.base.reporting import Claim
from uqbench.report.estimates import Estimate
from uqbench.report.problems import recording_failure
from uqbench.results.manifest import Manifest
from uqbench.results.scales import Scale

CLAIM_COLUMNS = ["claim", "measure", "value", "low", "high", "seeds", "at_least", "verdict"]


def check_claims(
    manifest: Manifest,
    tables: Mapping[str, pd.DataFrame],
    benchmarks: Mapping[str, type[Benchmark]],
) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each claim, and a message for each benchmark whose claims raised."""
    methods = {label: record.model_dump() for label, record in manifest.methods.items()}
    rows, failures = [], list[str]()
    for name in sorted(benchmarks, key=lambda name: (benchmarks[name].display_order, name)):
        with recording_failure(f"the claims of {name}", failures):
            rows += [judge(one) for one in benchmarks[name].claims(tables, methods)]
    return pd.DataFrame(rows, columns=[*CLAIM_COLUMNS, "format"]), failures


def judge(claim: Claim) -> dict[str, object]:
    sides = [side for side in (claim.values, claim.against) if side is not None]
    scale = Scale.of(claim.record, claim.values) if claim.against is None else Scale()
    if claim.ratio:
        scale = Scale("log", least=1e-12)
    first, *second = (Estimate.mean_of(scale.forward(side)) for side in sides)
    estimate = first - second[0] if second else first
    value, low, high = map(scale.backward, (estimate.value, *estimate.interval()))
    if scale.kind != "linear" and not claim.ratio:
        value = float(claim.values.mean())  # as the leaderboard shows it
    verdict = "inconclusive"
    if low >= claim.at_least or high < claim.at_least:
        verdict = "reproduced" if low >= claim.at_least else "not reproduced"
    measured = {"value": value, "low": low, "high": high, "seeds": min(map(len, sides))}
    return vars(claim) | measured | {"verdict": verdict}
