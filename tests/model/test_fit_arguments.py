"""`fit` with data frames, with awkward numbers, and under the caller's own settings of torch."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats
from support import capped_training, houses, load
from torch import nn

import uqbench
from uqbench import InputError

pytestmark = pytest.mark.usefixtures("uncounted")
SHORT = {"steps": 100, "prior_std": 1}
RANDOM = np.random.RandomState(0)
X = RANDOM.randn(200, 2)
Y = 1 * (X[:, 0] > 0)


def accuracy(model, x, y=Y):
    return uqbench.metrics.accuracy(model.predict(x).mean, y)


def test_a_frames_columns_go_by_name_and_an_arrays_by_place():
    frame = pd.DataFrame(X + np.array([1.7e9, 0]), columns=["when", "else"]).assign(same=1)
    uqbench.fit("map", frame, Y, network=lambda: nn.Linear(3, 2), settings=SHORT).save("model")
    model = uqbench.load("model", network=lambda: nn.Linear(3, 2))
    assert accuracy(model, frame.iloc[:, ::-1]) == accuracy(model, frame.to_numpy()) > 0.95
    with pytest.raises(InputError, match="lacks the column 'else'"):
        model.predict(frame.drop(columns="else"))


def test_a_frame_is_read_as_its_file_would_be(caplog):
    frame = houses().assign(garden=lambda t: t["age"] > 40, No=range(150))
    frame["built"] = pd.Timestamp("2000") + pd.to_timedelta(frame["age"], unit="D")
    with caplog.at_level("INFO"):
        model = uqbench.fit("map", frame, target="price", group="No", settings=SHORT)
    assert all(note in caplog.text for note in ("'built' is read as time", "'garden' is categ"))
    assert uqbench.metrics.rmse(model.predict(frame).mean[:, 0], frame["price"]) < 20
    known = frame.dropna(subset="town")
    towns = uqbench.fit("linear", known.drop(columns="town"), known["town"])
    assert towns.classes == ("Bern", "Chur", "Sion")
    assert "No" not in [column.name for column in towns.preprocessor.columns]

    frame.to_csv("own.csv")
    options = {"target": "price", "settings": {"own-data.references": False}, "jobs": 1}
    a, b = (uqbench.compare(["linear"], data=data, **options) for data in (frame, "own.csv"))
    assert a.metrics.equals(b.metrics)


def test_validation_rows_of_ones_own_choose_the_settings():
    frame = pd.DataFrame(X).assign(y=Y)
    chosen = [
        uqbench.fit("linear", frame, target="y", validation=rows).method.config.penalty
        for rows in (frame, frame.assign(y=1 - Y))
    ]
    assert chosen == [0.1, 1000]


def test_large_offsets_lose_nothing_and_rounding_is_no_signal():
    model = uqbench.fit("map", X + 1.7e9, Y, settings=SHORT)
    assert (
        accuracy(model, X + 1.7e9) == accuracy(uqbench.fit("map", X, Y, settings=SHORT), X) > 0.97
    )
    line = uqbench.fit("linear", X, X[:, 0] + 1.7e9).predict([[1.0, 0]])
    assert line.mean.item() - 1.7e9 == pytest.approx(1, abs=0.02)
    for dtype in (np.float32, np.float64):
        x = np.stack([X[:, 0], np.resize([0.3, 0.30000004], 200)], 1).astype(dtype)
        model = uqbench.fit("map", x, X[:, 0], settings=SHORT)
        assert model.predict([[1, 0.31]]).mean.item() == pytest.approx(1, abs=0.1)


def fitted_in_every_form(method, x, y, **options):
    frame = pd.DataFrame(x).add_prefix("x")
    frame.assign(y=y).to_csv("own.csv", index=False)
    read = pd.read_csv("own.csv")
    models = [uqbench.fit(method, *pair, **options) for pair in ((x, y), (frame, y))]
    return [*models, uqbench.fit(method, read, target="y", **options)]


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    ("y", "classes"),
    [(Y, 2), (Y * 1.0, 2), (np.arange(200) % 3 + 1, 3), (np.arange(200) % 33 + 100, None)],
)
def test_an_array_a_frame_and_a_file_give_the_same_task(y, classes, gap):
    x = X.copy()
    x[7, 1] = np.nan if gap else 0
    for model in fitted_in_every_form("constant", x, y):
        assert (model.classes and len(model.classes)) == classes
        assert classes or model.predict(X[:1]).mean.item() == pytest.approx(y.mean())
    assert load("own.csv", target="y").classes == classes


def test_many_whole_numbers_that_count_from_0_are_in_doubt_and_task_decides():
    y = np.arange(200) % 33
    with pytest.raises(InputError, match=r'task="classification".*task="regression"'):
        uqbench.fit("constant", X, y)
    assert len(uqbench.fit("constant", X, y, task="classification").classes) == 33
    assert uqbench.fit("constant", X, Y + 1).classes == ("1", "2")
    model = uqbench.fit("constant", X, Y, task="regression")
    assert model.predict(X[:1]).mean.item() == pytest.approx(Y.mean())


def test_arrays_of_noisy_rows_do_as_well_as_a_frame():
    random = np.random.RandomState(1)
    x, new = random.randn(100, 10), random.randn(500, 10)
    y, truth = random.rand(100) < special.expit(x[:, 0]), special.expit(new[:, 0])
    with capped_training(300):  # enough for the candidates with a wide prior to overfit
        models = fitted_in_every_form("deep-ensemble", x, y, settings={"members": 2})
    kls = [
        stats.entropy(np.c_[1 - truth, truth], m.predict(new).mean, axis=1).mean() for m in models
    ]
    assert kls == pytest.approx([kls[0]] * 3, abs=0.01)
    assert kls[0] < 0.15


def test_the_callers_settings_of_torch_change_nothing_and_are_left_alone():
    def fitted(seed=1):
        return uqbench.fit("map", X, Y, settings={"steps": 3}, seed=seed).predict(X).mean

    plain = fitted()
    assert torch.equal(fitted(np.int64(1)), plain)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(fitted(), plain)
    uqbench.fit("bbb", X, Y, settings={"steps": 1}).save("model")
    state = torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(fitted(), plain)
        model = uqbench.load("model")
        assert torch.equal(torch.get_rng_state(), state)
        assert (len(model.predict(X).mean), torch.get_default_dtype()) == (200, torch.float64)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_frames_own_types_count():
    code = pd.Categorical(RANDOM.choice([10, 20, 30], 200))
    frame = pd.DataFrame({"code": code, "wait": pd.to_timedelta(X[:, 0], unit="h"), "new": Y > 0})
    model = uqbench.fit("linear", frame, 10.0 * (code == 20) + X[:, 0] + 3 * Y)
    row = pd.DataFrame({"code": ["020"], "wait": [3600], "new": [1]})
    answer = uqbench.predict(model, row).iloc[0]
    assert (answer["prediction"], answer["flags"]) == (pytest.approx(14, abs=0.1), "")
    answers = uqbench.predict(uqbench.fit("linear", frame, target="new"), frame)
    assert (answers["prediction"] == frame["new"]).mean() > 0.95
    with pytest.raises(InputError, match=r"y.loc\[x.index\].*y.to_numpy"):
        uqbench.fit("constant", frame, pd.Series(Y)[::-1])


def test_strings_stay_categories_in_a_frame_and_in_the_files_that_a_model_is_given():
    frame = pd.DataFrame({"zip": np.resize(["10115", "80331", "20095"], 200), "x": X[:, 0]})
    frame["region"] = RANDOM.choice(["NA", "Europe", None], 200)
    y = 5.0 * (frame["zip"] == "20095") + 3 * (frame["region"] == "NA") + X[:, 0]
    model = uqbench.fit("linear", frame, y)
    frame.to_csv("new.csv")
    for rows in (frame, "new.csv"):
        assert uqbench.predict(model, rows)["prediction"].tolist() == pytest.approx([*y], abs=0.1)


@pytest.mark.parametrize("shape", [(4000, 1), (4000, 1, 2, 2)])
def test_more_classes_than_the_limit_are_refused(shape):
    with pytest.raises(InputError, match="2,000 classes; the limit is 1,000"):
        uqbench.fit("constant", np.zeros(shape), np.arange(4000) // 2, task="classification")


def test_several_outputs_keep_their_rows_when_others_are_left_out():
    frame = pd.DataFrame({"x": X[:, 0], "site": np.resize([None, *"abcdef"], 200)})
    y = np.c_[X[:, 0], -2 * X[:, 0]]
    model = uqbench.fit("linear", frame, y, group="site")
    assert model.predict(pd.DataFrame({"x": [1.0]})).mean[0].tolist() == pytest.approx(
        [1, -2], 0.02
    )


def test_the_gate_takes_a_frame(in_process):
    options = {"data": pd.DataFrame(X).assign(y=X[:, 0] + X[:, 1] ** 2), "jobs": 1}
    settings = {"own-data.splits": 1, "own-data.references": False}
    recorded = {"methods": ["linear"], "target": "y", "seeds": range(3), "settings": settings}
    uqbench.gate("base.json", record=True, tolerances={"*": 0.1}, **recorded, **options)
    assert uqbench.gate("base.json", **options).passed
