"""Reads folders and arrays of images as [n, channels, height, width]."""

import logging
import math
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from uqbench.data.config import REDUCED_SIDE
from uqbench.errors import InputError

logger = logging.getLogger("uqbench")
MAX_FILES, MAX_BYTES = 500_000, 8_000_000_000
_LARGEST_KEPT = 64
RAW = 65_535
"""The value of `white` that keeps 16-bit pixels at their raw values, as in an array."""
Shape = tuple[int, ...]
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def files_under(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = filter(visible, folders)
        found += [Path(parent, name) for name in names if visible(name)]
        if len(found) > MAX_FILES:
            raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files")
    return sorted(found)


def survey(files: Sequence[Path], side: int = REDUCED_SIDE) -> tuple[Shape, bool]:
    """The shape to read the images in, and whether any has more than 8 bits per pixel.

    The size is the most common one, unless that is large. There is one channel if all the images
    are grey.
    """
    sizes, colour, deep = Counter[tuple[int, int]](), False, False
    for _, image in _opened(files):
        with suppress(*_UNREADABLE):  # a PNG is decoded to find its orientation
            sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes[image.size if sideways else (image.height, image.width)] += 1
        colour |= image.mode == "P" or Image.getmodebase(image.mode) != "L"
        deep |= _is_deep(image)
    size = _reduced(max(sizes, key=sizes.__getitem__, default=(1, 1)), side)
    return (3 if colour else 1, *size), deep


def read_images(
    files: Sequence[Path], shape: Shape, white: float | None
) -> tuple[Tensor, list[int]]:
    """The readable files in `shape`, and their places in `files`.

    They are uint8, or floats in which the greatest 8-bit or 16-bit pixel has the value `white`.
    """
    dtype = torch.float32 if white else torch.uint8
    if len(files) * math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise InputError(
            f"{len(files):,} images of {shape[2]}x{shape[1]} pixels exceed the limit of "
            f"{MAX_BYTES / 1e9:g} GB; use fewer, or a smaller own-data.side"
        )
    images = torch.empty(len(files), *shape, dtype=dtype, device="cpu")
    places: list[int] = []
    for place, image in _opened(files):
        try:
            images[len(places)] = _pixels(image, shape, white)
        except _UNREADABLE:
            continue
        places.append(place)
    return images[: len(places)], places


def skipped(files: Sequence[Path], places: Sequence[int]) -> list[str]:
    """A note on the files that `read_images` left out. Only the log has their names."""
    if not (left := sorted(set(range(len(files))) - set(places))):
        return []
    logger.info("unreadable, for example: %s", ", ".join(str(files[place]) for place in left[:3]))
    return [f"skipped {len(left)} unreadable of {len(files)} files"]


def from_array(
    array: NDArray[Any], origin: str, shape: Shape | None = None, side: int = REDUCED_SIDE
) -> Tensor:
    """Images with channels first, last or absent: uint8 as they are, others as float32."""
    x = torch.tensor(array if array.dtype == np.uint8 else array.astype(np.float32))
    x = x[:, None] if x.ndim == 3 else x
    if x.ndim == 4 and x.shape[1] > 4 >= x.shape[3]:
        x = x.permute(0, 3, 1, 2)
    if x.ndim != 4 or x.shape[1] > 4 or (shape and x.shape[1] != shape[0]):
        wanted = f"{shape[0]} channel(s)" if shape else "1 to 4 channels"
        raise InputError(f"{origin} must hold images with {wanted}, not {[*array.shape]}")
    if not (finite := x.isfinite().flatten(1).all(1)).all():
        raise InputError(f"{origin} holds NaN or infinity in image {int(finite.int().argmin())}")
    size = shape[1:] if shape else _reduced(tuple(x.shape[2:]), side)
    if tuple(x.shape[2:]) == tuple(size):
        return x.contiguous()
    from torchvision.transforms.v2 import functional  # late, since it takes seconds

    resized: Tensor = functional.resize(x, list(size)).contiguous()
    return resized


def pixel_range(x: Tensor) -> tuple[float, float] | None:
    """The values of black and white in an array, or None if it has no conventional scale."""
    low, high = (float(end) for end in x.aminmax())
    if not x.is_floating_point() or 0.25 <= max(-low, high) <= 16:
        return 0, 1
    return (0, 255) if low >= 0 and 16 < high <= 255.5 else None


def largest(x: Tensor) -> float:
    """The largest absolute pixel value, on the scale that the networks see."""
    return float(x.abs().max()) / (1 if x.is_floating_point() else 255)


def shape_note(x: Tensor) -> str:
    return f"images are used at {x.shape[3]}x{x.shape[2]} pixels, with {x.shape[1]} channel(s)"


def _reduced(size: Shape, side: int) -> Shape:
    return size if max(size) <= max(_LARGEST_KEPT, side) else (side, side)


def _opened(files: Sequence[Path]) -> Iterator[tuple[int, Image.Image]]:
    formats = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"]
    for place, file in enumerate(files):
        try:
            with warnings.catch_warnings(action="ignore"):
                image = Image.open(file, formats=formats) if file.is_file() else None
        except _UNREADABLE:
            continue
        if image is not None:
            with image:
                yield place, image


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _pixels(image: Image.Image, shape: Shape, white: float | None) -> Tensor:
    image, size = ImageOps.exif_transpose(image) or image, (shape[2], shape[1])
    if _is_deep(image):  # converting it would clip the values, not scale them
        values = np.asarray(image, np.float32) * (1 if image.mode == "F" else (white or 1) / RAW)
        if not np.isfinite(values).all():
            raise ValueError("a pixel is NaN or infinite")
        grey = torch.tensor(np.asarray(Image.fromarray(values).resize(size))).expand(shape)
        return grey if white else (255 * grey).round().clamp(0, 255).byte()
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    array = np.array(image.convert("L" if shape[0] == 1 else "RGB").resize(size))
    pixels = torch.from_numpy(np.atleast_3d(array)).permute(2, 0, 1)
    return pixels * (white / 255) if white else pixels
