"""The epinet (Osband et al., 2023): a small network beside a fitted one, driven by an index z.

With φ the base's features and z ~ N(0, I), one draw's outputs are

    f(x, z) = base(x) + learned([φ, z])' z + prior_scale * Σ_i z_i prior_i(x)

The prior networks are random and stay so. Training teaches the learned part to cancel them where
the data decide, and so leaves disagreement only where they do not.

loss = mean NLL over indices + |learned weights|² / (2 prior_std² N)
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from uqbench import (
    Batch,
    Predictor,
    Problem,
    Range,
    Rows,
    TrainingConfig,
    TrainingData,
    blocks,
    minimize,
)

from ._shared.hypernetwork import mlp
from ._shared.limits import Draws
from ._shared.post_hoc import PostHoc
from ._shared.search import Space, rate_and_prior
from ._shared.units import spread


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    steps: PositiveInt = 500
    learning_rate: PositiveFloat = 0.01
    index_dim: PositiveInt = 8
    hidden: tuple[PositiveInt, ...] = (15, 15)
    prior_hidden: tuple[PositiveInt, ...] = (5, 5)
    prior_scale: NonNegativeFloat = 5.0
    """The prior's standard deviation in each output, on the training rows."""
    prior_std: PositiveFloat = 0.3
    draws: Draws = 8
    """The number of indices z that are sampled in each training step."""
    rescale: bool = False
    """Whether to standardise the inputs and targets. It is the default for a checkpoint."""


class PriorNetworks(nn.Module):
    """One random ReLU network for each element of the index, all evaluated at once."""

    def __init__(self, widths: Sequence[int], members: int) -> None:
        super().__init__()
        self.depth = len(widths) - 1
        for layer, (inputs, outputs) in enumerate(pairwise(widths)):
            weight = torch.randn(members, inputs + 1, outputs) / math.sqrt(inputs)
            self.register_buffer(f"layer{layer}", weight)

    def forward(self, h: Tensor) -> Tensor:
        """From [n, inputs] to [members, n, outputs]."""
        for layer in range(self.depth):
            weight = self.get_buffer(f"layer{layer}")
            h = h.relu() @ weight[:, 1:] if layer else h @ weight[:, 1:] + weight[:, :1]
        return h


class Epinet(PostHoc):
    """A fitted network plus a small one with a random index, made for joint predictions."""

    name = "epinet"
    revision = 1
    display_name = "Epinet"
    figure_color = "#880000"
    display_order = 20
    profiles = ("decisions", "text")
    later_buffers = ("input_", "output_")
    config: Config
    input_mean: Tensor
    input_std: Tensor
    output_std: Tensor
    feature_scale: Tensor
    prior_norm: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        network = problem.network
        # The prior reads a table's own columns, and the features of anything else.
        self.reads_inputs = len(network.input_shape) == 1 and not network.takes_indices
        width, outputs = network.head.width, network.outputs
        self.of_prior = network.input_shape[0] if self.reads_inputs else width
        seen = width + (self.of_prior if self.reads_inputs else 0) + config.index_dim
        self.learned = mlp([seen, *config.hidden, config.index_dim * outputs], nn.ReLU)
        self.prior = PriorNetworks([self.of_prior, *config.prior_hidden, outputs], config.index_dim)
        self.register_buffer("weights", torch.zeros(1, network.size))
        self.register_buffer("input_mean", torch.zeros(()))
        for name in ("input_std", "output_std", "feature_scale", "prior_norm"):
            self.register_buffer(name, torch.ones(()))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        config = Config(rescale=problem.network.is_trained)
        if problem.kind == "regression":
            return replace(config, prior_scale=0.3)
        return (
            replace(config, hidden=(50,), index_dim=16, prior_scale=6) if problem.images else config
        )

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return [{"prior_scale": factor * self.config.prior_scale} for factor in (0.1, 0.3, 1)]

    def search_space(self) -> Space:
        scale = self.config.prior_scale or 1.0
        return rate_and_prior(self.config) | {"prior_scale": Range(scale / 10, 3 * scale, log=True)}

    def fit(self, data: TrainingData) -> None:
        self.start_from_mode(data)
        self.likelihood.requires_grad_(False)
        if self.config.rescale and self.reads_inputs:
            self.input_mean, self.input_std = data.train.x.mean(0), spread(data.train.x)
        if self.config.rescale and self.problem.kind == "regression":
            self.output_std = spread(data.train.y)
        with torch.no_grad():
            parts = [(self._summary(block.x), block.y) for block in blocks(data.train)]
            summaries, y = map(torch.cat, zip(*parts, strict=True))
            features = summaries.narrow(1, self.network.outputs, self.network.head.width)
            self.feature_scale.copy_(features[:1024].square().mean().sqrt().clamp(min=1e-6))
            features /= self.feature_scale
            priors = self.prior(summaries[:1024, -self.of_prior :])
            self.prior_norm.copy_(priors.square().sum(0).mean().sqrt().clamp(min=1e-6))
        minimize(self, self.loss, Rows(summaries, y), self.config)

    def loss(self, batch: Batch) -> Tensor:
        z = torch.randn(self.config.draws, self.config.index_dim)
        squares = sum(weight.square().sum() for weight in self.learned.parameters())
        penalty = squares / (2 * self.config.prior_std**2 * self.problem.rows)
        return self.likelihood.nll(self._outputs(batch.x, z), batch.y).mean() + penalty

    def sample(self, draws: int) -> Predictor:
        z = torch.randn(draws, self.config.index_dim)
        return lambda x: self.likelihood.predict(self._outputs(self._summary(x), z))

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights

    def _summary(self, x: Tensor) -> Tensor:
        """Concatenate the base's outputs, its scaled features and, for a table, the inputs."""
        outputs, features = self.network.outputs_and_features(self.weights, x)
        parts = [outputs[0], features[0] / self.feature_scale]
        if self.reads_inputs:
            parts.append((x - self.input_mean) / self.input_std)
        return torch.cat(parts, 1)

    def _outputs(self, summary: Tensor, z: Tensor) -> Tensor:
        """[draws, n, outputs]"""
        base, seen = summary.tensor_split([self.network.outputs], 1)
        shape = (len(z), len(summary), -1)
        learned = self.learned(torch.cat([seen.expand(shape), z[:, None].expand(shape)], -1))
        learned = (learned.unflatten(-1, (-1, z.shape[1])) * z[:, None, None]).sum(-1)
        prior = torch.einsum("dm,mno->dno", z, self.prior(seen[:, -self.of_prior :]))
        added = learned + self.config.prior_scale / self.prior_norm * prior
        outputs: Tensor = base + self.output_std * added
        return outputs
