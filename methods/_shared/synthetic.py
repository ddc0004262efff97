"""Inputs beyond the training set, made from training inputs and noise alone."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def jittered(images: Tensor, amount: float) -> Tensor:
    """Each image shifted by up to `amount` of its side, with a turn and zoom of like size."""
    if amount == 0:
        return images
    angle, zoom, *shift = 2 * amount * (2 * torch.rand(4, len(images)) - 1)
    cos, sin = (1 + zoom) * angle.cos(), (1 + zoom) * angle.sin()
    matrices = torch.stack([cos, -sin, shift[0], sin, cos, shift[1]], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    # Clamping repeats the edges, as the `padding_mode` would that Apple's GPUs lack.
    edges = (1 - 1 / side for side in (images.shape[3], images.shape[2]))
    clamped = [axis.clamp(-edge, edge) for axis, edge in zip(grid.unbind(-1), edges, strict=True)]
    return functional.grid_sample(images, torch.stack(clamped, -1), align_corners=False)


def outlying_images(images: Tensor) -> Tensor:
    """As many outliers as `images`, in 0..1: each an overlay, a cut-up image or smooth noise."""
    kinds = torch.stack([_overlays(images), _cut_up(images), _blobs(images), _blobs(images)])
    chosen = kinds[torch.randint(len(kinds), [len(images)]), torch.arange(len(images))]
    return chosen * (0.3 + torch.rand(len(images), 1, 1, 1)).clamp(max=1)


def outlying_features(count: int, low: Tensor, high: Tensor) -> Tensor:
    """Uniform in the box from `low` to `high`, widened by half its side in every direction."""
    return low + (high - low) * (2 * torch.rand(count, *low.shape) - 0.5)


def _overlays(images: Tensor) -> Tensor:
    """Each image with its neighbour in the batch, rotated and shifted, on top."""
    other = images.roll(1, 0)
    other = other.mT if other.shape[-1] == other.shape[-2] else other.flip(-2)
    return torch.maximum(jittered(images, 0.1), jittered(other, 0.15))


def _cut_up(images: Tensor) -> Tensor:
    """Images cut near their middle, across, down or both, with the parts swapped."""
    count, _, height, width = images.shape
    kind, share = torch.randint(3, [count, 1]), 0.35 + 0.3 * torch.rand(count, 2)
    rows = (torch.arange(height) + ((kind != 1) * share[:, :1] * height).long()) % height
    columns = (torch.arange(width) + ((kind != 0) * share[:, 1:] * width).long()) % width
    images = images.take_along_dim(rows[:, None, :, None], 2)
    return images.take_along_dim(columns[:, None, None, :], 3)


def _blobs(images: Tensor) -> Tensor:
    """Smooth noise of a random grain, from a soft haze to patches with sharp edges."""
    count, channels, *size = images.shape
    grain = torch.randint(3, 10, [2], device="cpu").tolist()
    field = functional.interpolate(torch.randn(count, channels, *grain), size, mode="bicubic")
    sharpness = (math.log(30) * torch.rand(count, 1, 1, 1)).exp()
    return torch.sigmoid(sharpness * (field - 1.5 * torch.rand(count, 1, 1, 1) + 0.5))
