"""The training and prediction costs of each method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from uqbench.report.headlines import in_display_order
from uqbench.report.table import Entry
from uqbench.results.manifest import Cell, Manifest
from uqbench.results.tables import COUNT_COLUMNS

_WHOLE = ("training_steps", "stored_parameters")


@dataclass(frozen=True)
class Cost:
    column: str
    """The column of `costs.csv`."""
    heading: str

    @property
    def is_time(self) -> bool:
        return self.column.endswith("_seconds")

    def entry(self, value: float) -> Entry:
        if math.isnan(value):
            return Entry("")
        if self.column.endswith("_flops"):
            value /= 1e9
        return Entry(
            f"{value:,.2f}" if value < 100 and self.column not in _WHOLE else f"{value:,.0f}", value
        )


COSTS = {
    "training steps": Cost("training_steps", "training steps"),
    "training time": Cost("training_seconds", "training, s"),
    "prediction time": Cost("prediction_seconds", "prediction, s"),
    "training FLOPs": Cost("training_flops", "training, GFLOP"),
    "prediction FLOPs": Cost("prediction_flops", "prediction, GFLOP"),
    "parameters": Cost("stored_parameters", "stored parameters"),
    "memory": Cost("peak_memory_mb", "peak memory, MB"),
}
"""Each cost, by the name that `table` takes as a column."""
MIXED_MACHINES = "The times come from several kinds of machine, and so cannot be compared."


def named(name: str) -> Cost | None:
    names = {text.casefold(): c for key, c in COSTS.items() for text in (key, c.column, c.heading)}
    return names.get(name.casefold())


def entries(fits: pd.DataFrame, dataset: str, cost: Cost, methods: Sequence[str]) -> list[Entry]:
    values = by_method(fits[fits["dataset"] == dataset]).set_index("method")[cost.column]
    return [cost.entry(value) for value in values.reindex(list(methods))]


def has_several_machines(fits: pd.DataFrame, dataset: str) -> bool:
    return by_method(fits[fits["dataset"] == dataset])["machine"].nunique() > 1


def by_method(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep one of a data set's fits for each method, preferring the main machine's."""
    return pd.concat([on_main_machine(fits), fits]).drop_duplicates("method")


def per_fit(costs: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The costs of one fit and one pass over the test rows, by data set, machine and method.

    Times are those of the fastest seed, since a busy machine only ever adds time. Prediction is
    that of the data set's first benchmark, which does not attack, and is blank without it.
    """
    machines = {
        c.cell: manifest.environments[c.fit.environment].machine for c in manifest.completed
    }
    cells = map(Cell._make, costs[list(Cell._fields)].itertuples(index=False))
    order = in_display_order(costs["benchmark"], manifest)
    costs = costs.assign(
        machine=[machines.get(cell, "unknown") for cell in cells],
        place=[order.index(name) for name in costs["benchmark"]],
    )
    costs = costs[costs["place"] == costs.groupby(["dataset", "method"])["place"].transform("min")]
    predicts_the_same = costs["place"] == costs.groupby("dataset")["place"].transform("min")
    key = ["dataset", "machine", "method"]
    columns = [cost.column for cost in COSTS.values()]
    costs = costs.reindex(columns=[*key, "seed", *columns])
    costs = costs.astype(dict.fromkeys(columns, float))
    costs.loc[~predicts_the_same, ["prediction_seconds", "prediction_flops"]] = math.nan
    by_seed = costs.groupby([*key, "seed"]).mean()
    summaries = {name: "min" if name.endswith("_seconds") else "mean" for name in columns}
    fits = by_seed.groupby(key).agg(summaries).reset_index()
    counts = fits.groupby(["dataset", "method"])[COUNT_COLUMNS].transform("mean")
    fits[COUNT_COLUMNS] = counts.round()
    recorded = [
        _steps(manifest, *place) for place in zip(fits["method"], fits["dataset"], strict=True)
    ]
    return fits.fillna({"training_steps": pd.Series(recorded, dtype=float)})


def _steps(manifest: Manifest, label: str, dataset: str) -> float:
    """The training steps that the settings ask for, or NaN if a candidate chose their number."""
    if not (record := manifest.methods.get(label)) or dataset not in record.settings:
        return math.nan
    total = 0
    for fit in record.fits[dataset].chain():
        if any("steps" in changes for changes in fit.candidates):
            return math.nan
        total += sum(v for k, v in fit.settings.items() if k.endswith("steps") and type(v) is int)
    return total or math.nan


def on_main_machine(fits: pd.DataFrame) -> pd.DataFrame:
    """Keep the fits of one data set that ran on the most common kind of machine.

    A tie goes to the fastest kind of machine, whose times other work has disturbed least.
    """
    seconds = fits.groupby("machine")["training_seconds"].sum()[fits["machine"].mode()]
    return fits[fits["machine"].isin(seconds.nsmallest(1).index)]
