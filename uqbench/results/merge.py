"""Joins runs, and adds a run to the results that a folder already holds."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import pandas as pd

from uqbench.errors import InputError, plural, require_known
from uqbench.results.identity import conflicts, in_words, plugins_used
from uqbench.results.manifest import BenchmarkRecord, Cell, Manifest, Outcome
from uqbench.results.tables import is_shared, rows_of, stack

logger = logging.getLogger("uqbench")
V = TypeVar("V")
_OUTCOMES = ("completed", "skips", "failures", "warnings")


@dataclass(frozen=True)
class Run:
    """The results of one command, or of several that were joined."""

    manifest: Manifest
    tables: dict[str, pd.DataFrame]
    """The tables, with text cells, by file name without `.csv`."""


def results(count: int) -> str:
    return f"{count} earlier {plural('result', count)}"


def require_mergeable(runs: Mapping[str, Run]) -> None:
    for (a, first), (b, second) in combinations(runs.items(), 2):
        old, new = first.manifest, second.manifest
        if found := conflicts(old, old.completed_cells(), new, new.completed_cells()):
            advice = "make them agree, or give a changed method a label of its own"
            advice = advice if old.budget == new.budget else "their budgets differ"
            raise InputError(f"{a} and {b} cannot share a table ({in_words(found)}); {advice}")


def with_methods(runs: Mapping[str, Run], methods: Sequence[str]) -> dict[str, Run]:
    """Restrict each run to the given labels, and drop the runs that have none of them."""
    cells = {name: run.manifest.cells() for name, run in runs.items()}
    known = {cell.method for own in cells.values() for cell in own}
    require_known("method in these results", methods, known)
    if not methods:
        raise InputError("the list of methods is empty")
    chosen = {name: {cell for cell in own if cell.method in methods} for name, own in cells.items()}
    parts = {name: only(runs[name], own) for name, own in chosen.items() if own}
    for name, part in parts.items():
        part.manifest.seeds = sorted({cell.seed for cell in chosen[name]})
    return parts


def merge(runs: Mapping[str, Run]) -> Run:
    """Join runs, keyed by their names in messages. The first duplicate result is kept."""
    require_mergeable(runs)
    (_, merged), *others = runs.items()
    for name, run in others:
        cells = run.manifest.completed_cells()
        if twice := cells & merged.manifest.completed_cells():
            same = only(merged, twice).tables["metrics"].equals(only(run, twice).tables["metrics"])
            how = "the same numbers" if same else f"other numbers; those of {name} are left out"
            logger.info("%s repeats %s, with %s", name, results(len(twice)), how)
        merged = _join(merged, run)
    return merged


def update(earlier: Run, run: Run, overwrite: bool) -> Run:
    """Add `run` to `earlier`. Completed results replace earlier ones, and failed results do not."""
    old, new = earlier.manifest, run.manifest
    before, accepted = old.completed_cells(), new.completed_cells()
    withheld: list[Outcome] = []
    if overwrite and accepted:
        failed = (before & new.cells()) - accepted
        kept = {cell for cell in failed if not conflicts(old, {cell}, new, accepted)}
    else:
        # New rows must not sit beside old ones that were to be replaced too, but could not be.
        while conflicts(old, kept := before - accepted, new, accepted):
            for cell in sorted(accepted):
                if found := conflicts(old, kept, new, {cell}):
                    reason = f"not written, since it differs from kept results ({in_words(found)})"
                    withheld.append(Outcome(**cell._asdict(), reason=reason))
                    accepted.remove(cell)

    untouched = set() if overwrite else old.cells() - new.cells()
    left = only(earlier, kept | untouched)
    left.manifest.skips = [one for one in old.skips if one.cell in untouched]
    left.manifest.failures = [one for one in old.failures if one.cell in untouched]
    updated = _join(left, only(run, accepted)) if kept or untouched else run
    if updated is not run:
        updated.manifest.skips = _in_order([*left.manifest.skips, *new.skips])
        updated.manifest.failures = _in_order([*left.manifest.failures, *new.failures, *withheld])
        updated.manifest.seeds = sorted({cell.seed for cell in updated.manifest.cells()})

    if kept:
        logger.info("kept %s", results(len(kept)))
    if discarded := before - kept - accepted:
        logger.warning("discarded %s", results(len(discarded)))
    if found := conflicts(old, before & accepted, new, accepted):
        logger.warning("replaced earlier results that differ (%s)", in_words(found))
    return updated


def only(run: Run, cells: set[Cell]) -> Run:
    """The part of `run` that concerns `cells`, with only the records that its results need."""
    manifest = run.manifest.model_copy(deep=True)
    for name in _OUTCOMES:
        setattr(manifest, name, [one for one in getattr(manifest, name) if one.cell in cells])
    done = manifest.completed_cells()
    used, fitted = plugins_used(manifest, done), {(cell.method, cell.dataset) for cell in done}
    origins = {origin.environment for one in manifest.completed for origin in (one.fit, one.score)}
    manifest.environments = _among(manifest.environments, origins)
    manifest.revisions = _among(manifest.revisions, used)
    manifest.datasets = _among(manifest.datasets, used)
    manifest.benchmarks = _among(manifest.benchmarks, {cell.benchmark for cell in done})
    manifest.methods = _among(manifest.methods, {cell.method for cell in done})
    for label, record in manifest.methods.items():
        record.set_fits(_among(record.fits, {on for who, on in fitted if who == label}))

    tables = {name: rows_of(run.tables[name], done) for name in ("metrics", "costs")}
    for name, benchmark in manifest.benchmarks.items():
        for file in (name, *benchmark.tables):
            table = run.tables[file]
            tables[file] = table if is_shared(table) else rows_of(table, done, name)
    return Run(manifest, {name: table.reset_index(drop=True) for name, table in tables.items()})


def _join(first: Run, second: Run) -> Run:
    """Each cell comes whole from the first run that completed it, or else from the second."""
    held = first.manifest.completed_cells()
    first = only(first, held | (first.manifest.cells() - second.manifest.cells()))
    second = only(second, second.manifest.cells() - held)
    joined, added = first.manifest, second.manifest
    if not held:
        joined.profile, joined.budget, joined.commands = added.profile, added.budget, []
    for name in _OUTCOMES:
        outcomes = [*getattr(joined, name), *getattr(added, name)]
        setattr(joined, name, sorted(outcomes, key=lambda one: one.cell))
    for name in ("revisions", "datasets", "metrics", "environments"):
        setattr(joined, name, _union(getattr(joined, name), getattr(added, name)))
    for label in joined.methods.keys() & added.methods.keys():
        record = joined.methods[label]
        newer = added.methods[label]
        record.set_fits(_union(record.fits, newer.fits))
        record.sweep = newer.sweep or record.sweep
        if newer.look:
            notes = (record.look.notes if record.look else {}) | newer.look.notes
            record.look = newer.look.model_copy(update={"notes": notes})
    for name in joined.benchmarks.keys() & added.benchmarks.keys():
        _extend(joined.benchmarks[name], added.benchmarks[name])
    joined.methods = _union(joined.methods, added.methods)
    joined.benchmarks = _union(joined.benchmarks, added.benchmarks)
    joined.seeds = sorted({cell.seed for cell in joined.cells()})
    joined.commands = list(dict.fromkeys([*joined.commands, *added.commands]))
    return Run(joined, _union(dict(_joined_tables(first, second)), second.tables | first.tables))


def _extend(record: BenchmarkRecord, added: BenchmarkRecord) -> None:
    protocol = record.protocol
    record.tables = sorted({*record.tables, *added.tables})
    if added.headlines is not None:
        record.headlines, record.also_gated = added.headlines, added.also_gated
    for name in ("data", "networks", "network_revisions", "references"):
        setattr(protocol, name, getattr(protocol, name) | getattr(added.protocol, name))
    protocol.settings["datasets"] = list(protocol.networks)


def _joined_tables(first: Run, second: Run) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in first.tables.keys() & second.tables.keys():
        table, added = first.tables[name], second.tables[name]
        if is_shared(table):
            further = added[~added["dataset"].isin(table["dataset"])]
            yield name, pd.concat([table, further], ignore_index=True).fillna("")
        else:
            yield name, stack([table, added])


def _union(first: Mapping[str, V], second: Mapping[str, V]) -> dict[str, V]:
    """In alphabetical order, with the first's value where both have one."""
    return dict(sorted({**second, **first}.items(), key=lambda item: item[0]))


def _among(records: Mapping[str, V], names: set[str]) -> dict[str, V]:
    return {name: record for name, record in records.items() if name in names}


def _in_order(outcomes: list[Outcome]) -> list[Outcome]:
    return sorted(outcomes, key=lambda one: one.cell)
