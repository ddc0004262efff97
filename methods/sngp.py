"""The spectral-normalised neural Gaussian process (Liu et al., 2020).

Each weight matrix of the network's body is scaled down to a spectral norm of at most `norm_bound`,
so that its features keep distances. The head is a Gaussian process on those features h, which a
classifier of images first standardises as LayerNorm does. With D random features:

    φ(h) = amplitude * sqrt(2 / D) * cos(Ω h / length + b),   outputs = β' φ,   β ~ N(0, I / ridge)

After training, one pass over the rows gives β's Laplace precision, ridge I + Σ a φ φ'. There a is
1 for a classifier, or 1 / noise variance. With v = φ' precision⁻¹ φ, the logits are
divided by sqrt(1 + mean_field v), and a regression's variance grows by v. v is also its own score.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from uqbench import (
    Batch,
    Classification,
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Range,
    Regression,
    Rows,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    minimize,
)

_FACTORS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    norm_bound: PositiveFloat = 3.0
    random_features: PositiveInt = 1024
    length_scale: PositiveFloat = 1.0
    """The kernel's length scale, as a multiple of the square root of the number of features."""
    amplitude: PositiveFloat = 1.0
    ridge: PositiveFloat = 1.0
    normalize: bool = False
    mean_field: NonNegativeFloat | None = None
    """The mean-field factor.

    By default it is chosen on validation rows, or is π / 8 without any.
    """


