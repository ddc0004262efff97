"""The suite's metrics, as functions of arrays or tensors. Results are averaged over examples.

Classification metrics take probabilities [n, classes] and labels [n]. Logarithms are natural.

Detection metrics take the scores of in-distribution inputs as `familiar`, and the scores of
out-of-distribution (OOD) inputs as `novel`. OOD inputs are the positive class, and should score
higher.

In regression metrics, `mean` has the shape of `targets`, and `std` broadcasts to that shape.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike, NDArray

from uqbench.base import temperature as _scaling
from uqbench.base.mixture_distances import mean_absolute, mean_distance
from uqbench.base.reporting import METRICS

__all__ = [
    "METRICS",
    "accuracy",
    "aupr",
    "aurc",
    "aurc_of_rows",
    "auroc",
    "brier",
    "classified_rows",
    "conformal_threshold",
    "coverage95",
    "crps",
    "crps_by_row",
    "ece",
    "ece_of_rows",
    "fit_temperature",
    "fpr95",
    "gaussian_nll",
    "interval_score",
    "nll",
    "reliability",
    "risk_coverage",
    "rmse",
    "roc",
    "tempered",
]

_Array = NDArray[np.float64]
_Bins = tuple[NDArray[np.intp], NDArray[np.intp], _Array, _Array]


def classified_rows(probs: ArrayLike, labels: ArrayLike) -> dict[str, _Array]:
    """Per-example `accuracy`, `nll`, `brier` and `confidence`, for fast bootstrapping."""
    p, y = _classified(probs, labels)
    return {
        "accuracy": (p.argmax(1) == y).astype(np.float64),
        "nll": -np.log(np.maximum(p[np.arange(len(y)), y], 1e-300)),
        "brier": np.square(p - (np.arange(p.shape[1]) == y[:, None])).sum(1),
        "confidence": p.max(1),
    }


def accuracy(probs: ArrayLike, labels: ArrayLike) -> float:
    """The fraction of examples whose top class is the label. Ties go to the first class."""
    return float(_confident(probs, labels)[1].mean())


def nll(probs: ArrayLike, labels: ArrayLike) -> float:
    """Negative log-likelihood of the labels. Probabilities are clipped at 1e-300 (690.8 nats)."""
    return _scaling.nll(*_classified(probs, labels))


def brier(probs: ArrayLike, labels: ArrayLike) -> float:
    """Brier score: the squared error to the one-hot label, summed over classes (0 to 2)."""
    return float(classified_rows(probs, labels)["brier"].mean())


def reliability(probs: ArrayLike, labels: ArrayLike, bins: int = 15) -> _Bins:
    """The data of a reliability diagram, with equal-width confidence bins (low, high].

    Returns:
        Four arrays with an entry for each non-empty bin: the bin's index, its number of examples,
        its mean confidence and its accuracy.
    """
    return _binned(*_confident(probs, labels), bins)


def ece(probs: ArrayLike, labels: ArrayLike, bins: int = 15) -> float:
    """Expected calibration error: the gap between confidence and accuracy in equal-width bins."""
    return ece_of_rows(*_confident(probs, labels), bins)


def ece_of_rows(confidence: _Array, correct: _Array, bins: int = 15) -> float:
    """Compute `ece` from the `confidence` and `accuracy` arrays of `classified_rows`."""
    _, counts, mean_confidence, share_correct = _binned(confidence, correct, bins)
    return float(np.average(np.abs(mean_confidence - share_correct), weights=counts))


def risk_coverage(probs: ArrayLike, labels: ArrayLike) -> _Array:
    """Risk-coverage curve: the error rate among the k most confident examples, for k = 1 to n.

    Examples with equal confidence share their errors equally.
    """
    return _risks(*_confident(probs, labels))


def aurc(probs: ArrayLike, labels: ArrayLike) -> float:
    """Area under the `risk_coverage` curve, which is the mean of its n error rates."""
    return aurc_of_rows(*_confident(probs, labels))


def aurc_of_rows(confidence: _Array, correct: _Array) -> float:
    """Compute `aurc` from the `confidence` and `accuracy` arrays of `classified_rows`."""
    return float(_risks(confidence, correct).mean())


def tempered(probs: ArrayLike, temperature: float) -> _Array:
    """Temperature scaling: the probabilities to the power 1 / temperature, renormalised.

    Args:
        temperature: A value above 1 flattens the probabilities, and a value below 1 sharpens them.
    """
    return _scaling.tempered(_finite(probs), temperature)


def fit_temperature(
    probs: ArrayLike, labels: ArrayLike, *, warn: Callable[[str], object] = lambda message: None
) -> float:
    """The temperature between 1/20 and 20 that minimises the NLL.

    If every example is classified correctly, the NLL has no minimum, and the result is 1. The
    result is also 1 if the minimum lies at the lower bound. `warn` is called with a message in both
    cases, and also if the temperature reaches the upper bound.
    """
    return _scaling.fit_temperature(*_classified(probs, labels), warn)


def conformal_threshold(scores: ArrayLike, level: float) -> float:
    """The split-conformal threshold, which is the ceil((n + 1) level)-th smallest of n scores.

    The threshold is infinite if there are too few scores for the level.

    Args:
        scores: Nonconformity scores of the true targets on held-out rows, [n].
        level: The target coverage, between 0 and 1.
    """
    ranked = np.sort(_finite(scores))
    rank = math.ceil((len(ranked) + 1) * Fraction(str(level)))  # floats would miss whole numbers
    return float(ranked[rank - 1]) if rank <= len(ranked) else math.inf


def auroc(familiar: ArrayLike, novel: ArrayLike) -> float:
    """Area under the ROC curve of OOD detection.

    It is the probability that an OOD input scores higher than an in-distribution input, with a tie
    counted as one half.
    """
    fpr, tpr = roc(familiar, novel)
    return float(np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2)


def aupr(familiar: ArrayLike, novel: ArrayLike) -> float:
    """Area under the precision-recall curve (average precision), with OOD inputs as positives."""
    false, true = _flagged(familiar, novel)
    return float(np.diff(true) @ (true[1:] / (true + false)[1:]) / true[-1])


def fpr95(familiar: ArrayLike, novel: ArrayLike) -> float:
    """The false-positive rate at the highest threshold that flags 95% of the OOD inputs."""
    fpr, tpr = roc(familiar, novel)
    return float(fpr[np.argmax(tpr >= 0.95)])


def roc(familiar: ArrayLike, novel: ArrayLike) -> tuple[_Array, _Array]:
    """ROC curve: the false- and true-positive rates at each threshold, from the highest down."""
    false, true = _flagged(familiar, novel)
    return false / false[-1], true / true[-1]


def rmse(mean: ArrayLike, targets: ArrayLike) -> float:
    """The root mean squared error."""
    return float(np.sqrt(np.square(_errors(mean, targets)).mean()))


def gaussian_nll(mean: ArrayLike, std: ArrayLike, targets: ArrayLike) -> float:
    """Negative log-density of the targets under N(mean, std²). A zero `std` is taken as 1e-12."""
    stds = _stds(std, mean)
    scale = np.where(stds > 0, stds, 1e-12)
    terms = 0.5 * np.square(_errors(mean, targets) / scale) + np.log(scale)
    return float(terms.mean() + 0.5 * math.log(2 * math.pi))


def coverage95(mean: ArrayLike, std: ArrayLike, targets: ArrayLike) -> float:
    """The fraction of targets inside the central 95% interval of N(mean, std²)."""
    reach = scipy.special.ndtri(0.975) * _stds(std, mean)
    return float(np.mean(np.abs(_errors(mean, targets)) <= reach))


def interval_score(low: ArrayLike, high: ArrayLike, targets: ArrayLike, level: float) -> float:
    """Interval score: the width, plus 2 / (1 - level) times the target's distance outside it.

    This is a proper scoring rule for central intervals (Gneiting and Raftery, 2007).

    Args:
        low: The lower bounds, in the shape of `targets`.
        high: The upper bounds.
        level: The nominal coverage of the intervals, between 0 and 1.
    """
    above, below = _errors(low, targets), -_errors(high, targets)
    if not 0 < level < 1 or (widths := _errors(high, low)).min() < 0:
        raise ValueError(
            "the level must lie between 0 and 1, and no lower bound may exceed its upper bound"
        )
    return float(np.mean(widths + 2 / (1 - level) * (above.clip(min=0) + below.clip(min=0))))


def crps(means: ArrayLike, noise_std: ArrayLike | None, targets: ArrayLike) -> float:
    """The exact CRPS, E|X - y| - E|X - X'| / 2, of an equal mixture of Gaussians or points.

    Args:
        means: The mean of each draw, [draws, *targets.shape].
        noise_std: The standard deviation of each draw, which broadcasts to `means`. If it is None,
            the draws are point masses.
    """
    return float(crps_by_row(means, noise_std, targets).mean())


def crps_by_row(means: ArrayLike, noise_std: ArrayLike | None, targets: ArrayLike) -> _Array:
    """The `crps` of each target, in the shape of `targets`.

    Args:
        means: The mean of each draw, [draws, *targets.shape].
        noise_std: The standard deviation of each draw, which broadcasts to `means`. If it is None,
            the draws are point masses.
    """
    centres = _finite(means)
    stds = _stds(0.0 if noise_std is None else noise_std, centres)
    errors = np.stack([_errors(centre, targets) for centre in centres])
    return np.asarray(mean_absolute(errors, stds) - 0.5 * mean_distance(centres, stds))


def _finite(values: ArrayLike) -> _Array:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double()
    array = np.asarray(values).astype(np.float64)
    if array.size == 0 or not np.isfinite(array).all():
        raise ValueError("a metric needs at least one value, and no NaN or infinity")
    return array


def _stds(std: ArrayLike, mean: ArrayLike) -> _Array:
    """Validate the standard deviations, and broadcast them to the shape of `mean`."""
    values, shape = _finite(std), _finite(mean).shape
    if values.min() < 0:
        raise ValueError("a standard deviation cannot be negative")
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"means are {shape}, but standard deviations are {values.shape}") from None


def _confident(probs: ArrayLike, labels: ArrayLike) -> tuple[_Array, _Array]:
    p, y = _classified(probs, labels)
    return p.max(1), (p.argmax(1) == y).astype(np.float64)


def _binned(confidence: _Array, correct: _Array, bins: int) -> _Bins:
    index = np.searchsorted(np.arange(1, bins) / bins, confidence)
    occupied = np.flatnonzero(counts := np.bincount(index))
    means = [np.bincount(index, v)[occupied] / counts[occupied] for v in (confidence, correct)]
    return occupied, counts[occupied], means[0], means[1]


def _risks(confidence: _Array, correct: _Array) -> _Array:
    _, group, counts = np.unique(-confidence, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(group, 1 - correct) / counts, counts)
    return np.asarray(errors.cumsum() / np.arange(1, len(correct) + 1), np.float64)


def _flagged(familiar: ArrayLike, novel: ArrayLike) -> list[NDArray[np.intp]]:
    """False- and true-positive counts at each threshold, from infinity downwards."""
    scores = [np.sort(_finite(own), axis=None) for own in (familiar, novel)]
    thresholds = np.append(np.unique(np.concatenate(scores)), math.inf)[::-1]
    return [len(own) - own.searchsorted(thresholds) for own in scores]


def _errors(mean: ArrayLike, targets: ArrayLike) -> _Array:
    predicted, true = _finite(mean), _finite(targets)
    if predicted.shape != true.shape:
        raise ValueError(f"predictions are {predicted.shape}, but targets are {true.shape}")
    return predicted - true


def _classified(probs: ArrayLike, labels: ArrayLike) -> tuple[_Array, NDArray[np.intp]]:
    p, y = _finite(probs), _finite(labels)
    if p.ndim != 2 or y.shape != p.shape[:1]:
        raise ValueError(
            f"expected probabilities [n, classes] and labels [n]: {p.shape}, {y.shape}"
        )
    if p.min() < 0 or np.abs(p.sum(1) - 1).max() > 5e-3:  # allows for bfloat16 rounding
        raise ValueError("probabilities must be non-negative and sum to 1; are these logits?")
    if not np.isin(y, np.arange(p.shape[1])).all():
        raise ValueError(f"labels must be whole numbers from 0 to {p.shape[1] - 1}")
    return p, y.astype(np.intp)
