"""A frozen, pretrained backbone, and the small network on its features that methods train."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uqbench.backends.architectures import default_network
from uqbench.backends.factory import IncompatibleNetwork, frozen_tensors
from uqbench.backends.layered import LayeredNetwork
from uqbench.base.task import Task
from uqbench.errors import InputError

_BLOCK = 16


class OnBackbone(LayeredNetwork):
    """To a method it is an ordinary network whose inputs are features."""

    built_in, has_encoder = False, True

    def __init__(
        self, name: str, backbone: nn.Module, image_shape: Sequence[int], outputs: int, version: int
    ) -> None:
        """`version` is that of the model format for which `backbone` was loaded."""
        if len(image_shape) != 3 or image_shape[0] not in (1, 3):
            raise IncompatibleNetwork(
                f"{name} needs grey or colour images, not inputs of {list(image_shape)}"
            )
        self.backbone, self.image_shape = backbone.eval().requires_grad_(False), tuple(image_shape)
        width = self.encode(torch.zeros(1, *image_shape)).shape[1]
        super().__init__(default_network(images=False), (width,), outputs)
        self.name, self.version = name, version

    def with_outputs(self, outputs: int) -> LayeredNetwork:
        return LayeredNetwork(default_network(images=False), self.input_shape, outputs)

    def check(self, task: Task) -> None:
        if task.augment is not None:
            raise InputError(
                f"{self.name} computes each image's features once, so it cannot augment them; "
                "leave out augment, or use the backbone in a network of your own"
            )

    @property
    def data_shape(self) -> tuple[int, ...]:
        return self.image_shape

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
