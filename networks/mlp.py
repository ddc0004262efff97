"""Dense networks: `linear`, or `mlp-` followed by the widths of the hidden layers."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from torch import nn

revision = 1
NAMES = ("linear", "mlp-100", "mlp-50-50")
DEFAULT_FOR = {"features": "mlp-100"}


def layers(name: str) -> Callable[..., nn.Sequential] | None:
    if not re.fullmatch(r"linear|mlp(-[1-9][0-9]{0,8}){1,100}", name):
        return None
    return partial(mlp, [int(width) for width in name.split("-")[1:]])


def mlp(widths: Sequence[int], input_shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    parts: list[nn.Module] = [nn.Flatten()] if len(input_shape) > 1 else []
    for sizes in pairwise([math.prod(input_shape), *widths, outputs]):
        parts += [nn.Linear(*sizes), nn.ReLU()]
    return nn.Sequential(*parts[:-1])
