import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import PAPER_METHODS

import uqbench
from uqbench import Classification, Regression
from uqbench.methods.map import MAP
from uqbench.plugins.registry import Registry
from uqbench.plugins.verify import verify


class Sound(uqbench.WeightDistribution):
    name = "sound"
    config: uqbench.TrainingConfig

    def __init__(self, problem, config):
        super().__init__(problem, config)
        if problem.images:
            raise uqbench.Unsupported("to keep these tests short")
        self.mean = torch.nn.Parameter(self.network.initial_weights(1))

    @classmethod
    def defaults(cls, problem):
        return uqbench.TrainingConfig(steps=60, learning_rate=0.05)

    def fit(self, data):
        uqbench.minimize(self, lambda batch: self.nll(self.mean, batch), data.train, self.config)

    def sample_weights(self, draws):
        return self.mean + 0.02 * torch.randn(draws, self.network.size)


def predicting(outputs):
    """A method whose predictor is `outputs(network, weights, x)`."""

    class Changed(Sound):
        def sample(self, draws):
            weights = self.sample_weights(draws).detach()
            return lambda x: self.likelihood.predict(outputs(self.network, weights, x))

    return Changed


class Identical(Sound):
    def sample_weights(self, draws):
        return self.mean.expand(draws, -1)


class Unseeded(Sound):
    def fit(self, data):
        super().fit(data)
        self.mean.data += 1e-3 * random.SystemRandom().random()


class Forgetful(Sound):
    shift = 0.0

    def fit(self, data):
        super().fit(data)
        self.shift = 0.01

    def sample_weights(self, draws):
        return super().sample_weights(draws) + self.shift


class Vandal(Sound):
    def fit(self, data):
        data.train.x.add_(1e-3)
        super().fit(data)


class Idle(Sound):
    def fit(self, data):
        pass


class Unresumable(Sound):
    def fit(self, data):
        optimizer = torch.optim.Adam(self.parameters(), 0.05)
        for batch in uqbench.batches(
            data.train, steps=self.config.steps, batch_size=64, state=[self]
        ):
            optimizer.zero_grad()
            self.nll(self.mean, batch).backward()
            optimizer.step()


class NeedsValidation(Sound):
    def fit(self, data):
        super().fit(data)
        assert len(data.validation)


class Crashing(Sound):
    def fit(self, data):
        raise ZeroDivisionError


class WrongKind(Sound):
    def sample(self, draws):
        outputs = torch.zeros(draws, 40, 1)
        wrong = (
            Classification(outputs)
            if self.problem.kind == "regression"
            else Regression(outputs, None)
        )
        return lambda x: wrong


def adding(extra):
    """A method whose predictions also have the fields `extra(method, prediction, x)`."""

    class Changed(Sound):
        shift = 0.0

        def fit(self, data):
            super().fit(data)
            self.shift = 1.0

        def sample(self, draws):
            plain = super().sample(draws)
            return lambda x: replace(plain(x), **extra(self, plain(x), x))

    return Changed


def with_distribution(make):
    return adding(lambda m, p, x: {"distribution": make(p)} if isinstance(p, Regression) else {})


class Inconsistent(torch.distributions.Laplace):
    def icdf(self, value):
        return 2 * super().icdf(value) - self.loc


class OutOfRange(Sound):
    def search_space(self):
        return {"learning_rate": uqbench.Range(0.0, 1.0)}


class HeadLast(Sound):
    def sample_weights(self, draws):
        assert self.network.head.positions.max() == self.network.size - 1
        return super().sample_weights(draws)


def confidence(prediction):
    is_class = isinstance(prediction, Classification)
    return prediction.logits.softmax(-1).mean(0).amax(-1) if is_class else prediction.mean[:, 0]


def failures(cls):
    verdicts = verify(cls, {}, {})
    return {one.check: one.message for one in verdicts if one.status in ("failed", "warning")}


def test_a_sound_method_fails_nothing():
    assert failures(Sound) == {}
    assert failures(adding(lambda m, p, x: {"scores": {"doubt": -confidence(p)}})) == {}
    assert (
        failures(
            with_distribution(lambda p: torch.distributions.Laplace(p.means, p.noise_std / 2**0.5))
        )
        == {}
    )


