"""BatchNorm statistics without training inputs, for a model that may be shared.

A draw's statistics are measured on Gaussian noise with the inputs' mean, variance and power
spectrum. They are then corrected by the difference between real inputs and that noise, as it was
measured at the nearest of a few anchor draws. At an anchor, such as any member of an ensemble,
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
_FLOOR = 1e-5  # added to variances, as BatchNorm does


@dataclass
class Surrogate:
    count: Tensor
    mean: Tensor
    std: Tensor
    spectrum: Tensor
    """Of the standardised inputs, as amplitudes. It is empty if they are whole numbers."""
    bounds: Tensor
    """The least and the greatest value of each channel or column."""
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
        return cls(count, mean, std, spectrum[:0] if whole_numbers else spectrum, bounds)

    def tensors(self) -> dict[str, Tensor]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @cached_property
    def rows(self) -> Tensor:
        """The noise is NumPy's, which promises the same numbers in every release."""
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


def _joined(statistics: Statistics) -> Tensor:
    """[2, channels]: every layer's means, and its log-variances."""
    means, variances = (torch.cat(parts) for parts in zip(*statistics, strict=True))
    return torch.stack([means, (variances + _FLOOR).log()])


def _sketch(draw: Sequence[Tensor]) -> Tensor:
    values = torch.cat([tensor.detach().flatten() for tensor in draw]).cpu().float()
    signs = torch.from_numpy(np.random.RandomState(0).randint(2, size=len(values), dtype=bool))
    signed = functional.pad(values.where(signs, -values), (0, -len(values) % _SKETCH))
    return signed.view(-1, _SKETCH).sum(0)
