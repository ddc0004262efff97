"""Random flips and shifts of training images, which `batches` applies for every method alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_AUGMENTATION: ContextVar[tuple[int, bool]] = ContextVar("augmentation", default=(0, False))


@contextmanager
def augmenting(shift: int, flip: bool) -> Iterator[None]:
    token = _AUGMENTATION.set((shift, flip))
    try:
        yield
    finally:
        _AUGMENTATION.reset(token)


def augmented(x: Tensor) -> Tensor:
    """Images [..., channels, height, width], each changed in its own way; edges are repeated."""
    shift, flip = _AUGMENTATION.get()
    if not shift and not flip:
        return x
    images, device = x.flatten(0, -4), x.device
    count, _, height, width = images.shape
    down, across = torch.randint(-shift, shift + 1, (2, count, 1), device=device)
    rows = (torch.arange(height, device=device) + down).clamp(0, height - 1)
    columns = (torch.arange(width, device=device) + across).clamp(0, width - 1)
    if flip:
        columns = columns.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1))
    places = (width * rows[:, :, None] + columns[:, None]).view(count, 1, -1)
    return images.flatten(2).gather(2, places.expand(-1, images.shape[1], -1)).view(x.shape)
