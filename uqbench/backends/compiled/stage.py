"""The convolutional stages of the built-in LeNets, through `stage.c`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.compiled.library import LANES, call, library, ordinary
from uqbench.backends.flops import count_multiply_adds
from uqbench.backends.kernels import require_first_order, split

_PAIRS = 1024  # of a draw and an example in one call, so that activations stay in the cache


def serves(tensors: Sequence[Tensor], x: Tensor, masks: Sequence[Tensor]) -> bool:
    """Whether `convolve` can take these."""
    return (
        ordinary(*tensors, x, *masks)
        and all(bias.shape[1] % 10 == 0 for bias in tensors[1::2])
        and all(not mask.requires_grad and mask.shape[-1] in (1, x.shape[-1]) for mask in masks)
        and library("stage") is not None
    )


def convolve(tensors: Sequence[Tensor], x: Tensor, masks: Sequence[Tensor]) -> Tensor:
    """Each stage's weight and bias, applied to `x` [draws or 1, channels, height, width, n]."""
    n, draws = x.shape[-1], max(len(t) for t in (tensors[0], x, *masks))
    masks = [mask if mask.shape[-1] == 1 else _blocked(mask) for mask in masks]
    size = max(_PAIRS // n, 1)
    parts: list[Tensor] = []
    for h, *rest in split([_blocked(x), *tensors, *masks], size, 0, draws):
        for index in range(len(tensors) // 2):
            mask = rest[len(tensors) + index] if masks else None
            h = _Stage.apply(h, rest[2 * index], rest[2 * index + 1], mask, n)
        parts.append(h.movedim(1, -2))
    return torch.cat(parts).flatten(-2)[..., :n]


def _blocked(h: Tensor) -> Tensor:
    """From [draws, ..., n] to [draws, blocks, ..., lanes], with zeros in the spare lanes."""
    if spare := -h.shape[-1] % LANES:
        h = functional.pad(h, (0, spare))
    return torch.unflatten(h, -1, (-1, LANES)).movedim(-2, 1).contiguous()


class _Stage(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, mask: Tensor | None, n: int
    ) -> Tensor:
        _, blocks, inputs, height, width, _ = h.shape
        outputs, before_pooling = bias.shape[1], (height - 4, width - 4)
        counts = (len(h), len(weight), 1 if mask is None else len(mask))
        by_example = mask is not None and mask.ndim == h.ndim
        if weight.shape[2] != inputs or {*counts} - {1, max(counts)}:
            raise ValueError(f"weights {list(weight.shape)} do not fit inputs {list(h.shape)}")
        if mask is not None:
            lanes = ((blocks,), LANES) if by_example else ((), 1)
            mask = mask.expand(-1, *lanes[0], outputs, *before_pooling, lanes[1]).contiguous()
        weight, pooled = weight.contiguous(), [side // 2 for side in before_pooling]
        result = h.new_empty(max(counts), blocks, outputs, *pooled, LANES)
        winners = torch.empty_like(result, dtype=torch.int32) if any(ctx.needs_input_grad) else None
        ctx.sizes = (len(result), blocks, inputs, outputs, height, width, *pooled)
        ctx.sizes += (*counts, by_example)
        call("stage", "forward", ctx.sizes, h, weight, bias.contiguous(), mask, result, winners)
        ctx.multiply_adds = len(result) * n * weight[0].numel() * math.prod(before_pooling)
        count_multiply_adds(ctx.multiply_adds)
        ctx.save_for_backward(h, weight, mask, winners)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, mask, winners = ctx.saved_tensors
        gradients = _gradients(ctx.sizes, h, weight, mask, winners, grad, *ctx.needs_input_grad[:2])
        count_multiply_adds(ctx.multiply_adds * sum(ctx.needs_input_grad[:2]))
        return *gradients, None, None


def _gradients(
    sizes: Sequence[int],
    h: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    winners: Tensor,
    grad: Tensor,
    of_inputs: bool,
    of_weights: bool,
) -> list[Tensor | None]:
    """Those of a stage's inputs, weight and bias."""
    require_first_order(grad, weight)
    h_grad = torch.zeros_like(h) if of_inputs else None
    shapes = (weight.shape, weight.shape[:2])
    by_lane = [h.new_zeros(*shape, LANES) if of_weights else None for shape in shapes]
    given = h, weight, mask, winners, grad.contiguous(), h.new_empty(4 * grad[0, 0].numel())
    call("stage", "backward", sizes, *given, h_grad, *by_lane)
    return [h_grad, *(None if part is None else part.sum(-1) for part in by_lane)]


def sample(x: Tensor, weights: Tensor, biases: Tensor, factors: Tensor, noise: Tensor) -> Tensor:
    """As `Layer.sample`, for a convolution."""
    n = x.shape[-1]
    noise = functional.pad(noise, (0, spare)) if (spare := -n % LANES) else noise
    h, given = _blocked(x), (weights.contiguous(), biases.contiguous(), _blocked(factors.T[None]))
    result: Tensor = _NoisyStage.apply(h, h.square(), *given, noise.contiguous(), n)
    return result.movedim(1, -2).flatten(-2)[..., :n]


class _NoisyStage(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        squares: Tensor,
        weights: Tensor,
        biases: Tensor,
        factors: Tensor,
        noise: Tensor,
        n: int,
    ) -> Tensor:
        _, blocks, inputs, height, width, _ = h.shape
        outputs, pooled = biases.shape[1], [(side - 4) // 2 for side in (height, width)]
        if weights.shape[2] != inputs or noise.shape[1:4] != (outputs, height - 4, width - 4):
            raise ValueError(f"weights {list(weights.shape)} do not fit inputs {list(h.shape)}")
        result, slopes = (h.new_empty(count, blocks, outputs, *pooled, LANES) for count in (1, 2))
        winners = torch.empty_like(result, dtype=torch.int32)
        ctx.sizes = (1, blocks, inputs, outputs, height, width, *pooled, 1, 1, 1, 0)
        given = h, squares, weights, biases, factors, noise
        call("stage", "noisy_forward", ctx.sizes, *given, result, winners, slopes)
        ctx.multiply_adds = n * weights.numel() * (height - 4) * (width - 4)
        count_multiply_adds(ctx.multiply_adds)
        ctx.save_for_backward(h, squares, weights, factors, winners, slopes)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        h, squares, weights, factors, winners, slopes = ctx.saved_tensors
        sides = (h, weights[:1], factors[..., None, None, :]), (squares, weights[1:], slopes[1:])
        of_inputs, of_weights, of_biases = zip(
            *(
                _gradients(ctx.sizes, x, w, None, winners, grad * by, ctx.needs_input_grad[0], True)
                for x, w, by in sides
            ),
            strict=True,
        )
        count_multiply_adds(ctx.multiply_adds * (1 + ctx.needs_input_grad[0]))
        of_factors = (grad * slopes[:1]).sum((3, 4))
        return *of_inputs, torch.cat(of_weights), torch.cat(of_biases), of_factors, None, None
