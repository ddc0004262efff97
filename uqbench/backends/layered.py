"""The built-in LeNets and dense networks, which are plain stacks of layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from uqbench.backends.architectures import look_up, unknown_network
from uqbench.backends.factory import IncompatibleNetwork
from uqbench.backends.sequential import Stack
from uqbench.base.network import Head, Network
from uqbench.errors import InputError

MOST_WEIGHTS = 50_000_000


class LayeredNetwork(Network):
    """A built-in network that is a plain sequence of layers.

    The name is `lenet` (the paper's network, with 21,840 weights), `lenet-wide`, or `mlp-` followed
    by the hidden widths.
    """

    built_in = True
    layers: list[nn.Module]
    """The layers of `module()` in order, with their weights on the meta device."""

    def __init__(self, name: str, input_shape: Sequence[int], outputs: int) -> None:
        if not (found := look_up(name)):
            raise unknown_network(name)
        if found.form != "layers":
            raise InputError(f"{name} is not a plain stack of layers")
        self.name, self.input_shape, self.outputs = name, tuple(input_shape), outputs
        self._build = found.build
        try:
            with torch.device("meta"):  # its size is not yet known to be within the limit
                module = self.module()
        except ValueError as error:
            raise IncompatibleNetwork(str(error)) from None
        self._template, self.layers = module, list(module.children())
        self.shapes = [tuple(weight.shape) for weight in module.parameters()]
        if self.size > MOST_WEIGHTS:
            raise InputError(
                f"network {name[:60]} would have {self.size:,} weights, above the limit of "
                f"{MOST_WEIGHTS:,}"
            )
        self._stack = Stack(module, input_shape)
        self.hidden_shapes = self._stack.hidden_shapes

    def with_outputs(self, outputs: int) -> "LayeredNetwork":
        return LayeredNetwork(self.name, self.input_shape, outputs)

    def module(self) -> nn.Module:
        return self._build(self.input_shape, self.outputs)

    def initial_weights(self, draws: int) -> Tensor:
        """Uniform within 1/sqrt(fan-in), as in `nn.Linear` and `nn.Conv2d`."""
        return (2 * torch.rand(draws, self.size) - 1) * self.fan_in().rsqrt()

    @property
    def head(self) -> Head:
        return self._linear_head()

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        return self._stack.run(self.unflatten(weights), x, masks)

    def layer_by_layer(self, weights: Tensor, x: Tensor) -> Tensor:
        names = (name for name, _ in self._template.named_parameters())
        tensors = dict(zip(names, self.unflatten(weights), strict=True))
        outputs: Tensor = functional_call(self._template, tensors, (x,))
        return outputs

    def _paired_with_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        return self._stack.run(self.unflatten(weights), x, masks, features=True)
