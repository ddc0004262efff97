"""The benchmarks of the extended profile, in a small offline form."""

import foolbox
import pandas as pd
import pytest
import torch
from pytest import approx  # noqa: PT013
from support import lenet

import uqbench
from uqbench import attacks
from uqbench.benchmarks import calibration, pgd
from uqbench.datasets.mnist_5k import MNIST5k
from uqbench.model.resolve import make_problem
from uqbench.model.state import build

pytestmark = pytest.mark.usefixtures("uncounted")
NEW = ["ood-detection", "pgd", "rotation-shift"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    settings = {"bbb.steps": 60, "pgd.images": 100, "pgd.steps": 5, "pgd.gradient_draws": 2}
    settings |= {"pgd.epsilons": (0.15,), "rotation-shift.angles": (0, 90)}
    settings |= {f"{name}.draws": 3 for name in NEW}
    results = uqbench.compare(
        ["bbb"], NEW, settings=settings, out=folder, cache_dir=folder / "cache", jobs=1
    )
    assert results.failures.empty
    assert sorted(path.stem for path in folder.glob("figures/*.png")) == sorted(
        [*NEW, "quality-vs-cost"]
    )
    return folder


def test_detection_metrics_agree_with_the_curves(out):
    metrics = pd.read_csv(out / "metrics.csv").query("benchmark == 'ood-detection'")
    assert len(metrics) == 3 * 5  # entropy, mutual information, max probability, energy, max logit
    values = metrics.query("condition == 'score=entropy'").set_index("metric")["value"]
    curve = pd.read_csv(out / "ood-detection.csv").query("score == 'entropy'")
    area = torch.trapezoid(*(torch.tensor(curve[c].to_numpy()) for c in ("tpr", "fpr")))
    assert values["auroc"] == approx(area.item(), abs=0.01)
    assert values["auroc"] > 0.6
    assert curve[curve["fpr"] < values["fpr95"]]["tpr"].max() <= 0.95


def test_rotation_hurts(out):
    upright, turned = pd.read_csv(out / "rotation-shift.csv").itertuples()
    assert upright.accuracy > 0.8 > 0.3 > turned.accuracy
    assert turned.ece > upright.ece


def test_more_steps_hurt_more(out):
    rows = pd.read_csv(out / "pgd.csv").set_index("attack")
    assert rows["accuracy"]["noise"] > rows["accuracy"]["one-step"] >= rows["accuracy"]["pgd"]
    assert not rows["beats_pgd"].any()


def test_misleading_gradients_are_flagged():
    class Masked:
        method = uqbench.UncertaintyMethod

        def sample(self, draws):
            def predictor(x):
                logit = 2 * x.detach() - x - 0.5  # the value of x - 0.5, with the opposite gradient
                return uqbench.Classification(torch.cat([-logit, logit], 1)[None])

            return predictor

    rows = uqbench.Rows(torch.full([100, 1], 0.6), torch.ones(100).long())
    benchmark = pgd.PGD(pgd.Config(datasets=("x",), epsilons=(0.2,), draws=2, gradient_draws=1))
    evaluation = benchmark.evaluate(Masked(), uqbench.Task(test=rows, classes=2), {})
    assert evaluation.rows.query("beats_pgd == 1")["attack"].tolist() == ["noise"]
    assert evaluation.scores[-1] == uqbench.Score("gradient_masking", 1)


def test_attacks_on_a_plain_network_match_foolbox():
    task = MNIST5k(None).load(None, 0).to("cpu")
    model = uqbench.fit("map", task.train.x, task.train.y, settings={"steps": 60})
    module, x, y = lenet().eval(), task.test.x[:50], task.test.y[:50]
    torch.nn.utils.vector_to_parameters(model.method.weights.detach()[0], module.parameters())
    theirs = foolbox.PyTorchModel(module, bounds=(0, 1), device="cpu")
    one_step = attacks.fgsm(x, attacks.directions(model.sample, 1, x, y), 0.1, "mixture")
    many_steps = attacks.pgd(model.sample, 1, x, y, 0.1, steps=5, random_start=False)
    pairs = {
        foolbox.attacks.FGSM(): one_step,
        foolbox.attacks.LinfPGD(abs_stepsize=0.05, steps=5, random_start=False): many_steps,
    }
    for attack, ours in pairs.items():
        expected = attack(theirs, x, y, epsilons=0.1)[1]
        assert (ours - expected).abs().lt(1e-5).float().mean() > 0.99  # near-ties may round apart


def test_temperature_comes_from_the_validation_rows_alone():
    class Overconfident(uqbench.UncertaintyMethod):
        name = "overconfident"

        def fit(self, data):
            pass

        def sample(self, draws):
            return lambda x: uqbench.Classification(3 * x[None])

    def scaled(test):
        task = uqbench.Task(validation=rows[:5000], test=test, classes=4)
        benchmark = calibration.Calibration(calibration.Config(datasets=("x",)))
        scores = benchmark.evaluate(model, task, {}).scores
        return {score.metric: score.value for score in scores if score.condition}

    logits = 2 * torch.randn(10_000, 4)
    rows = uqbench.Rows(logits, torch.distributions.Categorical(logits=logits).sample())
    problem = make_problem(uqbench.Task(train=rows, classes=4), None, "quick")
    model = uqbench.FittedMethod(build(Overconfident, problem, {}), uqbench.Journal())
    test, values = rows[5000:], scaled(rows[5000:])
    assert values["temperature"] == approx(3, rel=0.05)
    assert values["nll"] == approx(
        torch.nn.functional.cross_entropy(test.x, test.y).item(), abs=0.002
    )
    assert scaled(uqbench.Rows(test.x, test.y.flip(0)))["temperature"] == values["temperature"]
