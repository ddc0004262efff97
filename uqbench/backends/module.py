"""Any `nn.Module` as the main network, evaluated draw by draw on a CPU and batched on a device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from uqbench.backends.agreement import Constants, constants, disagreement
from uqbench.backends.batched import Masks, in_batches
from uqbench.backends.conventions import Conventions
from uqbench.backends.factory import Builder, Factory, frozen_tensors, tensors_of
from uqbench.backends.faults import check_indices, check_module
from uqbench.backends.heads import find_head
from uqbench.backends.modes import prepare
from uqbench.backends.passes import Statistics
from uqbench.backends.statistics import FEWEST_ROWS, InputSample
from uqbench.backends.wrapped import PROBE_ROWS, AsRows, Wrapped
from uqbench.base.network import Head, Network
from uqbench.base.task import Task
from uqbench.errors import InputError

CUSTOM = "custom"


@dataclass
class Shared:
    """What a network has in common with those that `with_outputs` makes of it."""

    sample: InputSample = field(default_factory=InputSample)
    training: bool = False
    warnings: set[str] = field(default_factory=set)
    conventions: Conventions = field(default_factory=Conventions)


class ModuleNetwork(Network):
    factory: Factory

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
        self.factory, self.version = factory, self.shared.conventions.version
        self.is_trained = self.shared.conventions.trained
        self.resizable = "outputs" in self._builder.arguments
        self.fault = ""
        """How it differs from the same module in plain PyTorch, if it does."""
        self._constants: Constants = {}
        with torch.device("cpu"):
            self.wrapped = found = self._wrap(classifies)
        self._module, self._names = found.module, list(found.trainable)
        self._can_batch = True
        self.shapes = [tuple(weight.shape) for weight in found.trainable.values()]
        self.hidden_shapes, self.dropout_rates = found.hidden_shapes, found.dropout_rates
        self.has_batch_norm, self.takes_indices = found.has_batch_norm, found.takes_indices

    def _wrap(self, classifies: bool) -> Wrapped:
        """The faster way to run the module, unless that disagrees with plain PyTorch."""
        build = partial(self._builder.build_from, 0)  # frozen weights are not saved, so one seed
        facts = self.input_shape, self.outputs, classifies, self.shared.conventions
        wrapped = Wrapped(build(), *facts)
        self.fault = "" if self.built_in else disagreement(wrapped, build)
        if self.fault:
            with suppress(InputError):  # a module that cannot be copied
                wrapped = Wrapped(build(), *facts, copies=True)
                self.fault = disagreement(wrapped, build)
        if not self.built_in and not self.fault and self.shared.conventions.holds_constants:
            self._constants = constants(wrapped)
        return wrapped

    def with_outputs(self, outputs: int) -> "ModuleNetwork":
        shape = self.input_shape
        return ModuleNetwork(self.factory, shape, outputs, name=self.name, shared=self.shared)

    def module(self) -> nn.Module:
        module, wrapped = self._builder.build().to(torch.empty(0).device), self.wrapped
        if wrapped.integers or wrapped.one_logit or wrapped.is_flat:
            return AsRows(module, wrapped.integers, wrapped.one_logit)
        return module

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
        kept = self.fixed_tensors if self.shared.conventions.keeps_fixed_start else ()
        start = torch.cat([part.flatten() * (name in kept) for name, part in parts])
        return start.to(torch.empty(0).device)

    @cached_property
    def fixed_tensors(self) -> dict[str, Tensor]:
        """Those that the factory loads or sets, rather than draws."""
        # A checkpoint is counted as any other module, so that its revision is the same either way.
        module = (
            prepare(self._builder.build_from(0), Conventions()) if self.is_trained else self._module
        )
        ours, other = tensors_of(module), tensors_of(self._builder.build_from(1))
        return {k: v.detach() for k, v in ours.items() if torch.equal(v.cpu(), other[k].cpu())}

    @property
    def frozen(self) -> dict[str, Tensor]:
        return frozen_tensors(self._module)

    @property
    def loaded(self) -> dict[str, Tensor]:
        """A constant is set rather than loaded, and so is part of the source."""
        return {name: t for name, t in self.fixed_tensors.items() if len(t.unique()) > 1}

    @property
    def warnings(self) -> list[str]:
        return sorted(self.shared.warnings)

    def check(self, task: Task) -> None:
        if self.is_trained and (drawn := [n for n in self._names if n not in self.fixed_tensors]):
            raise InputError(
                f"the network's function draws {drawn[0]} anew on each call, so it does not return "
                "a trained network; load a checkpoint in it, with load_state_dict"
            )
        check_module(self, task.kind == "classification")
        for rows in (task.train, task.validation, task.test):
            if self.takes_indices and len(rows):
                check_indices(self, rows.x)

    def sample_inputs(self, x: Tensor) -> None:
        if self.has_batch_norm:
            self.shared.sample.take_from(x)

    def forget_inputs(self, predict: Callable[[Tensor], object]) -> None:
        self.shared.sample.forget_rows(self.takes_indices, predict)

    def state(self) -> dict[str, Tensor]:
        return self.shared.sample.state()

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self.shared.sample.load_state(tensors)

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
        draws, rows = max(len(t) for t in (weights, x, *masks)), self.shared.sample.rows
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
        is_measuring = self.has_batch_norm and not statistics  # which that layout makes slower
        if x.is_cpu and x.ndim == 4 and not training and not is_measuring and self._any_layout:
            x = x.to(memory_format=torch.channels_last)  # for faster convolutions and pooling
        done = self.wrapped.new_pass(masks, statistics, training)
        return self.wrapped.run(self.by_name(weights), x, done, training), done.features

    def _statistics(self, weights: Tensor, masks: Masks) -> list[Statistics] | None:
        def measure(rows: Tensor, own: Tensor, *own_masks: Tensor) -> Statistics:
            found: Statistics = []
            self._run(own, rows, own_masks, found, training=False)
            return found

        masks = masks if len(masks) == len(self.hidden_shapes) else []
        return self.shared.sample.statistics([weights, *masks], measure)

    def by_name(self, weights: Tensor) -> dict[str, Tensor]:
        tensors = dict(zip(self._names, self.unflatten(weights), strict=True))
        for name, (constant, values) in self._constants.items():
            tensors[name] = values.to(weights).where(constant.to(weights.device), tensors[name])
        if self.wrapped.copies:  # the module may change them in place
            return {name: tensor.clone() for name, tensor in tensors.items()}
        return tensors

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
    def _any_layout(self) -> bool:
        """Whether images may have their channels last. A module that calls `view` may refuse."""
        with torch.device("cpu"), torch.no_grad(), torch.random.fork_rng([]), suppress(Exception):
            weights, x = self.try_out(0)
            plain, last = (
                self.wrapped.run(self.by_name(weights), one, self.wrapped.new_pass((), None, False))
                for one in (x, x.to(memory_format=torch.channels_last))
            )
            return bool((plain - last).abs().max() <= 1e-4 * plain.abs().max())
        return False

    @cached_property
    def _head(self) -> Head | None:
        with torch.device("cpu"), torch.no_grad():
            return find_head(self.wrapped, self.by_name, *self.try_out(0))
