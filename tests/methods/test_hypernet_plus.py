import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy import stats
from scipy.spatial import distance

import uqbench
from uqbench import LayeredNetwork, Problem, Rows, TrainingData, Unsupported
from uqbench.methods.hmc import HMC
from uqbench.methods.hypernet_plus import HypernetPlus
from uqbench.methods.hypernet_plus.energy import energy_score
from uqbench.model.state import build


@pytest.mark.parametrize("dimensions", [1, 5])
def test_the_energy_score_agrees_with_scipys_distances(dimensions):
    generated, real = torch.randn(3, 7, dimensions), torch.randn(3, 4, dimensions)
    expected = [
        distance.cdist(g, y).mean() - distance.pdist(g).mean() / 2
        for g, y in zip(generated, real, strict=True)
    ]
    assert energy_score(generated, real).item() == approx(sum(expected) / 3, abs=1e-5)


def test_with_two_draws_it_is_an_unbiased_estimate_of_the_crps():
    y = 0.7
    crps = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - torch.pi**-0.5
    score = energy_score(torch.randn(100_000, 2, 1), torch.full([1, 1], y))
    assert score.item() == approx(crps, abs=0.01)


def test_from_the_data_it_learns_noise_that_depends_on_the_input():
    x = torch.rand(1000, 1) * 2 - 1
    y = 2 * x + (0.5 + 0.4 * x) * torch.randn_like(x)
    settings = {"steps": 300, "own-data.select": False}
    model = uqbench.fit(HypernetPlus, x, y, network="mlp-8", settings=settings)
    assert model.method.requires() is None
    prediction = model.predict(torch.tensor([[-0.5], [0.5]]), draws=1000)
    assert prediction.mean[:, 0].tolist() == approx([-1, 1], abs=0.2)
    assert prediction.total_std[:, 0].tolist() == approx([0.3, 0.7], abs=0.1)


def test_it_matches_its_teacher_beyond_the_data():
    x = torch.linspace(-1, 1, 20)[:, None]
    rows = Rows(x, x + 0.3 * torch.randn_like(x))
    problem = Problem("regression", LayeredNetwork("linear", (1,), 1), 20, "quick", 0.3)
    teacher = build(HMC, problem, {"steps": 60, "leapfrogs": 8})
    teacher.fit(TrainingData(rows, Rows()))
    settings = {"steps": 300, "draws": 32, "hidden": [16], "init_scale": 0.1, "learning_rate": 0.01}
    student = build(HypernetPlus, problem, settings)
    student.fit(TrainingData(rows, Rows(), teacher))
    taught, learned = (own.sample(2000)(torch.tensor([[0.0], [1.9]])) for own in (teacher, student))
    assert learned.mean[:, 0].tolist() == approx(taught.mean[:, 0].tolist(), abs=0.04)
    assert learned.spread_std[:, 0].tolist() == approx(taught.spread_std[:, 0].tolist(), rel=0.2)
    assert learned.noise_std.item() == approx(0.3)


class Lines(uqbench.WeightDistribution):
    """Logits ±(slope * x + offset). At x = ±1, either one gives the same marginals."""

    name = "lines"

    def fit(self, data):
        pass

    def sample_weights(self, draws):
        return torch.randn(draws, 1) * torch.tensor(self.config)


@pytest.mark.parametrize(
    ("direction", "correlation"), [([1.0, -1, 0, 0], -1), ([0, 0, 1.0, -1], 1)]
)
def test_it_learns_how_its_teachers_predictions_vary_together(direction, correlation):
    x = torch.tensor([[-1.0], [1.0]])
    problem = Problem("classification", LayeredNetwork("linear", (1,), 2), 2)
    settings = {"steps": 300, "batch_size": 2, "input_noise": 0, "latent": 4, "hidden": [8]}
    student = build(HypernetPlus, problem, settings)
    student.fit(TrainingData(Rows(x, torch.arange(2)), Rows(), Lines(problem, direction)))
    margins = student.sample(2000)(x).logits.diff()[..., 0]
    assert margins.std(0).tolist() == approx([2, 2], rel=0.2)
    assert margins.T.corrcoef()[0, 1].item() == approx(correlation, abs=0.1)


def test_it_declines_images():
    with pytest.raises(Unsupported, match="images"):
        build(
            HypernetPlus, Problem("classification", LayeredNetwork("lenet", (1, 28, 28), 3), 9), {}
        )
