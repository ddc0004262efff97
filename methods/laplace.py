"""The last-layer Laplace approximation (MacKay, 1992; Kristiadi, Hein and Hennig, 2020).

It starts from the fit of `map`. With h(x) the last layer's input and a 1 for its bias, and A(x)
the NLL's Hessian in the outputs, that layer's weights are Gaussian around the mode with

    precision = sum over rows of A(x) ⊗ h(x) h(x)' + prior_precision · I

The other layers stay at the mode. Where more follows that layer than a linear map, its Jacobian
takes the place of h(x). A very wide layer keeps only the precision's diagonal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from uqbench import Predictor, Problem, Range, Rows, TrainingData, Unsupported

from ._shared.limits import FEW_IMAGES
from ._shared.post_hoc import AroundMode, ModeConfig

MAX_WEIGHTS = 6000
"""In the last layer, for their covariance to be a full matrix."""
JACOBIAN_ROWS = 1000
"""Jacobians are taken row by row, so this many stand for all."""


@dataclass(frozen=True, kw_only=True)
class Config(ModeConfig):
    prior_precision: PositiveFloat | None = None
    """The precision's prior term. By default it is that of `map`, unless it is tuned."""
    tune_prior: bool = True
    """In classification, choose an unset `prior_precision` by the NLL on validation rows."""
    untuned_precision: NonNegativeFloat = 0.0
    """Unless it is 0, it serves in place of `map`'s where there are no rows to tune on."""


