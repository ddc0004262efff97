"""Reads version 1 of the results format as the current one."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pydantic

from uqbench.base.profile import OWN_DATA
from uqbench.base.reporting import METRICS, Direction, Metric
from uqbench.errors import InputError
from uqbench.files import validated, write_atomically
from uqbench.results.identity import plugins_used
from uqbench.results.manifest import (
    BenchmarkRecord,
    Environment,
    Manifest,
    MethodRecord,
    Name,
)
from uqbench.results.provenance import environment_key
from uqbench.results.tables import checksum, parse_table, required_columns

Reader = Callable[[str], bytes | None]
# Values that version 1 assumed but did not record.
_BUDGETS = {"quick": "quick", "paper": "full", "extended": "full"}
_LOG_SCALED = ("spread_ratio", "temperature", "wasserstein")
_DERIVED_HEADERS = {
    "leaderboard.csv": b"benchmark,dataset,eval_dataset,condition,metric,heading,method,over,",
    "comparisons.csv": b"benchmark,dataset,eval_dataset,condition,metric,method_a,method_b,",
    "claims.csv": b"claim,measure,value,low,high,seeds,at_least,verdict",
}


class _Benchmark(BenchmarkRecord):
    source: str


class _Method(MethodRecord):
    source: str


class _Version1(pydantic.BaseModel):
    """The fields of version 1 that differ from the current format."""

    profile: str
    environment: Environment
    benchmarks: dict[Name, _Benchmark]
    methods: dict[Name, _Method]
    directions: dict[str, Direction]
    completed: list[dict[str, Any]] = []


def from_version_1(document: dict[str, Any], path: Path, read: Reader) -> Manifest:
    """Migrate a version 1 manifest. Plug-ins get revision 1, and results share one environment."""
    old = validated(_Version1, document, path)
    key = environment_key(old.environment)
    sources = {name: record.source for name, record in (old.benchmarks | old.methods).items()}

    def origin(name: object) -> dict[str, str]:
        return {"environment": key, "source": sources.get(str(name), "")}

    known = dict.fromkeys(_LOG_SCALED, Metric("neither", (0, None), "log")) | METRICS
    changes = {
        "budget": _BUDGETS.get(old.profile, old.profile),
        "environments": {key: old.environment},
        "metrics": {
            name: replace(known.get(name, Metric()), direction=direction)
            for name, direction in old.directions.items()
        },
        "completed": [
            cell | {"fit": origin(cell.get("method")), "score": origin(cell.get("benchmark"))}
            for cell in old.completed
        ],
    }
    manifest = validated(Manifest, document | changes, path)
    used = plugins_used(manifest, manifest.completed_cells())
    manifest.revisions = dict.fromkeys(sorted(used), 1)
    if own := manifest.datasets.get(OWN_DATA):  # only a regression chose its settings
        own.setdefault("settings", {})["select"] = "regression" in manifest.benchmarks
    manifest.files = _checksums(manifest, read)
    return manifest


def _checksums(manifest: Manifest, read: Reader) -> dict[str, str]:
    """Checksums of a version 1 folder's files, which its manifest did not list.

    uqbench's files are recognised by their names and their first bytes. A table that lacks a
    completed result gets a checksum that cannot match.
    """
    tables = {f"{table}.csv": read(f"{table}.csv") or b"" for table in required_columns(manifest)}
    checksums = {name: checksum(data) for name, data in tables.items()}
    for name, start in _derived_files(manifest):
        if re.match(start, data := read(name) or b"", re.DOTALL):
            checksums[name] = checksum(data)
    return checksums | dict.fromkeys(_cut_tables(manifest, read), "")


def keep_copy(folder: Path, files: Mapping[str, bytes]) -> None:
    """Back up a version 1 folder before its first rewrite, as its files may have been edited."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    names = (f"version-1-{number}.zip" if number > 1 else "version-1.zip" for number in count(1))
    free = next(folder / name for name in names if not os.path.lexists(folder / name))
    write_atomically({free: stream.getvalue()})


def _derived_files(manifest: Manifest) -> Iterator[tuple[str, bytes]]:
    yield from _DERIVED_HEADERS.items()
    yield "report.html", rb".{0,1000}<title>uqbench report: "
    figures, tables = ["quality-vs-cost"], ["claims"]
    for name, record in manifest.benchmarks.items():
        datasets = list(record.protocol.networks)
        figures += [name, *(f"{name}-{on}" for on in datasets if len(datasets) > 1)]
        tables += [f"{kind}-{on}" for kind in ("leaderboard", "costs") for on in datasets]
    for name in figures:
        yield f"figures/{name}.png", rb"\x89PNG.{0,100}Matplotlib"
        yield f"figures/{name}.pdf", rb"%PDF(?!.*/CreationDate).*/Creator \(Matplotlib"
    for name in tables:
        yield f"tables/{name}.md", rb"\| (method|claim) \|"
        yield f"tables/{name}.tex", rb"% [^\n]*Needs \\usepackage"


def _cut_tables(manifest: Manifest, read: Reader) -> Iterator[str]:
    cells = {(c.benchmark, c.dataset, c.method, str(c.seed)) for c in manifest.completed}
    leaderboard = (read("leaderboard.csv") or b"").decode(errors="replace")
    scored = {line.partition(",")[0] for line in leaderboard.splitlines()}
    key = ["benchmark", "dataset", "method", "seed"]
    for name in ("costs.csv", "metrics.csv"):
        try:
            rows = parse_table(read(name) or b"", Path(name), key)[key]
        except InputError:
            yield name
            continue
        benchmarks = manifest.benchmarks if name == "costs.csv" else {*rows["benchmark"], *scored}
        if {cell for cell in cells if cell[0] in benchmarks} - set(rows.itertuples(index=False)):
            yield name
