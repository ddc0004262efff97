"""The paper's LeNet of 21,840 weights, and the original of 431,080."""

from collections.abc import Callable
from functools import partial

from torch import nn

_SIZES = {"lenet": (10, 20, 50), "lenet-wide": (20, 50, 500)}
revision = 1
NAMES = tuple(_SIZES)
DEFAULT_FOR = {"images": "lenet"}


def layers(name: str) -> Callable[..., nn.Sequential] | None:
    return partial(lenet, *_SIZES[name]) if name in _SIZES else None


def lenet(
    first: int, second: int, hidden: int, input_shape: tuple[int, ...], outputs: int
) -> nn.Sequential:
    if len(input_shape) != 3 or min(input_shape[1:]) < 16:
        raise ValueError(
            "a LeNet needs images [channels, height, width] of at least 16x16, not inputs of shape "
            f"{list(input_shape)}"
        )
    height, width = (((side - 4) // 2 - 4) // 2 for side in input_shape[1:])
    return nn.Sequential(
        *(nn.Conv2d(input_shape[0], first, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(first, second, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(second * height * width, hidden), nn.ReLU()),
        nn.Linear(hidden, outputs),
    )
