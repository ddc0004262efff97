"""Counts floating-point operations, a cost that is the same on every machine.

Matrix products, convolutions and pairwise distances count, with two operations for a multiply-add.
Torch's counter can change how a computation rounds, so count only work whose result is discarded.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from uqbench.backends.recurrent import UnfusedRecurrence

_MAX_PRODUCTS = 20_000
"""Counting is slow, so a computation with more products than this is left uncounted."""
_COUNTED_LIBRARIES = {"aten", "prim", "prims", "profiler"}
_HIDDEN_PRODUCTS = {"_trilinear", "_int_mm", "_sparse_addmm", "_sparse_sparse_matmul", "conv_tbc"}


class Uncountable(BaseException):
    """Aborts the counted computation. It is not an `Exception`, which that code might catch."""


class FlopCounter(ExitStack):
    """Torch's `FlopCounterMode`, made to give the same count on every device.

    Attention and recurrent layers run unfused, so that their products show. An operation whose
    cost is unknown raises `Uncountable`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.flops, self.products = 0.0, 0

    def __enter__(self) -> "FlopCounter":
        from torch.utils.flop_counter import FlopCounterMode

        mode = FlopCounterMode(display=False, custom_mapping=_formulas())
        mode.flop_registry = _Registry(
            {op: self._adding(f) for op, f in mode.flop_registry.items()}
        )
        mode.mod_tracker = _NoModuleTracker()  # type: ignore[assignment]
        self.callback(_COUNTER.reset, _COUNTER.set(self))
        # A function mode also keeps torch's transformer layers from fusing.
        for context in (sdpa_kernel(SDPBackend.MATH), UnfusedRecurrence(), mode):
            self.enter_context(context)
        return self

    def _adding(self, formula: Callable[..., int]) -> Callable[..., int]:
        def add(*args: Any, **kwargs: Any) -> int:
            self.products += 1
            if self.products > _MAX_PRODUCTS:
                raise Uncountable
            self.flops += (flops := formula(*args, **kwargs))
            return flops

        return add


_COUNTER: ContextVar[FlopCounter | None] = ContextVar("flop counter", default=None)


@contextmanager
def uncounted() -> Iterator[None]:
    """Exclude the block's operations from any count, for example when inspecting a network."""
    counter = _COUNTER.get()
    before = (counter.flops, counter.products) if counter else (0.0, 0)
    try:
        yield
    finally:
        if counter:
            counter.flops, counter.products = before


def count_flops(compute: Callable[[], object]) -> float:
    """The operations that `compute` takes, or NaN if they cannot be counted."""
    try:
        with FlopCounter() as counter:
            compute()
    except (Exception, Uncountable):
        return math.nan
    return counter.flops


class _Registry(dict[Any, Any]):
    """A registry of FLOP formulas that refuses unknown operations, which torch counts as free."""

    def __contains__(self, operation: Any) -> bool:
        if super().__contains__(operation):
            return True
        library, _, name = getattr(operation, "_qualified_op_name", "aten::").partition("::")
        if library not in _COUNTED_LIBRARIES or name in _HIDDEN_PRODUCTS:
            raise Uncountable
        return False


class _NoModuleTracker(nullcontext[None]):
    """Replaces torch's module tracker, whose tensor hooks make `autograd.grad` fail."""

    parents = ("Global",)

    def __exit__(self, *error: Any) -> None:
        pass


def _formulas() -> dict[Any, Callable[..., int]]:
    """FLOP formulas that torch lacks or gets wrong. They receive shapes in place of tensors."""
    aten = torch.ops.aten

    def distances(x: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
        return 2 * out_shape.numel() * x[-1]

    def convolution_backward(*args: Any, **_: Any) -> int:
        """Each gradient costs what the convolution does. Torch's formula ignores groups."""
        grad, x, weight, transposed, wanted = args[0], args[1], args[2], args[7], args[10]
        return 2 * math.prod(x if transposed else grad) * math.prod(weight[1:]) * sum(wanted[:2])

    def by_vector(first: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * first.numel()

    return {
        aten._cdist_forward: distances,
        aten._euclidean_dist: distances,
        aten.mv: by_vector,
        aten.dot: by_vector,
        aten.addmv: lambda _, matrix, *__, **___: by_vector(matrix),
        aten.addbmm: lambda _, first, second, **__: 2 * first.numel() * second[-1],
        aten.convolution_backward: convolution_backward,
    }
