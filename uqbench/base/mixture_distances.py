"""Expected absolute distances under an equal mixture of Gaussians or points, for the CRPS."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

_Array = NDArray[np.float64]


def mean_distance(centres: _Array, stds: _Array) -> _Array:
    """E|X - X'| for two independent values of the mixture."""
    count = len(centres)
    if not stds.any():
        return np.asarray(_sum_over_points(centres) / count**2)
    if count <= 128:
        pairs = zip(centres, stds, strict=True)
        each = [mean_absolute(centre - centres, np.hypot(std, stds)) for centre, std in pairs]
        return np.asarray(np.mean(each, axis=0))
    rows = zip(centres.reshape(count, -1).T, stds.reshape(count, -1).T, strict=True)
    return np.reshape([_sum_over_gaussians(*row) / count**2 for row in rows], centres.shape[1:])


def _sum_over_points(points: _Array) -> _Array:
    """The sum of |a - b| over all ordered pairs along the first axis."""
    count = len(points)
    return np.asarray(np.tensordot(4 * np.arange(count) - 2 * count + 2, np.sort(points, 0), 1))


def _sum_over_gaussians(centres: _Array, stds: _Array) -> float:
    """The sum of E|A - B| over all ordered pairs, in time linear in the number of draws.

    The draws are grouped into octaves of `stds`. Each octave is paired with itself and with all
    narrower draws. A pair's term depends only on the sum of its variances, so some variance is
    moved from the octave to the narrower draws. One integration grid is then fine enough for both.
    """
    order = np.argsort(centres)
    centres, stds = centres[order], stds[order]
    total, is_narrower = float(_sum_over_points(centres[stds == 0])), stds == 0
    while not is_narrower.all():
        least = stds[~is_narrower].min()
        is_paired = stds < 2 * least
        lent, is_own = 0.5 * is_narrower.any(), ~is_narrower[is_paired]
        variances = np.square(stds[is_paired] / least)
        offsets = np.diff(centres[is_paired]) / least
        total += least * _octave_sum(offsets, variances, is_own, lent)
        is_narrower = is_paired
    return total


def _octave_sum(gaps: _Array, variances: _Array, is_own: NDArray[np.bool_], lent: float) -> float:
    """∫ P (1 - Q) + Q (1 - P), for the weighted sums P and Q of the two sides' distributions.

    The trapezoid rule is exact to nine digits at this step. Between draws that lie far apart the
    integrand is constant, so the grid skips those stretches.
    """
    step, reach = 0.7 * math.sqrt(1 - lent), 7 * math.sqrt(variances.max() + lent)
    skipped = (gaps - 2 * reach).clip(min=0)
    places = np.concatenate([[0], np.minimum(gaps, 2 * reach).cumsum()]) / step
    nodes = places.astype(np.intp)[:, None] + np.arange(2 * (half := int(reach / step) + 1) + 1)
    distances, weights = (nodes - half - places[:, None]) * step, np.where(is_own, 1.0, 2.0)

    def summed(rows: NDArray[np.bool_], change: float) -> _Array:
        cdfs = scipy.special.ndtr(distances[rows] / np.sqrt(variances[rows] + change)[:, None])
        rises = np.diff(cdfs, prepend=0) * weights[rows, None]
        return np.bincount(nodes[rows].ravel(), rises.ravel(), nodes.max() + 1).cumsum()

    def integrand(p: _Array, q: _Array) -> _Array:
        return np.asarray(p * (q[-1] - q) + q * (p[-1] - p))

    p = summed(is_own, -lent)
    q = summed(np.ones_like(is_own), lent) if lent else p
    between = integrand(is_own.cumsum().astype(float), weights.cumsum())[:-1]
    return float(step * integrand(p, q).sum() + between @ skipped)


def mean_absolute(mean: _Array, std: _Array) -> _Array:
    """E|X| for X ~ N(mean, std²), averaged over the first axis."""
    z = mean / np.maximum(std, 1e-100)
    spread = std * math.sqrt(2 / math.pi) * np.exp(-0.5 * z**2)
    return np.asarray(np.mean(spread + mean * scipy.special.erf(z / math.sqrt(2)), axis=0))
