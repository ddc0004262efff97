"""A network that is already trained, and the methods that build on it."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from support import computed, manifest
from torch import nn
from torch.testing import assert_close

import uqbench
from uqbench import InputError

pytestmark = pytest.mark.usefixtures("uncounted")
NETWORK = """
import torch
from torch import nn

def fresh():
    layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.5), nn.Linear(8, 3)
    return nn.Sequential(*layers)

def trained():
    module = fresh()
    module.load_state_dict(torch.load("checkpoint.pt"))
    return module

def frozen():
    return trained().requires_grad_(False)
"""
DATA = """
from dataclasses import dataclass

import torch
import uqbench

@dataclass(frozen=True)
class Config:
    shift_labels: int = 0

class Points(uqbench.Dataset):
    name = "points"
    config: Config

    def load(self, folder, split):
        x = 5 + 2 * torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
        rows = uqbench.Rows(x, x.argmax(1))
        validation = uqbench.Rows(x[200:300], rows.y[200:300].roll(self.config.shift_labels))
        return uqbench.Task(train=rows[:200], validation=validation, test=rows[300:], classes=3)

class Far(uqbench.Dataset):
    name = "far"

    def load(self, folder, split):
        x = 5 + torch.randn(80, 3, generator=torch.Generator().manual_seed(1)) / 2
        return uqbench.Task(test=uqbench.Rows(x, x.argmax(1)), classes=3)
"""
ON_POINTS = {"calibration.datasets": "points", "conformal.datasets": "points"}


@pytest.fixture
def net():
    Path("net.py").write_text(NETWORK)
    Path("points.py").write_text(DATA)
    functions = runpy.run_path("net.py")
    module, x = functions["fresh"](), 5 + 2 * torch.randn(200, 3)
    optimizer = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(x), x.argmax(1)).backward()
        optimizer.step()
    torch.save(module.state_dict(), "checkpoint.pt")
    return functions


def compare(methods, benchmarks=("calibration",), settings=(), **options):
    options = {"network": "net.py:trained", "plugins": ["points.py"], "jobs": 1} | options
    results = uqbench.compare(methods, benchmarks, settings=ON_POINTS | dict(settings), **options)
    assert results.failures.empty, results.failures["reason"].tolist()
    return results


def rows_of(name):
    return runpy.run_path("points.py")[name](runpy.run_path("points.py")["Config"]()).load(None, 0)


def scored_rows():
    held = np.random.RandomState(0).permutation(100)
    return rows_of("Points").test[torch.tensor(np.sort(np.r_[0, held[held != 0][20:]]))]


@pytest.mark.parametrize("function", ["trained", "frozen"])
def test_its_predictions_are_those_of_plain_pytorch_before_and_after_saving(net, function):
    x = 9 * torch.rand(50, 3)
    model = uqbench.fit("pretrained", x, x.argmax(1), network=net[function])
    model.save("model")
    expected = net["trained"]().eval()(x).softmax(1).double()
    for one in (model, uqbench.load("model", network=net[function])):
        assert_close(one.predict(x).mean, expected, atol=1e-6, rtol=0)


def test_a_regression_keeps_its_units_and_a_shared_module_stays_as_it_is():
    module, x = (
        nn.Sequential(nn.Linear(2, 4), nn.Dropout(), nn.Linear(4, 1)),
        50 * torch.rand(90, 2),
    )
    with torch.no_grad():
        means = module.eval()(x)
    module.train()
    model = uqbench.fit("pretrained", x, means + 3 * torch.randn(90, 1), network=lambda: module)
    assert_close(model.predict(x).mean, means.double(), atol=1e-4, rtol=0)
    assert float(model.predict(x).total_std.mean()) == pytest.approx(3, rel=0.2)
    assert module.training


def test_a_run_scores_it_on_the_rows_that_were_not_held_out(net):
    settings = {"ood-detection.datasets": "points", "ood-detection.eval_datasets": "far"}
    metrics = compare(["pretrained"], ["calibration", "ood-detection"], settings).metrics
    values = metrics.set_index(["metric", "condition"])["value"]
    rows, module = scored_rows(), net["trained"]().eval().requires_grad_(False)
    assert values["nll", ""] == pytest.approx(log_loss(rows.y, module(rows.x).softmax(1)), rel=1e-4)
    logits = module(torch.cat([rows.x, rows_of("Far").test.x]))
    for name, score in {"energy": -logits.logsumexp(1), "max_logit": -logits.amax(1)}.items():
        expected = roc_auc_score(np.arange(160) >= 80, score)
        assert values["auroc", f"score={name}"] == pytest.approx(expected, abs=1e-4)


def test_the_validation_rows_decide_nothing_for_it_or_for_what_builds_on_it(net):
    def metrics(shifted):
        settings = {"points.shift_labels": shifted, "map.steps": 30}
        methods, benchmarks = ["pretrained", "laplace", "map"], ["calibration", "conformal"]
        rows = compare(methods, benchmarks, settings, base="pretrained").metrics
        return {method: own["value"].tolist() for method, own in rows.groupby("method")}

    clean, shifted = metrics(0), metrics(1)
    assert [method for method in clean if clean[method] != shifted[method]] == ["map"]


def test_post_hoc_methods_share_the_one_base_and_export_with_it(net, cli, no_report):
    choices = ["--methods=pretrained,laplace,swag,mahalanobis,knn", "--benchmarks=calibration"]
    choices += ["--set=calibration.datasets=points", "--set=swag.sgd_steps=20", "--jobs=1"]
    files = ["--plugin=points.py", "--network=net.py:trained"]
    result = cli("run", *choices, *files, "--base=pretrained", "--out=out")
    fits = [job for job, _ in computed(result) if job.startswith("fit ")]
    assert len(fits) == 5
    assert "knn (on pretrained)" in result.out
    assert manifest()["datasets"]["points"]["rows"]["test"] == 80
    nll = pd.read_csv("out/metrics.csv").query("metric == 'nll' and condition.isna()")
    assert nll.set_index("method")["value"][["knn", "mahalanobis", "pretrained"]].nunique() == 1

    assert cli("export", "out", "--method=mahalanobis", "--out=model", *files).status == 0
    model, x = uqbench.load("model", network="net.py:trained"), scored_rows().x
    assert torch.equal(model.predict(x).mean.argmax(1), net["trained"]().eval()(x).argmax(1))


def test_its_own_table_arrives_unchanged_and_in_its_order(net):
    x = 5 + 2 * torch.randn(100, 3)
    table = pd.DataFrame(x.numpy(), columns=["z", "m", "a"]).assign(y=x.argmax(1).numpy())
    model = uqbench.fit("pretrained", table, target="y", network=net["trained"])
    expected = net["trained"]().eval()(x).softmax(1).double()
    assert_close(model.predict(table[["a", "z", "m"]]).mean, expected, atol=1e-6, rtol=0)
    with pytest.raises(InputError, match="'m' must hold numbers"):
        uqbench.fit(
            "pretrained", table.assign(m=["p", "q"] * 50), target="y", network=net["trained"]
        )


def test_mistakes_are_refused_before_training(net, cli):
    Path("digits.py").write_text(
        "from torch import nn\ndef net():\n    layer = nn.Linear(784, 10)\n"
        "    nn.init.eye_(layer.weight), nn.init.zeros_(layer.bias)\n"
        "    return nn.Sequential(nn.Flatten(), layer)\n"
    )
    run = ["run", "--methods=pretrained", "--benchmarks=calibration", "--dry-run"]
    assert cli(*run, "--network=digits.py:net").refused("mnist-5k", "MNIST's training set")
    assert cli(*run).refused("--network FILE.py:function")
    run += ["--plugin=points.py", "--set=calibration.datasets=points"]
    assert cli(*run, "--network=net.py:fresh").refused("load a checkpoint")
    assert cli(*run, "--network=net.py:trained", "--base=mapp").refused("did you mean map")
    (reason,) = compare(["knn"], base="deep-ensemble").skips["reason"]
    assert "single network" in reason


def test_outputs_in_another_order_and_a_setting_of_training_are_refused(net):
    x = 5 + 2 * torch.randn(200, 3)
    with pytest.raises(InputError, match=r"logits\[:, \[2, 0, 1\]\]"):
        uqbench.fit("pretrained", x, (x.argmax(1) + 1) % 3, network=net["trained"])
    options = {"network": net["trained"], "base": "pretrained", "settings": {"steps": 9}}
    with pytest.raises(InputError, match="how its base is trained"):
        uqbench.fit("swag", x, x.argmax(1), **options)


SPY = """
import pandas as pd
import uqbench

