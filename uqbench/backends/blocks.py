"""Cuts a pass over many draws and rows into blocks, to bound the size of its activations."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_ROW_MULTIPLE = 16  # which fills the lanes of the stage's kernel


def in_blocks(
    function: Callable[..., Tensor],
    x: Tensor,
    masks: Sequence[Tensor],
    by_draw: Sequence[Sequence[Tensor]],
    pairs: int,
    whole_batch: bool,
) -> Tensor:
    """Call `function(x, masks, *by_draw)` on blocks of about `pairs` (draw, row) pairs.

    Args:
        x: Inputs, [draws or 1, n, ...]. The `masks` are [draws or 1, n or 1, ...].
        by_draw: Groups of tensors, each [draws or 1, ...].
        whole_batch: Whether the rows must stay together in one block.
    """
    groups, rows = [[x], masks, *by_draw], x.shape[1]
    draws = max(len(tensor) for group in groups for tensor in group)
    if draws * rows <= pairs:
        return function(x, masks, *by_draw)
    block_rows = rows if whole_batch else max(pairs // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE
    results = []
    for own_x, own_masks, *own in _split(groups, max(pairs // rows, 1), draws, dim=0):
        parts = _split([own_x, own_masks], block_rows, rows, dim=1)
        results.append(_joined([function(h, masks, *own) for (h,), masks in parts], dim=1))
    return _joined(results, dim=0)


def _split(
    groups: Sequence[Sequence[Tensor]], size: int, length: int, dim: int
) -> list[list[list[Tensor]]]:
    """For each block, the groups' parts. A tensor that broadcasts goes whole to every block."""
    count = -(-length // size)
    cut = [
        [[t] * count if 1 in (count, t.shape[dim]) else t.split(size, dim) for t in group]
        for group in groups
    ]
    return [[[parts[block] for parts in group] for group in cut] for block in range(count)]


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
