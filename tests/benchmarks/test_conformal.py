import math

import numpy as np
import pandas as pd
import pytest
import torch
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from pytest import approx  # noqa: PT013
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression

from uqbench import (
    Classification,
    Predictions,
    Regression,
    Rows,
    Task,
    classify,
    regress,
)
from uqbench.benchmarks._conformal import adaptive
from uqbench.benchmarks.conformal import Config, Conformal, _halves
from uqbench.metrics import conformal_threshold as threshold

LEVELS = [0.8, 0.9, 0.95]


def evaluate(predictor, x, y, **settings):
    y = torch.tensor(y)
    test = Rows(torch.tensor(x), y[:, None] if y.is_floating_point() else y)
    task = Task(test=test, classes=None if y.is_floating_point() else int(y.max()) + 1)
    benchmark, warnings = Conformal(Config(datasets=("x",), **settings)), []
    mix = classify if task.classes else regress
    results = {name: mix(predictor, x) for name, x in benchmark.clean_inputs(task, {}).items()}
    evaluation = benchmark.score(Predictions(results, warn=warnings.append), task, {})
    scores = {(s.metric, *s.condition.values()): s.value for s in evaluation.scores}
    return scores, warnings


def classifier(rows):
    x, y = make_classification(300 + rows, n_informative=5, n_classes=4, random_state=0)
    model = LogisticRegression().fit(x[:300], y[:300])
    return (
        model,
        lambda x: Classification(torch.tensor(model.predict_log_proba(x))[None]),
        x[300:],
        y[300:],
    )


@pytest.mark.parametrize(("rows", "expected"), [(8, math.inf), (9, 9), (19, 18), (99, 90)])
def test_the_threshold_has_the_finite_sample_correction(rows, expected):
    assert threshold(np.random.permutation(rows) + 1.0, 0.9) == expected


def test_thresholded_sets_are_mapies():
    model, predictor, x, y = classifier(400)
    scores, _ = evaluate(predictor, x, y, halvings=1)
    ((held, rest),) = _halves(len(y), 1)
    theirs = SplitConformalClassifier(model, LEVELS, "lac").conformalize(x[held], y[held])
    for level, sets in zip(LEVELS, theirs.predict_set(x[rest])[1].transpose(2, 0, 1), strict=True):
        covered = pd.Series(sets[np.arange(len(rest)), y[rest]])
        assert scores["coverage", level] == approx(covered.mean())
        assert scores["set_size", level] == approx(sets.sum(1).mean())
        worst = covered.groupby(y[rest]).mean().min()
        assert scores["worst_class_coverage", level] == approx(worst)


def test_sets_by_class_take_each_classs_own_quantile():
    _, predictor, x, y = classifier(400)
    scores, _ = evaluate(predictor, x, y, halvings=1)
    ((held, rest),) = _halves(len(y), 1)
    probs, sets = predictor(x).logits[0].exp().numpy(), []
    for label in range(4):
        own = np.sort(probs[held[y[held] == label], label])
        sets.append(probs[rest, label] >= own[(len(own) + 1) // 10 - 1])
    sets = np.transpose(sets)
    assert scores["set_size", 0.9, "by-class"] == approx(sets.sum(1).mean())
    assert scores["coverage", 0.9, "by-class"] == approx(sets[range(len(rest)), y[rest]].mean())


def test_sets_by_class_cover_a_hard_class_that_one_threshold_misses():
    y = np.arange(3000) % 3
    x = np.random.randn(3000, 3) + np.eye(3)[y] * [4, 4, 1]
    scores, _ = evaluate(lambda x: Classification(x[None]), x, y)
    assert scores["worst_class_coverage", 0.9] < 0.8
    assert scores["worst_class_coverage", 0.9, "by-class"] == approx(0.9, abs=0.015)


def test_adaptive_scores_are_mapies():
    model, _, x, y = classifier(200)
    theirs = SplitConformalClassifier(model, 0.9, "aps", random_state=3).conformalize(x, y)
    ours = adaptive(model.predict_proba(x), 1 - np.random.RandomState(3).uniform(size=200))
    assert ours[np.arange(200), y] == approx(theirs._mapie_classifier.conformity_scores_[:, 0])


def test_intervals_are_mapies():
    x, y = make_regression(500, 3, noise=10, random_state=0)
    model, x, y = LinearRegression().fit(x[:100], y[:100]), x[100:], y[100:]

    def predictor(x):
        return Regression(torch.tensor(model.predict(x)).view(1, -1, 1), torch.tensor(3.0))

    scores, _ = evaluate(predictor, x, y, halvings=1)
    ((held, rest),) = _halves(len(y), 1)
    theirs = SplitConformalRegressor(model, LEVELS).conformalize(x[held], y[held])
    for level, (low, high) in zip(LEVELS, theirs.predict_interval(x[rest])[1].T, strict=True):
        assert scores["width", level] == approx((high - low).mean())
        assert scores["coverage", level] == approx(np.mean((low <= y[rest]) & (y[rest] <= high)))


def test_both_kinds_of_set_cover_as_promised():
    scores, warnings = evaluate(*classifier(600)[1:], halvings=200)
    assert not warnings
    for level in LEVELS:
        assert scores["coverage", level] == approx(level, abs=0.01)
        assert scores["coverage", level, "adaptive"] == approx(level, abs=0.01)


def test_only_a_method_that_knows_its_noise_keeps_its_coverage_under_shift():
    x = np.random.RandomState(0).uniform(-1, 1, (2000, 1))
    y = np.abs(x[:, 0]) * np.random.RandomState(1).randn(2000)
    knows, ignores = (
        evaluate(lambda x, p=power: Regression(0 * x[None], x.abs() ** p), x, y)[0]
        for power in (1, 0)
    )
    assert knows["coverage", 0.9, "outer"] == approx(0.9, abs=0.03)
    assert ignores["coverage", 0.9, "outer"] < 0.8 < ignores["coverage", 0.9]
    assert knows["width", 0.9] < ignores["width", 0.9]


def test_too_few_rows_cover_everything_with_a_warning():
    x = np.arange(16.0)[:, None]
    scores, warnings = evaluate(lambda x: Regression(x[None], torch.ones(1)), x, x[:, 0] + 1)
    assert (scores["coverage", 0.9], scores["width", 0.8]) == (1, 2)
    assert ("width", 0.9) not in scores
    assert "level 0.9 needs 9 rows to calibrate and has 8" in warnings[0]
