"""Finds the last layer that a module's outputs come from, by watching it run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from uqbench.backends.factory import seeded
from uqbench.backends.passes import LayerCall, Pass
from uqbench.backends.wrapped import Wrapped
from uqbench.base.network import Head


def find_head(
    wrapped: Wrapped, by_name: Callable[[Tensor], dict[str, Tensor]], weights: Tensor, x: Tensor
) -> Head | None:
    """Find the last layer. `by_name` splits a flat vector into the module's named tensors."""
    if wrapped.conventions.skips_unused_heads:
        for training in (False, True):
            wrapped.head_calls[training] = _last_used_call(wrapped, by_name(weights), x, training)
    tensors, call = wrapped.cast(by_name(weights)), wrapped.head_calls.get(False)
    outputs = wrapped.as_rows(wrapped.run(tensors, x, seen := Pass(head=call)))
    if not (layer := seen.last_layer) or layer.features().shape[:-1] != (len(x),):
        return None
    parts = torch.arange(len(weights)).split([tensor.numel() for tensor in tensors.values()])
    places = {id(t): part.view(t.shape) for t, part in zip(tensors.values(), parts, strict=True)}
    positions = _positions(layer, places)
    if wrapped.one_logit and len(positions) == 1:
        positions = functional.pad(positions, (0, 0, 1, 0), value=-1)
    width = layer.features().shape[1]
    if positions.shape != (outputs.shape[1], width + 1):
        return Head(width, positions, linear=False)

    # Take the features without the head's weights, in case an earlier layer shares them.
    without = by_name(weights.index_fill(0, positions[positions >= 0], 0))
    wrapped.run(without, x, headless := Pass(head=call))
    assert headless.last_layer is not None
    features = functional.pad(headless.last_layer.features().float(), (0, 1), value=1)
    direct = features @ Head(width, positions, linear=True).of(weights[None])[0].T
    # A log-softmax at the end changes no probability.
    error = min((result - outputs).abs().max() for result in (direct, direct.log_softmax(1)))
    return Head(
        width, positions, linear=bool(error <= max(1e-3, 4 * wrapped.eps) * outputs.abs().max())
    )


class _Tapped(Pass):
    """A pass that records each layer's autograd node, to show whether its result is used."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[object] = []

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if len(self.nodes) < self.layer_calls:
            self.nodes.append(result.grad_fn)
        return result


@torch.enable_grad()
def _last_used_call(
    wrapped: Wrapped, tensors: dict[str, Tensor], x: Tensor, training: bool
) -> int | None:
    with seeded(0):
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}
        own = {name: leaf.clone() for name, leaf in leaves.items()}
        outputs = wrapped.run(own, x, seen := _Tapped(), training)
    nodes, waiting = set(), [outputs.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [following for following, _ in node.next_functions]
    return max((call for call, node in enumerate(seen.nodes) if node in nodes), default=None)


def _positions(layer: LayerCall, places: dict[int, Tensor]) -> Tensor:
    """The layer's indices in the flat vector. `places` has each trained tensor's, by `id`."""
    matrix = places.get(id(layer.weight), torch.full(layer.weight.shape, -1))
    matrix = (matrix.transpose(0, 1) if "transpose" in layer.kind else matrix).flatten(1)
    bias = places.get(id(layer.bias), torch.full([len(matrix)], -1))
    return torch.cat([matrix, bias[:, None]], 1)
