import os
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import spatial, stats

from uqbench import Rows, Task, attacks
from uqbench.benchmarks._corruptions import STRENGTHS, corrupt
from uqbench.benchmarks.attack_size import epsilon_for
from uqbench.benchmarks.conformal import Config as ConformalConfig
from uqbench.benchmarks.conformal import Conformal
from uqbench.benchmarks.human_labels import distances

REAL = Path(os.environ.get("UQBENCH_DATA", "absent")).resolve()


@pytest.mark.parametrize("corruption", STRENGTHS)
def test_a_corruption_repeats_and_grows_with_its_strength(corruption):
    x = torch.nn.functional.interpolate(torch.rand(8, 3, 8, 8), 32, mode="bilinear")
    state, changes = torch.get_rng_state(), [0.0]
    for strength in range(1, 6):
        changes.append(float((corrupt(x, corruption, strength) - x).abs().mean()))
    assert changes == sorted(set(changes))
    assert torch.get_rng_state().equal(state)
    first = corrupt(x, corruption, 3)
    torch.manual_seed(99)
    assert corrupt(x, corruption, 3).equal(first)


@pytest.mark.parametrize("shape", [(1, 28, 28), (2, 5, 40), (4, 1, 1)])
def test_any_images_can_be_corrupted(shape):
    for corruption in STRENGTHS:
        spoiled = corrupt(torch.rand(2, *shape), corruption, 5)
        assert spoiled.shape == (2, *shape)
        assert 0 <= spoiled.min() <= spoiled.max() <= 1


def test_distances_from_votes_agree_with_scipy():
    probs, votes = torch.rand(2, 6, 4, dtype=torch.float64).softmax(-1)
    found = distances(probs, votes)
    cross_entropy = stats.entropy(votes, axis=1) + stats.entropy(votes, probs, axis=1)
    assert found["cross_entropy"].numpy() == pytest.approx(cross_entropy)
    halves = spatial.distance.cdist(probs, votes, "cityblock").diagonal() / 2
    assert found["total_variation"].numpy() == pytest.approx(halves)


def test_published_hmc_predictions_have_their_known_distance_from_the_votes():
    files = ("hmc/probs_official_order.npy", "cifar10h/cifar10h-counts.npy")
    if not all((REAL / "cifar" / name).exists() for name in files):
        pytest.skip("needs the HMC predictions of Izmailov et al. (2021)")
    probs, counts = (torch.tensor(np.load(REAL / "cifar" / name)).double() for name in files)
    found = distances(probs, counts / counts.sum(1, keepdim=True))
    assert float(found["total_variation"].mean()) == pytest.approx(0.15533, abs=1e-5)


def test_an_attack_is_stretched_to_the_true_size_asked_for():
    x = torch.tensor([[0.0, 0.5]])
    towards = attacks.Directions(mixture=-torch.ones(1, 2), mean_sign=torch.tensor([[0.5, 0]]))
    assert epsilon_for(0.1, x, towards, "mean-sign") == pytest.approx(0.4, abs=1e-5)
    assert epsilon_for(0.1, x, towards, "mixture") == pytest.approx(0.2, abs=1e-5)  # one is clipped
    assert epsilon_for(0.3, x, towards, "mixture") is None


def test_conformals_images_take_the_corruptions_in_turn():
    x = torch.rand(14, 3, 8, 8)
    benchmark = Conformal(ConformalConfig(datasets=("any",), shift="corruption"))
    inputs = benchmark.clean_inputs(Task(test=Rows(x, torch.zeros(14)), classes=2), {})
    assert list(inputs) == ["test", "corruption"]
    torch.testing.assert_close(inputs["corruption"][3::6], (2 * x[3::6]).clamp(max=1))  # brightness
    assert (inputs["corruption"] != x).flatten(1).any(1).all()
