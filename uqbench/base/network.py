"""The description of a main network that every method shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uqbench.base.task import Rows, Task
from uqbench.errors import Unsupported


@dataclass(frozen=True)
class Head:
    """A network's last linear or convolutional layer."""

    width: int
    """Number of input features of the layer."""
    positions: Tensor
    """Indices of the layer's weights in the flat vector: one row per output unit, bias last.

    An index is -1 where there is no trainable weight, as for a missing bias.
    """
    linear: bool
    """Whether the network's outputs are exactly this layer applied to the features."""

    def of(self, weights: Tensor) -> Tensor:
        """Extract the head's weights from `weights` [draws, K], as [draws, *positions.shape].

        An entry is 0 wherever `positions` is -1.
        """
        positions = self.positions.to(weights.device)
        return weights[:, positions] * (positions >= 0)


class Network(ABC):
    """A network architecture, as a function of a flat weight vector and an input.

    In every method of this class, `weights` has the shape [draws, K], and inputs `x` have the shape
    [n, ...].
    """

    name: str
    input_shape: tuple[int, ...]
    outputs: int
    shapes: list[tuple[int, ...]]
    """The shape of each weight or bias tensor, in the order of the flat vector."""
    hidden_shapes: list[tuple[int, ...]]
    """The shape, for one example, of each hidden activation to which a mask can be applied."""
    resizable: bool = True
    """Whether the network supports `with_outputs`."""
    dropout_rates: Sequence[float] = ()
    """Rates of the network's own dropout layers. If it has any, masks apply at those layers."""
    has_batch_norm: bool = False
    """Whether the network has BatchNorm layers whose statistics depend on the weights."""
    takes_indices: bool = False
    """Whether the inputs are indices, as for an embedding. Such inputs have no gradient."""
    is_trained: bool = False
    """Whether the network is a checkpoint, with trained initial weights. It stays in eval mode."""
    has_encoder: bool = False
    """Whether a frozen backbone encodes the data before they enter the network."""
    reads_text: bool = False
    """Whether the data are rows of tokens."""
    default_draws: int = 100
    """How many draws a prediction takes, unless the user says otherwise."""
    built_in: bool = False
    """Whether the network is defined entirely by uqbench's own code."""
    factory: Callable[..., nn.Module] | None = None
    """The function that builds the network's `nn.Module`, if there is one."""
    version: int | None = None
    """Model-format version whose rules apply."""

    @property
    def size(self) -> int:
        """K, the length of the flat weight vector."""
        return sum(map(math.prod, self.shapes))

    def fan_in(self) -> Tensor:
        """Return the fan-in of the layer that each weight belongs to, [K]."""
        parts, fan_in = [], 1
        for shape in self.shapes:
            fan_in = math.prod(shape[1:]) if len(shape) > 1 else fan_in  # a bias follows its weight
            parts.append(torch.full([math.prod(shape)], float(fan_in)))
        return torch.cat(parts)

    def unflatten(self, weights: Tensor) -> list[Tensor]:
        """Split flat weights into views of the network's tensors, each [..., *shape]."""
        parts = weights.split([math.prod(shape) for shape in self.shapes], -1)
        return [
            part.view((*part.shape[:-1], *shape))
            for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def __call__(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        """Run each draw of the weights on the same inputs, and return [draws, n, outputs].

        Args:
            weights: Flat weight vectors, [draws, K]. If there are masks, [1, K] is also accepted.
            x: Inputs, [n, ...].
            masks: For each entry of `hidden_shapes`, non-negative factors [draws, n or 1, *shape]
                that multiply that activation.
        """
        return self.paired(weights, x[None], masks)

    @abstractmethod
    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        """Run each draw of the weights on its own inputs, and return [draws, n, outputs].

        Args:
            x: Inputs, [draws, n, ...].
        """

    @abstractmethod
    def initial_weights(self, draws: int) -> Tensor:
        """Sample independent initialisations of the weights, [draws, K]."""

    @abstractmethod
    def with_outputs(self, outputs: int) -> "Network":
        """Return the same architecture with `outputs` outputs, for example for a variance head."""

    def module(self) -> nn.Module:
        """Return the architecture as a new `nn.Module` that maps inputs to [n, outputs].

        A method may modify the module freely. If the module is stored as an attribute of the
        method, it is saved and moved between devices with the method.
        """
        raise Unsupported("the network has no form as an nn.Module")

    def fixed_start(self) -> Tensor:
        """Return the deterministic part of the initial weights, [K].

        Weights that are the same in every initialisation, such as BatchNorm's scales, have their
        initial value. All other entries are 0.
        """
        return torch.zeros(self.size)

    def training_mode(self, on: bool) -> AbstractContextManager[None]:
        """Return a context manager that turns training mode on or off. It is on during `fit`.

        In training mode, a forward pass whose weights require a gradient is a training pass. Only a
        training pass uses batch statistics and the network's own dropout.
        """
        return nullcontext()

    @property
    def head(self) -> Head:
        """The network's last layer. Raises `Unsupported` unless it is linear or convolutional."""
        raise Unsupported("the method needs a network that ends in a linear or convolutional layer")

    def features(self, weights: Tensor, x: Tensor) -> Tensor:
        """Return the features that enter the head, [draws, n, head.width]."""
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
        """Return the network without its head, so that its outputs are the features."""
        return _Body(self)

    # The remaining members are used by uqbench's fitting and saving code. Methods do not need them.

    @property
    def data_shape(self) -> tuple[int, ...]:
        """The shape of one example, before any encoder is applied."""
        return self.input_shape

    def encode(self, x: Tensor) -> Tensor:
        return x

    @property
    def frozen(self) -> dict[str, Tensor]:
        """Tensors that the network needs besides the flat weights. A saved model omits them."""
        return {}

    @property
    def loaded(self) -> dict[str, Tensor]:
        """Tensors loaded from elsewhere, such as a checkpoint, which identify the network."""
        return self.frozen

    @property
    def warnings(self) -> list[str]:
        return []

    def check(self, task: Task) -> None:
        """Raise `InputError` if training this network on `task` would give wrong results."""
        return

    @property
    def needs_start(self) -> bool:
        """Whether a classifier's initial weights are still to come from `start_from`."""
        return False

    def start_from(self, rows: Rows) -> None:
        """Fit the initial weights that every method shares. They become part of its `state`."""
        return

    def sample_inputs(self, x: Tensor) -> None:
        """Keep a sample of the training inputs, from which BatchNorm statistics are computed."""
        return

    def forget_inputs(self, predict: Callable[[Tensor], object]) -> None:
        """Replace the sampled inputs with a summary that is exact for the draws of `predict`."""
        return

    def state(self) -> dict[str, Tensor]:
        """Return the sampled inputs or their summary, for saving."""
        return {}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        return

    def _linear_head(self) -> Head:
        """The head of a network whose flat vector ends with a linear layer's weight and bias."""
        *_, weight, bias = self.unflatten(torch.arange(self.size, device="cpu"))
        return Head(weight.shape[1], torch.cat([weight, bias[:, None]], 1), linear=True)

    def _paired_with_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """As `paired`, with the features after the outputs on the last axis."""
        raise Unsupported("the method needs a network that exposes its features")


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
