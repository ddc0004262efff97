"""Any `nn.Module` as the main network, evaluated draw by draw on a CPU and batched on a device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from uqbench._backends.batched import Masks, in_batches
from uqbench._backends.factory import Builder, Factory, frozen_tensors
from uqbench._backends.heads import find_head
from uqbench._backends.passes import Statistics
from uqbench._backends.statistics import FEWEST_ROWS, Reference
from uqbench._backends.wrapped import PROBE_ROWS, Wrapped
from uqbench._interfaces.network import Head, Network

CUSTOM = "custom"


@dataclass
class Shared:
    """What a network has in common with those that `with_outputs` makes of it."""

    reference: Reference = field(default_factory=Reference)
    training: bool = False
    warnings: set[str] = field(default_factory=set)
    version_1: bool = False
    """Whether it serves a model of that format, whose masks follow activation modules alone."""


class ModuleNetwork(Network):
    def __init__(
        self,
        factory: Factory,
        input_shape: Sequence[int],
        outputs: int,
        *,
        name: str = CUSTOM,
        classifies: bool = False,
        shared: Shared | None = None,
    ) -> None:
        self.name, self.input_shape, self.outputs = name, tuple(input_shape), outputs
        self.shared, self._builder = shared or Shared(), Builder(factory, input_shape, outputs)
        self.resizable = "outputs" in self._builder.arguments
        with torch.device("cpu"):  # frozen weights are not saved, so they must always build alike
            module, version_1 = self._builder.build_from(0), self.shared.version_1
            self.wrapped = found = Wrapped(module, self.input_shape, outputs, classifies, version_1)
        self._module, self._names = module, list(found.trainable)
        self._can_batch = True
        self.shapes = [tuple(weight.shape) for weight in found.trainable.values()]
        self.hidden_shapes, self.dropout_rates = found.hidden_shapes, found.dropout_rates
        self.has_batch_norm, self.takes_indices = found.has_batch_norm, found.takes_indices
        for part, path in found.stateful.items():
            if not isinstance(part, nn.modules.batchnorm._NormBase):  # a frozen one is meant to
                self.shared.warnings.add(
                    f"the network's {path or type(part).__name__} changes its buffers in training, "
                    "which draws cannot share, so it stays in eval mode"
                )

    def with_outputs(self, outputs: int) -> "ModuleNetwork":
        factory, shape = self._builder.factory, self.input_shape
        return ModuleNetwork(factory, shape, outputs, name=self.name, shared=self.shared)

    def initial_weights(self, draws: int) -> Tensor:
        weights = torch.empty(draws, self.size)
        for row in weights:
            row.copy_(self._flat(self._builder.build()))
        if draws > 1 and (weights[0] == weights[1]).float().mean() > 0.5 and self._mostly_loaded():
            self.shared.warnings.add(
                "the network's function gives the same weights on each call, so the members start "
                "alike and disagree too little; freeze what it loads, or let it draw them anew"
            )
        return weights

    def fixed_start(self) -> Tensor:
        parts = zip(self._names, self.unflatten(self._flat(self._module)), strict=True)
        kept = () if self.shared.version_1 else self.fixed_tensors
        start = torch.cat([part.flatten() * (name in kept) for name, part in parts])
        return start.to(torch.empty(0).device)

    @cached_property
    def fixed_tensors(self) -> dict[str, Tensor]:
        """Those that the factory loads or sets, rather than draws."""
        ours, other = self._module.state_dict(), self._builder.build_from(1).state_dict()
        return {k: v for k, v in ours.items() if torch.equal(v.cpu(), other[k].cpu())}

    @property
    def frozen(self) -> dict[str, Tensor]:
        return frozen_tensors(self._module)

    @contextmanager
    def training_mode(self, on: bool) -> Iterator[None]:
        before, self.shared.training = self.shared.training, on
        try:
            yield
        finally:
            self.shared.training = before

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        return self._draws(weights, x, masks, features=False)

    def _paired_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        _ = self.head  # to decline a network without one
        return self._draws(weights, x, masks, features=True)

    @property
    def head(self) -> Head:
        return self._head or super().head

    def _draws(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor], features: bool) -> Tensor:
        """The outputs or the features of each draw."""
        if next(self._module.parameters()).device != x.device:
            self._module.to(x.device)
        training = self.shared.training and weights.requires_grad and torch.is_grad_enabled()
        draws, rows = max(len(t) for t in (weights, x, *masks)), self.shared.reference.rows
        weights, x, *masks = (t.expand(draws, *t.shape[1:]) for t in (weights, x, *masks))
        statistics = None
        if self.has_batch_norm and not training:
            statistics = self._statistics(weights, [m for m in masks if m.shape[1] == 1])

        def one(own: Tensor, inputs: Tensor, own_masks: Masks, held: Statistics | None) -> Tensor:
            if self.has_batch_norm and training and len(inputs) == 1 and rows is not None:
                inputs = torch.cat([inputs, rows[:FEWEST_ROWS]])  # one row has no statistics
            outputs, read_features = self._run(own, inputs, own_masks, held, training)
            return (read_features() if features else self.wrapped.as_rows(outputs))[: x.shape[1]]

        if self._can_batch and draws > 1 and not x.is_cpu:
            try:
                return in_batches(one, weights, x, masks, statistics)
            except RuntimeError:  # as for an LSTM, or a module that branches on its values
                self._can_batch = False
        held_by_draw: Sequence[Statistics | None] = statistics or [None] * draws
        by_draw = zip(weights, x, held_by_draw, *masks, strict=True)
        return torch.stack([one(own, inputs, rest, held) for own, inputs, held, *rest in by_draw])

    def _run(
        self,
        weights: Tensor,
        x: Tensor,
        masks: Masks,
        statistics: Statistics | None,
        training: bool,
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        """One draw's outputs, and a function that gives its features."""
        done = self.wrapped.new_pass(masks, statistics)
        return self.wrapped.run(self.by_name(weights), x, done, training), done.features

    def _statistics(self, weights: Tensor, masks: Masks) -> list[Statistics] | None:
        def measure(rows: Tensor, own: Tensor, *own_masks: Tensor) -> Statistics:
            found: Statistics = []
            self._run(own, rows, own_masks, found, training=False)
            return found

        masks = masks if len(masks) == len(self.hidden_shapes) else []
        return self.shared.reference.statistics([weights, *masks], measure)

    def by_name(self, weights: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._names, self.unflatten(weights), strict=True))

    def _flat(self, module: nn.Module) -> Tensor:
        tensors = dict(module.named_parameters())
        return torch.cat([tensors[name].flatten() for name in self._names]).detach()

    def _mostly_loaded(self) -> bool:
        matrices = zip(self._names, self.shapes, strict=True)
        return any(name in self.fixed_tensors for name, shape in matrices if len(shape) > 1)

    @torch.no_grad()
    def try_out(self, seed: int) -> tuple[Tensor, Tensor]:
        """Random weights [K] of an ordinary size and inputs to go with them, on the CPU."""
        generator, shape = torch.Generator().manual_seed(seed), (PROBE_ROWS, *self.input_shape)
        weights = torch.randn(self.size, generator=generator) * self.fan_in().rsqrt()
        x = torch.rand(shape, generator=generator)
        self._module.cpu()
        return weights, x.round() if self.takes_indices else x

    @cached_property
    def _head(self) -> Head | None:
        with torch.device("cpu"), torch.no_grad():
            return find_head(self.wrapped, self.by_name, *self.try_out(0))
