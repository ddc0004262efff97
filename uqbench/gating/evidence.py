"""The metric values of the runs that the gate is judging."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from uqbench.errors import InputError
from uqbench.results.folder import Folder
from uqbench.results.manifest import Manifest
from uqbench.results.tables import METRIC_KEY, meaningful


class Key(NamedTuple):
    """The fields that identify a metric across seeds."""

    benchmark: str
    dataset: str
    split: int
    eval_dataset: str
    method: str
    condition: str
    metric: str

    @property
    def place(self) -> tuple[str, str, int, str]:
        """The metric's `Cell`, without the seed."""
        return self.benchmark, self.dataset, self.split, self.method


Values = dict[Key, dict[int, float]]


@dataclass
class Evidence:
    manifest: Manifest
    """The manifest of the first run, which attempted every method and benchmark."""
    values: Values = field(default_factory=dict)
    attempts: dict[tuple[str, str, int, str], dict[int, str | None]] = field(default_factory=dict)
    """The seeds attempted for each `Key.place`, each with the reason if it gave no result."""

    @classmethod
    def of(cls, manifest: Manifest, values: Values) -> "Evidence":
        evidence = cls(manifest, values)
        for done in manifest.completed:
            evidence.attempts.setdefault(done.cell[:4], {})[done.seed] = None
        for word, outcomes in (("skipped", manifest.skips), ("failed", manifest.failures)):
            for one in outcomes:
                evidence.attempts.setdefault(one.cell[:4], {})[one.seed] = f"{word}: {one.reason}"
        return evidence

    @classmethod
    def read(cls, folder: Folder) -> "Evidence":
        manifest = folder.require_manifest()
        folder.require_intact(["metrics.csv"])
        return cls.of(manifest, values_of(folder.table("metrics"), f"{folder.path}/metrics.csv"))

    def add(self, further: "Evidence") -> None:
        for key, by_seed in further.values.items():
            self.values.setdefault(key, {}).update(by_seed)
        for place, seeds in further.attempts.items():
            self.attempts.setdefault(place, {}).update(seeds)

    def gap(self, key: Key) -> str | None:
        """The reason why the metric cannot be compared, or None if it can."""
        by_seed, seeds = self.values.get(key, {}), self.attempts.get(key.place, {})
        if reason := next(filter(None, seeds.values()), None):
            return reason
        if not by_seed or seeds.keys() - by_seed.keys():
            return "missing from the run"
        return None if all(map(math.isfinite, by_seed.values())) else "NaN or infinite"


def values_of(metrics: pd.DataFrame, origin: str) -> Values:
    """Each metric's value by seed; whatever is not a number reads as NaN."""
    table = metrics.apply(lambda column: column.str.strip())
    table = meaningful(table[(table != "").any(axis=1)])
    values: Values = {}
    numbers = pd.to_numeric(table["value"], errors="coerce")
    for row, number in zip(table[[*METRIC_KEY, "seed"]].to_dict("records"), numbers, strict=True):
        try:
            seed, row["split"] = int(row.pop("seed")), int(row["split"])
        except ValueError:
            raise InputError(
                f"{origin} has a row whose seed or split is not a whole number"
            ) from None
        key = Key(*(row[name] for name in Key._fields))
        if seed in values.setdefault(key, {}):
            raise InputError(f"{origin} holds {key.metric} of {key.method}, seed {seed}, twice")
        values[key][seed] = float(f"{number:.12g}")  # pandas may be off in the last bit
    return values
