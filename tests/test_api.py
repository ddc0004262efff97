import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from support import PAPER_METHODS, PLUGINS, houses
from torch import nn
from torch.testing import assert_close

import uqbench
from uqbench import InputError

FEW = {"steps": 5}


def factory(outputs):
    return nn.Sequential(nn.Linear(2, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, outputs))


def predict(model, x):
    torch.manual_seed(1)
    return model.predict(x, draws=4)


@pytest.fixture
def x():
    return torch.randn(30, 2)


def test_every_public_name_loads():
    assert all(getattr(uqbench, name) for name in uqbench.__all__)


@pytest.mark.parametrize("kind", ["classification", "regression"])
@pytest.mark.parametrize("name", PAPER_METHODS)
def test_fit_save_and_load_with_ones_own_module(x, name, kind):
    y = (x[:, 0] > 0).long() if kind == "classification" else 3 * x + 10
    model = uqbench.fit(name, x, y, network=factory, settings=FEW)
    model.save("my model.safetensors")
    before, after = (
        predict(model, x),
        predict(uqbench.load("my model.safetensors", network=factory), x),
    )
    assert before.mean.shape == (30, 2)
    for field in ("mean", "entropy", "mutual_information"):
        assert_close(getattr(after, field), getattr(before, field))


def test_predictions_follow_the_units_of_the_data(x):
    x[:, 1] = 7  # a constant feature
    small, large = (
        predict(uqbench.fit("bbb", a * x + b, a * x[:, 0] + b, settings=FEW), a * x + b)
        for a, b in ((1, 0), (10, 100))
    )
    assert_close(large.mean, 10 * small.mean + 100, atol=1e-3, rtol=0)
    assert_close(large.total_std, 10 * small.total_std, atol=1e-3, rtol=0)


def test_fit_takes_frames_and_lists_and_leaves_the_callers_state_alone(x):
    state, y = torch.get_rng_state(), (x[:, 0] > 0)
    a = uqbench.fit("bbb", pd.DataFrame(x.double().numpy()), y.tolist(), settings=FEW)
    assert torch.equal(torch.get_rng_state(), state)
    b, c = (uqbench.fit("bbb", x, y, settings=FEW, seed=seed) for seed in (0, 1))
    assert torch.equal(predict(a, x).mean, predict(b, x).mean)
    assert not torch.equal(predict(b, x).mean, predict(c, x).mean)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([[0.0], [np.nan]], [0, 1], "NaN or infinity in row 1"),
        ([[0.0], [1]], [0.0, np.inf], "y holds NaN or infinity in row 1"),
        ([[0.0], [1]], [0, 1, 1], "3 targets"),
        ([["a"], ["b"]], [0, 1], "array of numbers"),
        ([], [], "no rows"),
    ],
)
def test_bad_data_is_refused(x, y, cause):
    with pytest.raises(InputError, match=cause):
        uqbench.fit("map", x, y)


def test_whole_numbers_are_quantities_or_the_names_of_classes(x):
    prices = uqbench.fit("map", x, 250_000 + 1000 * torch.arange(30), settings=FEW)
    signs = uqbench.fit("map", x, x[:, 0].sign().long(), settings=FEW)
    assert (prices.classes, signs.classes) == (None, ("-1", "1"))


def test_bad_files_and_inputs_are_refused(x):
    model = uqbench.fit("map", x, x[:, 0], network=factory, settings=FEW)
    model.save("model")
    with pytest.raises(InputError, match=r"\[n, 2\]"):
        model.predict(torch.zeros(3, 5))
    with pytest.raises(InputError, match="network=FACTORY"):
        uqbench.load("model")
    with pytest.raises(InputError, match="does not fit"):
        uqbench.load("model", network=lambda: nn.Linear(2, 1))
    Path("half").write_bytes(Path("model").read_bytes()[:-8])
    torch.save({}, "pickle")
    header = json.dumps({"format": "uqbench-model", "format_version": 99})
    safetensors.torch.save_file({"a": x}, "newer", {"uqbench": header})
    for name, cause in {"half": "damaged", "pickle": "not a uqbench", "newer": "upgrade"}.items():
        with pytest.raises(InputError, match=cause):
            uqbench.load(name)


def test_compare_returns_frames_and_writes_only_the_cache():
    results = uqbench.compare(
        ["jitter", "map"],
        ["hits"],
        seeds=range(2),
        settings={"jitter.fault": "raise", "map.steps": 5},
        plugins=[PLUGINS / "jitter.py", PLUGINS / "blobs.py"],
        jobs=1,
    )
    assert results.metrics.groupby("metric")["value"].count().to_dict() == {"accuracy": 2, "nll": 2}
    assert results.costs["stored_parameters"].tolist() == [42, 42]
    assert results.failures["method"].tolist() == ["jitter", "jitter"]
    assert [path.name for path in Path().iterdir()] == ["cache"]


def test_a_tables_path_fits_as_its_frame_does_and_doubts_are_refused():
    houses().to_csv("houses.csv", sep=";", decimal=",", index=False)
    a, b = (uqbench.fit("linear", one, target="price") for one in ("houses.csv", houses()))
    assert_close(a.predict(houses()).mean, b.predict(houses()).mean)
    with pytest.raises(InputError, match="is in sqft"):
        a.predict(houses().assign(area="100 sqft"))
    total = pd.DataFrame({"town": ["all"], "price": [houses()["price"].sum()]})
    with pytest.raises(InputError, match="row of totals"):
        uqbench.fit("linear", pd.concat([houses(), total]), target="price")
    with pytest.raises(InputError, match="one-hot"):
        uqbench.fit("linear", np.arange(30.0), np.eye(3)[np.arange(30) % 3])
