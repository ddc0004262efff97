"""The fast path: runs all draws of a plain `nn.Sequential` of standard layers as one batch.

Dense layers are `baddbmm`, and convolutions have a group of channels for each draw. A convolution
that is pooled and rectified is a stage of `stage.py`. Activations are [draws or 1, n, ...].
"""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench.backends.blocks import in_blocks
from uqbench.backends.passes import Statistics
from uqbench.backends.stage import Stage, apply_stages, by_channel, convolve

_ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.ELU, nn.SELU, nn.CELU, nn.GELU),
    *(nn.SiLU, nn.Mish, nn.Softplus, nn.Tanh, nn.Sigmoid, nn.Hardswish, nn.Hardtanh),
)
_POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)
Norm = nn.BatchNorm1d | nn.BatchNorm2d
_DROPOUTS = (nn.Dropout, nn.Dropout2d)
_CPU_VALUES, _DEVICE_VALUES = 1_500_000, 2**27
"""The most values in one block's largest activation. On a CPU, that fits in the cache."""
_MAX_TAPS = 800  # with larger filters, torch's convolution is faster than the stage's kernel


class NotPlain(Exception):
    """The module is more than a stack of the layers that this file knows."""


@dataclass(frozen=True)
class _Mask:
    index: int


@dataclass(frozen=True)
class _Pooled:
    """The layers of one stage."""

    convolution: nn.Conv2d
    norm: Norm | None
    mask: _Mask | None


Step = nn.Module | _Mask
Tensors = Sequence[Tensor]


@dataclass(frozen=True)
class _Draws:
    """All that differs between the draws of one block. Each tensor is [draws or 1, ...]."""

    tensors: Mapping[tuple[nn.Module, str], Tensor]
    """The draws' parameter values, by layer and parameter name."""
    masks: Sequence[Tensor]
    statistics: Iterator[tuple[Tensor, Tensor]] | None

    def of(self, layer: nn.Module, name: str) -> Tensor:
        """The draws' values of a parameter. A frozen one is the same for all."""
        own = self.tensors.get((layer, name))
        return layer.get_parameter(name)[None] if own is None else own

    def weight_and_bias(self, layer: nn.Linear | nn.Conv2d) -> tuple[Tensor, Tensor]:
        weight = self.of(layer, "weight")
        bias = weight.new_zeros(weight.shape[:2]) if layer.bias is None else self.of(layer, "bias")
        return _with_equal_draws(weight, bias)


