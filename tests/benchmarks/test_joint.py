"""Joint predictions: the dyadic NLL, and the testbed with its floor."""

import math
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats
from support import PLUGINS, computed

import uqbench
from uqbench.benchmarks import joint, testbed
from uqbench.benchmarks._dyadic import pairs
from uqbench.datasets import testbed as problems
from uqbench.model.resolve import make_problem
from uqbench.model.state import build
from uqbench.plugins.registry import Registry

pytestmark = pytest.mark.usefixtures("uncounted")
SMALL = {
    f"testbed-problems.{k}": v for k, v in {"dimensions": 2, "rows": 10, "problems": 2}.items()
}


def given_draws(logits):
    """A model whose inputs are the rows' numbers."""

    class Table(uqbench.UncertaintyMethod):
        name = "table"

        def fit(self, data):
            pass

        def sample(self, draws):
            return lambda x: uqbench.Classification(logits[:, x[:, 0].long()])

    problem = make_problem(uqbench.Task(train=numbered([0, 1]), classes=2), None, "quick")
    return uqbench.FittedMethod(build(Table, problem, {}), uqbench.Journal())


def numbered(labels):
    return uqbench.Rows(torch.arange(len(labels)).float()[:, None], torch.as_tensor(labels))


def joint_nll(logits, labels, size):
    benchmark = joint.Joint(joint.Config(datasets=("x",), size=size))
    task = uqbench.Task(test=numbered(labels), classes=logits.shape[-1])
    return benchmark.evaluate(given_draws(logits), task, {}).scores[0].value


def test_the_joint_nll_is_the_mean_over_every_batch():
    logits, labels = 2 * torch.randn(5, 6, 3).double(), torch.tensor([0, 1, 2, 2, 1, 0])
    likelihoods = logits.softmax(-1)[:, range(6), labels].numpy()
    batches = [batch for pair in pairs(6).tolist() for batch in product(pair, repeat=4)]
    expected = np.mean([-np.log(likelihoods[:, batch].prod(1).mean()) for batch in batches])
    assert joint_nll(logits, labels, 4) == pytest.approx(expected)
    assert sorted(pairs(6).flatten().tolist()) == [*range(6)]


def test_a_coin_of_unknown_bias_beats_a_fair_one_only_jointly():
    bias = (torch.arange(4000).double() + 0.5) / 4000
    unknown = torch.stack([1 - bias, bias], -1).log()[:, None].expand(-1, 2, -1)
    fair = torch.zeros(1, 2, 2)
    assert joint_nll(unknown, [1, 1], 1) == pytest.approx(joint_nll(fair, [1, 1], 1))
    assert joint_nll(fair, [1, 1], 10) == pytest.approx(10 * math.log(2))
    assert joint_nll(unknown, [1, 1], 10) == pytest.approx(math.log(11), rel=1e-5)
    heads = np.arange(11)
    mixed = -stats.binom.pmf(heads, 10, 0.5) @ special.betaln(heads + 1, 11 - heads)
    assert joint_nll(unknown, [1, 0], 10) == pytest.approx(mixed, rel=1e-5)


def test_one_network_has_ten_times_its_nll_and_marginal_methods_are_blank():
    settings = {f"{name}.steps": 10 for name in ("map", "sngp", "evidential")}
    settings |= {"joint.datasets": "blobs", "calibration.datasets": "blobs"}
    results = uqbench.compare(
        ["map", "sngp", "evidential"],
        ["joint", "calibration"],
        settings=settings,
        plugins=[PLUGINS / "blobs.py"],
        jobs=1,
    )
    values = results.metrics.set_index(["metric", "method"])["value"]
    assert values["joint_nll"].to_dict() == {"map": pytest.approx(10 * values["nll", "map"])}
    assert results.skips["method"].tolist() == ["evidential", "sngp"]


def test_the_testbeds_kls_are_sums_over_every_labelling():
    truth, logits = torch.randn(4, 2).double().log_softmax(-1), torch.randn(3, 4, 2).double()
    task = uqbench.Task(test=numbered([0] * 4), truth=truth, classes=2)
    benchmark = testbed.Testbed(testbed.Config(datasets=("x",), size=3))
    kl, joint_kl = (s.value for s in benchmark.evaluate(given_draws(logits), task, {}).scores)
    true, probs = truth.exp().numpy(), logits.softmax(-1).numpy()
    assert kl == pytest.approx(stats.entropy(true, probs.mean(0), axis=1).mean())
    labellings, kls = [*product((0, 1), repeat=3)], []
    for batch in (batch for pair in pairs(4).tolist() for batch in product(pair, repeat=3)):
        p = [true[batch, labels].prod() for labels in labellings]
        kls.append(stats.entropy(p, [probs[:, batch, y].prod(1).mean() for y in labellings]))
    assert joint_kl == pytest.approx(np.mean(kls))
    assert benchmark.evaluate(given_draws(truth[None]), task, {}).scores[1].value < 1e-9


