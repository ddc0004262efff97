"""`uqbench score` on several files, and the results folder that it writes."""

import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import special, stats
from sklearn import metrics
from support import documented, manifest, snapshot

from uqbench.scoring.folder import method_labels

RANDOM = np.random.RandomState(0)
NAMES, Y = np.array(["cat", "dog", "owl"]), np.arange(120) % 3
GOOD = special.softmax(RANDOM.randn(120, 3) + 2 * np.eye(3)[Y], 1)
POOR = special.softmax(np.log(GOOD) - 0.1 * np.eye(3)[Y], 1)
TARGET = 1e9 + RANDOM.randn(120)
MEAN, DRAWS = TARGET + RANDOM.randn(120), TARGET + RANDOM.randn(6, 120)


def frame(probs):
    return pd.DataFrame(probs, columns=NAMES).add_prefix("p_").assign(id=range(120), y=NAMES[Y])


@pytest.fixture(autouse=True)
def _files(_sandbox):
    frame(GOOD).to_csv("good.csv", index=False)
    frame(POOR).iloc[::-1, ::-1].to_csv("poor model.csv", index=False)
    pd.DataFrame({"y": TARGET, "mean": MEAN, "std": 1}).to_csv("normal.csv", index=False)
    np.savez("draws.npz", draws=DRAWS, y=TARGET)


def test_several_files_print_one_table(cli):
    np.savez("numbered.npz", probs=POOR, labels=Y)
    rows = pd.read_csv(io.StringIO(cli("score", "good.csv", "poor model.csv", "numbered.npz").out))
    good, poor = metrics.log_loss(Y, GOOD), metrics.log_loss(Y, POOR)
    assert dict(rows.query("metric == 'nll'")[["file", "value"]].to_numpy()) == approx(
        {"good.csv": good, "poor model.csv": poor, "numbered.npz": poor}
    )


def test_the_folder_pairs_the_rows_has_no_costs_and_can_be_redrawn(cli, unrendered):
    assert cli("score", "good.csv", "poor model.csv", "--out=out").status == 0
    assert manifest()["methods"].keys() == {"good", "poor-model"}
    pair = pd.read_csv("out/comparisons.csv").set_index("metric").loc["nll"]
    good, poor = -np.log([GOOD, POOR])[:, range(120), Y]
    assert pair["difference"] == approx(good.mean() - poor.mean(), rel=1e-4)
    error = stats.sem(good - poor)
    assert pair["high"] - pair["low"] == approx(2 * 1.96 * error, rel=0.2)
    assert pair["verdict"].startswith("good is better")  # unpaired, it would be lost in the noise
    drawn = {path.name for path in Path("out/figures").glob("*.png")}
    assert drawn == {"calibration.png", "calibration-risk.png"}
    assert pd.read_csv("out/costs.csv").empty
    assert "training, s" not in Path("out/report.html").read_text(encoding="utf-8")
    before = snapshot("out")
    Path("out/report.html").unlink()
    assert cli("plot", "out").status == 0
    assert snapshot("out") == before


@pytest.mark.usefixtures("unrendered")
def test_a_regression_is_written_as_it_is_printed_and_files_can_be_added(cli):
    printed = pd.read_csv(io.StringIO(cli("score", "draws.npz", "normal.csv").out))
    for name in ("normal.csv", "draws.npz"):
        assert cli("score", name, "--out=out").status == 0
    written = pd.read_csv("out/metrics.csv")
    assert written["value"].tolist() == approx(printed["value"].tolist())
    nll = written.set_index(["method", "metric"])["value"]["normal", "nll"]
    assert nll == approx(-stats.norm.logpdf(TARGET, MEAN).mean())
    assert set(pd.read_csv("out/comparisons.csv")["covers"]) == {"test rows"}
    assert cli("score", "good.csv", "--out=out").refused("cannot be mixed", "--overwrite")
    Path("out/leaderboard.csv").write_bytes(Path("normal.csv").read_bytes())
    assert cli("score", "out/leaderboard.csv", "--out=out", "--overwrite").refused("own input")


def test_it_replaces_nothing_of_the_users(cli):
    Path("good.csv").rename("metrics.csv")
    before = snapshot(".")
    assert cli("score", "metrics.csv", "--out=.", "--overwrite").refused(
        "metrics.csv", "in the way"
    )
    assert snapshot(".") == before


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (frame(POOR)[1:], ["119 rows", "120"]),
        (frame(POOR).assign(id=range(1, 121)), ["same rows", "id '0'"]),
        (frame(POOR).drop(columns="id")[::-1], ["row 1", "label owl", "has cat"]),
        (frame(POOR).assign(p_elk=0), ["classes", "elk"]),
        (pd.DataFrame({"y": TARGET, "mean": MEAN, "std": 1}), ["regression"]),
    ],
)
def test_files_about_other_rows_are_refused(cli, other, words):
    other.to_csv("other.csv", index=False)
    assert cli("score", "good.csv", "other.csv", "--out=out").refused("other.csv", *words)
    assert not Path("out").exists()


def test_regressions_with_other_targets_are_refused(cli):
    np.savez("turned.npz", draws=DRAWS, y=TARGET[::-1])
    assert cli("score", "normal.csv", "turned.npz").refused("row 1 of turned.npz")


def test_labels_are_safe_and_distinct():
    names = ["a/probs.npy", "b/probs.npy", "=Zürich (1).csv.gz", "m.csv", "m.npz", "模型.csv"]
    expected = ["a-probs", "b-probs", "Zurich-1", "m.csv", "m.npz", "file"]
    assert method_labels([*map(Path, names)]) == expected
    assert len(set(method_labels([Path(name) for name in ("x", "x", "x-1", "模", "型")]))) == 5


@pytest.mark.usefixtures("no_figures")
@documented("scoring.md")
def test_the_manual(cli, blocks):
    exec("\n".join(blocks("scoring.md", "python")), {})
    for line in "".join(blocks("scoring.md", "sh")).splitlines():
        result = cli(*shlex.split(line)[1:])
        assert result.status == 0, result
    assert manifest("results/compared")["methods"].keys() == {"forest", "linear"}


@pytest.mark.parametrize("names", [("a/preds.csv", "b/preds.csv"), ("模型一.csv", "模型二.csv")])
def test_a_later_file_of_the_same_name_joins_the_earlier_one(cli, names, no_figures):
    for name, p in zip([*names, names[0]], (0.6, 0.7, 0.8), strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"label,p1\n1,{p}\n0,{1 - p:.1f}\n")
        assert cli("score", name, "--out=both").status == 0
    rows = pd.read_csv("both/metrics.csv").query("metric == 'nll'")
    assert sorted(np.exp(-rows["value"])) == pytest.approx([0.7, 0.8])


def test_a_files_name_is_no_formula(cli):
    for name in ("=1+1.csv", "other.csv"):
        Path(name).write_text("label,p1\n1,0.6\n0,0.4\n")
    assert "\n'=1+1.csv,accuracy" in cli("score", "=1+1.csv", "other.csv").out


def test_intervals_are_compared_with_gaussians_at_their_level(cli, unrendered):
    pd.DataFrame({"y": TARGET, "lower": MEAN - 4, "upper": MEAN + 4}).to_csv("wide.csv")
    result = cli("score", "wide.csv", "normal.csv", "--level=0.9", "--out=out")
    assert (result.status, result.err) == (0, "")
    pair = pd.read_csv("out/comparisons.csv").set_index("metric").loc["interval_score"]
    assert pair["verdict"].startswith("normal is better")
    assert cli("score", "wide.csv", "--level=0.8", "--out=out").refused("level")
