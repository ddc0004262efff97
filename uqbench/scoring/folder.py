"""Writes a results folder with one method per predictions file. The folder records no costs."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np

from uqbench.base.benchmark import Benchmark
from uqbench.base.profile import OWN_DATA
from uqbench.base.settings import as_json
from uqbench.data.predictions.records import Classified, PredictionSet
from uqbench.files import require_writable
from uqbench.plugins.registry import Registry
from uqbench.report.output import Written, add_run, check_destination
from uqbench.results.folder import Folder
from uqbench.results.manifest import (
    BenchmarkRecord,
    Cell,
    Manifest,
    MethodRecord,
    Protocol,
)
from uqbench.results.merge import Run
from uqbench.runner.collect import Scored, collect
from uqbench.runner.machine import describe_environment
from uqbench.runner.score_job import declared_metrics, document
from uqbench.scoring import scorer

_ELSEWHERE = "made elsewhere"
"""Placeholder for the method and the network. No plug-in can have this name, with its space."""


def write_folder(
    files: Sequence[PredictionSet], out: Path, overwrite: bool, command: str, inputs: Sequence[Path]
) -> Written:
    """Score `files`, whose rows are aligned, into `out`. `inputs` lists every file read."""
    registry, task = scorer.built_ins(), scorer.task_of(files[0])
    benchmark = scorer.benchmark_of(files[0])
    held, paths = None if overwrite else Folder(out).manifest, [Path(one.origin) for one in files]
    labels = _beside(held.methods if held else {}, method_labels(paths), paths, out)
    methods = dict(zip(labels, files, strict=True))
    manifest = _manifest(benchmark, registry, methods, command, out)
    cells = {Cell(benchmark.name, OWN_DATA, 0, label, 0): own for label, own in methods.items()}
    check_destination(out, manifest, set(cells), registry, overwrite, inputs)
    require_writable(out, "output")
    origin = {"environment": describe_environment("cpu").model_dump(), "source": _ELSEWHERE}
    scored = {}
    for cell, own in cells.items():
        evaluation = scorer.evaluate(benchmark, task, scorer.mixture(own))
        rows = document(benchmark, evaluation, resample=True, warnings=[])
        scored[cell] = Scored(rows, {"fit": origin, "scores": origin})
    return add_run(out, Run(manifest, collect(manifest, scored)), registry, overwrite)


def method_labels(paths: Sequence[Path]) -> list[str]:
    """Labels from the files' names. Duplicates get the folder's name, the suffix or a number."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    labels = [_safe(stem) for stem in stems]
    for longer in (
        [f"{path.absolute().parent.name}-{stem}" for path, stem in zip(paths, stems, strict=True)],
        [path.name for path in paths],
        [f"{stem[:60]}-{number}" for number, stem in enumerate(stems, 1)],
    ):
        labels = [
            _safe(new) if labels.count(old) > 1 and longer.count(new) == 1 else old
            for old, new in zip(labels, longer, strict=True)
        ]
    if len(set(labels)) < len(labels):
        return [f"{label[:70]}-{number}" for number, label in enumerate(labels, 1)]
    return labels


def _beside(
    held: Mapping[str, MethodRecord], labels: list[str], paths: Sequence[Path], out: Path
) -> Iterator[str]:
    """Labels that fit an existing folder: a known file keeps its label, and a new one is unique."""
    records = {label: one.settings.get(OWN_DATA, {}) for label, one in held.items()}
    owners = {one.get("location"): label for label, one in records.items()}
    taken = set(held)
    for label, path in zip(labels, paths, strict=True):
        if known := owners.pop(_location(path, out), None):
            yield known
            continue
        numbered = (f"{label[:70]}-{number}" for number in count(2))
        choices = chain([label, _safe(f"{path.absolute().parent.name}-{label}")], numbered)
        taken.add(free := next(choice for choice in choices if choice not in taken))
        yield free


def _location(path: Path, out: Path) -> str:
    """The path relative to the results folder, which is independent of the working directory."""
    path, out = path.resolve(), out.resolve()
    return os.path.relpath(path, out) if path.drive == out.drive else str(path)


def _safe(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w.+-]+", "-", letters).lstrip("_.+-").rstrip("-")[:80] or "file"


def _manifest(
    benchmark: Benchmark,
    registry: Registry,
    methods: dict[str, PredictionSet],
    command: str,
    out: Path,
) -> Manifest:
    name, first = benchmark.name, next(iter(methods.values()))
    labels, about = first.labels, "a regression"
    if isinstance(first, Classified):
        labels, about = np.array(first.classes)[first.labels], f"{len(first.classes)} classes"
    digest = hashlib.sha256(f"{about} {labels.tolist()}".encode()).hexdigest()
    protocol = Protocol(
        settings=as_json(benchmark.config),
        data={OWN_DATA: f"sha256:{digest[:16]}"},
        networks={OWN_DATA: _ELSEWHERE},
    )
    manifest = Manifest(profile="score", budget=_ELSEWHERE, seeds=[0], commands=[command])
    manifest.revisions[name] = registry.benchmarks[name].revision
    manifest.metrics = declared_metrics(benchmark)
    manifest.benchmarks[name] = BenchmarkRecord(protocol=protocol, tables=[])
    manifest.datasets[OWN_DATA] = {
        "sha256": [digest],
        "rows": {"train": 0, "validation": 0, "test": len(labels)},
        "notes": [
            f"{len(labels):,} test rows of {about}. The predictions were made elsewhere, so "
            "uqbench knows neither their costs nor their tuning, and counts each file as one seed."
        ],
    }
    for label, own in sorted(methods.items()):
        with Path(own.origin).open("rb") as stream:
            file = {
                "file": own.origin,
                "location": _location(Path(own.origin), out),
                "sha256": hashlib.file_digest(stream, "sha256").hexdigest(),
            }
        manifest.methods[label] = MethodRecord(method=_ELSEWHERE, settings={OWN_DATA: file})
    return manifest