class GaussianProcessHead(nn.Module):
    frequencies: Tensor
    phases: Tensor
    root: Tensor
    """A square root of β's covariance, which is root @ root.T."""

    def __init__(self, width: int, outputs: int, config: Config) -> None:
        super().__init__()
        self.config, count = config, config.random_features
        length = config.length_scale * math.sqrt(width)
        self.register_buffer("frequencies", torch.randn(width, count) / length)
        self.register_buffer("phases", 2 * math.pi * torch.rand(count))
        self.register_buffer("root", torch.zeros(count, count))
        self.beta = nn.Parameter(torch.zeros(count, outputs))

    def basis(self, h: Tensor) -> Tensor:
        """The random Fourier features φ(h)."""
        h = functional.layer_norm(h, h.shape[-1:]) if self.config.normalize else h
        scale = self.config.amplitude * math.sqrt(2 / len(self.phases))
        return scale * torch.cos(h @ self.frequencies + self.phases)

    def condition(self, blocks: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Set the covariance from pairs of φ [n, D] and a [n], starting from the prior alone."""
        identity = torch.eye(len(self.root), dtype=torch.float64, device="cpu")
        precision = self.config.ridge * identity
        for basis, curvature in blocks:
            weighted = (basis * curvature[:, None].sqrt()).cpu().double()
            precision += weighted.T @ weighted
        lower = torch.linalg.cholesky(precision)
        self.root.copy_(torch.linalg.solve_triangular(lower, identity, upper=False).T)

    def variance(self, basis: Tensor) -> Tensor:
        return (basis @ self.root).square().sum(-1, keepdim=True)


def mean_field(logits: Tensor, variance: Tensor, factor: float) -> Tensor:
    """Logits whose softmax is near the mean softmax of Gaussian ones."""
    return logits / (1 + factor * variance).sqrt()


class SNGP(UncertaintyMethod):
    """One network that keeps distances, with a Gaussian process as its head."""

    name = "sngp"
    revision = 3
    display_name = "SNGP"
    figure_color = "#6655CC"
    display_order = 15
    stochastic = False
    has_joint_draws = False
    profiles = ("extended", "cifar", "text")
    config: Config
    directions: Tensor
    """Power iteration's estimates of each matrix's first singular vector, end to end."""

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.body, self.likelihood = problem.network.body(), problem.likelihood()
        self.weights = nn.Parameter(self.body.initial_weights(1)[0])
        self.head = GaussianProcessHead(self.body.outputs, problem.network.outputs, config)
        self.units = [shape[0] if len(shape) > 1 else 0 for shape in self.body.shapes]
        self.register_buffer("directions", torch.randn(sum(self.units)))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        classifies = problem.kind == "classification"
        config = Config(amplitude=5.0) if classifies else Config(length_scale=0.3)
        if not problem.images:  # far rows of a table differ only in the length of their features
            return replace(config, steps=1000)
        if classifies:
            config = replace(config, normalize=True, length_scale=0.5)
        return replace(
            config, steps=500 if problem.budget == "quick" else 8000, learning_rate=0.006
        )

    def candidates(self) -> Sequence[Mapping[str, object]]:
        short = (30, 100) if self.problem.kind == "classification" else ()
        return [{"steps": steps} for steps in (*short, 300, 2000)]

    def search_space(self) -> dict[str, Range]:
        names = ("learning_rate", "norm_bound", "length_scale", "amplitude")
        values = {name: getattr(self.config, name) for name in names}
        return {name: Range(value / 5, value * 5, log=True) for name, value in values.items()}

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)
        with torch.no_grad():
            self.weights.copy_(self.bounded_weights(iterations=30))
            features = (self.body(self.weights[None], x)[0] for x in data.train.x.split(1024))
            self.head.condition((b, self.curvature(b)) for b in map(self.head.basis, features))
            tunes = self.problem.kind == "classification" and self.config.mean_field is None
            if tunes and len(data.validation):
                self.config = replace(self.config, mean_field=self.best_factor(data.validation))

    def best_factor(self, rows: Rows) -> float:
        """The mean-field factor with the least NLL on `rows`."""
        features = torch.cat([self.body(self.weights[None], x) for x in rows.x.split(1024)], 1)
        basis = self.head.basis(features)
        logits, variance = basis @ self.head.beta, self.head.variance(basis)

        def nll(factor: float) -> float:
            return float(self.likelihood.nll(mean_field(logits, variance, factor), rows.y).mean())

        return min(_FACTORS, key=nll)

    def loss(self, batch: Batch) -> Tensor:
        features = self.body(self.bounded_weights(iterations=1)[None], batch.x)
        nll = self.likelihood.nll(self.head.basis(features) @ self.head.beta, batch.y).mean()
        return nll + self.config.ridge * self.head.beta.square().sum() / (2 * self.problem.rows)

    def bounded_weights(self, iterations: int) -> Tensor:
        parts = [self.weights[:0]]
        tensors = self.body.unflatten(self.weights)
        for tensor, u in zip(tensors, self.directions.split(self.units), strict=True):
            if tensor.ndim > 1:
                matrix = tensor.flatten(1)
                for _ in range(iterations):
                    u.copy_(functional.normalize(matrix.detach() @ (u @ matrix.detach()), dim=0))
                norm = (u.clone() @ matrix).norm()
                tensor = tensor / (norm / self.config.norm_bound).clamp(min=1)
            parts.append(tensor.flatten())
        return torch.cat(parts)

    def curvature(self, basis: Tensor) -> Tensor:
        """The weight a of each row in the Laplace precision. All outputs share one covariance."""
        if self.problem.kind == "regression":
            return (-2 * self.likelihood.log_noise.mean()).exp().expand(len(basis))
        # As in the authors' code. Their paper's p (1 - p) vanishes on rows that are fitted well,
        # which leaves the variance highest where the data are most typical.
        return basis.new_ones(len(basis))

    def sample(self, draws: int) -> Predictor:
        return NetworkPredictor(self.body, self.weights.detach()[None], self.predict)

    def predict(self, features: Tensor) -> Prediction:
        basis = self.head.basis(features)
        outputs, variance = basis @ self.head.beta.detach(), self.head.variance(basis)
        scores = {"variance": variance[0, :, 0]}
        if self.problem.kind == "classification":
            factor = math.pi / 8 if self.config.mean_field is None else self.config.mean_field
            return Classification(mean_field(outputs, variance, factor), scores)
        noise_variance = (2 * self.likelihood.log_noise.detach()).exp()
        return Regression(outputs, (noise_variance + variance).sqrt(), scores)
