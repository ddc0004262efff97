"""Choosing among fits on validation rows."""

from dataclasses import replace

import pytest
import torch
from pytest import approx  # noqa: PT013

import uqbench
from uqbench import Regression, Rows, Task
from uqbench.backends.choice import NetworkChoice
from uqbench.base.fit_spec import FitSpec
from uqbench.methods.map import MAP
from uqbench.model.calibration import fit_noise
from uqbench.model.fit import fit
from uqbench.model.model_file import to_bytes
from uqbench.model.resolve import make_problem, resolve
from uqbench.model.state import build
from uqbench.plugins.registry import Registry

CLASSES = {"map": MAP}


def test_selection_follows_the_validation_rows_and_never_the_test_rows():
    x = torch.randn(400, 1)
    rows = Rows(x, 5 * x + torch.randn_like(x))
    task = Task(train=rows[:200], validation=rows[200:300], test=rows[300:], select=True)

    def fitted(task):
        problem = make_problem(task, NetworkChoice("mlp-8"), "quick")
        spec = FitSpec("map", candidates=[{"steps": 1}, {"steps": 200}])
        return fit(spec, CLASSES, task, problem, lambda _: 0)

    model = fitted(task)
    assert (model.method.config.steps, model.method.problem.rows) == (200, 300)
    assert to_bytes(fitted(replace(task, test=Rows(x, x.flip(0))))) == to_bytes(model)
    model.save("model")
    assert uqbench.load("model").predict(x).total_std.mean() == approx(1, abs=0.2)


def test_the_noise_factor_explains_what_the_spread_does_not():
    prediction = Regression(torch.tensor([-3.0, 3]).view(2, 1, 1), torch.tensor([0.5]))
    assert fit_noise(prediction, torch.tensor([[5.0], [-5]]))[1] == approx(4 / 0.5, rel=0.02)


def test_a_classifier_takes_its_temperature_from_rows_that_it_has_not_seen():
    x = torch.randn(150, 10)
    rows = Rows(x, torch.randint(2, [150]))
    task = Task(train=rows[:50], validation=rows[50:], classes=2, select=True)
    problem = make_problem(task, None, "quick")
    memorising = FitSpec("map", {"steps": 200})
    assert fit(memorising, CLASSES, task, problem, lambda _: 0).temperature > 2
    chosen = fit(
        replace(memorising, candidates=[{}, {"prior_std": 0.1}]),
        CLASSES,
        task,
        problem,
        lambda _: 0,
    )
    assert chosen.method.config.prior_std == 0.1


def test_effort_lengthens_every_candidate_but_for_what_the_user_set():
    rows = Rows(torch.randn(9, 1), torch.randn(9, 1))
    task = Task(train=rows, validation=rows, select=True, effort=2.5)

    def candidates(**settings):
        return resolve(
            FitSpec("map", settings), CLASSES, task, make_problem(task, None, "quick")
        ).candidates

    assert candidates() == [{"steps": 750, "batch_size": 160}, {"steps": 5000, "batch_size": 160}]
    assert candidates(steps=7) == [{"batch_size": 160}]


@pytest.mark.parametrize("name", ["map", "deep-ensemble", "bbh", "adversarial-hypernet"])
def test_a_classifier_of_many_rows_sees_as_many_examples_in_larger_batches(name):
    def examples_and_batches(rows, **settings):
        problem = uqbench.Problem("classification", uqbench.LayeredNetwork("mlp-4", [3], 2), rows)
        method = build(Registry().methods[name].cls, problem, settings)
        tried = [vars(method.config) | dict(changes) for changes in method.candidates()]
        return [one["steps"] * one["batch_size"] for one in tried], {t["batch_size"] for t in tried}

    few, many = examples_and_batches(3999), examples_and_batches(4000)
    assert many[0] == approx(few[0], abs=64)
    assert (few[1], many[1]) == ({64}, {128})
    assert examples_and_batches(32_000) == few
    assert examples_and_batches(4000, batch_size=32) == examples_and_batches(100, batch_size=32)
