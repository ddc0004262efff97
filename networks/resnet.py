"""The small residual networks that He, Zhang, Ren and Sun (2016) made for CIFAR."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

_BLOCKS = {"resnet-8": 1, "resnet-20": 3}  # in each of the three stages
revision = 1
NAMES = tuple(_BLOCKS)


def factory(name: str) -> Callable[..., nn.Module] | None:
    if name not in _BLOCKS:
        return None
    return partial(ResNet, [channels for channels in (16, 32, 64) for _ in range(_BLOCKS[name])])


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """Two convolutions beside a shortcut. One that adds channels halves the image."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = _convolution(inputs, outputs, stride)
        self.second = _convolution(outputs, outputs)
        self.shortcut = (
            nn.Conv2d(inputs, outputs, 1, 2, bias=False) if stride > 1 else nn.Identity()
        )

    def forward(self, h: Tensor) -> Tensor:
        return torch.relu_(self.second(self.first(h).relu()) + self.shortcut(h))


class ResNet(nn.Module):
    def __init__(self, widths: Sequence[int], input_shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        if len(input_shape) != 3:
            raise ValueError(f"a ResNet needs images, not inputs of shape {list(input_shape)}")
        self.stem = _convolution(input_shape[0], widths[0])
        self.blocks = nn.Sequential(*map(Block, [widths[0], *widths], widths))
        self.head = nn.Linear(widths[-1], outputs)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.blocks(self.stem(x).relu()).mean((2, 3)))
        return outputs
