"""BatchNorm statistics without training inputs, for a model that may be shared.

A draw's statistics are measured on synthetic inputs: for a table, rows with the columns'
distributions and correlations, and otherwise Gaussian noise with the inputs' mean, variance and
power spectrum. They are then corrected by the difference between real and synthetic inputs, as it
was measured at the nearest of a few anchor draws. At an anchor, such as any member of an ensemble,
that gives the real statistics.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.passes import Statistics

_SKETCH = 256
_NEAR = 1.5  # anchors count up to this many times the distance of the nearest
_POOLED = 4  # values of a column that are averaged, so that no single cell is kept
_FLOOR = 1e-5  # added to variances, as BatchNorm does


@dataclass
class Surrogate:
    count: Tensor
    mean: Tensor
    std: Tensor
    spectrum: Tensor
    """Amplitude spectrum of the standardised inputs. It is empty if the inputs are integers."""
    bounds: Tensor
    """The least and the greatest value of each channel or column."""
    table: Tensor = field(default_factory=lambda: torch.empty(0, device="cpu"))
    """The synthetic rows of a table. Other inputs have none, nor do models before version 4."""
    sketches: Tensor = field(default_factory=lambda: torch.empty(0, device="cpu"))
    """A random projection of each anchor's weights and masks."""
    corrections: Tensor = field(default_factory=lambda: torch.empty(0, device="cpu"))
    """For each anchor, what to add to each channel's mean and to its log-variance."""

    @classmethod
    def of(cls, rows: Tensor, whole_numbers: bool) -> "Surrogate":
        rows = rows.cpu()
        std, mean = torch.std_mean(rows, 0, correction=0)
        waves = torch.fft.fftn((rows - mean) / std.clamp(min=1e-6), dim=[*range(1, rows.ndim)])
        spectrum = waves.abs().square().mean(0).sqrt()
        others = [0, *range(2, rows.ndim)]
        bounds = torch.cat([rows.amin(others, keepdim=True), rows.amax(others, keepdim=True)])
        count = torch.tensor(len(rows), device="cpu")
        found = cls(count, mean, std, spectrum[:0] if whole_numbers else spectrum, bounds)
        if rows.ndim == 2 and not whole_numbers and len(rows) >= 4 * _POOLED:
            found.table = mean + std * _synthetic_table((rows - mean) / std.clamp(min=1e-6))
        return found

    def tensors(self) -> dict[str, Tensor]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @cached_property
    def rows(self) -> Tensor:
        """The synthetic inputs. They use NumPy's noise, which is stable across releases."""
        if len(self.table):
            return self.table
        shape, axes = (int(self.count), *self.mean.shape), [*range(1, self.mean.ndim + 1)]
        noise = torch.from_numpy(np.random.RandomState(0).standard_normal(shape)).float()
        if len(self.spectrum):
            noise = torch.fft.ifftn(torch.fft.fftn(noise, dim=axes) * self.spectrum, dim=axes).real
            noise /= noise.square().mean().sqrt().clamp(min=1e-6)
        rows = (self.mean + self.std * noise).clamp(*self.bounds)
        return rows if len(self.spectrum) else rows.round()

    def add_anchor(self, draw: Sequence[Tensor], on_noise: Statistics, real: Statistics) -> None:
        self.sketches = torch.cat([self.sketches, _sketch(draw)[None]])
        correction = (_joined(real) - _joined(on_noise)).cpu()
        self.corrections = torch.cat([self.corrections, correction[None]])

    def corrected(self, draw: Sequence[Tensor], on_noise: Statistics) -> Statistics:
        if not len(self.sketches):  # its method predicts without the network
            return on_noise
        distances = (self.sketches - _sketch(draw)).norm(dim=1)
        is_near = (distances <= _NEAR * distances.min()).float()
        correction = (is_near[:, None, None] * self.corrections).sum(0) / is_near.sum()
        mean, log_variance = _joined(on_noise) + correction.to(draw[0].device)
        variance, sizes = (log_variance.exp() - _FLOOR).relu(), [len(m) for m, _ in on_noise]
        return list(zip(mean.split(sizes), variance.split(sizes), strict=True))


def _synthetic_table(rows: Tensor) -> Tensor:
    """Rows from a Gaussian copula, with the covariance of the standardised `rows`.

    The covariance of fewer than two rows a column would tell too much about each, so the columns
    are then independent.
    """
    count, columns = (rows := rows.double()).shape
    covariance = rows.T @ rows / count if count >= 2 * columns else None

    def correlated(z: Tensor) -> Tensor:
        z = (z - z.mean(0)) / z.std(0, correction=0).clamp(min=1e-6)
        return (
            z if covariance is None else z @ _power(z.T @ z / count, -0.5) @ _power(covariance, 0.5)
        )

    groups = rows.sort(0).values.tensor_split(count // _POOLED)
    quantiles = torch.cat([group.mean(0).expand_as(group) for group in groups])
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal((count, columns)))
    return correlated(quantiles.gather(0, correlated(noise).argsort(0).argsort(0))).float()


def _power(covariance: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(covariance)
    powered: Tensor = vectors * (values.clamp(min=1e-6) ** exponent * (values > 1e-6)) @ vectors.T
    return powered


def _joined(statistics: Statistics) -> Tensor:
    """[2, channels]: every layer's means, and its log-variances."""
    means, variances = (torch.cat(parts) for parts in zip(*statistics, strict=True))
    return torch.stack([means, (variances + _FLOOR).log()])


def _sketch(draw: Sequence[Tensor]) -> Tensor:
    values = torch.cat([tensor.detach().flatten() for tensor in draw]).cpu().float()
    signs = torch.from_numpy(np.random.RandomState(0).randint(2, size=len(values), dtype=bool))
    signed = functional.pad(values.where(signs, -values), (0, -len(values) % _SKETCH))
    return signed.view(-1, _SKETCH).sum(0)
