"""The eigendecomposition of a curvature, in which the posterior's weights are independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .curvature import Factors

Rotations = Sequence[tuple[Tensor, Tensor]]
"""For each tensor, the eigenvectors of its two factors. An empty one is the identity."""


@dataclass(frozen=True)
class Eigenbasis:
    values: Tensor
    vectors: Tensor | None = None
    """The eigenvectors, if the curvature is a full matrix."""
    rotations: Rotations = ()

    @classmethod
    def of_dense(cls, hessian: Tensor) -> "Eigenbasis":
        values, vectors = _eigen(hessian)
        return cls(values, vectors if hessian.ndim == 2 else None)

    @classmethod
    def of_kronecker(
        cls, diagonal: Tensor, matrices: Sequence[Tensor], factors: Sequence[Factors | None]
    ) -> "Eigenbasis":
        """Decompose K-FAC factors. `matrices` holds each tensor's indices.

        A tensor without factors keeps its entries of `diagonal`.
        """
        values, rotations, identity = diagonal.clone(), [], torch.empty(0, device="cpu")
        for places, pair in zip(matrices, factors, strict=True):
            if pair is None:
                rotations.append((identity, identity))
                continue
            (of_outputs, left), (of_inputs, right) = map(_eigen, pair)
            values[places] = of_outputs[:, None] * of_inputs
            rotations.append((left.float(), right.float()))
        return cls(values, None, rotations)

    def root(self, prior_precision: float) -> Tensor:
        """A square root of the covariance, or its diagonal before the `rotations`."""
        stds = (self.values + prior_precision).rsqrt()
        return stds if self.vectors is None else self.vectors * stds

    def best_prior(self, squared_norm: float) -> float:
        """The prior precision λ that maximises the approximate marginal likelihood.

        With eigenvalues h, the maximum is where λ |w|² = Σ h / (h + λ) (MacKay, 1992). The left
        side rises with λ and the right side falls, so bisection finds it.
        """
        values, low, high = self.values[self.values > 0], -30.0, 30.0
        for _ in range(30):
            prior = 10 ** (middle := (low + high) / 2)
            is_above = prior * squared_norm >= float((values / (values + prior)).sum())
            low, high = (low, middle) if is_above else (middle, high)
        return float(f"{prior:.4g}")


def rotated(offsets: Tensor, matrices: Sequence[Tensor], rotations: Rotations) -> Tensor:
    """`offsets` [draws, covered weights], from the eigenbasis to the weights' own."""
    for places, (left, right) in zip(matrices, rotations, strict=False):
        part = offsets[:, places]
        part = left.to(part) @ part if len(left) else part
        offsets[:, places] = part @ right.to(part).T if len(right) else part
    return offsets


def _eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    if matrix.ndim == 1:
        return matrix, matrix.new_empty(0)
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp(min=0), vectors
