"""BatchEnsemble (Wen, Tran and Ba, 2020).

Member m has the weights W ∘ s_m r_m' in each linear or convolutional layer, where W is shared. They
are never built: the layer computes

    ((x ∘ r_m) W' + b) ∘ s_m + b_m

on one batch that holds each member's rows in turn.

With φ_m for a member's r, s and biases, and the mean taken over members,

    loss = mean NLL + |W|² / (2 prior_std² N) + mean |φ_m - its start|² / (2 fast_std² N)

Without the last term, r and s can grow while W shrinks, which undoes the prior on W.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from uqbench import (
    Batch,
    Predictor,
    Problem,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    minimize,
)

from ._shared.search import Space, lengths_and_priors, rate_and_prior

Layer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    members: Annotated[int, Field(ge=2, le=1000)] = 4
    prior_std: PositiveFloat = 1.0
    spread: NonNegativeFloat = 0.5
    """The standard deviation of the initial r and s, whose mean is 1."""
    fast_rate: PositiveFloat = 0.5
    """The learning rate of r, s and the members' biases, as a multiple of `learning_rate`."""
    fast_std: NonNegativeFloat = 0.1
    """The standard deviation of the prior that holds r, s and the biases near their initial values.

    A value of 0 turns this prior off.
    """


class RankOne(nn.Module):
    """One layer's r, s and bias for each member, which it applies through hooks."""

    def __init__(self, layer: Layer, config: Config) -> None:
        super().__init__()
        self.channel_axis = -1 if isinstance(layer, nn.Linear) else 1
        inputs = layer.in_features if isinstance(layer, nn.Linear) else layer.in_channels
        outputs = len(layer.weight)
        self.r = nn.Parameter(1 + config.spread * torch.randn(config.members, inputs))
        self.s = nn.Parameter(1 + config.spread * torch.randn(config.members, outputs))
        self.bias = nn.Parameter(torch.zeros(config.members, outputs))
        layer.register_forward_pre_hook(self._before)
        layer.register_forward_hook(self._after)

    def _before(self, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0] * self._by_row(self.r, inputs[0])

    def _after(self, layer: nn.Module, inputs: tuple[Tensor], h: Tensor) -> Tensor:
        return torch.addcmul(self._by_row(self.bias, h), h, self._by_row(self.s, h))

    def _by_row(self, values: Tensor, h: Tensor) -> Tensor:
        """[members, channels], repeated for each member's rows and shaped to broadcast over `h`."""
        shape = [len(h), *[1] * (h.ndim - 1)]
        shape[self.channel_axis] = -1
        return values.repeat_interleave(len(h) // len(values), 0).view(shape)


class BatchEnsemble(UncertaintyMethod):
    """An ensemble that shares its weights, apart from a rank-one factor for each member."""

    name = "batch-ensemble"
    revision = 2
    display_name = "BatchEnsemble"
    figure_color = "#553399"
    display_order = 19
    profiles = ("text",)
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.module, self.likelihood = problem.network.module(), problem.likelihood()
        if problem.network.built_in:  # a user's module may depend on the layout
            self.module.to(memory_format=torch.channels_last)
        with torch.no_grad():
            self.factors = nn.ModuleList(RankOne(layer, config) for layer in self._layers())
            if not self.factors:
                raise Unsupported("it needs a linear or convolutional layer to train")
            self._require_members_apart()

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(steps=1000)
        steps, rate = (500, 0.015) if problem.budget == "quick" else (8000, 0.002)
        return Config(steps=steps, batch_size=32, learning_rate=rate)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return lengths_and_priors(self.problem)

    def search_space(self) -> Space:
        return {**rate_and_prior(self.config), "spread": (0.25, 0.5, 1.0)}

    def fit(self, data: TrainingData) -> None:
        config, start = self.config, parameters_to_vector(self.factors.parameters()).detach()
        loss = partial(self.loss, start)
        rates: dict[nn.Module, float] = {self.factors: config.fast_rate}
        minimize(self, loss, data.train, config, members=config.members, rates=rates)

    def loss(self, start: Tensor, batch: Batch) -> Tensor:
        config = self.config
        shared = torch.cat([w.flatten() for w in self.module.parameters() if w.requires_grad])
        penalty = shared.square().sum() / (2 * config.prior_std**2)
        if config.fast_std:
            moved = parameters_to_vector(self.factors.parameters()) - start
            penalty = penalty + moved.square().sum() / (2 * config.fast_std**2 * config.members)
        penalty = penalty / self.problem.rows
        return self.likelihood.nll(self.forward(batch.x), batch.y).mean() + penalty

    def forward(self, x: Tensor) -> Tensor:
        """From each member's inputs [members, n, ...] to its outputs."""
        outputs: Tensor = self.module(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        return outputs

    def sample(self, draws: int) -> Predictor:
        members = self.config.members
        return lambda x: self.likelihood.predict(self.forward(x.expand(members, *x.shape)))

    def _made_up_inputs(self, rows: int) -> Tensor:
        generator, network = torch.Generator().manual_seed(0), self.problem.network
        x = torch.rand(rows, *network.input_shape, generator=generator, device="cpu")
        return (x.round() if network.takes_indices else x).to(next(self.module.parameters()).device)

    def _layers(self) -> list[Layer]:
        """The trainable layers whose inputs have the rows along their first axis."""
        layers = [
            m for m in self.module.modules() if isinstance(m, Layer) and m.weight.requires_grad
        ]
        seen: dict[nn.Module, list[int]] = {layer: [] for layer in layers}

        def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            seen[layer].append(len(inputs[0]) if inputs else 0)

        hooks = [layer.register_forward_pre_hook(note) for layer in layers]
        for rows in (1, 2):
            self.module.eval()(self._made_up_inputs(rows))
        for hook in hooks:
            hook.remove()
        return [
            layer for layer in layers if seen[layer] and 2 * seen[layer][0] == seen[layer][-1] > 0
        ]

    def _require_members_apart(self) -> None:
        x = self._made_up_inputs(3).expand(
            self.config.members, 3, *self.problem.network.input_shape
        )
        together, alone = self.forward(x)[:, -1], self.forward(x[:, -1:])[:, 0]
        if (together - alone).abs().max() > 1e-2 * together.abs().max():
            raise Unsupported("the network moves its rows from their axis, which mixes the members")
