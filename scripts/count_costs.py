"""Count the steps and FLOPs of a published run that has only times, without training in full.

A fit's count needs only each loop's first steps, so only those and its last are taken. Nothing else
of these shortened fits is kept.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import uqbench
from uqbench.model.cost import REPLAYED_STEPS, TrainingCost
from uqbench.plugins.registry import Registry
from uqbench.report.output import add_run
from uqbench.results.folder import Folder
from uqbench.results.tables import COST_COLUMNS, COUNT_COLUMNS


def shortened(cost: TrainingCost, first: int, steps: int) -> Iterator[int]:
    """Takes the place of `TrainingCost.loop`, and records the steps that it skips as taken."""
    cost.loop_steps.append(steps)
    cost.steps += steps
    cost.open_loops += 1
    yield from range(min(steps - 1, REPLAYED_STEPS))
    yield steps - 1
    cost.open_loops -= 1


def main(folder: Path, benchmarks: list[str]) -> None:
    run = Folder(folder).intact_run()
    costs = run.tables["costs"]
    costs = costs.reindex(columns=[*COST_COLUMNS, *COUNT_COLUMNS], fill_value="")
    methods = sorted(set(costs.loc[costs["training_flops"] == "", "method"]))
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(TrainingCost, "loop", shortened),
    ):
        out, profile = Path(scratch, "out"), run.manifest.profile
        uqbench.compare(methods, benchmarks, profile=profile, cache_dir=scratch, out=out, jobs=1)
        counted = Folder(out).intact_run()
    for label, record in counted.manifest.methods.items():
        if not record.settings.items() <= run.manifest.methods[label].settings.items():
            raise SystemExit(f"{label} no longer has the settings of {folder}")
    for row in counted.tables["costs"].to_dict("records"):
        same_fit = (costs["dataset"] == row["dataset"]) & (costs["method"] == row["method"])
        for name in ("training_steps", "training_flops"):
            costs.loc[same_fit, name] = row[name]
        same_benchmark = same_fit & (costs["benchmark"] == row["benchmark"])
        costs.loc[same_benchmark, "prediction_flops"] = row["prediction_flops"]
    run.tables["costs"] = costs
    add_run(folder, run, Registry(), overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("benchmarks", nargs="+", help="one for each training set, at least")
    main(**vars(parser.parse_args()))
