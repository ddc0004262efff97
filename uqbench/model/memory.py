"""Refuses a method whose settings ask for more memory than there is, before it is spent."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from uqbench.base.method import Problem
from uqbench.errors import InputError
from uqbench.memory import usable_memory

_FACTORIES = {torch.empty, torch.full, torch.ones, torch.rand, torch.randn, torch.zeros}
_COPIES = 6  # the weights, their gradient, Adam's two moments, and part of a checkpoint


class WithinMemory(TorchFunctionMode):
    """Inside the block, creating a tensor that is too large to train raises `InputError`."""

    def __init__(self, owner: str, most_values: float = math.inf, copies: int = _COPIES) -> None:
        """`most_values` bounds all the tensors that the block makes, together."""
        super().__init__()
        self._owner, self._memory, self._values_left = owner, usable_memory(), most_values
        self._copies = copies

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(kwargs or {})
        if func in _FACTORIES:
            shape = args[0] if args and isinstance(args[0], Sequence) else args
            self.require(shape := options.get("size", shape), self._copies)
            self._values_left -= math.prod(shape)
            if self._values_left < 0:
                raise InputError(f"its settings make {self._owner} far larger than its tensors")
        return func(*args, **options)

    def require_batch(self, problem: Problem, config: object) -> None:
        """The activations of an ensemble's step, with their gradients, must fit too."""
        members, rows = getattr(config, "members", None), getattr(config, "batch_size", None)
        if isinstance(members, int) and isinstance(rows, int):
            units = sum(map(math.prod, problem.network.hidden_shapes))
            shape = [members, min(rows, problem.rows), units]
            self.require(shape, copies=4, cause="these members and this batch_size")

    def require(self, shape: Sequence[int], copies: int, cause: str = "these settings") -> None:
        if (size := 4 * math.prod(shape) * copies) > self._memory:
            raise InputError(
                f"with {cause}, {self._owner} needs at least {size / 1e9:,.1f} GB, and "
                f"this machine has {self._memory / 1e9:.0f} GB of memory"
            )
