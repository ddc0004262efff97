"""Temperature scaling (Guo et al., 2017), for arrays that have already been validated."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

Array = NDArray[np.float64]
WARNINGS = (
    "the model makes too few errors on the validation rows to fit a temperature, which would "
    "fall to its bound of 0.05; the temperature is left at 1",
    "the fitted temperature has risen to the bound of 20, so the model's confidence is almost "
    "uninformative",
)


def nll(probs: Array, labels: NDArray[Any]) -> float:
    return float(np.mean(-np.log(np.maximum(probs[np.arange(len(labels)), labels], 1e-300))))


def tempered(probs: Array, temperature: float) -> Array:
    return np.asarray(
        scipy.special.softmax(np.log(np.maximum(probs, 1e-300)) / temperature, axis=1)
    )


def fit_temperature(
    probs: Array, labels: NDArray[Any], warn: Callable[[str], object], prior_std: float = math.inf
) -> float:
    """The temperature that minimises the NLL, with a N(0, prior_std²) prior on its logarithm."""

    def loss(log: float) -> float:
        return nll(tempered(probs, np.exp(log)), labels) + (log / prior_std) ** 2 / (
            2 * len(labels)
        )

    if np.ptp(probs) < 1e-6:  # no temperature changes equal probabilities
        return 1.0
    best = float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=np.log([0.05, 20])).x))
    if (probs.argmax(1) == labels).all() or best < 0.0501:
        warn(WARNINGS[0])
        return 1.0
    if best > 19.9:
        warn(WARNINGS[1])
    return best