@pytest.mark.parametrize(
    ("cls", "check", "advice"),
    [
        (predicting(lambda f, w, x: f(w, x).mean(0)), "shapes", "[draws, n, classes]"),
        (WrongKind, "shapes", "Return Classification"),
        (predicting(lambda f, w, x: f(w, x) / 0), "finite outputs", "logarithm"),
        (Identical, "draws differ", "stochastic = False"),
        (predicting(lambda f, w, x: f(w, x - 0.02 * x.mean(0))), "same in any batch", "statistics"),
        (
            predicting(lambda f, w, x: f(w + 0.01 * torch.randn_like(w), x)),
            "same in any batch",
            "noise",
        ),
        (predicting(lambda f, w, x: f(w, x.detach())), "input gradients", "detach"),
        (Forgetful, "save and load", "register_buffer"),
        (Unresumable, "resumes", "state="),
        (NeedsValidation, "as in a run", "no validation rows"),
        (Vandal, "data unmodified", "Clone"),
        (Idle, "learns", "optimiser"),
        (Crashing, "fit", "test_verify.py, line"),
        (adding(lambda m, p, x: {"scores": {"s": 0 * x[:, 0] + len(x)}}), "own scores", "batch"),
        (adding(lambda m, p, x: {"scores": {"s": 0 * x[:, 0] + m.shift}}), "own scores", "saving"),
        (adding(lambda m, p, x: {"scores": {"s": confidence(p)}}), "direction of scores", "negate"),
        (with_distribution(lambda p: Inconsistent(p.means, 1.0)), "own distribution", "puts 0.9"),
        (
            with_distribution(lambda p: torch.distributions.Laplace(p.means + 0.3, 1.0)),
            "own distribution",
            "mean is not",
        ),
        (
            with_distribution(lambda p: torch.distributions.Laplace(p.means, p.noise_std)),
            "own distribution",
            "standard deviation is not",
        ),
        (
            with_distribution(lambda p: torch.distributions.StudentT(3, p.means)),
            "own distribution",
            "has no icdf",
        ),
        (adding(lambda m, p, x: {"scores": {"s": x}}), "shapes", "of shape [40]"),
        (OutOfRange, "search space", "greater than 0"),
        (HeadLast, "any network", "network.head"),
    ],
)
def test_each_fault_fails_its_own_check_with_advice(cls, check, advice):
    found = failures(cls)
    assert list(found) == [check]
    assert advice in found[check]


def test_randomness_from_elsewhere_is_found():
    assert "global generator" in failures(Unseeded)["same from same seed"]


@pytest.mark.parametrize("name", [*PAPER_METHODS, "fidelity-ensemble"])
def test_built_in_methods_pass(cli, name):
    result = cli("verify-method", name)
    assert result.status == 0, result.out
    assert "35 checks passed, 0 failed" in result.out


@pytest.mark.parametrize(
    ("name", "checks"),
    [
        ("sgld --set=sgd_steps=20", 35),
        ("swag --set=sgd_steps=20", 35),
        ("laplace", 35),
        ("ivon", 35),
        ("sngp --set=random_features=64", 39),
        ("evidential", 40),
        ("hmc --set=leapfrogs=5 --set=chains=4", 13),
        ("deep-ensemble-outliers --set=members=2", 10),
        ("adversarial-hypernet-plus --set=teacher=brief", 25),
    ],
)
def test_the_further_methods_pass(cli, name, checks):
    Path("brief.py").write_text(
        "from uqbench.methods.map import MAP, Config\n"
        "class Brief(MAP):\n"
        "    name = 'brief'\n"
        "    defaults = classmethod(lambda cls, problem: Config(steps=100))\n"
    )
    result = cli("verify-method", *name.split(), "--plugin=brief.py")
    assert f"{checks} checks passed, 0 failed" in result.out


@pytest.mark.parametrize("name", ["knn", "mahalanobis"])
def test_the_detectors_pass(name):
    classes = Registry().method_classes
    brief = classmethod(lambda _, problem: replace(MAP.defaults(problem), steps=30))
    classes["map"] = type("Brief", (MAP,), {"defaults": brief})
    verdicts = list(verify(classes[name], {}, classes))
    assert {one.status for one in verdicts} == {"ok"}
    assert {"own scores", "direction of scores", "any network"} <= {one.check for one in verdicts}


def test_a_new_method_passes_and_a_broken_one_exits_with_1(cli):
    assert cli("new-method", "my-idea").status == 0
    assert cli("verify-method", "my_idea.py").status == 0
    path = Path("my_idea.py")
    path.write_text(text := path.read_text().replace("noise: float = 0.02", "noise: float = 0"))
    result = cli("verify-method", "my_idea.py", "--set", "steps=6")
    assert result.status == 1
    assert "all draws are the same" in result.out
    assert cli("new-method", "my-idea").refused("already exists")
    assert path.read_text() == text


@pytest.mark.parametrize("name", ["../up", "two words", "=1"])
def test_bad_names_for_a_new_method_write_nothing(cli, name):
    assert cli("new-method", name).refused(name)
    assert not list(Path().rglob("*.py"))
