"""Counts floating-point operations, a cost that is the same on every machine.

Matrix products, convolutions and pairwise distances count, with two operations for a multiply-add.
Torch's counter can change how a computation rounds, so count only work whose result is discarded.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

import torch

_MAX_PRODUCTS = 20_000
"""Counting is slow, so a computation with more products than this is left uncounted."""


class TooLongToCount(BaseException):
    """Ends the counted computation. It is no `Exception`, which the computation might catch."""


class FlopCounter:
    """Torch's `FlopCounterMode`, with formulas for the operations that it lacks."""

    def __init__(self) -> None:
        from torch.utils.flop_counter import FlopCounterMode, flop_registry

        self.flops, self._products = 0.0, 0
        distances = torch.ops.aten._cdist_forward, torch.ops.aten._euclidean_dist
        formulas = flop_registry | dict.fromkeys(distances, _distances)
        mapping = {operation: self._adding(formula) for operation, formula in formulas.items()}
        self._mode = FlopCounterMode(display=False, custom_mapping=mapping)
        self._mode.mod_tracker = _NoModuleTracker()  # type: ignore[assignment]

    def __enter__(self) -> "FlopCounter":
        self._token = _COUNTER.set(self)
        self._mode.__enter__()  # type: ignore[no-untyped-call]
        return self

    def __exit__(self, *error: Any) -> None:
        self._mode.__exit__(*error)  # type: ignore[no-untyped-call]
        _COUNTER.reset(self._token)

    def _adding(self, formula: Callable[..., int]) -> Callable[..., int]:
        def add(*args: Any, **kwargs: Any) -> int:
            self._products += 1
            if self._products > _MAX_PRODUCTS:
                raise TooLongToCount
            self.flops += (flops := formula(*args, **kwargs))
            return flops

        add._get_raw = True  # type: ignore[attr-defined]
        return add


_COUNTER: ContextVar[FlopCounter | None] = ContextVar("flop counter", default=None)


class _NoModuleTracker(nullcontext[None]):
    """Torch's tracker of modules hooks their tensors, which makes `autograd.grad` fail."""

    parents = ("Global",)

    def __exit__(self, *error: Any) -> None:
        pass


def _distances(x: torch.Tensor, *_: Any, out_val: torch.Tensor, **__: Any) -> int:
    return 2 * out_val.numel() * x.shape[-1]


def count_multiply_adds(count: int) -> None:
    """For compiled kernels, which torch does not see. They report what a plain one would take."""
    if counter := _COUNTER.get():
        counter.flops += 2 * count


def count_flops(compute: Callable[[], object]) -> float:
    """The operations that `compute` takes, or NaN if they cannot be counted."""
    try:
        with FlopCounter() as counter:
            compute()
    except (Exception, TooLongToCount):
        return math.nan
    return counter.flops
