"""Write the costs from which `--dry-run` estimates a run; `make tables` runs this."""

import pandas as pd
from tables import RESULTS, read

from uqbench.results.manifest import Cell
from uqbench.runner.estimate import COSTS, fit_keys


def teachers_seconds(costs: pd.DataFrame) -> pd.Series:
    """For each row, its teacher's time in the same run, or else that teacher's fastest, or 0."""
    run = ["folder", "seed", "split"]
    times = costs.groupby([*run, "fit"])["training_seconds"].max()
    beside = costs.join(times.rename("taught"), on=[*run, "teacher"])["taught"]
    return beside.fillna(costs["teacher"].map(times.groupby("fit").min())).fillna(0)


def published_costs() -> str:
    """What `--dry-run` estimates from: the fastest seed's cost of each fit and benchmark."""
    parts = []
    for folder in sorted(path.parent for path in RESULTS.rglob("manifest.json")):
        manifest, tables = read(folder.relative_to(RESULTS).as_posix())
        cells = map(Cell._make, tables["costs"][list(Cell._fields)].itertuples(index=False))
        fits, teachers = zip(*([*fit_keys(manifest, c), ""][:2] for c in cells), strict=True)
        parts.append(tables["costs"].assign(folder=str(folder), fit=fits, teacher=teachers))
    costs = pd.concat(parts, ignore_index=True)
    costs["training_seconds"] -= teachers_seconds(costs).clip(upper=costs["training_seconds"])
    key = ["dataset", "method", "benchmark", "fit"]
    times = ["training_seconds", "prediction_seconds"]
    by_seed = costs.groupby([*key, "seed"])[times].mean()
    return by_seed.groupby(key).min().to_csv(float_format="%.1f", lineterminator="\n")


if __name__ == "__main__":
    COSTS.write_text(published_costs(), encoding="utf-8")
