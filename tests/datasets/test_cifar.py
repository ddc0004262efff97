import hashlib
import io
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from uqbench import InputError
from uqbench.datasets import cifar

IMAGES = np.random.RandomState(0).randint(256, size=(12, 3, 32, 32), dtype=np.uint8)


def records(indices, padding=b""):
    return b"".join(padding + bytes([index % 10]) + IMAGES[index].tobytes() for index in indices)


def write(name, data):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def batches(monkeypatch):
    sums = {
        name: write(f"cifar-10-batches-bin/{name}", records([2 * number, 2 * number + 1]))
        for number, name in enumerate(cifar.BATCHES)
    }
    monkeypatch.setattr(cifar, "BATCHES", sums)


@pytest.mark.parametrize("packed", [False, True])
def test_cifar10_reads_the_makers_files_or_their_archive(batches, packed, monkeypatch):
    if packed:
        with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
            archive.add("cifar-10-batches-bin")
        checksum = write(cifar.ARCHIVE_10.path, stream.getvalue())
        monkeypatch.setattr(cifar, "ARCHIVE_10", replace(cifar.ARCHIVE_10, sha256=checksum))
        Path("cifar-10-batches-bin").rename("elsewhere")
    task = cifar.CIFAR10(cifar.Config()).load(Path(), 0)
    parts = task.train, task.validation, task.test
    assert [part.y.tolist() for part in parts] == [list(range(9)), [9], [0, 1]]
    assert np.array_equal(torch.cat([part.x for part in parts]), IMAGES)


def test_an_altered_batch_is_named(batches):
    write("cifar-10-batches-bin/data_batch_2.bin", records([0]))
    with pytest.raises(InputError, match=r"data_batch_2\.bin is truncated or altered"):
        cifar.CIFAR10(cifar.Config()).load(Path(), 0)


def test_votes_become_shares(batches, monkeypatch):
    np.save(stream := io.BytesIO(), np.array([[3, 1] + [0] * 8, [0] * 9 + [5]]))
    checksum = write(cifar.VOTES.path, stream.getvalue())
    monkeypatch.setattr(cifar, "VOTES", replace(cifar.VOTES, sha256=checksum))
    test = cifar.CIFAR10H(None).load(Path(), 0).test
    assert test.y[:, [0, 1, 9]].tolist() == [[0.75, 0.25, 0], [0, 0, 1]]
    assert np.array_equal(test.x, IMAGES[10:])


def test_cifar100_is_the_same_in_any_order_and_refused_if_altered(monkeypatch):
    def load(data):
        write("cifar-100-binary/test.bin", data)
        return cifar.CIFAR100(None).load(Path(), 0).test

    pixels = sorted(image.transpose(1, 2, 0).tobytes() for image in IMAGES[:10])
    monkeypatch.setattr(cifar, "SORTED_100_SHA256", hashlib.sha256(b"".join(pixels)).hexdigest())
    one, other = (load(records(order, b"\0")) for order in (range(10), range(9, -1, -1)))
    assert one.x.equal(other.x)
    assert np.array_equal(one.x, IMAGES[one.y.numpy()])
    for data in (b"", records(range(9), b"\0"), records(range(10), b"\0")[:-1]):
        with pytest.raises(InputError, match="truncated or altered"):
            load(data)
