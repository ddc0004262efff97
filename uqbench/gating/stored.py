"""Reads a stored baseline of any format version, and migrates it to the current one."""

from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from uqbench.base.fit_spec import Tuning
from uqbench.files import check_format, parse_json, read_bytes, validated
from uqbench.gating.baseline import FORMAT, FORMAT_VERSION, Baseline, expected, judging_something
from uqbench.gating.evidence import Evidence
from uqbench.results.old_fits import upgrade_fits
from uqbench.results.stored_methods import upgrade_record
from uqbench.results.tables import is_disagreement
from uqbench.runner.request import Tuned


class _Options(pydantic.BaseModel):
    """The options that migration edits, and so must validate before a request does."""

    settings: dict[str, dict[str, Any]] = {}
    tuned: dict[str, dict[str, Tuned]] = {}


def read_baseline(path: Path) -> Baseline:
    document = check_format(parse_json(read_bytes(path), path), FORMAT, FORMAT_VERSION, str(path))
    if document["format_version"] < 3:
        upgrade_fits(document, path)
    baseline = validated(Baseline, document, path)
    validated(_Options, baseline.options, path)
    if baseline.format_version == 1:  # version 1 has no `judged` flags; `completed` sets them
        for one in baseline.metrics:
            one.judged = False
    for label, method in baseline.methods.items():
        stored = method.method
        upgrade_record(method)
        if method.method != stored:
            _pin_settings(baseline, label, stored)
    return baseline


def _pin_settings(baseline: Baseline, label: str, retired: str) -> None:
    """Make a retired method's label train with its recorded settings, as its defaults are gone.

    The recorded settings differ between data sets, so they are stored as tuned settings.
    """
    baseline.options.get("settings", {}).pop(retired, None)
    for dataset, fit in baseline.methods[label].fits.items():
        chosen = {name for changes in fit.candidates for name in changes}
        fixed = {name: value for name, value in fit.settings.items() if name not in chosen}
        splits = len({one.split for one in baseline.metrics if one.dataset == dataset})
        tuned = baseline.options.setdefault("tuned", {}).setdefault(dataset, {})
        earlier = tuned.get(label, {"trials": 1, "splits": [{}] * splits})
        tuned[label] = earlier | {"splits": [fixed | changes for changes in earlier["splits"]]}
        baseline.methods[label].tuning[dataset] = Tuning(earlier["trials"], tuned[label]["splits"])


def completed(baseline: Baseline, evidence: Evidence) -> Baseline:
    """Fill in the headlines, ranges and row counts that version 1 lacks, from the current run."""
    if baseline.format_version > 1:
        return baseline
    table, metrics = pd.DataFrame([one.key for one in baseline.metrics]), []
    disagreements = is_disagreement(table["metric"], table["condition"])
    for one, disagreement in zip(baseline.metrics, disagreements, strict=True):
        if disagreement and len(set(one.values)) == 1 and one.key not in evidence.values:
            continue  # a single draw has no disagreement, so this is not a real score
        described = expected(one.key, one.values, evidence.manifest)
        metrics.append(described.model_copy(update={"direction": one.direction}))
    changes = {"format_version": FORMAT_VERSION, "metrics": judging_something(metrics)}
    return baseline.model_copy(update=changes)
