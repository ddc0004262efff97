"""MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0)."""

from pathlib import Path

from torch.nn import functional

from uqbench import Dataset, Rows, Task

from ._idx import read_parts

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "http://yann.lecun.com/exdb/mnist/",
)
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    ),
    "train-labels-idx1-ubyte.gz": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    ),
    "t10k-images-idx3-ubyte.gz": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
}


class MNIST(Dataset):
    """Handwritten digits: 55,000 for training, 5,000 for validation and 10,000 for testing."""

    name = "mnist"
    display_name = "MNIST"

    def load(self, folder: Path, split: int) -> Task:
        rows, test = read_parts(folder, "MNIST/raw", MIRRORS, CHECKSUMS)
        return Task(
            train=rows[:55_000], validation=rows[55_000:], test=test, classes=10, showcase=270
        )


class PaddedMNIST(MNIST):
    """MNIST's test digits in CIFAR's format: 32x32, with three equal channels. For scoring only."""

    name = "mnist-32"
    display_name = "padded MNIST"

    def load(self, folder: Path, split: int) -> Task:
        test = super().load(folder, split).test
        padded = functional.pad(test.x, [2] * 4).repeat(1, 3, 1, 1)
        return Task(test=Rows(padded, test.y), classes=10)
