"""Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research, 2017; MIT)."""

from pathlib import Path

from uqbench import Dataset, Task

from ._idx import read_parts

COMMIT = "b2617bb6d3ffa2e429640350f613e3291e10b141"
MIRRORS = (
    f"https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/{COMMIT}/data/fashion/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    ),
    "train-labels-idx1-ubyte.gz": (
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    ),
    "t10k-images-idx3-ubyte.gz": (
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}


class FashionMNIST(Dataset):
    """Photographs of clothing in MNIST's format, split as `mnist` is."""

    name = "fashion-mnist"
    display_name = "Fashion-MNIST"

    def load(self, folder: Path, split: int) -> Task:
        rows, test = read_parts(folder, "FashionMNIST/raw", MIRRORS, CHECKSUMS)
        return Task(train=rows[:55_000], validation=rows[55_000:], test=test, classes=10)