class Spy(uqbench.WeightDistribution):
    name, takes_checkpoint = "spy", True

    def candidates(self):
        return [{}]

    def fit(self, data):
        with open("seen.csv", "a") as file:
            for part, rows in (("trained", data.train), ("held", data.validation)):
                file.writelines(f"{part},{x[0]:.0f},{x[1]:.0f}\\n" for x in rows.x)

    def sample_weights(self, draws):
        return self.network.initial_weights(1)

class Scored(uqbench.Benchmark):
    name = "scored"

    def evaluate(self, model, task, others):
        with open("seen.csv", "a") as file:
            file.writelines(f"scored,{x[0]:.0f},{x[1]:.0f}\\n" for x in task.test.x)
        return uqbench.Evaluation(pd.DataFrame({"n": [1]}), [uqbench.Score("nll", 1.0)], 1)
"""


def rows_by_use(**rule):
    """The clinic and day of the rows that a method on a checkpoint trains on, holds and scores."""
    Path("spy.py").write_text(SPY)
    random = np.random.RandomState(1)
    clinic, day = random.randint(60, size=900), random.randint(200, size=900)
    columns = {"a": clinic, "b": day, "c": random.randn(900), "y": random.randint(3, size=900)}
    table = pd.DataFrame(columns | ({"site": clinic} if "group" in rule else {}))
    settings = {"own-data.references": False, "own-data.splits": 1, "scored.datasets": "own-data"}
    options = {"network": "net.py:trained", "plugins": ["spy.py"], "settings": settings, "jobs": 1}
    results = uqbench.compare(["spy"], ["scored"], data=table, target="y", **options, **rule)
    assert results.failures.empty, results.failures["reason"].tolist()
    return dict([*pd.read_csv("seen.csv", names=["use", "clinic", "day"]).groupby("use")])


@pytest.mark.parametrize("rule", [{"group": "site"}, {"group": "site", "time": "b"}])
def test_no_group_is_shared_by_training_held_out_and_scored_rows(net, rule):
    clinics = [set(rows["clinic"]) for rows in rows_by_use(**rule).values()]
    assert len(clinics) == 3
    assert len(set.union(*clinics)) == sum(map(len, clinics))


@pytest.mark.parametrize("rule", [{"time": "b"}, {"group": "site", "time": "b"}])
def test_held_out_rows_follow_the_training_rows_and_precede_the_scored_ones(net, rule):
    days = {use: rows["day"] for use, rows in rows_by_use(**rule).items()}
    assert days["trained"].max() < days["held"].min()
    assert days["held"].max() < days["scored"].min()
