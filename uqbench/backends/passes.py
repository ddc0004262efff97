"""One pass through a user's module, with uqbench in charge of BatchNorm, dropout and masks.

It intercepts torch's functions rather than hooking modules, so `F.relu(h)` counts as `nn.ReLU()`
does.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Statistics = list[tuple[Tensor, Tensor]]
"""The mean and variance at each BatchNorm, in the order of the calls."""
Sites = Literal["dropout", "activations"]
"""Where masks apply."""

_ACTIVATIONS = {
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu"),
    *("silu", "mish", "softplus", "tanh", "sigmoid", "hardswish", "hardtanh"),
}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d"}
_LAYERS = {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"}
_SIGNATURES = {n: inspect.signature(getattr(functional, n)) for n in (*_DROPOUTS, "batch_norm")}


class LayerCall(NamedTuple):
    kind: str
    input: Tensor
    weight: Tensor
    bias: Tensor | None = None

    def features(self) -> Tensor:
        """The layer's input as [n, width], averaged over any spatial or sequence positions."""
        h = self.input if self.kind == "linear" else self.input.movedim(1, -1)
        h = h.to(torch.promote_types(h.dtype, torch.float32))
        return h if h.ndim <= 2 else h.flatten(1, -2).mean(1)


class Pass(TorchFunctionMode):
    """One intercepted forward pass. After the block, its attributes record what the module did.

    Args:
        sites: Whether masks apply at dropout calls or after activations.
        masks: The masks to apply, by their index among the `places`.
        statistics: The statistics of each BatchNorm. If None, BatchNorm uses the batch's. If the
            list is empty, the pass fills it.
        head: The index of the layer call to keep as `last_layer`. The default is the last call.
    """

    def __init__(
        self,
        sites: Sites | None = None,
        masks: Mapping[int, Tensor] | None = None,
        statistics: Statistics | None = None,
        head: int | None = None,
    ) -> None:
        super().__init__()
        self._head, self.layer_calls = head, 0
        self._sites, self._masks, self._statistics = sites, masks or {}, statistics
        self.places: list[tuple[int, ...]] = []
        """The shape, rows included, of each tensor that a mask could apply to."""
        self.dropout_rates: list[float] = []
        self.normalisations = 0
        self.lookups: list[Tensor] = []
        self.last_layer: LayerCall | None = None
        self.layer_dtypes: set[torch.dtype] = set()

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _SIGNATURES and function is getattr(functional, name):
            call = _SIGNATURES[name].bind(*args, **kwargs)
            call.apply_defaults()
            if name == "batch_norm":
                return self._batch_norm(**call.arguments)
            if self._sites == "dropout" and 0 < call.arguments["p"] < 1:
                return self._dropout(function, call.arguments)
        elif name in _LAYERS:
            given = dict(zip(LayerCall._fields[1:], args, strict=False)) | dict(kwargs)
            if self._head in (None, self.layer_calls):
                bias = given.get("bias")
                self.last_layer = LayerCall(name, given["input"], given["weight"], bias)
            self.layer_calls += 1
        elif name in ("embedding", "embedding_bag"):
            self.lookups.append(args[0])
            if "sparse" in kwargs:  # the flat weight vector's gradient is dense
                kwargs = {**kwargs, "sparse": False}
        result = self._call(function, *args, **kwargs)
        if name in _LAYERS:
            self.layer_dtypes.add(result.dtype)
        if self._sites == "activations" and name.removesuffix("_") in _ACTIVATIONS:
            return self.masked(result)
        return result

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def features(self) -> Tensor:
        """The input features of the last layer."""
        assert self.last_layer is not None
        return self.last_layer.features()

    def masked(self, h: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """Note the place, and apply its mask if it has one."""
        mask = self._masks.get(len(self.places))
        self.places.append(tuple(shape or h.shape))
        return h if mask is None else h * mask.to(h.dtype).contiguous()

    def _dropout(self, function: Callable[..., Tensor], arguments: dict[str, Any]) -> Tensor:
        h = arguments["input"]
        self.dropout_rates.append(arguments["p"])
        by_channel = function is not functional.dropout and h.ndim > 2
        shape = (*h.shape[:2], *[1] * (h.ndim - 2)) if by_channel else None
        return self.masked(h if len(self.places) in self._masks else function(**arguments), shape)

    def _batch_norm(
        self,
        input: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        **_: Any,
    ) -> Tensor:
        mean, variance = running_mean, running_var  # only a frozen layer has kept its own
        if mean is None:
            self.normalisations += 1
        if mean is None and self._statistics is not None:
            if len(self._statistics) < self.normalisations:
                self._statistics.append(moments(input))
            dtype = input.dtype if weight is None else weight.dtype
            mean, variance = (m.to(dtype) for m in self._statistics[self.normalisations - 1])
        cudnn = torch.backends.cudnn.enabled
        arguments = (input, weight, bias, mean, variance, mean is None, 0.0, eps, cudnn)
        return torch.batch_norm(*arguments)


def moments(h: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each channel. Two passes are faster than `var_mean`."""
    h = h.to(torch.promote_types(h.dtype, torch.float32))
    others = [dim for dim in range(h.ndim) if dim != 1]
    mean = h.mean(others, keepdim=True)
    return mean.flatten(), (h - mean).square().mean(others)
