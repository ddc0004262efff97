"""A saved model holds no training inputs, and opens only where it predicts as it did."""

from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import NETWORKS, houses
from torch import nn
from torch.testing import assert_close

import uqbench
from uqbench import InputError
from uqbench.methods.map import MAP

pytestmark = pytest.mark.usefixtures("uncounted")
DENSE = NETWORKS["dense"]


@pytest.fixture
def rows():
    x = torch.randn(200, 7) @ torch.randn(7, 7)
    return x, (x[:, 0] > 0).long()


def seeded_mean(model, x):
    torch.manual_seed(0)
    return model.predict(x, 30).mean


@pytest.mark.parametrize(
    ("name", "error"), [("map", 1e-5), ("deep-ensemble", 1e-5), ("bbb", 0.01), ("mc-dropout", 0.01)]
)
def test_a_model_with_batchnorm_needs_no_training_rows(rows, name, error, monkeypatch):
    x, settings = rows[0], {"steps": 40, "own-data.select": name == "map"}
    (model := uqbench.fit(name, *rows, network=DENSE, settings=settings)).save("model")
    assert torch.equal(seeded_mean(uqbench.load("model", network=DENSE), x), seeded_mean(model, x))
    standardised = (x - x.mean(0)) / x.std(0, correction=0)
    for tensor in safetensors.torch.load_file("model").values():
        if tensor.shape[-1:] == (7,) and tensor.numel():
            assert torch.cdist(tensor.view(-1, 7), torch.cat([x, standardised])).min() > 0.05
    monkeypatch.setattr("uqbench.model.standalone.forget_rows", lambda _: None)
    with_rows = uqbench.fit(name, *rows, network=DENSE, settings=settings)
    assert (seeded_mean(model, x) - seeded_mean(with_rows, x)).abs().mean() < error


def test_dropout_on_a_skewed_table_predicts_as_before_its_rows_were_forgotten(monkeypatch):
    def network():
        blocks = [
            (nn.LazyLinear(24), nn.BatchNorm1d(24), nn.ReLU(), nn.Dropout()) for _ in range(3)
        ]
        return nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(24, 2))

    z = torch.randn(400, 5)
    x, y, settings = (1.7 * z).exp(), (z[:, 0] > 0).long(), {"steps": 80, "own-data.select": False}
    predictions = []
    for _ in range(2):
        model = uqbench.fit("mc-dropout", x, y, network=network, settings=settings)
        torch.manual_seed(0)
        predictions.append(model.predict(x, 40))
        monkeypatch.setattr("uqbench.model.standalone.forget_rows", lambda _: None)
    saved, scored = predictions
    assert_close(
        saved.mutual_information.mean(), scored.mutual_information.mean(), rtol=0.1, atol=0
    )
    assert_close(saved.mean, scored.mean, atol=0.02, rtol=0)


class Remembering(MAP):
    name = "remembering"

    def fit(self, data):
        super().fit(data)
        self.register_buffer("inputs", data.train.x[::2].clone())


class Forgetful(MAP):
    name, offset = "forgetful", 0

    def fit(self, data):
        self.offset = 1

    def sample_weights(self, draws):
        return self.weights + self.offset


class WithExtraState(MAP):
    name = "extra"

    def get_extra_state(self):
        return {"tries": 3}


@pytest.mark.parametrize(
    ("method", "cause"),
    [("knn", "include_data"), (Remembering, "include_data"), (Forgetful, "parameters or buffers")],
)
def test_a_model_that_would_leak_or_lose_something_is_not_saved(
    rows, method, cause, brief_training
):
    model = uqbench.fit(method, *rows)
    with pytest.raises(InputError, match=cause):
        model.save("model")
    assert not Path("model").exists()


def test_state_that_is_no_tensor_is_refused_with_the_way_to_keep_it(rows):
    with pytest.raises(InputError, match="register_buffer"):
        uqbench.fit(WithExtraState, *rows)


def test_knn_is_exported_only_with_its_flag(cli, no_report):
    houses().to_csv("houses.csv")
    settings = ["own-data.splits=1", "own-data.references=false", "map.steps=3"]
    run = ["run", "--data=houses.csv", "--target=price", "--methods=knn", "--out=out", "--jobs=1"]
    assert cli(*run, *(f"--set={one}" for one in settings)).status == 0
    export = ["export", "out", "--method=knn", "--out=model"]
    assert cli(*export).refused("--include-data")
    assert cli(*export, "--include-data").status == 0


def test_another_network_with_the_same_weights_is_refused(rows):
    def with_activation(kind):
        return lambda: nn.Sequential(nn.Linear(7, 5), kind(), nn.Linear(5, 2))

    model = uqbench.fit("bbb", *rows, network=with_activation(nn.ReLU), settings={"steps": 3})
    model.save("model")
    loaded = uqbench.load("model", network=with_activation(nn.ReLU))
    assert_close(seeded_mean(loaded, rows[0]), seeded_mean(model, rows[0]))
    for other in (nn.Sigmoid, nn.GELU):
        with pytest.raises(InputError, match="does not predict what it did"):
            uqbench.load("model", network=with_activation(other))
