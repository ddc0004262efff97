"""The IDX files of the MNIST family."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from uqbench import RemoteFile, Rows


def read_parts(
    folder: Path, subfolder: str, mirrors: Sequence[str], checksums: Mapping[str, tuple[str, str]]
) -> Iterator[Rows]:
    """Yield labelled 28x28 uint8 images for each pair of files (images, labels) in `checksums`.

    The checksums cover the files' headers too, so the headers need no validation.
    """
    files = [
        RemoteFile(f"{subfolder}/{name}", tuple(mirror + name for mirror in mirrors), *both)
        for name, both in checksums.items()
    ]
    for images, labels in zip(files[::2], files[1::2], strict=True):
        x = np.frombuffer(images.read(folder), np.uint8, offset=16).reshape(-1, 1, 28, 28)
        y = np.frombuffer(labels.read(folder), np.uint8, offset=8)
        yield Rows(torch.tensor(x), torch.tensor(y, dtype=torch.int64))
