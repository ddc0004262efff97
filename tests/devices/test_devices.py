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
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.flops import count_flops
from uqbench.methods.hypernet_plus.energy import energy_score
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
    network = model.method.problem.network.factory
    again = predicted(uqbench.load("model", network=network, device=device), x, device)
    torch.testing.assert_close(again, predicted(model, x, device), atol=1e-4, rtol=1e-3)
    assert uqbench.load("model", network=network).predict(x).mean.shape == again.shape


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


@pytest.mark.parametrize("how", ["seeds torch", "moves to the device"])
def test_seeds_differ_whatever_the_factory_does(how, device):
    def network(outputs):
        if how == "seeds torch":
            torch.manual_seed(7)
        return nn.Sequential(nn.Linear(1, outputs)).to(device if "moves" in how else None)

    noise = []
    for seed in (1, 2):
        with isolated(seed, device):
            built = NetworkChoice("own", network).build((1,), 1, classifies=False)
            weights = built.with_outputs(2).initial_weights(1)
            assert weights.device.type == device
            noise.append(torch.rand(4).cpu())
    assert not torch.equal(*noise)


class Recurrent(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.lstm, self.head = nn.LSTM(16, 5, batch_first=True), nn.Linear(5, outputs)

    def forward(self, x):
        return self.head(self.lstm(x[:, 0])[0][:, -1])


@pytest.mark.parametrize("name", ["deep-ensemble", "batch-ensemble"])
def test_an_attack_passes_through_an_lstm(name, device):
    if device == "standin":
        pytest.skip("the stand-in has no recurrent cells")
    x, y = torch.rand(12, 1, 16, 16), torch.arange(12) % 3
    model = uqbench.fit(name, x, y, network=Recurrent, settings={"steps": 2}, device=device)
    with isolated(0, device):
        towards = uqbench.attacks.directions(model.sample, 2, x.to(device), y.to(device))
    assert towards.mixture.any()


@pytest.mark.parametrize("name", ["lenet", "resnet-8", "recurrent"])
def test_ten_members_have_the_flops_that_they_have_on_a_cpu(name, device):
    if name == "recurrent" and device == "standin":
        pytest.skip("the stand-in has no recurrent cells")

    def flops_on(place):
        choice = NetworkChoice(name, Recurrent if name == "recurrent" else None)
        network = choice.build((1, 16, 16), 3, classifies=True)
        with isolated(0, place), network.training_mode(True):
            weights, x = network.initial_weights(10).requires_grad_(), torch.rand(4, 1, 16, 16)
            return count_flops(lambda: network(weights, x).sum().backward())

    assert flops_on(device) == flops_on("cpu")


def test_a_data_loader_shuffles_the_training_rows(device):
    with isolated(0, device):
        rows = uqbench.Rows(torch.rand(9, 2), torch.arange(9))
        ((x, y),) = torch.utils.data.DataLoader(rows, batch_size=9, shuffle=True)
        assert torch.equal(x, rows.x[y])


@pytest.mark.parametrize("name", ["lenet", "resnet-8"])
def test_jacobians_are_those_of_the_cpu(name, device):
    network = NetworkChoice(name).build((1, 16, 16), 3, classifies=True)
    weights, x = network.initial_weights(2), torch.rand(8, 1, 16, 16)
    network.sample_inputs(x)

    def jacobians(place):
        with isolated(0, place):
            own = weights.to(place)
            by_row = torch.func.jacrev(lambda row: network(own, row[None]))
            return torch.vmap(by_row)(x[:2].to(place)).cpu()

    torch.testing.assert_close(jacobians(device), jacobians("cpu"), atol=1e-3, rtol=1e-2)


def test_the_energy_score_has_a_gradient(device):
    generated = torch.rand(4, 3).to(device).requires_grad_()
    energy_score(generated, torch.rand(5, 3).to(device)).backward()
    assert generated.grad.isfinite().all()
