"""The small residual networks that He, Zhang, Ren and Sun (2016) made for CIFAR."""

_BLOCKS = {"resnet-8": 1, "resnet-20": 3}  # in each of the three stages
revision = 1
NAMES = tuple(_BLOCKS)


def blocks(name: str) -> list[int] | None:
    """The channels of each residual block."""
    if name not in _BLOCKS:
        return None
    return [channels for channels in (16, 32, 64) for _ in range(_BLOCKS[name])]
