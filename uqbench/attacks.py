"""Adversarial attacks on a classifier's distribution over functions.

The attacks differentiate a margin rather than the cross-entropy. If draw s gives the label the
probability p_s, its margin is

    m_s = logsumexp(other logits) - label's logit = ln(1 - p_s) - ln p_s.

The margin's gradient has the same sign as the cross-entropy's gradient, but does not underflow when
p_s rounds to 1.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.recurrent import UnfusedRecurrence
from uqbench.base.network_predictor import NetworkPredictor
from uqbench.base.prediction import Classification, Prediction, Predictor
from uqbench.errors import InputError

__all__ = ["Directions", "directions", "fgsm", "pgd"]

_BLOCK_DRAWS, _BLOCK_EXAMPLES = 12, 32
_DEVICE_INPUTS = 2**20  # values in a block of examples on a device, which needs larger ones
_ROUNDING = 1e-5
_NO_GRADIENT = "the predictor is not differentiable in its input; does it detach x or use no_grad?"


@dataclass(frozen=True)
class Directions:
    """Two directions in which to perturb each input. Both have the shape of the inputs."""

    mixture: Tensor
    """The gradient of the predictive distribution's margin, ln(1 - p) - ln p with p = mean p_s."""
    mean_sign: Tensor
    """The mean over draws of the sign of each draw's gradient."""


def directions(sample: Callable[[int], Predictor], draws: int, x: Tensor, y: Tensor) -> Directions:
    """Compute the attack directions from the gradients with respect to the inputs.

    Args:
        sample: A function from a number of draws to a predictor, such as `FittedMethod.sample`.
        y: The class labels of the inputs, [n].
    """
    return Directions(*_in_blocks(sample, draws, x, y, signs=True))


def fgsm(x: Tensor, towards: Directions, epsilon: float, attack: str) -> Tensor:
    """Perturb the inputs by one step of the fast gradient sign method (FGSM).

    Args:
        towards: The result of `directions` for these inputs.
        epsilon: The maximum change to any pixel.
        attack: "mixture" follows the sign of `Directions.mixture`, and clips the result to 0..1.
            "mean-sign" follows `Directions.mean_sign`, and does not clip.
    """
    if attack == "mixture":
        _require_pixels(x)
        return (x + epsilon * towards.mixture.sign()).clamp(0, 1)
    if attack == "mean-sign":
        return x + epsilon * towards.mean_sign
    raise ValueError(f"attack must be 'mixture' or 'mean-sign', not {attack!r}")


def pgd(
    sample: Callable[[int], Predictor],
    draws: int,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    steps: int = 20,
    random_start: bool = True,
) -> Tensor:
    """Perturb the inputs by projected gradient descent (PGD; Madry et al., 2018).

    The result stays within `epsilon` of `x` in every pixel, and within 0..1. Each step has the size
    2.5 epsilon / steps, and follows the sign of the mixture's gradient over `draws` new draws.

    Args:
        sample: A function from a number of draws to a predictor, such as `FittedMethod.sample`.
        y: The class labels of the inputs, [n].
        epsilon: The maximum change to any pixel.
        steps: The number of steps.
        random_start: Whether to start at a random point within `epsilon`.
    """
    _require_pixels(x)
    low, high = (x - epsilon).clamp(min=0), (x + epsilon).clamp(max=1)
    if random_start:
        x = (x + epsilon * (2 * torch.rand_like(x) - 1)).clamp(low, high)
    for _ in range(steps):
        gradient = _mixture_gradient(sample, draws, x, y)
        x = (x + 2.5 * epsilon / steps * gradient.sign()).clamp(low, high)
    return x


def _mixture_gradient(
    sample: Callable[[int], Predictor], draws: int, x: Tensor, y: Tensor
) -> Tensor:
    """Compute only `Directions.mixture`, which needs no per-draw gradients."""
    return _in_blocks(sample, draws, x, y, signs=False)[0]


