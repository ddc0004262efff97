"""Decides whether targets are classes or quantities, by one rule for every source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqbench.base.task import Kind
from uqbench.data.standardize import far_offsets
from uqbench.errors import InputError, as_option

MIN_ROWS, MAX_CLASSES, MAX_INFERRED_CLASSES = 20, 1000, 20
_ROWS_OF_A_CLASS = 5
Index = NDArray[np.intp]


@dataclass(frozen=True)
class Targets:
    origin: str
    y: Tensor
    note: str
    class_rows: dict[str, int] = field(default_factory=dict)
    """The classes' names in the order of their labels, with their numbers of rows."""
    offset: Tensor | None = None
    """The offset that was subtracted from regression targets too large for float32, if any."""

    @property
    def classes(self) -> int | None:
        return len(self.class_rows) or None


def read_targets(
    values: pd.Series,
    origin: str,
    kind: Kind | None,
    spellings: Mapping[float, str] | None = None,
    of_images: bool = False,
) -> Targets:
    """`values` are floats or text, with none missing. `spellings` name classes that are numbers."""
    numeric, distinct = values.dtype == float, values.nunique()
    if distinct < 2:
        raise InputError(f"{origin} has only one value, so there is nothing to predict")
    how = "as asked" if kind else f"inferred; {as_option('task')} overrides it"
    if (kind or _kind(values, origin, of_images)) == "regression":
        if not numeric:
            raise InputError(f"{origin} is not numeric, so it cannot be a regression's target")
        return quantities(values.to_numpy(np.float64)[:, None], origin, how)
    if distinct > MAX_CLASSES:
        raise InputError(f"{origin} has {distinct:,} classes; the limit is {MAX_CLASSES:,}")
    labels, found = pd.factorize(values, sort=True)
    names = [(spellings or {}).get(n) or f"{n:.15g}" for n in found] if numeric else list(found)
    counts = dict(zip(names, np.bincount(labels).tolist(), strict=True))
    shown = [f"{n if numeric else repr(n)} ({counts[n]:,})" for n in names[:MAX_INFERRED_CLASSES]]
    more = ", ..." if distinct > len(shown) else ""
    note = f"classification ({how}) into {distinct} classes: {', '.join(shown)}{more}"
    return Targets(origin, torch.tensor(labels), note, counts)


def quantities(values: NDArray[np.float64], origin: str, how: str) -> Targets:
    """Regression targets from `values` [n, outputs]."""
    exact = torch.tensor(values)
    offset, note = far_offsets(exact), f"regression ({how}) on {len(values):,} rows"
    return Targets(origin, (exact - offset).float(), note, offset=offset if offset.any() else None)


def without_offset(targets: Targets) -> Targets:
    if targets.offset is None:
        return targets
    return replace(targets, y=(targets.y + targets.offset).float(), offset=None)


def require_enough_to_test(targets: Targets) -> None:
    rows, classes = len(targets.y), targets.classes or 0
    if rows < MIN_ROWS:
        raise InputError(f"{targets.origin} has {rows} usable rows; at least {MIN_ROWS} are needed")
    if classes > rows / 2:
        raise InputError(
            f"{targets.origin} has {classes:,} classes in {rows:,} rows; each class needs two "
            "rows on average"
        )


def _kind(values: pd.Series, origin: str, of_images: bool) -> Kind:
    if values.dtype != float:
        return "classification"
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 2 < len(values):
        return "classification"
    if (distinct % 1).any():
        return "regression"
    if len(distinct) <= min(MAX_INFERRED_CLASSES, len(values) / 3):
        return "classification"
    if distinct[0] not in (0, 1) or np.ptp(distinct) + 1 != len(distinct):
        return "regression"
    # They count up without a gap, as labels do. A quantity would thin out towards its ends.
    if len(values) < MIN_ROWS or (of_images and len(distinct) <= len(values) / 2):
        return "classification"
    if len(distinct) <= MAX_INFERRED_CLASSES:
        return "classification" if counts.min() > 1 else "regression"
    if counts.min() < _ROWS_OF_A_CLASS or len(distinct) > MAX_CLASSES:
        return "regression"
    raise InputError(
        f"{origin} holds each whole number from {distinct[0]:g} to {distinct[-1]:g} many times, so "
        f"it could be {len(distinct)} classes ({as_option('task', 'classification')}) or a "
        f"quantity ({as_option('task', 'regression')}); say which"
    )
