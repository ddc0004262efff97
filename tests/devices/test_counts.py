"""How many kernels the work takes on a device, and how often the host waits for it."""

from contextlib import suppress
from dataclasses import replace

import pytest
import torch
from on_device import fit, images, toy
from support import ROOT
from torch import nn

from uqbench import Classification, NetworkPredictor, attacks, classify
from uqbench.backends.choice import NetworkChoice
from uqbench.model.checkpoints import Monitor, monitored
from uqbench.model.seeding import isolated
from uqbench.plugins.networks import find_network

# The kernels of one training step. torch's releases differ a little in how they split an operation.
KERNELS = {
    "adversarial-hypernet": 329,
    "adversarial-hypernet-plus": 112,
    "bbb": 76,
    "bbh": 232,
    "deep-ensemble": 96,
    "deep-ensemble-outliers": 160,
    "evidential": 105,
    "fidelity-ensemble": 49,
    "hmc": 149,
    "ivon": 80,
    "laplace": 55,
    "map": 55,
    "mc-dropout": 95,
    "mnf": 1474,
    "plain-ensemble": 45,
    "sgld": 57,
    "sngp": 162,
    "swag": 51,
}


def second_step(counts, *arguments, **settings):
    """The counts of that step in a fit of 60. One's teacher takes fewer."""

    def progress(step, steps):
        if steps >= 60 and step == 2:
            raise InterruptedError
        counts.clear()

    with monitored(Monitor(progress, print, 1e9), None), suppress(InterruptedError):
        fit(*arguments, steps=60, **settings)
        pytest.fail("no loop took 60 steps")
    return counts


@pytest.mark.parametrize("name", KERNELS)
def test_a_training_step_never_waits(name, device, counts):
    settings = {"batch_size": 24} if "outliers" in name else {}  # enough rows for an outlier
    settings |= {"teacher": "sgld"} if "plus" in name else {}
    second_step(
        counts,
        name,
        toy() if name in ("hmc", "adversarial-hypernet-plus") else images(),
        device,
        **settings,
    )
    assert dict(counts) == {"kernels": pytest.approx(KERNELS[name], rel=0.1)}


def test_nor_does_a_step_of_a_resnet_with_augmentation_or_a_new_epoch(device, counts):
    task = replace(images(), shift=2, flip=True)
    second_step(counts, "plain-ensemble", task, device, "resnet-8", batch_size=24)
    assert dict(counts) == {"kernels": pytest.approx(162, rel=0.1)}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "name", ["lenet", "mlp-8", "resnet-8", f"{ROOT}/studies/residual.py:Residual"]
)
def test_draws_are_batched_and_give_what_the_cpu_gives(name, masked, device, counts):
    network = find_network(name).choice.build((1, 28, 28), 3, True)
    x, y = torch.rand(4, 1, 28, 28), torch.arange(4) % 3
    if network.has_batch_norm:
        network.shared.sample.take_from(x)
    weights = network.initial_weights(1 if masked else 6)
    masks = [torch.rand(6, 1, *shape) for shape in network.hidden_shapes if masked]

    def run(draws, place):
        moved = [tensor[:draws].to(place) for tensor in (weights, *masks)]
        predictor = NetworkPredictor(network, moved[0], Classification, moved[1:])
        inputs, labels = x.to(place), y.to(place)
        with isolated(0, place):
            classify(predictor, inputs)  # which measures any BatchNorm statistics
            counts.clear()
            towards = attacks.directions(lambda _: predictor, draws, inputs, labels)
            return classify(predictor, inputs).mean, towards.mixture.cpu(), counts.copy()

    (*_, few), (*results, many) = run(2, device), run(6, device)
    assert few == many
    assert many["waits"] == 4 + 2 * network.has_batch_norm  # for checks, results and statistics
    torch.testing.assert_close(results, run(6, "cpu")[:2], atol=2e-3, rtol=2e-2)


def test_a_module_that_cannot_be_batched_still_runs(device):
    class Branching(nn.Linear):
        def forward(self, x):
            outputs = super().forward(x)
            return outputs if outputs.sum() > 0 else -outputs

    network, x = (
        NetworkChoice("own", lambda: Branching(2, 3)).build((2,), 3, True),
        torch.rand(4, 2),
    )
    weights = network.initial_weights(5)
    torch.testing.assert_close(network(weights.to(device), x.to(device)).cpu(), network(weights, x))
