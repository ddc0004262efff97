"""A task's data augmentation, which applies to every method in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor

from uqbench.base.generators import seeded_beside_torch
from uqbench.base.task import Rows, Transform


class _Augmentation(NamedTuple):
    shift: int = 0
    flip: bool = False
    transform: Transform | None = None


_AUGMENTATION: ContextVar[_Augmentation | None] = ContextVar("augmentation", default=None)


@contextmanager
def augmenting(shift: int, flip: bool, transform: Transform | None = None) -> Iterator[None]:
    token = _AUGMENTATION.set(_Augmentation(shift, flip, transform))
    try:
        yield
    finally:
        _AUGMENTATION.reset(token)


class TrainingRows(Rows):
    """Rows that are augmented when they are read one at a time, as a `DataLoader` does."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(found, Rows):
            return TrainingRows(found.x, found.y)
        return augmented(found[0][None].clone())[0], found[1]


def augmented(x: Tensor, by_member: bool = False) -> Tensor:
    """Augment a batch [n, ...] or, with `by_member`, one batch per member, [members, n, ...]."""
    shift, flip, transform = _AUGMENTATION.get() or _Augmentation()
    if (shift or flip) and x.ndim - by_member == 4:
        x = _shifted_and_flipped(x, shift, flip)
    if transform is None:
        return x
    with seeded_beside_torch(int(torch.randint(2**32, (), device="cpu"))):
        changed = torch.stack([transform(part) for part in x]) if by_member else transform(x)
    return changed.to(x.dtype)


def _shifted_and_flipped(x: Tensor, shift: int, flip: bool) -> Tensor:
    """Shift and flip each image of [..., channels, height, width] independently, padding edges."""
    images, device = x.flatten(0, -4), x.device
    count, _, height, width = images.shape
    down, across = torch.randint(-shift, shift + 1, (2, count, 1), device=device)
    rows = (torch.arange(height, device=device) + down).clamp(0, height - 1)
    columns = (torch.arange(width, device=device) + across).clamp(0, width - 1)
    if flip:
        columns = columns.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1))
    places = (width * rows[:, :, None] + columns[:, None]).view(count, 1, -1)
    return images.flatten(2).gather(2, places.expand(-1, images.shape[1], -1)).view(x.shape)
