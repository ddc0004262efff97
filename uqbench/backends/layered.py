"""The built-in main networks: convolutions with pooling, then dense layers, all with ReLU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench.backends.architectures import architecture
from uqbench.backends.compiled import stage
from uqbench.backends.kernels import convolve, max_pool, split, strips
from uqbench.base.network import Head, Network
from uqbench.errors import InputError

MOST_WEIGHTS = 50_000_000
_KERNEL = 5
# Convolutions run on blocks of this many draws and examples, so that they stay in the cache.
_BLOCK_DRAWS, _BLOCK_EXAMPLES = 4, 32


@dataclass(frozen=True)
class Layer:
    """One layer. Its activations have examples last: [draws or 1, *shape, n]."""

    weight_shape: tuple[int, ...]
    """(outputs, inputs), or (channels out, channels in, kernel, kernel)."""
    output_shape: tuple[int, ...]
    """Before pooling."""
    last: bool = False
    """Whether it is the output layer, which has no activation."""

    @property
    def convolutional(self) -> bool:
        """Whether it is a convolution rather than a dense layer."""
        return len(self.weight_shape) == 4

    def columns(self, h: Tensor) -> Tensor:
        """The layer's input, arranged for `multiply`."""
        return strips(h, _KERNEL) if self.convolutional else h.flatten(1, -2)

    def multiply(self, weight: Tensor, columns: Tensor) -> Tensor:
        """Apply the weights, without a bias.

        Args:
            weight: The layer's weights, [draws or 1, *weight_shape].
            columns: What `columns` returned.
        """
        if self.convolutional:
            return convolve(weight.view(-1, *self.weight_shape), columns)
        if len(columns) == 1:  # the draws share their input: one tall product serves them all
            return (weight.flatten(0, 1) @ columns.squeeze(0)).view(*weight.shape[:2], -1)
        return torch.bmm(weight.expand(len(columns), -1, -1), columns)

    def sample(self, h: Tensor, weights: Tensor, biases: Tensor, factors: Tensor) -> Tensor:
        """Activations under Gaussian weights of each example's own, by local reparameterisation.

        Args:
            h: The layer's inputs, [1, ..., n].
            weights: Their means and their variances, [2, *weight_shape]. So too `biases`.
            factors: On the means, [n, D]: a convolution's channels, or a dense layer's inputs.
        """
        noise = torch.randn(1, *self.output_shape, h.shape[-1])
        if self.convolutional and not self.last and stage.serves([weights, biases], h, []):
            return stage.sample(h, weights, biases, factors, noise)
        bias, bias_variance = biases.view(2, -1, *[1] * len(self.output_shape))
        if self.convolutional:
            mean = self.multiply(weights[:1], self.columns(h)) + bias
            mean = mean * factors.T.contiguous()[:, None, None]
        else:
            mean = self.multiply(weights[:1], self.columns(h) * factors.T) + bias
        variance = self.multiply(weights[1:], self.columns(h.square())) + bias_variance
        return self.activate(torch.addcmul(mean, variance.sqrt(), noise))

    def activate(self, h: Tensor) -> Tensor:
        """Pool and rectify; pooling first gives the same result on a quarter of the numbers.

        Args:
            h: The layer's outputs, with their bias.
        """
        if self.last:
            return h
        return (max_pool(h) if self.convolutional else h).relu()


