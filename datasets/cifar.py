"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), and human labels of CIFAR-10's test images.

Alex Krizhevsky, Vinod Nair and Geoffrey Hinton collected the images. uqbench reads their binary
files, since their Python ones are pickles. The votes, CIFAR-10H, are by Joshua Peterson, Ruairidh
Battleday, Thomas Griffiths and Olga Russakovsky (2019; CC BY-NC-SA 4.0).
"""

import hashlib
import io
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from uqbench import Dataset, InputError, RemoteFile, Rows, Task

SITE = "https://www.cs.toronto.edu/~kriz/"
ARCHIVE_10 = RemoteFile(
    "cifar-10-binary.tar.gz",
    (f"{SITE}cifar-10-binary.tar.gz",),
    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
)
BATCHES = {
    "data_batch_1.bin": "cee916563c9f80d84e3cc88e17fdc0941787f1244f00a67874d45b261883ada5",
    "data_batch_2.bin": "a591ca11fa1708a91ee40f54b3da4784ccd871ecf2137de63f51ada8b3fa57ed",
    "data_batch_3.bin": "bbe8596564c0f86427f876058170b84dac6670ddf06d79402899d93ceea26f67",
    "data_batch_4.bin": "014e562d6e23c72197cc727519169a60359f5eccd8945ad5a09d710285ff4e48",
    "data_batch_5.bin": "755304fc0b379caeae8c14f0dac912fbc7d6cd469eb67a1029a08a39453a9add",
    "test_batch.bin": "8e2eb146ae340b09e24670f29cabc6326dba54da8789dab6768acf480273f65b",
}
ARCHIVE_100 = RemoteFile(
    "cifar-100-binary.tar.gz",
    (f"{SITE}cifar-100-binary.tar.gz",),
    "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
)
TEST_100_SHA1 = "8fb6623e830365ff53cf14adec797474f5478006"
SORTED_100_SHA256 = "c0a51a1b3fcf07799b4dad25073e81b766068037c673e6bb862801d444e1bc4c"
"""Checksum of the sorted, channels-last images alone, so that a reordered copy is accepted too."""
VOTES = RemoteFile(
    "cifar10h/cifar10h-counts.npy",
    (
        "https://raw.githubusercontent.com/jcpeterson/cifar-10h/"
        "48da312b193b82e6939ec20f23d1f09cbdd849c8/data/cifar10h-counts.npy",
    ),
    "9b36b4550349af56c79083356312eb4af856cc5fd3caf1f669d40b9d0bbb69ff",
)
_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Config:
    score_on: Literal["test", "validation"] = "test"
    """The rows to score. Use "validation" to compare settings without using the test images."""


class CIFAR10(Dataset):
    """Colour photographs: 45,000 training (flipped and shifted), 5,000 validation, 10,000 test."""

    name = "cifar10"
    display_name = "CIFAR-10"
    config: Config

    def load(self, folder: Path, split: int) -> Task:
        blind = self.config.score_on == "validation"
        batches = _batches(folder, list(BATCHES)[: 5 if blind else 6])
        rows = _rows(b"".join(batches[:5]), labels=1)
        kept = len(rows) * 9 // 10
        return Task(
            train=rows[:kept],
            validation=rows[kept:],
            test=rows[kept:] if blind else _rows(batches[5], labels=1),
            classes=10,
            network="resnet-8",
            shift=2,
            flip=True,
            checkpoint_overlap="with score_on=validation they are training images" if blind else "",
        )


class CIFAR100(Dataset):
    """The 10,000 test images of CIFAR-100, whose classes are not CIFAR-10's. For scoring only."""

    name = "cifar100"
    display_name = "CIFAR-100"

    def load(self, folder: Path, split: int) -> Task:
        path = folder / (member := "cifar-100-binary/test.bin")
        data = path.read_bytes() if path.is_file() else next(_unpack(folder, ARCHIVE_100, [member]))
        rows = _rows(data, labels=2) if data and len(data) % (2 + _PIXELS) == 0 else Rows()
        images = [image.permute(1, 2, 0).numpy().tobytes() for image in rows.x]
        order = sorted(range(len(images)), key=images.__getitem__)
        if (
            hashlib.sha1(data).hexdigest() != TEST_100_SHA1
            and hashlib.sha256(b"".join(images[i] for i in order)).hexdigest() != SORTED_100_SHA256
        ):
            raise InputError(f"{path} is truncated or altered; delete it to have it downloaded")
        # Shuffle after sorting. Otherwise the first images would all have a dark corner.
        shuffled = torch.tensor(np.random.RandomState(0).permutation(order))
        return Task(test=rows[shuffled], classes=100)


class CIFAR10H(Dataset):
    """CIFAR-10's test images, with the distribution of their human labels. For scoring only."""

    name = "cifar10h"
    display_name = "CIFAR-10H"

    def load(self, folder: Path, split: int) -> Task:
        (test,) = _batches(folder, ["test_batch.bin"])
        votes = torch.tensor(np.load(io.BytesIO(VOTES.read(folder)), allow_pickle=False))
        return Task(test=Rows(_rows(test, labels=1).x, votes / votes.sum(1, keepdim=True)))


def _batches(folder: Path, names: Sequence[str]) -> list[bytes]:
    files = [RemoteFile(f"cifar-10-batches-bin/{n}", ARCHIVE_10.urls, BATCHES[n]) for n in names]
    if all((folder / file.path).is_file() for file in files):
        return [file.read(folder) for file in files]
    return list(_unpack(folder, ARCHIVE_10, [file.path for file in files]))


def _unpack(folder: Path, archive: RemoteFile, members: Sequence[str]) -> Iterator[bytes]:
    """Extract the members into memory, since the data folder may be read-only."""
    with tarfile.open(fileobj=io.BytesIO(archive.read(folder))) as files:
        for member in members:
            stream = files.extractfile(member)
            assert stream is not None  # the checksum guarantees this
            yield stream.read()


def _rows(data: bytes, labels: int) -> Rows:
    """Parse binary records, each with its label bytes (the finest last) and three colour planes."""
    records = np.frombuffer(data, np.uint8).reshape(-1, labels + _PIXELS)
    x = torch.tensor(records[:, labels:].reshape(-1, 3, 32, 32))
    return Rows(x, torch.tensor(records[:, labels - 1], dtype=torch.int64))
