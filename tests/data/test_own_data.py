"""`uqbench run --data`: users' tables, arrays and images."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAVED_FORMS, bars, houses, load, save_images

import uqbench
from uqbench.base.task import task_digest
from uqbench.data.config import DEFAULTS
from uqbench.data.inference import infer_column
from uqbench.data.own import OODConfig, OwnOOD
from uqbench.data.sources import read_table

pytestmark = pytest.mark.usefixtures("uncounted")
FAST = ["--methods=map", "--set=map.steps=100", "--jobs=1", "--out=out"]
FAST += ["--set=map.prior_std=1", "--set=own-data.references=false"]


def test_a_regression_table_is_one_command_which_the_report_repeats(cli, unrendered):
    houses().to_csv("my houses.csv")
    result = cli("run", "--data=my houses.csv", "--target=Price", *FAST)
    assert result.status == 0
    for note in ("regression (inferred", "'town' is categorical", "15 in 'age'", "5-fold"):
        assert note in result.err
        assert note.replace("'", "&#39;") in Path("out/report.html").read_text(encoding="utf-8")
    rows = pd.read_csv("out/regression.csv")
    assert len(rows) == 5
    assert rows["rmse"].mean() < 20 < houses()["price"].std() / 4
    (command,) = json.loads(Path("out/manifest.json").read_text())["commands"]
    assert cli(*shlex.split(command)[1:], "--out=again").status == 0
    assert Path("again/metrics.csv").read_bytes() == Path("out/metrics.csv").read_bytes()


def test_labels_stay_text_and_own_outliers_are_scored(cli):
    table = houses().assign(price=lambda t: np.where(t["area"] > 100, "<b>", "=1+$^$"))
    table.to_csv("own.csv")
    table.drop(columns="price").assign(area=100).iloc[:, ::-1].to_csv("novel.csv", sep=";")
    options = ["--target=price", "--ood=novel.csv", "--set=own-data.splits=2"]
    result = cli("run", "--data=own.csv", *options, *FAST)
    assert result.status == 0
    assert "classification (inferred" in result.err
    values = pd.read_csv("out/leaderboard.csv").groupby("heading")["mean"].mean()
    assert values["accuracy"] > 0.9
    assert values["AUROC entropy"] > 0.8
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    cells = [pd.read_csv(path, dtype=str).stack() for path in Path("out").glob("*.csv")]
    assert not pd.concat(cells).str.startswith("=", na=False).any()


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(form):
    houses().to_csv("clean.csv", index=False)
    Path("saved.csv").write_bytes(SAVED_FORMS[form](houses()))
    clean, saved = (load(name, target="price") for name in ("clean.csv", "saved.csv"))
    assert task_digest(saved) == task_digest(clean)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=8), st.booleans(), st.booleans())
def test_numbers_read_back(values, comma, grouped):
    cells = [format(value, ",.2f" if grouped else "") for value in [0.5, *values]]
    expected = [float(cell.replace(",", "")) for cell in cells]
    cells = [cell.translate(str.maketrans(".,", ",.")) if comma else cell for cell in cells]
    pd.DataFrame({"x": cells, "other": "a"}).to_csv("own.csv", sep=";", index=False)
    table = read_table(Path("own.csv"), "x")
    assert infer_column(table, "x", DEFAULTS).read(table, DEFAULTS).tolist() == expected


def test_folds_cover_every_row_once_and_preprocessing_sees_only_training_rows():
    table = houses()
    table.to_csv("own.csv")
    tasks = [load("own.csv", split, target="price") for split in range(5)]
    tested = torch.cat([task.test.y[:, 0] for task in tasks])
    assert sorted(tested.tolist()) == sorted(table["price"].astype(np.float32))
    held_out = ~np.isin(table["price"].astype(np.float32), tasks[0].train.y)
    table.loc[held_out, ["area", "town", "age"]] = [np.nan, "Zug", 1e6]
    table.to_csv("own.csv")
    assert torch.equal(load("own.csv", target="price").train.x, tasks[0].train.x)


def test_numbered_columns_are_not_mistaken_for_a_row():
    pd.DataFrame(np.random.RandomState(0).rand(30, 4)).to_csv("own.csv")
    task = load("own.csv", target="3")
    assert (len(task.test), task.test.x.shape[1]) == (6, 3)


def test_the_task_is_inferred_and_can_be_overridden():
    houses().assign(price=np.arange(150) % 3, id=range(150)).to_csv("own.csv")
    task = load("own.csv", target="price")
    assert task.classes == 3
    assert task.test.y.bincount().tolist() == [10, 10, 10]
    assert "left out 'id': it only counts or names the rows" in " ".join(task.notes)
    assert load("own.csv", target="price", task="regression").classes is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.rename(columns={"price": "prize"}), ["'price'", "prize?"]),
        (lambda t: t.assign(area=[*t["area"][:5], "big", *t["area"][6:]]), ["line 7", "'big'"]),
        (lambda t: t.assign(area=np.inf), ["line 2", "infinite"]),
        (lambda t: t.assign(area="1,234", age=1, price=range(150)), ["1234 or 1.234"]),
        (lambda t: t.assign(price=1), ["only one value"]),
        (lambda t: t.assign(price=[f"a{i}" for i in range(150)]), ["150 classes"]),
        (lambda t: t[:5], ["at least 20"]),
        (lambda t: t[["price"]], ["no column to learn from"]),
        (lambda t: t.rename(columns={"age": "area"}), ["2 columns named 'area'"]),
    ],
)
def test_bad_tables_are_refused_before_any_output(cli, change, words):
    change(houses()).to_csv("bad.csv", index=False)
    assert cli("run", "--data=bad.csv", "--target=price", *FAST).refused(*words)
    assert not Path("out").exists()


def test_usage_and_limits(cli, monkeypatch):
    houses().to_csv("own.csv")
    assert cli("run", "--data=own.csv").refused("--target")
    assert cli("run", "--target=price").refused("--data")
    assert cli("run", "--data=absent.csv", "--target=price").refused("does not exist")
    assert cli("run", "--data=own.csv", "--target=town", "--task=regression").refused("numeric")
    monkeypatch.setattr("uqbench.data.limits.MAX_CELLS", 100)
    assert cli("run", "--data=own.csv", "--target=price").refused("limit of 100 cells")


def test_a_folder_of_images_with_unreadable_files(cli, no_report):
    save_images("own/flat", bars(30, False))
    save_images("own/upright", bars(31, True))
    save_images("novel/grey", np.full((10, 40, 30, 3), 128, np.uint8))
    Path("own/flat/empty.png").touch()
    Path("own/flat/cut.png").write_bytes(Path("own/flat/0.png").read_bytes()[:100])
    Path("own/flat/.DS_Store").touch()
    result = cli("run", "--data=own", "--ood=novel", *FAST)
    assert "skipped 2 unreadable of 63 files" in result.err
    assert ("cut.png" in result.err, "cut.png" in Path("out/manifest.json").read_text()) == (1, 0)
    values = pd.read_csv("out/leaderboard.csv").set_index("heading")["mean"]
    assert values["accuracy"] == 1
    assert values["AUROC entropy"] > 0.9


def test_arrays_and_folders_of_the_same_images_are_the_same_data():
    x, y = np.concatenate([bars(10, False), bars(10, True)]), np.repeat(["a", "b"], 10)
    save_images("own/a", x[:10])
    save_images("own/b", x[10:].astype(np.uint16) * 257)
    np.savez("bytes.npz", x=x, y=y)
    np.savez("floats.npz", images=x[..., None].astype(float), labels=y == "b")
    tasks = [load(path).to("cpu") for path in ("own", "bytes.npz", "floats.npz")]
    assert len(set(map(task_digest, tasks))) == 1


def test_a_given_test_set_is_kept():
    x, y = np.random.RandomState(0).randn(50, 3), np.arange(50.0)
    np.savez("own.npz", x_train=x[:40], y_train=y[:40], x_test=x[40:], y_test=y[40:])
    assert sorted(load("own.npz").test.y[:, 0].tolist()) == list(y[40:])
    for part, count in (("train", 15), ("test", 4)):
        save_images(f"own/{part}/a", bars(count, False))
        save_images(f"own/{part}/b", bars(count, True))
    assert (len(load("own").test), load("own").classes) == (8, 2)


def test_own_outliers_for_the_built_in_digits_are_not_left_sorted(cli):
    save_images("novel/A", np.zeros((30, 9, 9), np.uint8))
    save_images("novel/B", np.full((30, 9, 9), 255, np.uint8))
    x = OwnOOD(OODConfig(ood="novel")).load(None, 0).test.x
    assert x.shape == (60, 1, 28, 28)
    assert len(x[:10].unique()) == 2
    assert "ood-detection: map" in cli("run", "--ood=novel", "--methods=map", "--dry-run").out


def test_a_second_run_adds_to_a_benchmarks_further_tables(cli, no_report):
    houses().to_csv("own.csv")
    common = ["run", "--data=own.csv", "--target=town", "--set=own-data.splits=1", *FAST]
    common += ["--benchmarks=calibration"]
    assert [cli(*common, f"--seeds={seed}").status for seed in (0, 1, 0)] == [0, 0, 0]
    assert pd.read_csv("out/calibration-risk.csv")["seed"].value_counts().tolist() == [200, 200]


@pytest.mark.parametrize("target", ["town", "price"])
def test_the_references_are_scored_on_own_outliers_too(target, brief_training):
    table = houses().dropna(subset="town")
    options = {"data": table, "target": target, "ood": table.assign(area=900), "jobs": 1}
    results = uqbench.compare(["map"], settings={"own-data.splits": 1}, **options)
    assert results.failures.empty
    aurocs = results.metrics.query("metric == 'auroc' and condition == 'score=entropy'")
    assert set(aurocs["method"]) == {"map", "constant", "linear", "boosting"}
    assert aurocs.set_index("method")["value"]["constant"] == 0.5


def test_no_file_of_the_results_quotes_an_input(cli, no_figures):
    born = (pd.Timestamp("1961-04-17") + pd.to_timedelta(np.arange(150) % 40, "D")).astype(str)
    table = houses().assign(contact=[f"person{i}@example.org" for i in range(150)], born=born)
    table.to_csv("own.csv")
    result = cli("run", "--data=own.csv", "--target=price", "--set=own-data.splits=1", *FAST)
    assert "left out 'contact'" in result.err
    shared = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert [cell for cell in (b"@example", b"1961-0", b"Chur") if cell in shared] == []
