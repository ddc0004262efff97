"""A frozen, pretrained backbone, and the small network on its features that methods train."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uqbench.backends.architectures import default_network
from uqbench.backends.factory import IncompatibleNetwork, frozen_tensors
from uqbench.backends.layered import LayeredNetwork
from uqbench.backends.text_model import TextModel, by_length, identity_of, on_device
from uqbench.base.task import Task
from uqbench.errors import InputError

_BLOCK = 16
_ON_TEXT = "mlp-256"


class OnFeatures(LayeredNetwork):
    """A small network on a backbone's features. Methods see an ordinary network of features."""

    built_in, has_encoder = False, True

    def __init__(
        self, name: str, layers: str, data_shape: Sequence[int], width: int, outputs: int
    ) -> None:
        super().__init__(layers, (width,), outputs)
        self.name, self._layers, self._data_shape = name, layers, tuple(data_shape)

    def with_outputs(self, outputs: int) -> LayeredNetwork:
        return LayeredNetwork(self._layers, self.input_shape, outputs)

    def check(self, task: Task) -> None:
        if task.augment is not None:
            raise InputError(
                f"{self.name} computes each input's features once, so it cannot augment them; "
                "leave out augment, or use the backbone in a network of your own"
            )

    @property
    def data_shape(self) -> tuple[int, ...]:
        return self._data_shape


class OnBackbone(OnFeatures):
    def __init__(
        self, name: str, backbone: nn.Module, image_shape: Sequence[int], outputs: int, version: int
    ) -> None:
        """`version` is the model-format version for which `backbone` was loaded."""
        if len(image_shape) != 3 or image_shape[0] not in (1, 3):
            raise IncompatibleNetwork(
                f"{name} needs grey or colour images, not inputs of {list(image_shape)}"
            )
        self.backbone, self.version = backbone.eval().requires_grad_(False), version
        width = self.encode(torch.zeros(1, *image_shape)).shape[1]
        super().__init__(name, default_network(images=False), image_shape, width, outputs)

    @property
    def frozen(self) -> dict[str, Tensor]:
        return frozen_tensors(self.backbone)

    def encode(self, x: Tensor) -> Tensor:
        """The features of images, as uint8 or in 0..1. Features pass unchanged."""
        if x.ndim != 4:
            return x
        backbone = self.backbone.to(x.device)
        blocks = (b / 255 if b.dtype == torch.uint8 else b.float() for b in x.split(_BLOCK))
        return torch.cat([backbone(block) for block in blocks])


class OnTextEncoder(OnFeatures):
    reads_text = True

    def __init__(self, name: str, model: TextModel, shape: Sequence[int], outputs: int) -> None:
        super().__init__(name, _ON_TEXT, shape, model.width, outputs)
        self._model = model

    @property
    def frozen(self) -> dict[str, Tensor]:
        return identity_of(self._model)

    def encode(self, x: Tensor) -> Tensor:
        """The features of rows of tokens. Features pass unchanged."""
        if x.shape[1:] == self.input_shape:
            return x
        model = on_device(self._model, x.device)
        return by_length(lambda tokens, mask, _: model(tokens, mask), x)
