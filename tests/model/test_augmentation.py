import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2

from uqbench import InputError, Rows, Task, batches
from uqbench.base.task import task_digest
from uqbench.model.augmentation import TrainingRows, augmenting
from uqbench.runner.datasets import check_task


@pytest.mark.parametrize("members", [None, 2])
def test_each_image_gets_one_of_the_shifts_and_flips_and_all_of_them_occur(members):
    image = torch.rand(3, 5, 7)
    padded = functional.pad(image, [1] * 4, mode="replicate")
    crops = [padded[:, y : y + 5, x : x + 7] for y in range(3) for x in range(3)]
    possible = torch.stack([*crops, *(crop.flip(2) for crop in crops)]).flatten(1)
    rows = Rows(image.expand(300, -1, -1, -1), torch.zeros(300))
    with augmenting(shift=1, flip=True):
        (batch,) = batches(rows, steps=1, batch_size=300, state=[], members=members)
    matches = (batch.x.reshape(-1, 1, image.numel()) == possible).all(-1)
    assert matches.any(1).all()
    assert matches.any(0).all()
    assert next(batches(rows, steps=1, batch_size=300, state=[])).x.equal(rows.x)


@pytest.mark.parametrize("members", [None, 2])
def test_a_transform_gets_each_members_batch(members):
    rows = Rows(torch.rand(6, 1, 3, 3), torch.zeros(6))
    with augmenting(0, False, v2.Compose([v2.RandomHorizontalFlip(1), v2.Normalize([1], [1])])):
        (batch,) = batches(rows, steps=1, batch_size=6, state=[], members=members)
    assert_close(batch.x.sum(-4), (rows.x.flip(3) - 1).sum(0).expand_as(batch.x.sum(-4)))


def test_a_transform_that_draws_from_numpy_follows_torchs_seed():
    def noisy_batch():
        torch.manual_seed(0)
        with augmenting(0, False, lambda x: x + np.random.rand()):
            return next(batches(Rows(*torch.zeros(2, 2, 1)), steps=1, batch_size=2, state=[])).x

    assert noisy_batch().any()
    assert noisy_batch().equal(noisy_batch())


def test_a_data_loader_on_the_training_rows_is_augmented_too():
    rows = TrainingRows(torch.zeros(4, 2), torch.arange(4))
    with augmenting(0, False, lambda x: x.add_(1)):
        ((x, y),) = DataLoader(rows[:3], batch_size=3)
    assert (x.tolist(), y.tolist()) == ([[1, 1]] * 3, [0, 1, 2])
    assert not rows.x.any()


def test_what_a_transform_does_is_part_of_a_tasks_identity():
    rows = Rows(torch.rand(4, 1, 5, 5), torch.arange(4))
    choices = None, v2.GaussianNoise(sigma=0.01), v2.GaussianNoise(sigma=0.02)
    digests = [task_digest(Task(train=rows, augment=one)) for one in choices * 2]
    assert digests[:3] == digests[3:]
    assert len(set(digests)) == 3


def test_augmentation_is_part_of_a_tasks_identity():
    assert len({task_digest(Task(**how)) for how in ({}, {"shift": 2}, {"flip": True})}) == 3


@pytest.mark.parametrize(
    ("shape", "how", "cause"),
    [
        *(((1, 5, 7), {"shift": shift}, "from 0 to 4 pixels") for shift in (-1, 5)),
        *(((1, 5, 7), {"shift": shift}, "whole number") for shift in (0.1, (2, 2), None, True)),
        ((1, 5, 7), {"flip": "vertical"}, "True or False"),
        ((1, 5, 7), {"augment": v2.RandomCrop(3)}, "must keep the shape"),
        ((1, 5, 7), {"augment": transforms.ToTensor()}, "leave out any ToTensor"),
        ((7,), {"flip": True}, "channels, height, width"),
    ],
)
def test_an_augmentation_that_cannot_work_is_refused(shape, how, cause):
    rows = Rows(torch.zeros(2, *shape), torch.arange(2))
    with pytest.raises(InputError, match=cause):
        check_task(Task(train=rows, classes=2, **how), "the set")
