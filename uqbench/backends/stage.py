"""LeNet's stage: a convolution, a mask, 2x2 max pooling and a ReLU, for many draws at once.

`definition` says in torch's operations what a stage is. A CPU kernel computes the same for plain
float32 passes and their first derivatives. Every other case, and every higher derivative, goes
through the definition.

Activations are [draws or 1, n, channels, height, width].
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.transforms import is_plain_cpu_float32


class Stage(NamedTuple):
    weight: Tensor
    """[draws or 1, outputs, inputs, height, width]"""
    bias: Tensor
    """[draws or 1, outputs], with as many draws as `weight`."""
    mask: Tensor | None = None
    """Non-negative factors on the convolution's result, [draws or 1, n or 1, ...]."""
    padding: tuple[int, ...] = (0, 0)


def convolve(h: Tensor, weight: Tensor, bias: Tensor | None, **options: Any) -> Tensor:
    """`conv2d` with each draw's weights, as one convolution with a group of channels for each."""
    bias = None if bias is None else bias.flatten()
    if len(weight) == 1:  # the draws share their weights, so they are just more images
        images = functional.conv2d(channels_last(h.flatten(0, 1)), weight[0], bias, **options)
        return torch.unflatten(images, 0, h.shape[:2])
    groups = options.pop("groups", 1)
    h = h.expand(len(weight), *h.shape[1:]) if groups > 1 else h
    images = channels_last(h.transpose(0, 1).flatten(1, 2))
    images = functional.conv2d(
        images, weight.flatten(0, 1), bias, groups=groups * len(h), **options
    )
    return torch.unflatten(images, 1, (len(weight), -1)).transpose(0, 1)


def channels_last(h: Tensor) -> Tensor:
    """Images in the layout that speeds up a CPU's convolutions. Unlike `to`, it allows `vmap`."""
    if not h.is_cpu:
        return h
    last = h.movedim(1, -1)
    return last.flatten().contiguous().view(last.shape).movedim(-1, 1)


def by_channel(pool: Callable[[Tensor], Tensor], h: Tensor) -> Tensor:
    """Apply a function of images that treats all channels alike, without copying `h`."""
    if len(h) > 1 and h.stride(0) < h.stride(1):  # the draws are groups of channels
        pooled = pool(h.transpose(0, 1).flatten(1, 2))
        return torch.unflatten(pooled, 1, (len(h), -1)).transpose(0, 1)
    pooled = pool(h.flatten(0, 1))
    return torch.unflatten(pooled, 0, h.shape[:2])


def definition(h: Tensor, stage: Stage) -> Tensor:
    if stage.mask is not None and len(h) == len(stage.weight) == 1:
        h = h.expand(len(stage.mask), *h.shape[1:])
    h = convolve(h, stage.weight, stage.bias, padding=stage.padding)
    h = h if stage.mask is None else h * stage.mask
    return by_channel(lambda images: functional.max_pool2d(images, 2), h).relu()


def apply_stages(h: Tensor, stages: Sequence[Stage]) -> Tensor:
    """`definition` for each of the stages in turn."""
    masks = [stage.mask for stage in stages if stage.mask is not None]
    tensors = [h, *masks, *(tensor for stage in stages for tensor in stage[:2])]
    if any(mask.requires_grad for mask in masks) or not is_plain_cpu_float32(*tensors):
        for stage in stages:
            h = definition(h, stage)
        return h
    rows, h = h.shape[1], _blocked(h)
    for weight, bias, mask, (down, across) in stages:
        h = functional.pad(h, (0, 0, across, across, down, down)) if down or across else h
        h = _KernelStage.apply(h, weight, bias, mask, rows)
    return _unblocked(h, rows)


def _blocked(h: Tensor) -> Tensor:
    """From [draws, n, ...] to [draws, blocks, ..., lanes], with zeros in the spare lanes."""
    from uqbench.backends.simd import LANES  # Numba is slow to import, and few runs need it

    h = h.movedim(1, -1)
    if spare := -h.shape[-1] % LANES:
        h = functional.pad(h, (0, spare))
    return torch.unflatten(h, -1, (-1, LANES)).movedim(-2, 1).contiguous()


def _unblocked(h: Tensor, rows: int) -> Tensor:
    h = h.movedim(1, -2).flatten(-2)
    return (h if h.shape[-1] == rows else h[..., :rows]).movedim(-1, 1)


