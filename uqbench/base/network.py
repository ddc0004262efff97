"""The description of a main network that every method shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uqbench.base.task import Task
from uqbench.errors import Unsupported


@dataclass(frozen=True)
class Head:
    """A network's last linear or convolutional layer."""

    width: int
    """The number of features that it reads."""
    positions: Tensor
    """Where its weights lie in the flat vector: a row for each unit, with the bias last.

    An entry is -1 where there is no weight to train, as for a missing bias.
    """
    linear: bool
    """Whether the network's outputs are just this layer applied to the features."""

    def of(self, weights: Tensor) -> Tensor:
        """Its part of `weights` [draws, K], in the shape of `positions` and 0 at each -1."""
        positions = self.positions.to(weights.device)
        return weights[:, positions] * (positions >= 0)


class Network(ABC):
    """An architecture without weights: a function of a flat weight vector and an input.

    Throughout, `weights` are [draws, K] and inputs `x` are [n, ...].
    """

    name: str
    input_shape: tuple[int, ...]
    outputs: int
    shapes: list[tuple[int, ...]]
    """The shape of each weight or bias tensor, in the order of the flat vector."""
    hidden_shapes: list[tuple[int, ...]]
    """The shape of each hidden activation of one example, where a mask can apply."""
    resizable: bool = True
    """Whether `with_outputs` works."""
    dropout_rates: Sequence[float] = ()
    """Rates of the network's own dropout layers, which are then the places of `hidden_shapes`."""
    has_batch_norm: bool = False
    """Whether it has BatchNorm layers whose statistics follow the weights."""
    takes_indices: bool = False
    """Whether it looks its inputs up, as an embedding does. They then have no gradient."""
    is_trained: bool = False
    """Whether it is a checkpoint: its initial weights are trained, and it stays in eval mode."""
    has_encoder: bool = False
    """Whether a frozen backbone turns the data into its inputs."""
    built_in: bool = False
    """Whether all its code is uqbench's own."""
    factory: Callable[..., nn.Module] | None = None
    """The function that builds its module, if it is one."""
    version: int | None = None
    """Model-format version whose rules apply."""

    @property
    def size(self) -> int:
        """K, the length of the flat weight vector."""
        return sum(map(math.prod, self.shapes))

    def fan_in(self) -> Tensor:
        """For each of the K weights, the number of inputs to a unit of its layer."""
        parts, fan_in = [], 1
        for shape in self.shapes:
            fan_in = math.prod(shape[1:]) if len(shape) > 1 else fan_in  # a bias follows its weight
            parts.append(torch.full([math.prod(shape)], float(fan_in)))
        return torch.cat(parts)

    def unflatten(self, weights: Tensor) -> list[Tensor]:
        """Views of flat weights as the network's tensors, [..., *shape] each."""
        parts = weights.split([math.prod(shape) for shape in self.shapes], -1)
        return [
            part.view((*part.shape[:-1], *shape))
            for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def __call__(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        """The outputs of each draw on the same inputs, [draws, n, outputs].

        Args:
            masks: For each of `hidden_shapes`, non-negative factors [draws, n or 1, *shape] on that
                activation. With masks, `weights` may be [1, K].
        """
        return self.paired(weights, x[None], masks)

    @abstractmethod
    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        """As calling the network, with inputs of its own for each draw.

        Args:
            x: Inputs, [draws, n, ...].
        """

    @abstractmethod
    def initial_weights(self, draws: int) -> Tensor:
        """Independent initialisations, [draws, K]."""

    @abstractmethod
    def with_outputs(self, outputs: int) -> "Network":
        """The same architecture with another number of outputs, as for a variance head."""

    def module(self) -> nn.Module:
        """The same architecture as a new, ordinary module from inputs to outputs [n, outputs].

        A method may change it as it likes. As an attribute, it is saved and moved with the method.
        """
        raise Unsupported("the network has no form as an nn.Module")

    def fixed_start(self) -> Tensor:
        """[K]: the weights that every initialisation shares, as BatchNorm's scales, and else 0."""
        return torch.zeros(self.size)

    def training_mode(self, on: bool) -> AbstractContextManager[None]:
        """It is on during `fit`. A pass whose weights need a gradient is then a training pass.

        Only such a pass uses the statistics of its batch, and the network's own dropout.
        """
        return nullcontext()

    @property
    def head(self) -> Head:
        """Its last layer. It raises `Unsupported` unless that is linear or convolutional."""
        raise Unsupported("the method needs a network that ends in a linear or convolutional layer")

    def features(self, weights: Tensor, x: Tensor) -> Tensor:
        """What the head reads, [draws, n, head.width]."""
        return self.outputs_and_features(weights, x)[1]

    def outputs_and_features(self, weights: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the `features`, from one pass."""
        both = self._paired_with_features(weights, x[None], ())
        return both[..., : self.outputs], both[..., self.outputs :]

    def layer_by_layer(self, weights: Tensor, x: Tensor) -> Tensor:
        """The outputs [n, outputs] under one weight vector [K], without any fast path.

        Each layer calls its function in `torch.nn.functional` with a view of `weights`, so a
        `TorchFunctionMode` can watch the layers.
        """
        raise Unsupported("the network has no form as an nn.Module")

    def body(self) -> "Network":
        """The network without its head, for a method that brings one: its outputs are features."""
        return _Body(self)

    # The rest serves uqbench's fitting and saving. A method needs none of it.

    @property
    def data_shape(self) -> tuple[int, ...]:
        """That of one example, before any encoder."""
        return self.input_shape

    def encode(self, x: Tensor) -> Tensor:
        return x

    @property
    def frozen(self) -> dict[str, Tensor]:
        """The tensors that it needs beside the flat vector, and that a saved model lacks."""
        return {}

    @property
    def loaded(self) -> dict[str, Tensor]:
        """The tensors that come from elsewhere, such as a checkpoint, and so identify it."""
        return self.frozen

    @property
    def warnings(self) -> list[str]:
        return []

    def check(self, task: Task) -> None:
        """Raise `InputError` if it would train on `task` and then give wrong numbers."""
        return

    def sample_inputs(self, x: Tensor) -> None:
        """Keep those of the training inputs from which BatchNorm's statistics are measured."""
        return

    def forget_inputs(self, predict: Callable[[Tensor], object]) -> None:
        """Put a summary in their place, exact for the draws that `predict` runs."""
        return

    def state(self) -> dict[str, Tensor]:
        """That sample or summary, to be saved."""
        return {}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        return

    def _paired_with_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """As `paired`, with the features after the outputs on the last axis."""
        raise Unsupported("it needs a network that shows its features")


class _Body(Network):
    resizable = False

    def __init__(self, whole: Network) -> None:
        self._whole, head = whole, whole.head
        self.name, self.input_shape, self.outputs = whole.name, whole.input_shape, head.width
        self.hidden_shapes, self.dropout_rates = whole.hidden_shapes, whole.dropout_rates
        self.takes_indices, self.has_batch_norm = whole.takes_indices, whole.has_batch_norm
        kept = torch.ones(whole.size, dtype=torch.bool, device="cpu")
        if head.linear:  # otherwise the features may depend on the head's weights
            kept[head.positions[head.positions >= 0]] = False
        self.shapes = [tuple(part.shape) for part in whole.unflatten(kept) if part.all()]
        self._kept = kept.nonzero()[:, 0]

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        if self._kept.device != weights.device:  # only once, since a copy makes the host wait
            self._kept = self._kept.to(weights.device)
        whole = weights.new_zeros(len(weights), self._whole.size).index_copy(1, self._kept, weights)
        return self._whole._paired_with_features(whole, x, masks)[..., self._whole.outputs :]

    def training_mode(self, on: bool) -> AbstractContextManager[None]:
        return self._whole.training_mode(on)

    def initial_weights(self, draws: int) -> Tensor:
        return self._whole.initial_weights(draws)[:, self._kept.cpu()]

    def fixed_start(self) -> Tensor:
        return self._whole.fixed_start()[self._kept.cpu()]

    def with_outputs(self, outputs: int) -> Network:
        raise Unsupported("a network without its head has a fixed number of outputs")
