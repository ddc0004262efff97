"""What the paper leaves as future work."""

import pandas as pd
import pytest
import torch
from pytest import approx  # noqa: PT013
from support import problem_and_rows

import uqbench
from uqbench import InputError, LayeredNetwork, Problem, Rows, TrainingData
from uqbench.methods._shared import synthetic
from uqbench.methods.adversarial_hypernet.extensions.generators import start_around
from uqbench.methods.adversarial_hypernet.extensions.real_samples import ExtendedSamples
from uqbench.methods.adversarial_hypernet.method import AdversarialHypernet
from uqbench.methods.adversarial_hypernet.settings import Config
from uqbench.methods.deep_ensemble_outliers import OutlierEnsemble
from uqbench.methods.mc_dropout import MCDropout
from uqbench.model.state import build

pytestmark = pytest.mark.usefixtures("uncounted")


def stored(method):
    return sum(tensor.numel() for tensor in method.state_dict().values())


def test_gaussian_outputs_learn_noise_that_depends_on_the_input():
    x = torch.rand(1000, 1) * 2 - 1
    y = 2 * x + (0.5 + 0.4 * x) * torch.randn_like(x)
    settings = {"output": "gaussian", "target_noise": 0, "init_scale": 0.3, "learning_rate": 5e-4}
    settings |= {"own-data.select": False}
    model = uqbench.fit(AdversarialHypernet, x, y, network="mlp-8", settings=settings)
    prediction = model.predict(torch.tensor([[-0.5], [0.5]]), draws=1000)
    assert prediction.mean[:, 0].tolist() == approx([-1, 1], abs=0.2)
    assert prediction.total_std[:, 0].tolist() == approx([0.3, 0.7], abs=0.15)
    assert (prediction.mean_noise_std > 0.1).all()


def test_gumbel_outputs_learn_class_probabilities_from_one_hot_labels():
    x = torch.randn(2000, 1).sign()
    y = (torch.rand(2000) < 0.5 + 0.3 * x[:, 0]).long()
    settings = {"output": "gumbel", "source": "data", "steps": 600, "own-data.select": False}
    model = uqbench.fit(AdversarialHypernet, x, y, network="mlp-8", settings=settings)
    assert model.predict([[-1.0], [1.0]], 1000).mean[:, 1].tolist() == approx([0.2, 0.8], abs=0.08)


def test_a_chunked_generator_is_smaller_than_its_network_and_learns():
    wide = Problem("classification", LayeredNetwork("lenet-wide", (1, 28, 28), 10), 100)
    method = build(AdversarialHypernet, wide, {"chunk": 2000})
    assert stored(method) < 400_000 < wide.network.size
    dense = wide.network.unflatten(method.sample_weights(20).detach())[4]
    assert dense.square().mean() == approx(1 / 800, rel=0.2)

    x = torch.randn(200, 2)
    y, settings = (x[:, 0] > 0).long(), {"chunk": 16, "steps": 200, "own-data.select": False}
    model = uqbench.fit(AdversarialHypernet, x, y, network="mlp-20", settings=settings)
    model.save("model")
    assert uqbench.metrics.accuracy(uqbench.load("model").predict(x).mean, y) > 0.9


def test_chunked_modes_start_at_their_teachers_draws_and_store_them():
    problem = Problem("classification", LayeredNetwork("mlp-20", (2,), 2), 200)
    settings = {
        "chunk": 16,
        "init_scale": 1e-6,
        "modes": 3,
        "source": "teacher",
        "warm_start": True,
    }
    method, loaded = (build(AdversarialHypernet, problem, settings) for _ in range(2))
    members = torch.randn(5, problem.network.size)
    start_around(method.generator, members)
    loaded.load_state_dict(method.state_dict())
    distances, nearest = (loaded.sample_weights(50)[:, None] - members).abs().amax(-1).min(1)
    assert distances.max() < 1e-3
    assert set(nearest.tolist()) == {0, 1, 2}


