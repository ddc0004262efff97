"""Split conformal prediction (Vovk, Gammerman and Shafer, 2005).

Each possible target has a nonconformity score. The prediction set holds every target whose score is
at most a threshold. The threshold is a quantile of the true targets' scores on held-out calibration
rows.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def rows_needed(level: float) -> int:
    """The smallest number of calibration rows that gives a finite threshold."""
    return math.ceil(Fraction(str(level)) / (1 - Fraction(str(level))))


def thresholded(probs: Array) -> Array:
    """LAC scores: one minus each class's probability (Sadinle et al., 2019), [n, classes]."""
    return 1 - probs


def adaptive(probs: Array, uniform: Array) -> Array:
    """Randomised APS scores (Romano et al., 2020), [n, classes].

    A class's score is the total probability of all likelier classes, plus the fraction `uniform`
    [n] of its own probability.
    """
    order = np.argsort(-probs, axis=1, kind="stable")
    ranked = np.take_along_axis(probs, order, 1)
    scores = ranked.cumsum(1) - (1 - uniform[:, None]) * ranked
    return np.take_along_axis(scores, order.argsort(1), 1)
