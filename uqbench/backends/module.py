"""Any `nn.Module` as the main network, evaluated draw by draw on a CPU and batched on a device."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench.backends.agreement import (
    Constants,
    check_indices,
    check_module,
    constants,
    disagreement,
)
from uqbench.backends.blocks import in_blocks
from uqbench.backends.conventions import Conventions
from uqbench.backends.factory import Builder, Factory, frozen_tensors, seeded, tensors_of
from uqbench.backends.flops import uncounted
from uqbench.backends.heads import find_head
from uqbench.backends.modes import prepare
from uqbench.backends.opaque import require_transparent
from uqbench.backends.passes import Pass, Statistics
from uqbench.backends.sequential import NotPlain, Stack
from uqbench.backends.stage import channels_last
from uqbench.backends.statistics import FEWEST_ROWS, InputSample
from uqbench.backends.transforms import is_differentiated, outside_transforms
from uqbench.backends.wrapped import PROBE_ROWS, AsRows, Wrapped
from uqbench.base.network import Head, Network
from uqbench.base.task import Task
from uqbench.errors import InputError

CUSTOM = "custom"
Masks = Sequence[Tensor]
_DEVICE_INPUTS, _DEVICE_WEIGHTS = 2**23, 2**26  # in one batch of draws, to bound its memory
_CPU_INPUTS, _FEWEST_CPU_ROWS = 400_000, 16  # in one pass, whose activations then stay in the cache


@dataclass
class Shared:
    """What a network has in common with those that `with_outputs` makes of it."""

    sample: InputSample = field(default_factory=InputSample)
    training: bool = False
    warnings: set[str] = field(default_factory=set)
    conventions: Conventions = field(default_factory=Conventions)
    built_in: bool = False


@contextmanager
def _inspecting() -> Iterator[None]:
    """A context for passes that only inspect the module, unaffected by the caller's modes."""
    with outside_transforms(), uncounted(), torch.device("cpu"), torch.inference_mode(False):
        yield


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
        self.is_trained, self.built_in = self.shared.conventions.trained, self.shared.built_in
        self.resizable = "outputs" in self._builder.arguments
        self.fault = ""
        """How the module differs from itself in plain PyTorch, or "" if it does not."""
        self._constants: Constants = {}
        with _inspecting():
            self.wrapped = found = self._wrap(classifies)
        self._module, self._names = found.module, list(found.trainable)
        self._can_batch, self._stack = True, self._as_stack()
        self.shapes = [tuple(weight.shape) for weight in found.trainable.values()]
        self.hidden_shapes, self.dropout_rates = found.hidden_shapes, found.dropout_rates
        self.has_batch_norm, self.takes_indices = found.has_batch_norm, found.takes_indices

    def _wrap(self, classifies: bool) -> Wrapped:
        """The faster way to run the module, unless that disagrees with plain PyTorch."""
        build = partial(self._builder.build_from, 0)  # frozen weights are not saved, so one seed
        facts = self.input_shape, self.outputs, classifies, self.shared.conventions
        wrapped = Wrapped(require_transparent(build()), *facts)
        self.fault = "" if self.built_in else disagreement(wrapped, build)
        if self.fault:
            with suppress(InputError):  # a module that cannot be copied
                wrapped = Wrapped(build(), *facts, copies=True)
                self.fault = disagreement(wrapped, build)
        if not self.built_in and not self.fault and self.shared.conventions.holds_constants:
            self._constants = constants(wrapped)
        return wrapped

    def _as_stack(self) -> Stack | None:
        """The fast path, if the module is a plain stack whose masks stand in the same places."""
        wrapped = self.wrapped
        if wrapped.dtype != torch.float32 or wrapped.conventions.version == 1:
            return None
        with suppress(NotPlain):
            stack = Stack(self._module, self.input_shape)
            if stack.hidden_shapes == wrapped.hidden_shapes:
                return stack
        return None

    def with_outputs(self, outputs: int) -> "ModuleNetwork":
        shape = self.input_shape
        return ModuleNetwork(self.factory, shape, outputs, name=self.name, shared=self.shared)

    def module(self) -> nn.Module:
        module, wrapped = self._builder.build(), self.wrapped
        if wrapped.input_dtype or wrapped.one_logit or wrapped.is_flat or wrapped.eps > 1e-6:
            return AsRows(module, wrapped.input_dtype, wrapped.one_logit)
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
        """The tensors that the factory loads or sets, rather than initialises at random."""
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
        """The fixed tensors, except those filled with one constant, which the source determines."""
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
        with _inspecting():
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

    def layer_by_layer(self, weights: Tensor, x: Tensor) -> Tensor:
        self._module.to(x.device)
        statistics = self._statistics(weights[None], []) if self.has_batch_norm else None
        held = statistics and [(mean[0], variance[0]) for mean, variance in statistics]
        return self.wrapped.as_rows(self._run(weights, x, (), held, training=False)[0])

    def _paired_with_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        _ = self.head  # to decline a network without one
        return self._draws(weights, x, masks, features=True)

    @property
    def head(self) -> Head:
        return self._head or super().head

    def _draws(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor], features: bool) -> Tensor:
        """The outputs of each draw, followed by its features if `features` is set."""
        if next(self._module.parameters()).device != x.device:
            with outside_transforms():
                self._module.to(x.device)
        training = self.shared.training and is_differentiated(weights)
        rows, sample = x.shape[1], self.shared.sample.rows
        if self.has_batch_norm and training and rows == 1 and sample is not None:
            x = torch.cat([x, sample[:FEWEST_ROWS].expand(len(x), *[-1] * sample.ndim)], 1)
            return self._draws(weights, x, masks, features)[:, :1]  # one row has no statistics
        draws = max(len(tensor) for tensor in (weights, x, *masks))
        statistics = None
        if self.has_batch_norm and not training:
            statistics = self._statistics(weights, [m for m in masks if m.shape[1] == 1])
        if not (stack := self._stack):
            given = (tensor.expand(draws, *tensor.shape[1:]) for tensor in (weights, x, *masks))
            return self._by_module(
                *given, statistics=statistics, training=training, features=features
            )
        if training and stack.dropouts and not masks and not self.is_trained:
            masks = stack.dropout_masks(draws, x)
        outputs = stack.run([*self.by_name(weights).values()], x, masks, statistics, features)
        return functional.pad(outputs, (1, 0)) if self.wrapped.one_logit else outputs

    def _by_module(
        self,
        weights: Tensor,
        x: Tensor,
        *masks: Tensor,
        statistics: Statistics | None,
        training: bool,
        features: bool,
    ) -> Tensor:
        """Call the module itself: batched over draws on a device, and draw by draw on a CPU."""
        moments = [m.expand(len(x), -1) for pair in statistics or () for m in pair]

        def one(inputs: Tensor, masks: Masks, own: Tensor, moments: Sequence[Tensor]) -> Tensor:
            held = list(zip(moments[::2], moments[1::2], strict=True)) if statistics else None
            outputs, read_features = self._run(own, inputs, masks, held, training)
            outputs = self.wrapped.as_rows(outputs)
            return torch.cat([outputs, read_features().to(x.dtype)], -1) if features else outputs

        def batched(x: Tensor, masks: Masks, own: Masks, moments: Masks) -> Tensor:
            result: Tensor = torch.vmap(one, randomness="different")(x, masks, own[0], moments)
            return result

        def looped(x: Tensor, masks: Masks, own: Masks, moments: Masks) -> Tensor:
            inputs, masks, (own_weights,), moments = (
                [tensor.squeeze(0) for tensor in group] for group in ([x], masks, own, moments)
            )
            return one(inputs[0], masks, own_weights, moments)[None]

        whole_batch = training or (self.has_batch_norm and statistics is None)
        by_draw, rows, size = [[weights], moments], max(x.shape[1], 1), math.prod(self.input_shape)
        if self._can_batch and len(x) > 1 and not x.is_cpu:
            pairs = min(_DEVICE_INPUTS // size, _DEVICE_WEIGHTS // self.size * rows)
            try:
                return in_blocks(batched, x, masks, by_draw, pairs, whole_batch=True)
            except RuntimeError:  # as for an LSTM, or a module that branches on its values
                self._can_batch = False
        pairs = min(rows, max(_CPU_INPUTS // size, _FEWEST_CPU_ROWS)) if x.is_cpu else rows
        return in_blocks(looped, x, masks, by_draw, pairs, whole_batch)

    def _run(
        self,
        weights: Tensor,
        x: Tensor,
        masks: Masks,
        statistics: Statistics | None,
        training: bool,
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        """One draw's outputs, and a function that gives its features."""
        if x.is_cpu and x.ndim == 4 and self._takes_channels_last:
            x = channels_last(x)
        done = self.wrapped.new_pass(masks, statistics, training)
        return self.wrapped.run(self.by_name(weights), x, done, training), done.features

    def _statistics(self, weights: Tensor, masks: Masks) -> Statistics | None:
        """For each BatchNorm, the mean and variance [draws or 1, channels] on the sample."""

        def measure(rows: Tensor, own: Tensor, *own_masks: Tensor) -> Statistics:
            found: Statistics = []
            self._run(own, rows, own_masks, found, training=False)
            return found

        masks = masks if len(masks) == len(self.hidden_shapes) else []
        draws = max(len(tensor) for tensor in (weights, *masks))
        given = [tensor.expand(draws, *tensor.shape[1:]) for tensor in (weights, *masks)]
        if (by_draw := self.shared.sample.statistics(given, measure)) is None:
            return None
        layers = (zip(*layer, strict=True) for layer in zip(*by_draw, strict=True))
        return [(torch.stack(means), torch.stack(variances)) for means, variances in layers]

    def by_name(self, weights: Tensor) -> dict[str, Tensor]:
        tensors = dict(zip(self._names, self.unflatten(weights), strict=True))
        for name, (constant, values) in self._constants.items():
            tensors[name] = values.to(weights).where(constant.to(weights.device), tensors[name])
        if self.wrapped.copies:  # the module may change them in place
            return {name: tensor.clone() for name, tensor in tensors.items()}
        return tensors

    def _flat(self, module: nn.Module) -> Tensor:
        tensors = dict(module.named_parameters())
        return torch.cat([tensors[name].flatten() for name in self._names]).detach().float()

    def _mostly_loaded(self) -> bool:
        matrices = zip(self._names, self.shapes, strict=True)
        return any(name in self.fixed_tensors for name, shape in matrices if len(shape) > 1)

    @torch.no_grad()
    def try_out(self, seed: int) -> tuple[Tensor, Tensor]:
        """Random weights [K] of an ordinary scale and random inputs, on the CPU."""
        generator, shape = torch.Generator().manual_seed(seed), (PROBE_ROWS, *self.input_shape)
        weights = torch.randn(self.size, generator=generator) * self.fan_in().rsqrt()
        x = torch.rand(shape, generator=generator)
        self._module.cpu()
        return weights, x.round() if self.takes_indices else x

    @cached_property
    @_inspecting()
    def _takes_channels_last(self) -> bool:
        """Whether images may have their channels last, for faster convolutions and pooling.

        A module that calls `view` may refuse, and dropout would draw other masks.
        """
        weights, x = self.try_out(0)

        def result(x: Tensor, training: bool) -> Tensor:
            own = weights.clone().requires_grad_()
            with seeded(0), torch.enable_grad():
                outputs = self.wrapped.run(self.by_name(own), x, Pass(), training)
                torch.autograd.grad(outputs.sum(), own)
            return outputs.detach()

        try:
            last = channels_last(x)
            pairs = [(result(x, mode), result(last, mode)) for mode in (False, True)]
        except Exception:
            return False
        return all((a - b).abs().max() <= 1e-4 * a.abs().max() for a, b in pairs)

    @cached_property
    def _head(self) -> Head | None:
        with _inspecting(), torch.no_grad():
            return find_head(self.wrapped, self.by_name, *self.try_out(0))
