"""`uqbench export` and `uqbench predict`: a model to take away."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, bars, houses, save_images

import uqbench
from uqbench import metrics
from uqbench.data.config import DataConfig
from uqbench.data.own import OwnData

pytestmark = pytest.mark.usefixtures("uncounted")
FAST = {"own-data.splits": 1, "own-data.references": False, "map.steps": 100, "map.prior_std": 1}


@pytest.fixture
def exported(cli, no_report):

    def export(data, method="map", **options):
        options |= {"out": "out", "report": False, "jobs": 1}
        results = uqbench.compare([method], data=data, settings=FAST, **options)
        network = [f"--network={options['network']}"] if "network" in options else []
        result = cli("export", "out", f"--method={method}", "--out=model", *network)
        assert result.status == 0, result
        return results

    return export


@pytest.fixture
def predict(cli):
    def run(*arguments, model="model"):
        result = cli("predict", model, *arguments)
        assert result.status == 0, result
        return pd.read_csv(io.StringIO(result.out), keep_default_na=False)

    return run


def market(rows, seed):
    random = np.random.RandomState(seed)
    area, town = random.uniform(30, 200, rows), random.choice(["Bern", "Chur"], rows)
    price = 1.7e9 + 2 * area + 100 * (town == "Bern") + 5 * random.standard_t(4, rows)
    return pd.DataFrame({"area": area, "town": town, "price": price})


def test_a_regression_answers_in_the_users_units_and_covers_as_promised(exported, predict, cli):
    exported(market(2000, 0), target="price")
    new = market(2000, 1)
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    table = predict("new.csv", "--level=0.8")
    assert metrics.rmse(table["prediction"], new["price"]) < 9
    covered = new["price"].between(table["conformal_low"], table["conformal_high"])
    assert covered.mean() == pytest.approx(0.8, abs=0.04)
    assert ((table["high"] - table["low"]) / table["std"]).to_numpy() == pytest.approx(2.563, 1e-3)
    assert "rmse" in cli("score", _saved(table), "--labels=new.csv", "--target=price").out
    by_size = _saved(table.sort_values("prediction"))
    assert cli("score", by_size, "--labels=new.csv", "--target=price").refused("out of order")

    odd = pd.DataFrame({"area": [210, 900, None, 50], "town": ["bern", "Bern", "Bern", "Zug"]})
    odd.to_csv("odd.csv")
    flags = [
        "",
        "far outside the training range of area",
        "missing area",
        "unseen category in town",
    ]
    assert predict("odd.csv")["flags"].tolist() == flags
    for column in odd:
        odd.drop(columns=column).to_csv("less.csv")
        assert cli("predict", "model", "less.csv").refused(f"lacks the column {column!r}")
    assert cli("predict", "model", "odd.csv", "--level=0.7").refused("0.8, 0.9")


def _saved(table):
    table.to_csv("predicted.csv", index=False)
    return "predicted.csv"


def test_a_classifier_is_the_runs_own_fit_and_its_names_stay_text(exported, predict, cli):
    names = np.array(["007", "=SUM(A1)", "Zürich"])
    table = houses().assign(price=lambda t: names[np.digitize(t["price"], [220, 330])])
    table.to_csv("own.csv")
    results = exported("own.csv", target="price")
    model, data = uqbench.load("model"), OwnData(DataConfig("own.csv", "price", splits=1))
    tested = table.iloc[data.parts[0][2]]
    scaled = results.metrics.query("condition == 'scaling=temperature'").set_index("metric")[
        "value"
    ]
    assert (model.classes, model.temperature) == (
        tuple(names),
        pytest.approx(scaled["temperature"]),
    )
    probs = model.predict(tested).mean
    assert metrics.nll(probs, names.searchsorted(tested["price"])) == pytest.approx(scaled["nll"])

    answers = uqbench.predict(model, tested)
    assert answers.index.equals(tested.index)
    covered = [
        y in sets.split(" | ") for y, sets in zip(tested["price"], answers["set"], strict=True)
    ]
    assert np.mean(covered) >= 0.9
    printed = predict("own.csv")
    assert {*printed["prediction"]} == {"'007", "'=SUM(A1)", "Zürich"}
    assert not printed["set"].str.startswith("=").any()
    assert "accuracy,0.9" in cli("score", _saved(printed), "--labels=own.csv", "--target=price").out

    Path("own.csv").rename("moved.csv")
    export = ["export", "out", "--method=map"]
    assert cli(*export, "--out=again").refused("--data")
    assert cli(*export, "--out=moved.csv", "--data=moved.csv").refused("choose another name")
    assert cli(*export, "--out=again", "--data=moved.csv").status == 0
    assert Path("again").read_bytes() == Path("model").read_bytes()
    table[1:].to_csv("own.csv")
    assert cli(*export, "--out=again").refused("not those of the run")
    assert cli("export", "out", "--method=mpa", "--out=again").refused("map")


def test_a_pupil_on_images_answers_for_each_file_of_a_folder(exported, predict):
    save_images("own/flat", bars(20, False, 12))
    save_images("own/upright", bars(21, True, 12))
    exported("own", "mahalanobis")
    save_images("new/more", bars(2, True, 12))
    shutil.copy("own/flat/0.png", "new/=a.png")
    Path("new/broken.png").touch()
    table = predict("new")
    assert table[["file", "prediction", "flags"]].to_numpy().tolist() == [
        ["'=a.png", "flat", ""],
        ["broken.png", "", "unreadable"],
        ["more/0.png", "upright", ""],
        ["more/1.png", "upright", ""],
    ]
    assert "score_distance" in table


def test_a_model_of_version_1_takes_columns_by_place(predict, cli):
    file = ROOT / "tests/formats/model-v1-map.safetensors"
    model = uqbench.load(file)
    x = np.random.RandomState(0).randn(3, *model.method.problem.network.input_shape)
    np.save("x.npy", x)
    assert predict("x.npy", model=file).filter(regex="^p_|^prediction$").select_dtypes(
        float
    ).to_numpy() == pytest.approx(model.predict(x).mean.numpy(), abs=1e-3)
    np.savetxt("wide.txt", np.ones((3, 17)))
    assert cli("predict", file, "wide.txt").refused("17 columns")


def test_ones_own_network_must_be_the_same_and_predict_takes_settings(exported, predict, cli):
    code = "from torch import nn\n"
    for name in ("ReLU", "Tanh"):
        code += f"def {name}(outputs):\n  return nn.Sequential(nn.LazyLinear(4), nn.{name}(), "
        code += "nn.Linear(4, outputs))\n"
    Path("net.py").write_text(code)
    days = np.datetime64("2020-01-01") + np.arange(60) // 6
    pd.DataFrame({"day": days, "price": np.sin(np.arange(60))}).to_csv("own.csv")
    exported("own.csv", target="price", network="net.py:ReLU")
    Path("new.csv").write_text("day\n03/01/2020\n")
    assert cli("predict", "model", "new.csv", "--network=net.py:Tanh").refused("does not predict")
    arguments = ["new.csv", "--network=net.py:ReLU", "--set=own-data.dayfirst=true"]
    assert cli("predict", "model", *arguments[:2]).refused("--set own-data.dayfirst")
    assert predict(*arguments)["flags"].tolist() == [""]
    Path("net.py").write_text(code.replace("nn.ReLU()", "nn.GELU()"))
    assert cli("predict", "model", *arguments).refused("has changed")
    assert cli("export", "out", "--method=map", "--out=model", arguments[1]).refused("has changed")