class Stack:
    """A module viewed as a list of standard layers. Raises `NotPlain` for any other module."""

    def __init__(self, module: nn.Module, input_shape: Sequence[int]) -> None:
        layers = list(_layers(module))
        trainable = [id(weight) for weight in module.parameters() if weight.requires_grad]
        self._places = {
            (layer, name): trainable.index(id(weight))
            for layer in layers
            for name, weight in layer.named_parameters()
            if weight.requires_grad
        }
        self.dropouts = [layer for layer in layers if isinstance(layer, _DROPOUTS)]
        self.hidden_shapes: list[tuple[int, ...]] = []
        """Shapes of the masks, which replace any dropout layers, or else follow activations."""
        self._steps: list[Step] = []
        shape, sizes = tuple(input_shape), [math.prod(input_shape)]
        for layer in layers:
            shape = _output_shape(layer, shape)
            sizes.append(math.prod(shape))
            if not isinstance(layer, _DROPOUTS):
                self._steps.append(layer)
            if isinstance(layer, _DROPOUTS if self.dropouts else _ACTIVATIONS):
                self._steps.append(_Mask(len(self.hidden_shapes)))
                by_channels = isinstance(layer, nn.Dropout2d)
                self.hidden_shapes.append((shape[0], 1, 1) if by_channels else shape)
        dense = [step for step in self._steps if isinstance(step, nn.Linear)]
        if len(shape) != 1 or not dense:
            raise NotPlain
        self._head, self._largest = dense[-1], max(sizes)
        self._mixes_rows = any(map(_lacks_statistics, self._steps))
        self._plans: dict[tuple[int, bool], list[Step | list[_Pooled]]] = {}

    def run(
        self,
        tensors: Sequence[Tensor],
        x: Tensor,
        masks: Sequence[Tensor] = (),
        statistics: Statistics | None = None,
        features: bool = False,
    ) -> Tensor:
        """The outputs of each draw, [draws, n, outputs].

        Args:
            tensors: For each of the module's trainable parameters, the draws' values.
            statistics: For each BatchNorm, the draws' values. By default they are the batch's.
            features: Whether to append what the last layer reads to the outputs.
        """
        plan = self._plan(len(masks), folds=statistics is not None)

        def block(h: Tensor, masks: Tensors, tensors: Tensors, moments: Tensors) -> Tensor:
            pairs = None if statistics is None else zip(moments[::2], moments[1::2], strict=True)
            draws = _Draws({key: tensors[at] for key, at in self._places.items()}, masks, pairs)
            for step in plan:
                if isinstance(step, list):
                    h = apply_stages(h, [_stage(pooled, draws) for pooled in step])
                    continue
                if step is self._head:
                    read = h
                h = _apply(step, h, draws)
            if features:
                h = torch.cat([h, read.expand(len(h), -1, -1)], -1)
            count = max(len(tensor) for tensor in (h, tensors[0], *masks))
            return h if len(h) == count else h.expand(count, -1, -1)

        # The kernel of a stage does not store its activation before pooling.
        largest = self._largest // 4 if plan and isinstance(plan[0], list) else self._largest
        pairs = _CPU_VALUES // largest if x.is_cpu else _DEVICE_VALUES // self._largest
        moments = [moment for pair in statistics or () for moment in pair]
        whole_batch = statistics is None and self._mixes_rows
        return in_blocks(block, x, masks, [tensors, moments], pairs, whole_batch)

    def _plan(self, masks: int, folds: bool) -> list[Step | list[_Pooled]]:
        """The steps to take, with each run of stages as one list."""
        if (key := (masks, folds)) not in self._plans:
            steps = [s for s in self._steps if not isinstance(s, _Mask) or s.index < masks]
            plan: list[Step | list[_Pooled]] = []
            for step in _fused(steps, folds):
                if not isinstance(step, _Pooled):
                    plan.append(step)
                elif plan and isinstance(plan[-1], list):
                    plan[-1].append(step)
                else:
                    plan.append([step])
            self._plans[key] = plan
        return self._plans[key]

    def dropout_masks(self, draws: int, x: Tensor) -> list[Tensor]:
        """The masks that the dropout layers would sample in `draws` consecutive training passes."""
        ones = [x.new_ones(x.shape[1], *shape) for shape in self.hidden_shapes]
        drop = [
            (functional.dropout2d if isinstance(layer, nn.Dropout2d) else functional.dropout, layer)
            for layer in self.dropouts
        ]
        passes = (
            [function(one, layer.p) for (function, layer), one in zip(drop, ones, strict=True)]
            for _ in range(draws)
        )
        return [torch.stack(masks) for masks in zip(*passes, strict=True)]


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The layers in order, without those that do nothing."""
    hooks = (value for name, value in vars(module).items() if name.endswith("ward_hooks"))
    if any(hooks) or module._forward_pre_hooks or module._backward_pre_hooks:
        raise NotPlain
    if "forward" in vars(module) or type(module).train is not nn.Module.train:
        raise NotPlain
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for part in module:
            yield from _layers(part)
    elif type(module) in _ACTIVATIONS:
        yield (layer := copy.copy(module))
        vars(layer)["inplace"] = False
    elif not (type(module) is nn.Identity or (type(module) in _DROPOUTS and module.p == 0)):
        yield module


def _output_shape(layer: nn.Module, shape: tuple[int, ...]) -> tuple[int, ...]:
    kind, is_flat, is_image = type(layer), len(shape) == 1, len(shape) == 3
    if type(layer) is nn.Linear and is_flat:
        return (layer.out_features,)
    if type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
        return (math.prod(shape),)
    no_rows = torch.empty(0, *shape, device="cpu")
    if type(layer) is nn.Conv2d and is_image and layer.padding_mode == "zeros":
        weight = torch.empty(layer.weight.shape, device="cpu")
        return tuple(functional.conv2d(no_rows, weight, **_options(layer)).shape[1:])
    if kind in _POOLS and is_image and not getattr(layer, "return_indices", False):
        return tuple(layer(no_rows).shape[1:])
    keeps_shape = (
        kind in (*_ACTIVATIONS, nn.Dropout)
        or (kind in (nn.BatchNorm2d, nn.Dropout2d) and is_image)
        or (kind is nn.BatchNorm1d and is_flat)
        or (kind is nn.LogSoftmax and is_flat and layer.dim in (1, -1))
    )
    if not keeps_shape:
        raise NotPlain
    return shape


def _options(layer: nn.Conv2d) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")}


def _lacks_statistics(step: Step) -> bool:
    """Whether the step is a BatchNorm that is not frozen, and so has no running statistics."""
    return isinstance(step, Norm) and step.running_mean is None


def _fused(steps: list[Step], folds: bool) -> Iterator[Step | _Pooled]:
    """The steps, with each stage's layers as one. BatchNorm `folds` if it has statistics."""
    while steps:
        first: Step | _Pooled = steps[0]
        rest = steps[1:]
        if _starts_stage(first):
            norm = rest[0] if isinstance(rest[0], Norm) else None
            after = (
                rest[1:] if norm is not None and (folds or not _lacks_statistics(norm)) else rest
            )
            kinds = "".join(map(_letter, after[:3]))
            # A ReLU commutes with max pooling and with a mask, so their order does not matter.
            if found := next(filter(kinds.startswith, ("RMP", "MRP", "MPR", "RP", "PR")), None):
                masks = (step for step in after[: len(found)] if isinstance(step, _Mask))
                first, rest = _Pooled(first, norm, next(masks, None)), after[len(found) :]
        yield first
        steps = rest


