"""Decides whether results may share a table. Commits, source hashes and hardware are ignored."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from uqbench.results.manifest import Cell, Manifest, differences


def conflicts(
    old: Manifest, old_cells: set[Cell], new: Manifest, new_cells: set[Cell]
) -> list[str]:
    """The settings, data and revisions that differ between two runs, as `name: old -> new`."""
    if not old_cells or not new_cells:
        return []
    if old.budget != new.budget:
        return [f"profile: {old.profile} -> {new.profile}"]
    was, now = dict(_facts(old, old_cells)), dict(_facts(new, new_cells))
    shared = (key for key in was if key in now)
    return list(dict.fromkeys(d for key in shared for d in differences(was[key], now[key], key[0])))


def in_words(found: list[str]) -> str:
    more = f"; and {len(found) - 3} more" if len(found) > 3 else ""
    hashed = any(re.search(r"\.revision: .*[0-9a-f]{16}", one) for one in found[:3])
    hint = (
        "; the revision is a source hash because the class declares no `revision`" if hashed else ""
    )
    return "; ".join(found[:3]) + more + hint


def duplicates(manifest: Manifest, dataset: str) -> dict[str, str]:
    """Map each label that repeats another's method and settings on `dataset` to the original."""
    records = {label: one for label, one in manifest.methods.items() if dataset in one.settings}
    originals: dict[str, str] = {}
    found = {}
    for label in sorted(records, key=lambda label: (label != records[label].method, label)):
        fit = records[label].fits[dataset]
        # The settings are those of the first split, and tuning gives each split its own.
        others = [one.tuning.splits[1:] if one.tuning else [] for one in fit.chain()]
        text = json.dumps([asdict(fit.essentials()), others], sort_keys=True)
        original = originals.setdefault(text, label)
        if original != label:
            found[label] = original
    return found


def plugins_used(manifest: Manifest, cells: Iterable[Cell]) -> set[str]:
    names = set()
    for benchmark, dataset, label in {(c.benchmark, c.dataset, c.method) for c in cells}:
        protocol, method = manifest.benchmarks[benchmark].protocol, manifest.methods[label]
        names |= {benchmark, *protocol.data}
        for fit in filter(None, [method.fits[dataset], protocol.references.get(dataset)]):
            names |= {one.method for one in fit.chain()}
    return names


def _facts(manifest: Manifest, cells: set[Cell]) -> Iterator[tuple[tuple[str, ...], object]]:
    """The facts that determine the cells' numbers. Each key starts with the name shown to users."""
    for name in sorted({cell.benchmark for cell in cells}):
        protocol = manifest.benchmarks[name].protocol
        yield from (((f"data.{dataset}",), digest) for dataset, digest in protocol.data.items())
        for on, network in protocol.networks.items():
            yield (f"network on {on}",), network
            yield (f"{network}.revision", on), protocol.network_revisions.get(on, 1)
        # Each training set has rows of its own, so further ones may be added.
        yield (name,), {key: value for key, value in protocol.settings.items() if key != "datasets"}
        yield from (((f"{name}.reference", on), r) for on, r in protocol.references.items())
    for label, dataset in sorted({(cell.method, cell.dataset) for cell in cells}):
        yield (f"the method behind {label}",), manifest.methods[label].method
        yield (label, dataset), manifest.methods[label].fits[dataset]
    for name in sorted(plugins_used(manifest, cells)):
        yield (f"{name}.revision",), manifest.revisions.get(name)