@pytest.mark.parametrize("cls", [MCDropout, OutlierEnsemble])
def test_each_real_sample_is_one_of_the_teachers_draws(cls):
    problem, rows = problem_and_rows("classification")
    config = Config(source="teacher", draws=30, teacher_draws=3)
    samples = ExtendedSamples(problem, config, TrainingData(rows, Rows(), build(cls, problem, {})))
    taught = samples.teacher(rows.x).logits.softmax(-1)
    distances, nearest = (samples(rows)[:, None] - taught).abs().amax(-1).min(1)
    assert distances.max() < 1e-5
    assert len(nearest.unique()) == len(taught)


def test_members_learn_to_disagree_on_outliers():
    x = torch.zeros(64, 1, 16, 16)
    x[::2, :, 6:10, 2:14], x[1::2, :, 2:14, 6:10] = 1, 1
    settings = {"members": 2, "steps": 150, "outliers": 0.4}
    model = uqbench.fit(
        OutlierEnsemble, x, torch.arange(64) % 2, network="mlp-32", settings=settings
    )
    assert model.predict(x).mutual_information.max() < 0.1
    assert model.predict(torch.rand_like(x)).mutual_information.min() > 0.5  # ln 2 at most


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 16, 20)])
def test_synthetic_images_stay_images(shape):
    x = torch.rand(40, *shape)
    for made in (synthetic.outlying_images(x), synthetic.jittered(x, 0.1)):
        assert made.shape == x.shape
        assert 0 <= made.min() < made.max() <= 1
        assert (made - x).abs().flatten(1).amax(1).min() > 0.1


@pytest.mark.parametrize(
    "settings",
    [{"outliers": 0.1}, {"source": "teacher", "teacher": "map", "fidelity": 1}],
)
def test_contradictory_settings_are_refused(settings):
    with pytest.raises(InputError, match=[*settings][-1]):
        build(AdversarialHypernet, problem_and_rows("classification")[0], settings)


def test_curves_are_recorded_and_a_collapse_is_reported(cli, unrendered):
    common = ["run", "--methods=adversarial-hypernet", "--benchmarks=training-curves", "--jobs=1"]
    common += ["--set=training-curves.datasets=cubic", "--set=adversarial-hypernet.steps=40"]
    assert "Warning" not in cli(*common, "--out=healthy").out
    curves = pd.read_csv("healthy/training-curves.csv").pivot(index="step", columns="curve")
    assert list(curves["value"]) == ["disagreement", "discriminator", "generator", "rmse"]
    assert list(curves.index) == list(range(2, 41, 2))

    frozen = [
        "--set=adversarial-hypernet.init_scale=1e-3",
        "--set=adversarial-hypernet.learning_rate=1e-7",
    ]
    for _ in range(2):  # from the cache too
        result = cli(*common, *frozen, "--out=collapsed", "--no-report")
        assert result.status == 0
        assert "Warning: adversarial-hypernet in cubic seed 0: the draws collapsed" in result.out


@pytest.mark.parametrize(
    ("name", "said"), [("adversarial-hypernet", "chunks"), ("bbh", "read only")]
)
def test_a_hypernetwork_over_the_memory_limit_shrinks_and_says_so(name, said, monkeypatch):
    for module in ("_shared.hypernetwork", "bbh"):
        monkeypatch.setattr(f"uqbench.methods.{module}.MOST_BYTES", 2 << 20)
    x, y = torch.randn(4, 100), torch.arange(4) % 2
    small, large = (
        uqbench.fit(name, x, y, network=n, settings={"steps": 1}) for n in ("mlp-8", "mlp-999")
    )
    assert max(4 * tensor.numel() for tensor in large.method.parameters()) <= 2 << 20
    assert [any(said in w for w in m.journal.warnings) for m in (small, large)] == [False, True]
