"""Gathers the jobs' results into the tables of a results folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from uqbench.results.manifest import Cell, Completed, Environment, Manifest, Origin, Outcome
from uqbench.results.merge import Run
from uqbench.results.provenance import environment_key
from uqbench.results.tables import (
    COST_COLUMNS,
    COUNT_COLUMNS,
    METRIC_COLUMNS,
    ROW_KEY,
    parse_csv,
    stack,
    to_csv,
)
from uqbench.runner.cache import CacheEntry
from uqbench.runner.plan import Plan
from uqbench.runner.work import Failed


@dataclass(frozen=True)
class Scored:
    """One finished result."""

    document: bytes
    """The JSON document from `score_job.document`."""
    origins: Mapping[str, Mapping[str, Any]]
    """The environment and source hash of the result's "fit" job and "scores" job."""
    costs: Mapping[str, float] | None = None


def collect_plan(plan: Plan, results: Mapping[str, CacheEntry | Failed]) -> Run:
    manifest, scored = plan.manifest.model_copy(deep=True), {}
    for cell, job in plan.cells.items():
        if isinstance(result := results[job.key], Failed):
            manifest.failures.append(Outcome(**cell._asdict(), reason=result.reason))
        else:
            scored[cell] = Scored(result.data, result.origins, result.costs)
    shared = {name: parse_csv(to_csv(table)) for name, table in plan.tables.items()}
    return Run(manifest, collect(manifest, scored) | shared)


def collect(manifest: Manifest, scored: Mapping[Cell, Scored]) -> dict[str, pd.DataFrame]:
    """Build the tables of the results, and record the results in the manifest."""
    columns = {"metrics": METRIC_COLUMNS, "costs": COST_COLUMNS}
    columns |= dict.fromkeys(manifest.benchmarks, ROW_KEY)
    parts = {name: [pd.DataFrame(columns=names, dtype=str)] for name, names in columns.items()}
    records: dict[str, list[dict[str, str]]] = {"metrics": [], "costs": []}
    for cell, result in scored.items():
        fit, score = (_origin(manifest, result.origins[kind]) for kind in ("fit", "scores"))
        manifest.completed.append(Completed(**cell._asdict(), fit=fit, score=score))
        document = json.loads(result.document)
        names = {name: str(value) for name, value in cell._asdict().items()}
        if result.costs:
            records["costs"].append(names | _costs(result.costs))
        for one in document["scores"]:
            evaluated_on = one.get("eval_dataset") or cell.dataset
            records["metrics"].append(one | names | {"eval_dataset": evaluated_on})
        manifest.warnings += [Outcome(**cell._asdict(), reason=w) for w in document["warnings"]]
        texts = {f"{cell.benchmark}-{name}": text for name, text in document["tables"].items()}
        record = manifest.benchmarks[cell.benchmark]
        record.tables = sorted({*record.tables, *texts})
        split = ["split"] if len(manifest.datasets[cell.dataset]["sha256"]) > 1 else []
        for name, text in (texts | {cell.benchmark: document["rows"]}).items():
            rows = parse_csv(text) if text.strip() else pd.DataFrame()
            further = [column for column in rows.columns if column not in ROW_KEY]
            parts.setdefault(name, []).append(_labelled(rows, cell)[[*ROW_KEY, *further, *split]])
    for name, own in records.items():
        parts[name] += [pd.DataFrame(own)] if own else []
    manifest.completed.sort(key=lambda one: one.cell)
    for outcomes in (manifest.skips, manifest.failures, manifest.warnings):
        outcomes.sort(key=lambda one: one.cell)
    return {name: stack(frames) for name, frames in parts.items()}


def _costs(costs: Mapping[str, float]) -> dict[str, str]:
    texts = {name: f"{value:.2f}".removesuffix(".00") for name, value in costs.items()}
    texts |= {name: "" for name in COUNT_COLUMNS if not costs.get(name, 0) > 0}
    return {name: texts[name] for name in COST_COLUMNS + COUNT_COLUMNS if name not in Cell._fields}


def _origin(manifest: Manifest, stored: Mapping[str, Any]) -> Origin:
    """Register the environment that a job ran in. For a cached job, it may be another machine."""
    environment = Environment.model_validate(stored["environment"])
    manifest.environments[key := environment_key(environment)] = environment
    return Origin(environment=key, source=stored["source"])


def _labelled(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    table = table.assign(**{name: str(value) for name, value in cell._asdict().items()})
    if "eval_dataset" not in table:
        return table.assign(eval_dataset=cell.dataset)
    return table.assign(eval_dataset=table["eval_dataset"].replace("", cell.dataset))
