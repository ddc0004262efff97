"""Data as PyTorch users hold it."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset

import uqbench
from uqbench import InputError, Task

pytestmark = pytest.mark.usefixtures("uncounted")
FEW = {"steps": 5}
X, Y = torch.arange(140.0).view(70, 2), torch.arange(70) % 3


class Items(data.Dataset):
    def __init__(self, item, count=70):
        self.item, self.count = item, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.item(index)


class Stream(data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


SOURCES = {
    "tensors": lambda: TensorDataset(X, Y),
    "arrays and numbers": lambda: Items(lambda i: (X[i].numpy(), int(Y[i]))),
    "labels in a column": lambda: TensorDataset(X, Y[:, None].int()),
    "a shuffling loader": lambda: DataLoader(TensorDataset(X, Y), 16, True, drop_last=True),
    "a loader of batches": lambda: DataLoader([*zip(X.split(9), Y.split(9), strict=True)], None),
    "a loader that collates": lambda: DataLoader(range(70), 8, collate_fn=lambda i: (X[i], Y[i])),
    "a stream": lambda: Stream([*zip(X, Y, strict=True)]),
    "a stream that ends for good": lambda: DataLoader(Stream(zip(X, Y, strict=True)), 4),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_task_reads_all_the_rows_in_order(source):
    task = Task(train=SOURCES[source]())
    assert (task.train.x.tolist(), task.train.y.tolist()) == (X.tolist(), Y.tolist())
    assert task.classes == 3


def test_a_loader_gives_only_the_rows_of_its_sampler():
    loader = DataLoader(TensorDataset(X, Y), 2, sampler=data.SubsetRandomSampler([9, 4, 30]))
    assert Task(test=loader).test.x.equal(X[[4, 9, 30]])


@pytest.mark.parametrize("channels", [(), (3,)])
def test_images_arrive_as_pixels_with_their_channels_first(channels):
    pixels = np.random.RandomState(0).randint(256, size=(70, 4, 5, *channels), dtype=np.uint8)
    x = Task(train=Items(lambda i: (Image.fromarray(pixels[i]), i % 2))).train.x
    assert x.dtype == torch.uint8
    assert np.array_equal(x.permute(0, 2, 3, 1), pixels.reshape(70, 4, 5, -1))


def test_fractions_as_targets_mean_regression():
    task = Task(train=Items(lambda i: (X[i], i / 7)))
    assert (task.kind, task.train.y.shape) == ("regression", (70, 1))


def test_reading_leaves_the_random_numbers_as_they_were():
    before = torch.get_rng_state()
    Task(train=SOURCES["a shuffling loader"]())
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Items(lambda i: (X[i].flip(0) if torch.rand(()) < 0.1 else X[i], 0)), "augment="),
        (DataLoader(Items(None), sampler=data.WeightedRandomSampler([1] * 70, 70)), "sampler"),
        (Items(lambda i: (torch.zeros(1000), 0), count=10**9), "limit of 2 GB"),
        (Items(lambda i: (X[: i + 1], 0)), "differ in shape"),
        (Items(lambda i: {"image": X[i], "label": 0}), "pairs of an input and a target, not dict"),
        (Items(lambda i: (X[i], "cat")), "not str"),
        (Items(None, count=0), "no rows"),
        (data.Dataset(), "needs a length"),
        ([X, Y], "must be Rows"),
    ],
)
def test_a_source_that_cannot_be_read_once_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        Task(train=source)


@pytest.mark.parametrize("wrapped", [lambda rows: rows, lambda rows: DataLoader(rows, 8, True)])
def test_fit_gives_the_model_that_it_gives_for_the_same_arrays(wrapped):
    def predictions(*rows, validation):
        return uqbench.fit("map", *rows, validation=validation, settings=FEW).predict(X).mean

    train, held_out = (wrapped(TensorDataset(X[part], Y[part])) for part in np.s_[:50, 50:])
    expected = predictions(X[:50], Y[:50], validation=(X[50:], Y[50:]))
    assert predictions(train, validation=held_out).equal(expected)


def test_fit_trains_on_what_its_transform_makes():
    x, y = torch.eye(2).repeat(20, 1).view(40, 1, 1, 2), torch.arange(40) % 2
    options = {"network": "linear", "settings": {"steps": 100}}
    model = uqbench.fit("map", TensorDataset(x, y), augment=lambda x: x.flip(3), **options)
    assert model.predict(x).mean.argmax(1).equal(1 - y)


def scores(**options):
    settings = {"own-data.references": False, "own-data.select": False, "own-data.splits": 1}
    settings |= {"map.steps": 3}
    return uqbench.compare(["map"], settings=settings, jobs=1, **options).metrics["value"].tolist()


@pytest.mark.parametrize("form", ["arrays", "data set", "two sets", "names"])
def test_compare_scores_data_in_memory_as_it_does_their_file(form):
    x, y = torch.randn(120, 2).numpy(), np.arange(120) % 2
    arrays = {"x_train": x[:80], "y_train": y[:80], "x_test": x[80:], "y_test": y[80:]}
    np.savez("rows.npz", **(arrays if form in ("two sets", "names") else {"x": x, "y": y}))
    np.savez("far.npz", x=x + 5)
    rows = TensorDataset(torch.tensor(x), torch.tensor(y))
    given = {
        "arrays": (x, y),
        "data set": rows,
        "two sets": (DataLoader(data.Subset(rows, range(80)), 7, True), (x[80:], y[80:])),
        "names": arrays,
    }
    options = {"benchmarks": ["ood-detection"]}
    expected = scores(data="rows.npz", ood="far.npz", **options)
    assert scores(data=given[form], ood=x + 5, **options) == expected


def test_compare_takes_a_module_as_its_network():
    rows, module = (torch.randn(120, 2), torch.arange(120) % 2), torch.nn.Linear(2, 2)
    first = scores(data=rows, network=module, benchmarks=["calibration"])
    module.weight.data *= 9
    assert scores(data=rows, network=module, benchmarks=["calibration"]) != first
