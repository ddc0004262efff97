"""The Gauss-Newton matrix H = Σ J' A J, in full, as its diagonal, or Kronecker-factored.

For each row, J is the Jacobian of the outputs in the covered weights, and A is the Hessian of the
NLL in the outputs. Every function here returns float64 tensors on the CPU.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from uqbench import Likelihood, Network, Rows, blocks

MOST_WEIGHTS = 6000
"""The longest side of a matrix that is held in full."""
_EXACT_OUTPUTS, _PROJECTIONS = 16, 4
_GRADIENT_VALUES = 2**23  # held at once


class Factors(NamedTuple):
    """The curvature of one weight matrix, as outputs ⊗ inputs. A vector stands for a diagonal."""

    outputs: Tensor
    inputs: Tensor


def output_hessian_root(likelihood: Likelihood, outputs: Tensor) -> Tensor:
    """Directions v, [directions, n, outputs], whose sum of v v' is A for each row.

    Each direction costs a backward pass. With many outputs there are therefore only a few random
    directions, and the sum equals A in expectation.
    """
    rows, count = outputs.shape
    mix = torch.eye(count)[:, None].expand(-1, rows, -1)
    if count > _EXACT_OUTPUTS:
        mix = torch.randn(_PROJECTIONS, rows, count).sign() / _PROJECTIONS**0.5
    if likelihood.kind == "regression":
        return mix / likelihood.log_noise.detach().exp()
    p = outputs.detach().softmax(1)
    weighted = mix * p.sqrt()
    return weighted - weighted.sum(-1, keepdim=True) * p


def _gram(rows: Tensor, diagonal: bool = False) -> Tensor:
    rows = rows.flatten(0, -2)
    is_diagonal = diagonal or rows.shape[1] > MOST_WEIGHTS
    return (rows.square().sum(0) if is_diagonal else rows.T @ rows).cpu().double()


@dataclass(frozen=True)
class OfLinearHead:
    """The exact curvature of a linear last layer. Each output's bias follows its weights."""

    likelihood: Likelihood
    head: Tensor
    """[outputs, width + 1]"""
    features: Callable[[Tensor], Tensor]
    """From inputs to [n, width + 1], with a 1 for the bias."""
    rows: Rows

    def dense(self, diagonal: bool) -> Tensor:
        return sum((self._dense(h, diagonal) for h in self._blocks()), _zero())

    def kronecker(self) -> tuple[Tensor, Tensor]:
        """The sum of A over the rows, and the mean of h h' without the bias."""
        outputs = inputs = _zero()
        for h in self._blocks():
            inputs = inputs + _gram(h[:, :-1]) / len(self.rows)
            if self.likelihood.kind == "regression":
                outputs = outputs + len(h) * self._noise_precision().diag()
            else:
                p = (h @ self.head.T).softmax(1)
                outputs = outputs + p.sum(0).diag() - p.T @ p
        return outputs, inputs

    def _blocks(self) -> Iterator[Tensor]:
        return (self.features(block.x).cpu().double() for block in blocks(self.rows, 512))

    def _dense(self, h: Tensor, diagonal: bool) -> Tensor:
        if self.likelihood.kind == "regression":
            precision = self._noise_precision()
            return torch.kron(precision if diagonal else precision.diag(), _gram(h, diagonal))
        p = (h @ self.head.T).softmax(1)  # A = diag(p) - p p'
        if diagonal:
            return ((p * (1 - p)).T @ h.square()).flatten()
        weighted = p[..., None] * h[:, None]
        of_diagonal: Tensor = torch.block_diag(*(weighted.permute(1, 2, 0) @ h))
        return of_diagonal - _gram(weighted.flatten(1))

    def _noise_precision(self) -> Tensor:
        return (-2 * self.likelihood.log_noise.detach().cpu().double()).exp()