def test_the_floor_is_the_posterior_of_the_problems_own_prior():
    """Other problems of the generator are draws from its prior, which the labels then weigh."""
    random, x = np.random.RandomState(0), np.array([[1, 0], [-1, 1], [0, -2], [2, 2], [0.5, 0]])
    first, bias = random.randn(6000, 2, 50) / 2**0.5, random.randn(6000, 1, 50) / 2**0.5
    hidden = ((x @ first + bias).clip(0) @ (random.randn(6000, 50, 50) / 50**0.5)).clip(0)
    probs = special.softmax(hidden @ random.randn(6000, 50, 2) / 50**0.5 / 0.1, -1)
    expected = np.average(probs[..., 1], 0, probs[:, range(3), [1, 0, 1]].prod(1))
    task = uqbench.Task(
        train=uqbench.Rows(torch.tensor(x[:3]).float(), torch.tensor([1, 0, 1])), classes=2
    )
    cls = Registry().methods["true-prior"].cls
    method = build(cls, make_problem(task, None, "quick"), {"steps": 500, "chains": 40})
    method.fit(uqbench.TrainingData(task.train, uqbench.Rows()))
    found = uqbench.classify(method.sample(800), torch.tensor(x).float()).mean[:, 1]
    assert found.tolist() == pytest.approx(expected, abs=0.05)


def test_labels_follow_the_truth_and_no_two_problems_are_alike():
    dataset = problems.TestbedProblems(problems.Config())
    tasks = [dataset.load(None, split) for split in range(dataset.splits)]
    sizes = {(task.train.x.shape[1], len(task.train)) for task in tasks}
    assert sizes == set(product((2, 10), (10, 100, 1000)))
    truth, labels = (
        torch.cat(parts) for parts in zip(*((t.truth, t.test.y) for t in tasks), strict=True)
    )
    assert uqbench.metrics.ece(truth.exp(), labels) < 0.01
    others = [one for split in range(0, 24, 4) for one in dataset.stand_ins(None, split)]
    assert len({float(task.train.x[0, 0]) for task in (*tasks, *others)}) == 24 + 12


def test_tuning_sees_only_other_problems_and_a_run_takes_its_choice(cli):
    choices = ["--methods=map", "--benchmarks=testbed", "--set=map.steps=20", "--jobs=1"]
    choices += [f"--set={name}={value}" for name, value in SMALL.items()]
    tuned = cli("tune", *choices, "--trials=3", "--out=tuned.toml")
    fits = [line for line in tuned.err.splitlines() if "] fit " in line]
    assert len(fits) == 3 * 2
    assert all("stand-in" in line for line in fits)
    chosen = tomllib.loads(Path("tuned.toml").read_text())["tuned"]["testbed-problems"]["map"]
    assert chosen["splits"][0] == chosen["splits"][1]
    assert len(computed(cli("run", "--config=tuned.toml", "--out=out", "--jobs=1"))) >= 2
    assert "| map | 3 trials |" in Path("out/tables/tuning.md").read_text()
    (row,) = pd.read_csv("out/leaderboard.csv").query("metric == 'joint_kl'").itertuples()
    values = pd.read_csv("out/testbed.csv")["joint_kl"]
    assert row.standard_error == pytest.approx(values.sem(), rel=1e-3)
    assert Path("out/figures/testbed.png").is_file()


def test_the_epinet_keeps_its_base_and_disagrees_most_away_from_the_data():
    x = torch.randn(200, 2)
    y, settings = x[:, 0] > 0, {"steps": 400, "own-data.select": False}
    model = uqbench.fit("epinet", x, y, settings=settings)
    base = uqbench.fit("map", x, y, settings={"own-data.select": False})
    assert torch.equal(model.method.weights, base.method.weights)
    near, far = model.predict(x), model.predict(x * torch.tensor([0.1, 20]))
    assert uqbench.metrics.accuracy(near.mean, y.long()) > 0.97
    assert far.mutual_information.mean() > 5 * near.mutual_information.mean()
