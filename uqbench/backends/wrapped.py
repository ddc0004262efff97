"""Runs a user's module with given weights, and probes its behaviour on synthetic rows."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from uqbench.backends.conventions import Conventions
from uqbench.backends.factory import IncompatibleNetwork, seeded
from uqbench.backends.modes import prepare, set_mode, spectral_buffers
from uqbench.backends.passes import Pass, Sites, Statistics
from uqbench.backends.recurrent import UnfusedRecurrence
from uqbench.backends.transforms import has_tangent
from uqbench.errors import InputError, explain

PROBE_ROWS = 3
_ACTIVATION_MODULES = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU),
    *(nn.SiLU, nn.Mish, nn.Softplus, nn.Tanh, nn.Sigmoid, nn.Hardswish),
)


def as_rows(outputs: Tensor, one_logit: bool) -> Tensor:
    outputs = outputs[:, None] if outputs.ndim == 1 else outputs
    return functional.pad(outputs, (1, 0)) if one_logit else outputs


class AsRows(nn.Module):
    """Lets a module that has other types, or returns one number a row, be called like any other."""

    def __init__(self, module: nn.Module, input_dtype: torch.dtype | None, one_logit: bool) -> None:
        super().__init__()
        self.module, self.input_dtype, self.one_logit = module, input_dtype, one_logit

    def forward(self, x: Tensor) -> Tensor:
        return as_rows(self.module(x.to(self.input_dtype or x.dtype)).to(x.dtype), self.one_logit)


class Wrapped:
    """A user's module, prepared to run with given weights.

    With `copies`, each pass runs on a fresh copy of the module, so that no state carries over.
    """

    def __init__(
        self,
        module: nn.Module,
        input_shape: tuple[int, ...],
        outputs: int,
        classifies: bool,
        conventions: Conventions,
        copies: bool = False,
    ) -> None:
        self.module, self.input_shape = prepare(module, conventions), input_shape
        self.conventions, self.copies = conventions, copies
        self.trainable = {k: v for k, v in module.named_parameters() if v.requires_grad}
        if not self.trainable:
            raise InputError(
                "the network has no weights to train; a frozen one can be scored as it is, with "
                "the method pretrained"
            )
        self.one_logit = self.takes_indices = False
        dtypes = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
        self.dtype = next((dtype for dtype in dtypes if dtype != torch.float32), torch.float32)
        """The dtype of the module's weights. The weights passed to `run` are always float32."""
        self.input_dtype: torch.dtype | None = None
        """The dtype that the module needs for its inputs, if that is not float32."""
        self.dropout_rates: list[float] = []
        self.head_calls: dict[bool, int | None] = {}
        """The index of the head among the layer calls, in training mode (True) and in eval mode."""
        self._sites: Sites | None = None
        self._training, self._spectral_buffers = True, spectral_buffers(module)
        with seeded(0), torch.no_grad():
            self._probe(outputs, classifies)

    def new_pass(
        self, masks: Sequence[Tensor], statistics: Statistics | None, training: bool
    ) -> Pass:
        places = zip(self._row_axes.items(), masks, strict=False)
        by_place = {place: mask.movedim(0, axis) for (place, axis), mask in places}
        return Pass(self._sites, by_place, statistics, self.head_calls.get(training))

    def run(
        self, tensors: dict[str, Tensor], x: Tensor, mode: Pass, training: bool = False
    ) -> Tensor:
        """What the module itself returns, with `tensors` in the place of its own."""
        module, inputs = self.module, x.to(self.input_dtype or x.dtype, copy=True)
        tensors = self.cast(tensors)
        if self.copies:  # it changes mode with the draw's weights in place, as it would alone
            module = copy.deepcopy(module, {id(self.trainable[k]): v for k, v in tensors.items()})
            set_mode(module, training, self.conventions)
        elif training != self._training:
            set_mode(module, training, self.conventions)
            self._training = training
        with ExitStack() as hooks:
            for part in module.modules() if self.conventions.masks_follow_modules else ():
                if isinstance(part, _ACTIVATION_MODULES):
                    hooks.enter_context(part.register_forward_hook(lambda *a: mode.masked(a[2])))
            # Each pass iterates from the same singular vectors, so that none affects another.
            starts = {name: module.get_buffer(name).clone() for name in self._spectral_buffers}
            is_attacked = x.is_cuda and not module.training and torch.is_grad_enabled()
            if is_attacked or any(map(has_tangent, islice(tensors.values(), 1))):
                hooks.enter_context(UnfusedRecurrence())
            with mode:
                outputs: Tensor = (
                    module(inputs)
                    if self.copies
                    else functional_call(module, tensors | starts, (inputs,))
                )
        return outputs.to(x.dtype) if isinstance(outputs, Tensor) else outputs

    def cast(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The tensors in the types of the module's own, unless those are all float32."""
        if self.dtype == torch.float32:
            return tensors
        return {name: tensor.to(self.trainable[name].dtype) for name, tensor in tensors.items()}

    def as_rows(self, outputs: Tensor) -> Tensor:
        return as_rows(outputs, self.one_logit)

    def _probe(self, outputs: int, classifies: bool) -> None:
        """Run a few made-up rows, to learn how the module behaves and to check its outputs."""
        x, errors = torch.zeros(PROBE_ROWS, *self.input_shape), []
        for dtype in (None, self.dtype, torch.int64):
            self.input_dtype = dtype
            try:
                result = self.run({}, x, seen := Pass())
                break
            except Exception as error:
                errors.append(error)
        else:
            raise IncompatibleNetwork(
                f"the network fails on inputs of shape {list(self.input_shape)}: "
                f"{explain(errors[1])}"
            ) from errors[1]
        self.eps = max(torch.finfo(dtype).eps for dtype in (torch.float32, *seen.layer_dtypes))
        """The machine epsilon of the module's arithmetic, including any autocast."""
        if not isinstance(result, Tensor):
            raise InputError(f"the network must return one tensor, not a {type(result).__name__}")
        self.is_flat = result.ndim == 1
        shape = list(self.as_rows(result).shape[1:])
        self.one_logit = classifies and (shape, outputs) == ([1], 2)
        if shape != [outputs] and not self.one_logit:
            raise IncompatibleNetwork(f"the network returns {shape} per example, not [{outputs}]")
        self.has_batch_norm = seen.normalisations > 0
        if seen.lookups:  # those of positions, say, do not depend on the inputs
            self.run({}, x + 1, other := Pass())
            self.takes_indices = not all(map(torch.equal, seen.lookups, other.lookups))
        self.takes_indices |= self.input_dtype == torch.int64
        self._find_places(x)

    def _find_places(self, x: Tensor) -> None:
        """Masks replace the network's own dropout or, if it has none, follow its activations."""
        choices: list[Sites | None] = ["dropout", "activations"]
        if self.conventions.masks_follow_modules:
            choices = [None]
        any_axis = self.conventions.masks_any_axis
        for self._sites in choices:
            self.run({}, x, few := Pass(self._sites))
            self.run({}, x.repeat_interleave(2, 0), more := Pass(self._sites))
            # An activation of a weight, say, has no rows to mask.
            self._row_axes = {
                place: axis
                for place, (a, b) in enumerate(zip(few.places, more.places, strict=False))
                for axis in range(len(a) if any_axis else min(len(a), 1))
                if a[axis] == len(x) and b == (*a[:axis], 2 * len(x), *a[axis + 1 :])
            }
            if any_axis and self._row_axes and not self._masks_fit(few.places):
                self._row_axes = {}
            if self._row_axes:
                break
        shapes = ((few.places[place], axis) for place, axis in self._row_axes.items())
        self.hidden_shapes = [(*shape[:axis], *shape[axis + 1 :]) for shape, axis in shapes]
        if self._sites == "dropout":
            self.dropout_rates = [few.dropout_rates[place] for place in self._row_axes]

    def _masks_fit(self, places: list[tuple[int, ...]]) -> bool:
        """Whether masks fit in training too. Their indices must not vary with mode or inputs."""
        x = torch.rand(rows := 5 * PROBE_ROWS, *self.input_shape)
        x = x.round() if self.takes_indices else 4 * x - 2
        shapes = {
            place: (*places[place][:axis], rows, *places[place][axis + 1 :])
            for place, axis in self._row_axes.items()
        }
        masks = {place: torch.ones(shape) for place, shape in shapes.items()}
        try:
            with torch.enable_grad():
                own = {name: weight.clone() for name, weight in self.trainable.items()}
                outputs = self.run(own, x, seen := Pass(self._sites, masks), training=True)
                if outputs.requires_grad:  # a checkpointed block runs again here, without masks
                    torch.autograd.grad(outputs.sum(), [*own.values()], allow_unused=True)
        except Exception:
            return False
        return all(seen.places[place : place + 1] == [shape] for place, shape in shapes.items())
