"""Score the default run on seven real tables; `make measure-own-data` runs this."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import uqbench
from uqbench.datasets import uci
from uqbench.runner.resources import data_folder


def real_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """Each has its classes in the column `target`."""
    task = uci.Wine(uci.Config()).load(data_folder(None), 0)
    rows = [task.train, task.validation, task.test]
    wines = pd.DataFrame(np.concatenate([part.x for part in rows])).add_prefix("x")
    quality = np.concatenate([part.y for part in rows]).ravel().astype(int)
    yield "poor red wine", wines.assign(target=quality <= 4)
    for name in ("iris", "wine", "breast_cancer"):
        yield name.replace("_", " "), getattr(datasets, f"load_{name}")(as_frame=True).frame
    patients = datasets.load_diabetes(as_frame=True).frame
    yield "diabetes", patients.assign(target=patients["target"] > patients["target"].median())
    yield "red wine grade", wines.assign(target=quality)
    yield "digits", datasets.load_digits(as_frame=True).frame


def score_tables(out: Path, jobs: int | None) -> None:
    columns = {}
    for name, table in real_tables():
        results = uqbench.compare(data=table, target="target", jobs=jobs)
        assert results.failures.empty, results.failures
        rows = results.metrics.query("metric == 'nll' and condition == ''")
        columns[name] = rows.groupby("method")["value"].mean()
        pd.DataFrame(columns).to_csv(out / "own-data-nll.csv", float_format="%.3f")
        print(columns[name].rename(name).round(3).to_string(name=True), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/own-data-measured"))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    score_tables(options.out, options.jobs)


if __name__ == "__main__":
    main()