def _in_blocks(
    sample: Callable[[int], Predictor], draws: int, x: Tensor, y: Tensor, signs: bool
) -> list[Tensor]:
    parts, results = list(_parts(sample, draws, x[:1])), [torch.empty_like(x) for _ in range(2)]
    size = max(_BLOCK_EXAMPLES, 0 if x.is_cpu else min(_DEVICE_INPUTS // x[0].numel(), 1024))
    with torch.enable_grad(), UnfusedRecurrence() if x.is_cuda else nullcontext():
        for inputs, labels, mixture, mean_sign in zip(
            *(tensor.split(size) for tensor in (x, y, *results)), strict=True
        ):
            mixture[:], mean_sign[:] = _accumulate(parts, inputs.detach(), labels, signs)
    return results


def _require_pixels(x: Tensor) -> None:
    if x.min() < -_ROUNDING or x.max() > 1 + _ROUNDING:
        raise InputError(
            f"this attack needs inputs in 0..1, and these run from {float(x.min()):.3g} to "
            f"{float(x.max()):.3g}"
        )


def _parts(sample: Callable[[int], Predictor], draws: int, probe: Tensor) -> Iterator[Predictor]:
    """The draws, in groups small enough to differentiate one by one."""
    first = sample(1)
    if isinstance(first, NetworkPredictor):
        whole = sample(draws)
        assert isinstance(whole, NetworkPredictor)
        yield from whole._split(_BLOCK_DRAWS)
        return
    yield first
    if first(probe).draws == 1:  # otherwise a finite ensemble has returned all its members
        yield from (sample(1) for _ in range(draws - 1))


def _accumulate(parts: list[Predictor], x: Tensor, y: Tensor, signs: bool) -> tuple[Tensor, Tensor]:
    """Since dp_s = -p_s (1 - p_s) dm_s, the mixture's gradient is a weighted sum of the draws'."""
    total, sum_of_signs, seen = torch.zeros_like(x), torch.zeros_like(x), []
    peak = x.new_full([len(x)], -math.inf)  # weights are kept relative to the largest so far
    per_example = (..., *[None] * (x.ndim - 1))
    for part in parts:
        if signs:
            margins, gradients = _margin_gradients(part, x, y)
        else:
            inputs = x.detach().requires_grad_()
            margins = _margins(part(inputs), y)
        seen.append(margins.detach())
        log_weights = functional.logsigmoid(seen[-1]) + functional.logsigmoid(-seen[-1])
        previous, peak = peak, torch.maximum(peak, log_weights.amax(0))
        weights = (log_weights - peak).exp()
        total *= (previous - peak).exp()[per_example]
        if signs:
            total += (weights[per_example] * gradients).sum(0)
            sum_of_signs += gradients.sign().sum(0)
        else:
            total += _gradient(weights * margins, inputs)
    margins = torch.cat(seen)
    wrong, right = (functional.logsigmoid(m).logsumexp(0) for m in (margins, -margins))
    scale = (peak - wrong - right + math.log(len(margins))).exp()
    if not total.isfinite().all():
        raise FloatingPointError("the input gradient holds NaN or infinity")
    return total * scale.clamp(min=1e-20)[per_example], sum_of_signs / len(margins)


def _margin_gradients(part: Predictor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Margins [draws, n] and their input gradients [draws, n, ...]."""
    if isinstance(part, NetworkPredictor):  # a copy of the input for each draw: one backward pass
        copies = x.detach().expand(part.draws, *x.shape).requires_grad_()
        margins = _margins(part.head(part.network.paired(part.weights, copies, part.masks)), y)
        return margins.detach(), _gradient(margins, copies).contiguous()
    inputs = x.detach().requires_grad_()
    margins = _margins(part(inputs), y)
    return margins.detach(), torch.stack([_gradient(m, inputs, again=True) for m in margins])


def _margins(prediction: Prediction, y: Tensor) -> Tensor:
    if not isinstance(prediction, Classification):
        raise TypeError("attacks need a classifier")
    logits = prediction.logits
    label = functional.one_hot(y, logits.shape[-1]).bool()
    return logits.masked_fill(label, -math.inf).logsumexp(-1) - (logits * label).sum(-1)


def _gradient(values: Tensor, x: Tensor, again: bool = False) -> Tensor:
    if not values.requires_grad:
        raise RuntimeError(_NO_GRADIENT)
    (gradient,) = torch.autograd.grad(values.sum(), x, retain_graph=again, allow_unused=True)
    if gradient is None:
        raise RuntimeError(_NO_GRADIENT)
    return gradient