@dataclass(frozen=True)
class OfAnyWeights:
    """The curvature of any weights, from backward passes through the network."""

    likelihood: Likelihood
    network: Network
    mode: Tensor
    """[K]"""
    rows: Rows
    weight: float
    """The number of training rows that each of `rows` represents."""

    @torch.enable_grad()
    def dense(self, positions: Tensor, diagonal: bool) -> Tensor:
        """The curvature, from one copy of the weights per row, so one pass gives all gradients."""
        total, size = _zero(), min(max(_GRADIENT_VALUES // len(self.mode), 1), 256)
        for block in blocks(self.rows, size):
            copies = self.mode.expand(len(block), -1).requires_grad_()
            outputs = self.network.paired(copies, block.x[:, None])[:, 0]
            for direction in output_hessian_root(self.likelihood, outputs):
                (gradients,) = torch.autograd.grad(outputs, copies, direction, retain_graph=True)
                total = total + _gram(gradients[:, positions], diagonal)
        return self.weight * total

    @torch.enable_grad()
    def kronecker(self, starts: Sequence[int]) -> dict[int, Factors]:
        """K-FAC (Martens and Grosse, 2015) for the tensors that start at these places in `mode`.

        The result lacks any tensor that belongs to no linear or 2-D convolutional layer. The
        positions in an image or a sequence count as further rows.
        """
        sums: dict[int, Factors] = {}
        counts: dict[int, int] = {}
        for block in blocks(self.rows, 32):
            with _LayerRecorder(weights := self.mode.clone().requires_grad_(), starts) as seen:
                outputs = self.network.layer_by_layer(weights, block.x)
            results = [call.result for call in seen.calls]
            directions = output_hessian_root(self.likelihood, outputs) if results else ()
            gradients = [
                torch.autograd.grad(outputs, results, v, retain_graph=True, materialize_grads=True)
                for v in directions
            ]
            for call, *by_direction in zip(seen.calls, *gradients, strict=True):
                gram = self.weight * _gram(torch.stack(by_direction).movedim(call.channel_axis, -1))
                for start, inputs in call.inputs.items():
                    before = sums.get(start, Factors(_zero(), _zero()))
                    sums[start] = Factors(before.outputs + gram, before.inputs + _gram(inputs))
                    counts[start] = counts.get(start, 0) + inputs[..., 0].numel()
        return {k: Factors(v.outputs, v.inputs / counts[k]) for k, v in sums.items()}


def _zero() -> Tensor:
    return torch.zeros((), dtype=torch.float64, device="cpu")


class _Call(NamedTuple):
    inputs: dict[int, Tensor]
    """What the weight and the bias multiply, [..., fan-in], by the place where each starts."""
    result: Tensor
    channel_axis: int


class _LayerRecorder(TorchFunctionMode):
    """Records each call of a layer whose weight or bias is a view of `weights`."""

    def __init__(self, weights: Tensor, starts: Sequence[int]) -> None:
        super().__init__()
        self._weights, self._starts, self.calls = weights, set(starts), list[_Call]()

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function not in (functional.linear, functional.conv2d):
            return result
        names = "input", "weight", "bias", "stride", "padding", "dilation", "groups"
        given = dict(zip(names, args, strict=False)) | dict(kwargs or {})
        is_linear, inputs = function is functional.linear, {}
        weight, bias = given["weight"], given.get("bias")
        if self._is_covered(weight, result) and (is_linear or given.get("groups", 1) == 1):
            x = given["input"].detach()
            inputs[weight.storage_offset()] = x if is_linear else _patches(x, given)
        if bias is not None and self._is_covered(bias, result):
            inputs[bias.storage_offset()] = self._weights.new_ones(1, 1)
        if not inputs:
            return result
        self.calls.append(_Call(inputs, result, -1 if is_linear else -3))
        return result.clone()  # which the next layer may change in place

    def _is_covered(self, tensor: Tensor, result: Tensor) -> bool:
        """Whether it is one whole tensor of the flat vector, and not a slice or a transpose."""
        return (
            tensor._base is self._weights
            and tensor.storage_offset() in self._starts
            and tensor.is_contiguous()
            and result.requires_grad
        )


def _patches(x: Tensor, given: Mapping[str, Any]) -> Tensor:
    """What a convolution's filter sees at each position, [n, height, width, fan-in]."""
    channels, *size = given["weight"].shape[1:]
    taps = size[0] * size[1]
    identity = torch.eye(taps).to(x).view(taps, 1, *size).repeat(channels, 1, 1, 1)
    options = {name: given[name] for name in ("stride", "padding", "dilation") if name in given}
    return functional.conv2d(x, identity, groups=channels, **options).movedim(1, -1)
