"""Finds held-out rows for a network that was trained elsewhere.

Such a network has probably seen the validation rows, so a fifth of the test rows are used for its
validation instead. Every method of the run is scored on the remaining test rows.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqbench.base.task import Rows, Task
from uqbench.errors import InputError
from uqbench.model.resolve import for_checkpoint

_FOLDS = 5


@dataclass(frozen=True)
class HeldOut:
    rows: Rows
    all_inputs: Tensor
    """The inputs of the whole test set."""
    kept: Tensor
    """The test rows that are still scored."""

    def task_of_checkpoint(self, scored: Task) -> Task:
        return for_checkpoint(replace(scored, validation=self.rows))

    def apply_to(self, other: Task) -> Task:
        """Drop the held-out rows from another task that has the same test inputs."""
        if not torch.equal(other.test.x, self.all_inputs):
            return other
        return replace(other, test=other.test[self.kept])


def hold_out(task: Task, name: str) -> tuple[Task, HeldOut]:
    if task.checkpoint_overlap:
        raise InputError(
            f"a trained network cannot be scored on {name}, since it has probably seen the test "
            f"rows: {task.checkpoint_overlap}"
        )
    if (count := len(task.test)) < _FOLDS:
        raise InputError(f"a trained network needs {_FOLDS} test rows, and {name} has {count}")
    held, kept = _divide(task, name)
    note = (
        f"{len(held):,} of its {count:,} test rows set the trained network's temperature and "
        "settings, and no method is scored on them"
    )
    scored = replace(
        task,
        test=task.test[torch.tensor(kept)],
        truth=None if task.truth is None else task.truth[kept],
        test_groups=None,
        test_times=None,
        showcase=min(int(np.searchsorted(kept, task.showcase)), len(kept) - 1),
        recipe=task.recipe and f"{task.recipe}, less a fifth",
        notes=(*task.notes, note),
    )
    return scored, HeldOut(task.test[torch.tensor(held)], task.test.x, torch.tensor(kept))


def _divide(task: Task, name: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The test rows to hold out and the rows to score, divided by the rule that made the split.

    Whole groups are held out, and the earliest times. With both rules, the rows that satisfy only
    one are used for nothing. A row with a copy among the scored rows is not held out.
    """
    count = len(task.test)
    sides = []
    if task.test_groups is not None:
        groups, codes = np.unique(task.test_groups.numpy(), return_inverse=True)
        sides.append(_first_fifth(np.random.RandomState(0).permutation(len(groups))[codes]))
    if task.test_times is not None:
        sides.append(_first_fifth(task.test_times.numpy()))
    if not sides:
        order = np.random.RandomState(0).permutation(count)
        sides.append(np.isin(np.arange(count), order[order != task.showcase][: count // _FOLDS]))
    held, kept = np.all(sides, axis=0), ~np.any(sides, axis=0)
    rows = zip(task.test.x.numpy(), task.test.y.numpy(), strict=True)
    contents = np.array([hashlib.sha256(x.tobytes() + y.tobytes()).digest() for x, y in rows])
    held &= ~np.isin(contents, contents[kept])
    if not held.any() or not kept.any():
        raise InputError(
            f"a trained network needs some test rows of {name} as validation rows, and they "
            "cannot be divided without separating a group, equal times or copies of a row; use "
            "fewer splits, or more data"
        )
    return np.flatnonzero(held), np.flatnonzero(kept)


def _first_fifth(keys: NDArray[np.generic]) -> NDArray[np.bool_]:
    """A mask of the fifth of the rows with the lowest keys. Equal keys stay together."""
    _, ranks, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    middles = sizes.cumsum() - sizes / 2
    return np.asarray(ranks < max(int(np.searchsorted(middles, len(keys) / _FOLDS)), 1))
