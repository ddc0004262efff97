"""Standardises columns, with care for those that float32 cannot hold or that hardly vary."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uqbench.base.network import Network
from uqbench.base.task import Rows, Task

_FLOAT32_NOISE = 4e-7  # a few roundings, as a share of the value
_FAR = 1000  # standard deviations from zero, beyond which float32 blurs a column


@dataclass(frozen=True)
class Standardizer:
    """Standardises each column; a constant column is only centred."""

    mean: Tensor
    """The column means, in float64 if the standardizer has been `moved`."""
    std: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "Standardizer":
        exact = values.cpu().double()
        mean, constant = exact.mean(0), (exact == exact[0]).all(0)
        std = torch.where(only_rounding(exact), mean.abs().clamp(min=1), exact.std(0, correction=0))
        return cls(mean.float(), torch.where(constant, 1, std).float())

    @classmethod
    def identity(cls, columns: int) -> "Standardizer":
        return cls(torch.zeros(columns, device="cpu"), torch.ones(columns, device="cpu"))

    def moved(self, offset: Tensor) -> "Standardizer":
        """A standardizer for values that lie `offset` higher than the fitted values."""
        return Standardizer(self.mean.double() + offset, self.std)

    @property
    def is_exact(self) -> bool:
        """Whether the mean is float64.

        Such a standardizer runs on the CPU, as some devices lack it.
        """
        return self.mean.dtype == torch.float64

    def apply(self, values: Tensor) -> Tensor:
        values = values.cpu() if self.is_exact else values
        return ((values - self.mean.to(values.device)) / self.std.to(values.device)).float()


def only_rounding(values: Tensor) -> Tensor:
    """Whether each column holds one number in a few roundings, as 0.3 and 0.30000004 are."""
    columns = values.reshape(len(values), -1)
    narrow = columns.amax(0) - columns.amin(0) <= _FLOAT32_NOISE * columns.abs().amax(0)
    for place in narrow.nonzero()[:, 0]:
        distinct = columns[:, place].unique()
        rounded = (distinct == distinct.float()).all() or distinct[-1] - distinct[0] < 0.01
        narrow[place] = len(distinct) <= 8 and bool(rounded)
    return narrow.view(values.shape[1:])


def far_offsets(values: Tensor) -> Tensor:
    """For each column, what to subtract in float64 so that float32 keeps its detail; mostly 0."""
    exact = values.cpu().double()
    median, spread = exact.median(0).values, exact.std(0, correction=0)
    return torch.where((median.abs() > _FAR * spread) & ~only_rounding(exact), median, 0)


def standardizes_inputs(task: Task, network: Network) -> bool:
    return task.standardize and not (task.images or task.has_tokens or network.takes_indices)


def nearer_zero(task: Task, network: Network) -> tuple[Task, Tensor | None]:
    """Subtract the `far_offsets` from the task's features, and return any offsets too."""
    if not standardizes_inputs(task, network):
        return task, None
    if not (offsets := far_offsets(task.train.x)).any():
        return task, None

    def moved(rows: Rows) -> Rows:
        return replace(rows, x=rows.x.double() - offsets) if len(rows) else rows

    return replace(task, train=moved(task.train), validation=moved(task.validation)), offsets
