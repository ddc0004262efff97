"""Convergence diagnostics of Markov chains (Vehtari et al., 2021), for values [chains, draws]."""

import numpy as np
import scipy
from numpy.typing import NDArray

_Array = NDArray[np.float64]


def rhat(values: _Array) -> float:
    """The rank-normalised split R-hat: the worse of those for the centre and for the spread."""
    folded = np.abs(values - np.median(values))
    ratios = [np.divide(*_variances(_normal_halves(own))) for own in (values, folded)]
    return float(np.sqrt(max(ratios)))


def effective_sample_size(values: _Array) -> float:
    """The bulk effective sample size, with Geyer's initial monotone sequence."""
    halves = _normal_halves(values)
    (total, within), length = _variances(halves), halves.shape[1]
    centred = halves - halves.mean(1, keepdims=True)
    lagged = scipy.signal.fftconvolve(centred, centred[:, ::-1], axes=1)[:, length - 1 :]
    correlations = 1 - (within - lagged.mean(0) / (length - 1)) / total
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(1)
    time = 2 * np.minimum.accumulate(pairs).clip(min=0).sum() - 1
    return float(halves.size / max(time, 1 / np.log10(halves.size)))


def _normal_halves(values: _Array) -> _Array:
    """Each chain cut in two, with every value replaced by the normal quantile of its rank."""
    length = values.shape[1] // 2
    halves = np.concatenate([values[:, :length], values[:, -length:]])
    ranks = scipy.stats.rankdata(halves).reshape(halves.shape)
    return np.asarray(scipy.special.ndtri((ranks - 3 / 8) / (halves.size + 1 / 4)))


def _variances(chains: _Array) -> tuple[float, float]:
    """The posterior variance, estimated from all chains together and from within the chains."""
    length, within = chains.shape[1], max(chains.var(1, ddof=1).mean(), 1e-12)
    return within * (length - 1) / length + chains.mean(1).var(ddof=1), within