class LayeredNetwork(Network):
    """`lenet` (the paper's 21,840 weights), `lenet-wide`, or `mlp-` and hidden widths."""

    built_in = True

    def __init__(self, name: str, input_shape: Sequence[int], outputs: int) -> None:
        self.name, self.input_shape, self.outputs = name, tuple(input_shape), outputs
        channels, widths = architecture(name)
        self.layers: list[Layer] = []
        shape = self.input_shape
        for count in channels:
            if len(shape) != 3 or min(shape[1:]) <= _KERNEL:
                raise InputError(
                    f"network {name} needs images [channels, height, width] of at least 16x16, "
                    f"not inputs of shape {list(input_shape)}"
                )
            height, width = (side - _KERNEL + 1 for side in shape[1:])
            self.layers.append(Layer((count, shape[0], _KERNEL, _KERNEL), (count, height, width)))
            shape = (count, height // 2, width // 2)
        for units in widths:
            self.layers.append(Layer((units, math.prod(shape)), (units,)))
            shape = (units,)
        self.layers.append(Layer((outputs, math.prod(shape)), (outputs,), last=True))
        self.shapes = [s for ly in self.layers for s in (ly.weight_shape, ly.weight_shape[:1])]
        self.hidden_shapes = [layer.output_shape for layer in self.layers[:-1]]
        self._convolutions = len(channels)
        if self.size > MOST_WEIGHTS:
            raise InputError(
                f"network {name[:60]} would have {self.size:,} weights, above the limit of "
                f"{MOST_WEIGHTS:,}"
            )

    def with_outputs(self, outputs: int) -> "LayeredNetwork":
        return LayeredNetwork(self.name, self.input_shape, outputs)

    def module(self) -> nn.Module:
        parts: list[nn.Module] = []
        for place, layer in enumerate(self.layers):
            outputs, inputs, *_ = layer.weight_shape
            if layer.convolutional:
                parts += [nn.Conv2d(inputs, outputs, _KERNEL), nn.ReLU(), nn.MaxPool2d(2)]
                continue
            if place == self._convolutions and len(self.input_shape) > 1:
                parts.append(nn.Flatten())
            parts += [nn.Linear(inputs, outputs), nn.ReLU()]
        return nn.Sequential(*parts[:-1])

    def initial_weights(self, draws: int) -> Tensor:
        """Uniform within 1/sqrt(fan-in), as in `nn.Linear` and `nn.Conv2d`."""
        return (2 * torch.rand(draws, self.size) - 1) * self.fan_in().rsqrt()

    @property
    def head(self) -> Head:
        *_, weight, bias = self.unflatten(torch.arange(self.size, device="cpu"))
        return Head(weight.shape[1], torch.cat([weight, bias[:, None]], 1), linear=True)

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        return self._first_layers(len(self.layers), weights, x, masks).mT

    def _paired_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        h = self._first_layers(len(self.layers) - 1, weights, x, masks).flatten(1, -2).mT
        return h.expand(max(len(h), len(weights)), -1, -1)

    def _first_layers(
        self, count: int, weights: Tensor, x: Tensor, masks: Sequence[Tensor]
    ) -> Tensor:
        tensors = self.unflatten(weights)
        masks = [mask.movedim(1, -1) for mask in masks]
        h = x.movedim(1, -1)
        if self._convolutions:
            h = self._convolve(tensors[: 2 * self._convolutions], h, masks[: self._convolutions])
        for index in range(self._convolutions, count):
            layer = self.layers[index]
            h = layer.multiply(tensors[2 * index], layer.columns(h))
            h = layer.activate(h + tensors[2 * index + 1][..., None])
            h = h * masks[index] if index < len(masks) else h
        return h

    def _convolve(self, tensors: list[Tensor], x: Tensor, masks: list[Tensor]) -> Tensor:
        """The convolutional layers. Without compiled kernels, a CPU works block by block."""
        if not x.is_cpu:
            return _grouped(tensors, x, masks)
        if stage.serves(tensors, x, masks):
            return stage.convolve(tensors, x, masks)
        draws, first = max(len(t) for t in (tensors[0], x, *masks)), self.layers[0]
        examples = _BLOCK_EXAMPLES * max(_BLOCK_DRAWS // draws, 1)
        tensor_blocks = split([t.contiguous() for t in tensors], _BLOCK_DRAWS, 0, draws)
        results = []
        for inputs, *example_masks in split([x, *masks], examples, -1, x.shape[-1]):
            # Whatever no draw changes is computed once: the strips, and with dropout the product.
            inputs = inputs.contiguous()
            columns = first.columns(inputs) if len(x) == 1 else None
            product = None
            if columns is not None and len(tensors[0]) == 1:
                product = first.multiply(tensors[0], columns)
            blocks = []
            draw_blocks = split([inputs, *example_masks], _BLOCK_DRAWS, 0, draws)
            for block, (h, *block_masks) in zip(tensor_blocks, draw_blocks, strict=True):
                if product is not None:
                    h = product
                else:
                    h = first.multiply(block[0], first.columns(h) if columns is None else columns)
                blocks.append(self._finish_block(h, block, block_masks))
            results.append(torch.cat(blocks))
        return torch.cat(results, -1)

    def _finish_block(self, h: Tensor, tensors: Sequence[Tensor], masks: list[Tensor]) -> Tensor:
        """From the first layer's product to the last convolution's activation."""
        for index, layer in enumerate(self.layers[: self._convolutions]):
            if index > 0:
                h = layer.multiply(tensors[2 * index], layer.columns(h))
            bias = tensors[2 * index + 1][..., None, None, None]
            # Without a mask the bias commutes with pooling, and is cheaper to add after it.
            h = layer.activate((h + bias) * masks[index]) if masks else (max_pool(h) + bias).relu()
        return h


def _grouped(tensors: list[Tensor], x: Tensor, masks: list[Tensor]) -> Tensor:
    """For a device: one convolution for each layer, with a group of channels for each draw."""
    draws, h = max(len(t) for t in (tensors[0], x, *masks)), x.movedim(-1, 0)
    for index, (weight, bias) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        if len(weight) == 1:  # the draws share it, so they are just more images
            h = functional.conv2d(h.flatten(0, 1), weight[0], bias[0]).unflatten(0, h.shape[:2])
        else:
            h = functional.conv2d(
                h.flatten(1, 2), weight.flatten(0, 1), bias.flatten(), groups=h.shape[1]
            ).unflatten(1, (draws, -1))
        h = h * masks[index].movedim(-1, 0) if masks else h
        h = functional.max_pool2d(h.flatten(1, 2), 2).relu().unflatten(1, h.shape[1:3])
    return h.movedim(0, -1)