def _starts_stage(step: object) -> TypeGuard[nn.Conv2d]:
    return (
        isinstance(step, nn.Conv2d)
        and (step.stride, step.dilation, step.groups) == ((1, 1), (1, 1), 1)
        and not isinstance(step.padding, str)
        and math.prod(step.weight.shape[1:]) <= _MAX_TAPS
    )


def _letter(step: Step) -> str:
    """P for 2x2 max pooling, R for a ReLU, and M for a mask."""
    if isinstance(step, nn.MaxPool2d):
        halves = all(size in (2, (2, 2)) for size in (step.kernel_size, step.stride))
        is_plain = (step.padding, step.dilation, step.ceil_mode) == (0, 1, False)
        return "P" if halves and is_plain else "-"
    return "R" if isinstance(step, nn.ReLU) else "M" if isinstance(step, _Mask) else "-"


def _stage(step: _Pooled, draws: _Draws) -> Stage:
    weight, bias = draws.weight_and_bias(step.convolution)
    if step.norm is not None:
        scale, shift = _affine(step.norm, draws)
        weight, bias = _with_equal_draws(
            weight * scale[..., None, None, None], bias * scale + shift
        )
    mask = None if step.mask is None else draws.masks[step.mask.index]
    return Stage(weight, bias, mask, tuple(map(int, step.convolution.padding)))


def _with_equal_draws(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    if len(weight) == len(bias):
        return weight, bias
    count = max(len(weight), len(bias))
    return weight.expand(count, *weight.shape[1:]), bias.expand(count, -1)


def _affine(norm: Norm, draws: _Draws) -> tuple[Tensor, Tensor]:
    """A BatchNorm with fixed statistics, as a scale and a shift [draws or 1, channels]."""
    if norm.running_mean is None or norm.running_var is None:
        assert draws.statistics
        mean, variance = next(draws.statistics)
    else:
        mean, variance = norm.running_mean[None], norm.running_var[None]
    scale = (variance + norm.eps).rsqrt()
    scale = scale if norm.weight is None else scale * draws.of(norm, "weight")
    return scale, -mean * scale if norm.bias is None else draws.of(norm, "bias") - mean * scale


def _apply(step: Step, h: Tensor, draws: _Draws) -> Tensor:
    match step:
        case _Mask(index):
            return h * draws.masks[index]
        case nn.Linear():
            return _dense(h, *draws.weight_and_bias(step))
        case nn.Conv2d():
            return convolve(h, *draws.weight_and_bias(step), **_options(step))
        case nn.Flatten():
            return h.flatten(2)
        case nn.LogSoftmax():
            return h.log_softmax(-1)
        case nn.BatchNorm1d() | nn.BatchNorm2d():
            if draws.statistics is None and _lacks_statistics(step):
                return _on_batch_statistics(step, h, draws)
            sides = [1] * (h.ndim - 3)
            scale, shift = (t.view(len(t), 1, -1, *sides) for t in _affine(step, draws))
            return torch.addcmul(shift, h, scale)
    assert isinstance(step, nn.Module)
    return by_channel(step.forward, h) if isinstance(step, _POOLS) else step.forward(h)


def _dense(h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`linear` with each draw's weights. Examples lie last in memory, which suits small layers."""
    if len(h) == 1:  # one tall product serves all draws
        tall = torch.addmm(bias.reshape(-1, 1), weight.flatten(0, 1), h.squeeze(0).T)
        return tall.view(*weight.shape[:2], h.shape[1]).mT
    return torch.baddbmm(bias[..., None], weight.expand(len(h), -1, -1), h.mT).mT


def _on_batch_statistics(norm: Norm, h: Tensor, draws: _Draws) -> Tensor:
    affine = [None if getattr(norm, n) is None else draws.of(norm, n) for n in ("weight", "bias")]
    count = max(len(tensor) for tensor in (h, *affine) if tensor is not None)
    weight, bias = (None if t is None else t.expand(count, -1).flatten() for t in affine)
    h = h.expand(count, *h.shape[1:]).transpose(0, 1).flatten(1, 2)
    h = functional.batch_norm(h, None, None, weight, bias, training=True, eps=norm.eps)
    return torch.unflatten(h, 1, (count, -1)).transpose(0, 1)