class _KernelStage(torch.autograd.Function):
    """A stage without padding, on blocked activations that hold `rows` examples."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, mask: Tensor | None, rows: int
    ) -> Tensor:
        from uqbench.backends import stage_kernel as kernel

        _, blocks, inputs, height, width, lanes = h.shape
        outputs, _, filter_height, filter_width = weight.shape[1:]
        convolved = outputs, height - filter_height + 1, width - filter_width + 1
        pooled = outputs, convolved[1] // 2, convolved[2] // 2
        counts = {len(h), len(weight), 1 if mask is None else len(mask)}
        # The kernel checks no index.
        if weight.shape[2] != inputs or min(pooled) < 1 or counts - {1, max(counts)}:
            raise RuntimeError(
                f"weights of shape {list(weight.shape)} do not fit {len(h)} draws of inputs of "
                f"shape {[inputs, height, width]}"
            )
        factors, mask_lanes = _NOTHING, 0
        if mask is not None:
            whole = mask.expand(-1, 1 if mask.shape[1] == 1 else rows, *convolved)
            used = whole[..., : 2 * pooled[1], : 2 * pooled[2]]
            mask_lanes = 1 if mask.shape[1] == 1 else lanes
            factors = _array(used if mask_lanes == 1 else _blocked(used))
        result = h.new_empty(max(counts), blocks, *pooled, lanes)
        ctx.winners = _array(torch.empty_like(result)) if any(ctx.needs_input_grad) else _NOTHING
        ctx.sizes = kernel.Sizes(*pooled, width * lanes, mask_lanes)
        ctx.taps, ctx.factors, ctx.rows = _taps(h.shape[2:], weight.shape[3:]), factors, rows
        given = _array(h), _array(weight, 2), _array(bias.expand(weight.shape[:2]), 2), factors
        kernel.run(kernel.forward, ctx.sizes, ctx.taps, *given, _array(result), ctx.winners)
        ctx.save_for_backward(h, weight, bias, mask)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from uqbench.backends import stage_kernel as kernel

        if torch.is_grad_enabled() or not is_plain_cpu_float32(grad):
            return _backward_by_definition(ctx, grad)
        (h, weight, _, _), lanes = ctx.saved_tensors, grad.shape[-1]
        of_inputs, of_weights = ctx.needs_input_grad[0], any(ctx.needs_input_grad[1:3])
        draws, outputs, taps = len(weight) if of_weights else 0, weight.shape[1], len(ctx.taps)
        h_grad = h.new_zeros(len(h) if of_inputs else 0, *h.shape[1:])
        weight_grad = h.new_zeros(draws, outputs + outputs % 2, taps + -taps % 4, lanes)
        bias_grad = h.new_zeros(draws, outputs, lanes)
        kernel.run(
            kernel.backward,
            *(ctx.sizes, ctx.taps, np.arange(outputs) * 4 * lanes),
            *(_array(h), _array(weight, 2), ctx.factors, ctx.winners, _array(grad)),
            h.new_empty(4 * math.prod(grad.shape[2:])).numpy(),
            *(_array(h_grad), weight_grad.numpy(), bias_grad.numpy()),
        )
        if not of_weights:
            return h_grad, None, None, None, None
        weight_grad = weight_grad.sum(-1)[:, :outputs, :taps].reshape(weight.shape)
        return h_grad if of_inputs else None, weight_grad, bias_grad.sum(-1), None, None


def _backward_by_definition(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    *inputs, mask = ctx.saved_tensors
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, since one input may derive from another and must not get that one's gradient.
        h, weight, bias = inputs = [tensor.view_as(tensor) for tensor in inputs]
        result = _blocked(definition(_unblocked(h, ctx.rows), Stage(weight, bias, mask)))
    wanted = [
        tensor for tensor, needed in zip(inputs, ctx.needs_input_grad, strict=False) if needed
    ]
    found = iter(torch.autograd.grad(result, wanted, grad, create_graph=differentiable))
    return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)


_NOTHING = np.empty((0, 0, 0), np.float32)


def _array(tensor: Tensor, dimensions: int = 3) -> np.ndarray:
    """A dense array, with the tensor's later dimensions joined into one."""
    return tensor.detach().contiguous().flatten(dimensions - 1).numpy()


@lru_cache(maxsize=64)
def _taps(block_shape: tuple[int, ...], filter_shape: tuple[int, ...]) -> np.ndarray:
    """The offset of each of a filter's weights in one block of the input."""
    offsets = np.arange(math.prod(block_shape)).reshape(block_shape)
    return offsets[:, : filter_shape[0], : filter_shape[1], 0].flatten()
