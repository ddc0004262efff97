"""`run --sweep`."""

from pathlib import Path

import pandas as pd
import pytest
from support import PLUGINS, computed, reported, tiny

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted", "unrendered")


def test_each_value_gives_what_it_gives_alone_and_is_cached(cli):
    assert cli(*tiny("jitter", "--set=jitter.steps=3", "--seeds=0,1", out="alone")).status == 0
    result = cli(
        *reported("jitter,map", "--sweep=jitter.steps=3,9", "--set=map.steps=2", "--seeds=0,1")
    )
    assert {job for job, _ in computed(result) if job[:3] == "fit"} == {
        "fit jitter-steps-9",
        "fit map",
    }
    sweep, alone = pd.read_csv("out/sweep.csv"), pd.read_csv("alone/metrics.csv")
    assert set(zip(sweep["method"], sweep["steps"], strict=True)) == {("jitter", 3), ("jitter", 9)}
    assert sweep.query("steps == 3")["value"].tolist() == alone["value"].tolist()
    assert Path("out/figures/sweep.png").is_file()


def test_two_sweeps_give_a_grid_whose_figure_has_the_leaderboards_intervals(cli):
    sweeps = "--sweep=jitter.steps=2,4,8", "--sweep=jitter.learning_rate=0.01,0.1"
    assert cli(*tiny("jitter", *sweeps, "--seeds=0-2")).status == 0
    sweep = pd.read_csv("out/sweep.csv").query("metric == 'accuracy'")
    means = sweep.groupby(["learning_rate", "steps"])["value"].agg(["mean", "count"])
    assert means["count"].tolist() == [3] * 6
    panel = uqbench.plot("out")["sweep"].axes[0]
    drawn = [y for line in panel.lines if line.get_linestyle() == "-" for y in line.get_ydata()]
    assert sorted(drawn) == pytest.approx(sorted(means["mean"]), abs=1e-4)
    leaders = pd.read_csv("out/leaderboard.csv").query("metric == 'accuracy'")
    bars = [ends[:, 1] for lines in panel.collections for ends in lines.get_segments()]
    assert sorted(low for low, _ in bars) == pytest.approx(sorted(leaders["low"]), abs=1e-4)


def test_python_sweeps_a_list_of_values():
    results = uqbench.compare(
        benchmarks=["hits"],
        sweep={"map.prior_std": [0.1, 1]},
        settings={"map.steps": 3},
        plugins=[PLUGINS / "blobs.py"],
        jobs=1,
    )
    assert set(results.metrics["method"]) == {"map-prior_std-0.1", "map-prior_std-1"}
    assert "MAP, prior\\_std=0.1" in uqbench.table(results)


@pytest.mark.parametrize(
    ("sweeps", "words"),
    [
        (["jitter.step=1,2"], "did you mean steps"),
        (["jitter.steps=1,many"], "many"),
        (["jitter.steps="], "NAME.SETTING=A,B,C"),
        (["hits.draws=1,2"], "only a method's settings"),
        (["jitter.steps=1", "jitter.steps=2"], "swept twice"),
        (
            [f"jitter.{n}={','.join(map(str, range(1, 41)))}" for n in ("steps", "batch_size")],
            "1,600",
        ),
    ],
)
def test_mistakes_are_refused_before_training(cli, sweeps, words):
    assert cli(*tiny("jitter", *(f"--sweep={one}" for one in sweeps))).refused(words)
    assert not Path("out").exists()
