"""With a temperature, every part of a prediction describes the same draws."""

import pytest
import torch
from torch.testing import assert_close

import uqbench
from uqbench import Classification, classify
from uqbench.model.tempering import classify_tempered

X = torch.arange(70.0)[:, None]


def predictor_of(logits):
    return lambda x: Classification(logits[:, x[:, 0].long()])


@pytest.mark.parametrize("temperature", [0.2, 3])
def test_it_is_the_mutual_information_of_a_joint_distribution_with_the_tempered_mean(temperature):
    logits = 4 * torch.randn(6, 70, 3, dtype=torch.float64)
    result = classify_tempered(predictor_of(logits), X, temperature)
    probs = logits.softmax(-1)
    mean = (probs.mean(0).log() / temperature).softmax(-1)
    joint = probs / probs.sum(0) * mean
    information = (joint * (joint / joint.sum(-1, keepdim=True) / mean).log()).sum((0, 2))
    assert_close(result.mean, mean)
    assert_close(result.mutual_information, information)


def test_a_temperature_of_one_changes_nothing():
    predictor = predictor_of(torch.randn(5, 70, 4))
    plain, tempered = classify(predictor, X), classify_tempered(predictor, X, 1)
    for name in ("mean", "variance", "entropy", "mutual_information"):
        assert_close(getattr(tempered, name), getattr(plain, name))


def test_a_models_mutual_information_stays_below_its_entropy():
    x = torch.randn(60, 2)
    settings = {"steps": 30, "rate": 0.6, "own-data.select": False}
    model = uqbench.fit("mc-dropout", x, x[:, 0] > 0, settings=settings)
    model.temperature = 0.1
    result = model.predict(20 * x)
    assert (result.mutual_information <= result.entropy).all()
    assert result.mutual_information.max() > 0
