"""The IDX files of the MNIST family."""

from pathlib import Path

import numpy as np
import torch

from uqbench import RemoteFile, Rows


def read_rows(images: RemoteFile, labels: RemoteFile, folder: Path) -> Rows:
    """28x28 uint8 images with their labels. The checksums vouch for the headers."""
    x = np.frombuffer(images.read(folder), np.uint8, offset=16).reshape(-1, 1, 28, 28)
    y = np.frombuffer(labels.read(folder), np.uint8, offset=8)
    return Rows(torch.tensor(x), torch.tensor(y, dtype=torch.int64))
