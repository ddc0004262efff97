"""The OOD scores that every classifier gets."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import uqbench


def test_max_probability_ranks_by_the_mixtures_top_class():
    random = np.random.RandomState(0)
    test, outliers = (random.dirichlet([spread] * 5, (3, 60)) for spread in (0.3, 1.0))
    scores = uqbench.score(test, np.arange(60) % 5, ood=outliers)
    confidence = np.concatenate([probs.mean(0).max(1) for probs in (test, outliers)])
    expected = roc_auc_score(np.arange(120) >= 60, -confidence)
    assert scores["auroc_max_probability"] == pytest.approx(expected)