class Laplace(AroundMode):
    """A Gaussian over the last layer, from the curvature at the mode."""

    name = "laplace"
    revision = 2
    display_name = "Laplace"
    figure_color = "#AA5533"
    display_order = 12
    profiles = ("extended", "cifar", "decisions")
    config: Config
    root: Tensor
    """The last layer's covariance is root @ root.T, or root² if it is a vector.

    Each output's bias follows its weights.
    """

    def __init__(self, problem: Problem, config: Config) -> None:
        self.head = problem.network.head
        if (self.head.positions < 0).all():
            raise Unsupported("the network's last layer has no plain weights to train")
        super().__init__(problem, config)
        self.register_buffer("weights", torch.zeros(1, self.network.size))
        size = self.head.positions.numel()
        self.register_buffer("root", torch.zeros([size] * (2 if size <= MAX_WEIGHTS else 1)))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        """Few images constrain so little of the last layer that `map`'s prior drowns the mode."""
        is_few = problem.images and problem.kind == "classification" and problem.rows < FEW_IMAGES
        return Config(untuned_precision=1000.0 if is_few else 0.0)

    def search_space(self) -> dict[str, Range]:
        return {"prior_precision": Range(0.1, 10_000.0, log=True)}

    @torch.no_grad()
    def fit(self, data: TrainingData) -> None:
        config, prior = self.config, self.start_from_mode(data) ** -2
        if self.root.ndim == 1:
            data.journal.warn(
                f"the last layer has {len(self.root):,} weights, above {MAX_WEIGHTS:,}, "
                "so their covariance is diagonal"
            )
        tunes = config.tune_prior and self.problem.kind == "classification" and len(data.validation)
        with self.network.training_mode(False):
            if config.prior_precision or not tunes:
                prior = config.prior_precision or config.untuned_precision or prior
                self.root.copy_(next(self._roots(data.train, [prior])))
                return
            priors = [prior * 10 ** (power / 2) for power in range(-2, 9)]
            noise = torch.randn(100 if self.head.linear else 20, len(self.root))
            rows = data.validation
            rows = (
                Rows(self._features(rows.x), rows.y) if self.head.linear else rows[:JACOBIAN_ROWS]
            )
            trials = zip(priors, self._roots(data.train, priors), strict=True)
            prior, root = min(trials, key=lambda trial: self._validation_nll(trial[1], noise, rows))
        self.root.copy_(root)
        self.config = replace(config, prior_precision=prior)

    def sample(self, draws: int) -> Predictor:
        """The draws differ only in their last layer, so the rest is computed once."""
        if not self.head.linear:
            return super().sample(draws)
        last = self._last_layer(self.root, torch.randn(draws, len(self.root))).detach()
        return lambda x: self.likelihood.predict(self._features(x) @ last.mT)

    def sample_weights(self, draws: int) -> Tensor:
        return self._with(self._last_layer(self.root, torch.randn(draws, len(self.root))))

    def _with(self, last: Tensor) -> Tensor:
        """The mode's weights, with each of `last` as their last layer."""
        positions = self.head.positions.to(last.device)
        weights = self.weights.detach().expand(len(last), -1)
        return weights.index_copy(1, positions[positions >= 0], last[:, positions >= 0])

    def _last_layer(self, root: Tensor, noise: Tensor) -> Tensor:
        """[draws, outputs, width + 1], with the bias last."""
        at_mode, root = self.head.of(self.weights), root.to(noise.device)
        offsets = noise * root if root.ndim == 1 else noise @ root.T
        return at_mode + offsets.view(len(noise), *at_mode.shape[1:])

    def _features(self, x: Tensor) -> Tensor:
        """h(x), [n, width + 1]."""
        parts = [self.network.features(self.weights.detach(), part)[0] for part in x.split(1024)]
        return functional.pad(torch.cat(parts), (0, 1), value=1)

    def _roots(self, rows: Rows, priors: list[float]) -> Iterator[Tensor]:
        """A root of the covariance for each precision of the prior."""
        terms = self._linear_hessians(rows) if self.head.linear else self._general_hessians(rows)
        hessian = sum(terms, torch.zeros_like(self.root).cpu().double())
        free = (self.head.positions >= 0).flatten()
        if hessian.ndim == 1:
            return ((free * (hessian + prior).rsqrt()).float() for prior in priors)
        values, vectors = torch.linalg.eigh(hessian * free * free[:, None])
        vectors *= free[:, None]
        return ((vectors * (values.clamp(min=0) + prior).rsqrt()).float() for prior in priors)

    def _linear_hessians(self, rows: Rows) -> Iterator[Tensor]:
        """The precision's terms, summed over one block of rows after another."""
        at_mode, full = self.head.of(self.weights)[0].cpu().double(), self.root.ndim == 2
        for x in rows.x.split(1024):
            h = self._features(x).cpu().double()
            if self.problem.kind == "regression":
                precision = self._noise_precision()
                yield torch.kron(
                    *((precision.diag(), h.T @ h) if full else (precision, h.square().sum(0)))
                )
                continue
            p = (h @ at_mode.T).softmax(1)  # A = diag(p) - p p'
            if not full:
                yield ((p * (1 - p)).T @ h.square()).flatten()
                continue
            weighted = p[..., None] * h[:, None]
            diagonal = torch.block_diag(*(weighted.permute(1, 2, 0) @ h))
            yield diagonal - weighted.flatten(1).T @ weighted.flatten(1)

    def _general_hessians(self, rows: Rows) -> Iterator[Tensor]:
        """The same as J' A J, with J the Jacobian of a row's outputs in the last layer."""
        sample, at_mode = (
            rows.x[torch.randperm(len(rows))[:JACOBIAN_ROWS]],
            self.head.of(self.weights),
        )

        def outputs(x: Tensor, last: Tensor) -> Tensor:
            return self.network(self._with(last), x[None])[0, 0]

        def factor(x: Tensor) -> Tensor:
            """B with B' B = J' A J."""
            jacobian: Tensor = torch.autograd.functional.jacobian(partial(outputs, x), at_mode)
            jacobian = jacobian.flatten(1).cpu().double()
            if self.problem.kind == "regression":
                return self._noise_precision().sqrt()[:, None] * jacobian
            p = outputs(x, at_mode).softmax(0).cpu().double()
            return p.sqrt()[:, None] * (jacobian - p @ jacobian)

        for block in sample.split(64):
            b = torch.cat([factor(x) for x in block]) * (len(rows) / len(sample)) ** 0.5
            yield b.T @ b if self.root.ndim == 2 else b.square().sum(0)

    def _noise_precision(self) -> Tensor:
        return (-2 * self.likelihood.log_noise.cpu().double()).exp()

    def _validation_nll(self, root: Tensor, noise: Tensor, rows: Rows) -> float:
        """With a linear head, `rows` hold features."""
        last = self._last_layer(root, noise)
        outputs = rows.x @ last.mT if self.head.linear else self.network(self._with(last), rows.x)
        return self.mixture_nll(outputs, rows.y)
