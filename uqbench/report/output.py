"""The three ways in which a folder changes: a run is added, runs are merged, or it is redrawn."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uqbench.errors import InputError
from uqbench.plugins.registry import Registry
from uqbench.report.derive import Report, derive, possible_files
from uqbench.report.figures import figure_files
from uqbench.report.labels import PLAIN, Style
from uqbench.results.describe import describe
from uqbench.results.folder import FigureManifest, Folder
from uqbench.results.identity import conflicts, in_words
from uqbench.results.manifest import Cell, Manifest
from uqbench.results.merge import Run, merge, require_mergeable, results, update, with_methods
from uqbench.results.tables import required_columns, to_csv
from uqbench.results.transaction import locked

logger = logging.getLogger("uqbench")
_START_AGAIN = "restore it, use another --out, or start again with --overwrite"


@dataclass(frozen=True)
class Written:
    run: Run
    """All the results that the folder now holds."""
    paths: list[Path]
    report: Report

    @property
    def failures(self) -> list[str]:
        return self.report.failures


def check_destination(
    out: Path,
    planned: Manifest,
    cells: set[Cell],
    registry: Registry,
    overwrite: bool,
    inputs: Sequence[Path],
) -> None:
    """Before any training, refuse a run that could not be added to `out`."""
    folder = Folder(out)
    for path in inputs:
        if any((out / name).resolve().is_relative_to(path.resolve()) for name in folder.files):
            raise InputError(f"this run would replace its own input {path}; use another --out")
    names = {f"{table}.csv" for table in required_columns(planned)}
    names |= possible_files(planned, registry.benchmark_classes)
    old = folder.manifest
    for benchmark in planned.benchmarks.keys() - (old.benchmarks if old else {}).keys():
        # Only its jobs will tell which further tables a benchmark has.
        names |= {path.name for path in out.glob(f"{benchmark}-*.csv")}
    if old and not overwrite:
        kept = folder.intact_run(_START_AGAIN).manifest.completed_cells() - cells
        if found := conflicts(old, kept, planned, cells):
            raise InputError(
                f"{out} holds {results(len(kept))} that this run would not replace and "
                f"cannot be mixed with ({in_words(found)}); use another --out, rerun those too, "
                "or discard them with --overwrite"
            )
        names |= possible_files(old, registry.benchmark_classes)
    folder.require_free(names)
    if old and overwrite:
        if others := old.completed_cells() - cells:
            logger.warning("--overwrite will discard %s in %s", results(len(others)), out)
        for name in set(folder.changed_tables()) & folder.files.keys():
            logger.warning("--overwrite will discard the changes made to %s", out / name)


def add_run(
    out: Path, run: Run, registry: Registry, overwrite: bool, report: bool = True
) -> Written:
    with locked(out):
        folder = Folder(out)
        if folder.manifest and not (overwrite and folder.changed_tables()):
            run = update(folder.intact_run(_START_AGAIN), run, overwrite)
        return _write(folder, run, registry, report)


def merge_folders(
    paths: Sequence[Path],
    out: Path,
    registry: Registry,
    overwrite: bool,
    report: bool = True,
    methods: Sequence[str] | None = None,
) -> Written:
    """Merge results folders into `out`.

    Results that `out` already holds come first, unless `overwrite` discards them. `methods` are the
    labels to take from `paths`, by default all of them.
    """
    runs = {str(path): Folder(path).intact_run() for path in paths}
    if methods is not None:
        runs = with_methods(runs, methods)
    require_mergeable(runs)  # before the lock, so that a refusal leaves no folder behind
    with locked(out):
        folder = Folder(out)
        if folder.manifest and not overwrite:
            others = {name: run for name, run in runs.items() if not out.samefile(name)}
            runs = {str(out): folder.intact_run(_START_AGAIN), **others}
        written = _write(folder, merge(runs), registry, report)
    before = folder.manifest.completed_cells() if folder.manifest else set()
    if discarded := before - written.run.manifest.completed_cells():
        logger.warning("discarded %s", results(len(discarded)))
    return written


def redraw(path: Path, out: Path, registry: Registry, style: Style = PLAIN) -> Written:
    """Write the figures and the report of `path` into `out`, which may be `path` itself."""
    source, in_place = Folder(path), path.resolve() == out.resolve()
    run = source.intact_run()
    style.require_known(run.manifest)
    with locked(out):
        folder = Folder(out)
        if in_place:
            run = folder.intact_run()
        elif folder.manifest:
            raise InputError(f"{out} holds results of its own; use another --out")
        describe(run.manifest, registry)
        report = derive(run, registry.benchmark_classes, style)
        if not in_place:
            return Written(run, folder.write(FigureManifest(), report.files), report)
        keep = [*folder.table_files, *_undrawable(folder, run, registry)]
        return Written(run, folder.write(run.manifest, report.files, keep), report)


def _write(folder: Folder, run: Run, registry: Registry, with_report: bool) -> Written:
    tables = {f"{name}.csv": to_csv(table).encode() for name, table in run.tables.items()}
    describe(run.manifest, registry)
    report = derive(run, registry.benchmark_classes, report=with_report)
    paths = folder.write(run.manifest, tables | report.files, _undrawable(folder, run, registry))
    return Written(run, paths, report)


def _undrawable(folder: Folder, run: Run, registry: Registry) -> list[str]:
    """The figures to keep: their results are unchanged, and their plug-in is not loaded."""
    new, names = run.manifest, set()
    earlier = folder.manifest.completed if folder.manifest else []
    for name in new.benchmarks.keys() - registry.benchmarks.keys():
        was, now = ([c for c in done if c.benchmark == name] for done in (earlier, new.completed))
        if was == now:
            names |= figure_files(name, list(new.benchmarks[name].protocol.networks))
    return sorted(names & folder.files.keys())
