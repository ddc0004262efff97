"""Every method, benchmark and network on an accelerator."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from on_device import PINS, REGISTRY, check_speed_contests, fit, images, short, toy
from support import ROOT
from torch import nn

import uqbench
from uqbench import Unsupported
from uqbench.model.checkpoints import Monitor, monitored
from uqbench.model.seeding import isolated


def predicted(model, x, device):
    with isolated(0, device):
        return model.predict(x, draws=3).mean


@pytest.mark.parametrize("task", [images, toy])
@pytest.mark.parametrize("name", sorted(REGISTRY.methods))
def test_a_method_fits_draws_and_reloads(name, task, device):
    try:
        model = fit(name, task := task(), device)
    except Unsupported as reason:
        pytest.skip(str(reason))
    x = task.test.x[:3]
    assert model.sample(2)(x.to(device)).draws >= 1
    model.save("model", include_data=True)
    again = predicted(uqbench.load("model", device=device), x, device)
    torch.testing.assert_close(again, predicted(model, x, device), atol=1e-4, rtol=1e-3)
    assert uqbench.load("model").predict(x).mean.shape == again.shape


@pytest.mark.parametrize("name", sorted(REGISTRY.benchmarks))
def test_a_benchmark_scores(name, device):
    cls = REGISTRY.benchmarks[name].cls
    benchmark = cls(replace(cls.defaults(REGISTRY.profile("quick")), **short(cls)))
    task = PINS["task_for"](benchmark)
    if isinstance(benchmark, uqbench.SequentialBenchmark):
        evaluation = PINS["in_rounds"](
            benchmark, task, lambda t: fit("mc-dropout", t, device), device
        )
        assert len(evaluation.rows)
        return
    if required := benchmark.requires():
        benchmark.reference = fit(required[0], task, device)
    model = fit("mc-dropout", task, device)
    model.journal.record(1, loss=0.5)
    others = dict.fromkeys(benchmark.config.eval_datasets, images(1).to(device))
    with isolated(0, device):
        assert len(benchmark.evaluate(model, task.to(device), others).rows)


@pytest.mark.parametrize("network", ["mlp-8", "resnet-8", f"{ROOT}/studies/residual.py:Residual"])
@pytest.mark.parametrize("name", ["deep-ensemble", "bbb"])
def test_a_network_predicts_as_on_the_cpu(name, network, device):
    x = torch.rand(24, 1, 28, 28)
    task = replace(images(), train=uqbench.Rows(x, torch.arange(24) % 3), validation=uqbench.Rows())
    tiny = {"initial_std": 1e-7} if name == "bbb" else {}
    (model := fit(name, task, device, network, steps=2, **tiny)).save("model")
    on_cpu = uqbench.load("model", network=network if ".py" in network else None)
    torch.testing.assert_close(
        predicted(model, x[:2], device), on_cpu.predict(x[:2]).mean, atol=5e-3, rtol=0
    )


def test_a_fit_resumes_with_the_devices_random_numbers(device):
    saved = []
    with monitored(Monitor(lambda *_: None, saved.append, 0), None):
        whole = fit("bbb", toy(), device).method.mean
    with monitored(Monitor(lambda *_: None, lambda _: None, 99), saved[1]):
        resumed = fit("bbb", toy(), device).method.mean
    torch.testing.assert_close(resumed.cpu(), whole.cpu())


def test_seeds_differ_with_ones_own_network_and_a_variance_head(device):
    def network(outputs):
        return nn.Sequential(nn.Linear(1, 4), nn.ReLU(), nn.Linear(4, outputs))

    x, options = torch.randn(20, 1), {"network": network, "settings": {"steps": 1}}
    one, two = (
        uqbench.fit("deep-ensemble", x, x, seed=s, device=device, **options) for s in (1, 2)
    )
    assert (one.method.weights - two.method.weights).abs().mean() > 0.1


def test_a_table_far_from_zero_selects_and_predicts(device):
    frame = pd.DataFrame({"when": 1.7e9 + np.random.RandomState(0).randn(50)})
    model = uqbench.fit("linear", frame, frame["when"] + 5, device=device)
    answers = uqbench.predict(model, frame)
    assert (answers["prediction"] - frame["when"]).to_numpy() == pytest.approx(5, abs=0.05)


def test_the_speed_benchmarks_two_sides_agree(device):
    assert len(check_speed_contests(device)) == 12
