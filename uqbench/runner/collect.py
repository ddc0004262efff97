"""Gathers the jobs' results into the tables of a results folder."""

import json
from collections.abc import Mapping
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


def collect(plan: Plan, results: Mapping[str, CacheEntry | Failed]) -> Run:
    manifest = plan.manifest.model_copy(deep=True)
    columns = {"metrics": METRIC_COLUMNS, "costs": COST_COLUMNS}
    columns |= dict.fromkeys(manifest.benchmarks, ROW_KEY)
    parts = {name: [pd.DataFrame(columns=names, dtype=str)] for name, names in columns.items()}
    for cell, node in plan.cells.items():
        result = results[node.key]
        if isinstance(result, Failed):
            manifest.failures.append(Outcome(**cell._asdict(), reason=result.reason))
            continue
        fit, score = (_origin(manifest, result.origins[kind]) for kind in ("fit", "scores"))
        manifest.completed.append(Completed(**cell._asdict(), fit=fit, score=score))
        document = json.loads(result.data)
        costs = {name: f"{value:.2f}".removesuffix(".00") for name, value in result.costs.items()}
        costs |= {name: "" for name in COUNT_COLUMNS if not result.costs.get(name, 0) > 0}
        parts["costs"].append(labelled(pd.DataFrame([costs]), cell)[COST_COLUMNS + COUNT_COLUMNS])
        if document["scores"]:
            parts["metrics"].append(labelled(pd.DataFrame(document["scores"]), cell))
        manifest.warnings += [Outcome(**cell._asdict(), reason=w) for w in document["warnings"]]
        texts = {f"{cell.benchmark}-{name}": text for name, text in document["tables"].items()}
        record = manifest.benchmarks[cell.benchmark]
        record.tables = sorted({*record.tables, *texts})
        split = ["split"] if len(manifest.datasets[cell.dataset]["sha256"]) > 1 else []
        for name, text in (texts | {cell.benchmark: document["rows"]}).items():
            rows = parse_csv(text) if text.strip() else pd.DataFrame()
            further = [column for column in rows.columns if column not in ROW_KEY]
            parts.setdefault(name, []).append(labelled(rows, cell)[[*ROW_KEY, *further, *split]])
    tables = {name: stack(frames) for name, frames in parts.items()}
    tables |= {name: parse_csv(to_csv(table)) for name, table in plan.tables.items()}
    manifest.completed.sort(key=lambda one: one.cell)
    for outcomes in (manifest.skips, manifest.failures, manifest.warnings):
        outcomes.sort(key=lambda one: one.cell)
    return Run(manifest, tables)


def _origin(manifest: Manifest, stored: Mapping[str, Any]) -> Origin:
    """Where a job really ran, which for a cached one need not be here."""
    environment = Environment.model_validate(stored["environment"])
    manifest.environments[key := environment_key(environment)] = environment
    return Origin(environment=key, source=stored["source"])


def labelled(table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
    table = table.assign(**{name: str(value) for name, value in cell._asdict().items()})
    if "eval_dataset" not in table:
        return table.assign(eval_dataset=cell.dataset)
    return table.assign(eval_dataset=table["eval_dataset"].replace("", cell.dataset))
