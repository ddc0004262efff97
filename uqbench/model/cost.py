"""The steps and the floating-point operations of a fit.

The fit itself only has its steps counted. Its operations are counted afterwards, in a short replay
whose result is discarded, so that counting can neither change nor fail the fit.
"""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from uqbench.backends.flops import FlopCounter, Uncountable

REPLAYED_STEPS = 7
"""The first step may include set-up. Six more cover whole cycles of alternating optimisers."""
_REPLAYED_UNIFORM_STEPS = 3
"""For a loop that has no optimisers to alternate between."""


@dataclass
class TrainingCost:
    """The steps that a fit took."""

    steps: int = 0
    """Steps of the final model."""
    loop_steps: list[int] = field(default_factory=list)
    """Steps of each loop over `batches` or `blocks`, in order."""
    own_steps: int = 0
    """Steps of optimisers outside those loops."""
    open_loops: int = 0

    def loop(self, first: int, steps: int, trains: bool = True) -> Iterator[int]:
        """`range(first, steps)`. The steps before `first`, of a resumed fit, count too."""
        index = len(self.loop_steps)
        self.loop_steps.append(first)
        self.steps += first
        self.open_loops += 1
        try:
            for step in range(first, steps):
                self.steps += trains
                self.loop_steps[index] += 1
                yield step
        finally:
            self.open_loops -= 1

    def optimizer_stepped(self) -> None:
        if not self.open_loops:
            self.steps += 1
            self.own_steps += 1

    def flops(self, fit_again: Callable[[], object]) -> float:
        """The fit's floating-point operations, or NaN if they cannot be counted.

        `fit_again` must repeat the fit on new objects. Its loops are cut short.
        """
        replay = Replay(self)
        try:
            with _silenced(), _observed_by(replay), replay.counter, suppress(_OwnLoopSampled):
                fit_again()
        except (Exception, Uncountable):
            return math.nan
        return replay.total()


class _OwnLoopSampled(BaseException):
    """Ends a replay inside the method's own loop, which cannot be cut short in any other way."""


class Replay:
    """Takes the first steps of each of a fit's loops, and extrapolates to the steps it skips."""

    def __init__(self, cost: TrainingCost) -> None:
        self.counter, self._cost = FlopCounter(), cost
        self._loops_left, self._open_loops = list(cost.loop_steps), 0
        self._own_totals: list[float] = []
        self._skipped_flops = 0.0

    def loop(self, optimizers: int = 0) -> Iterator[int]:
        """Yield the next loop's first steps, and its last, where a method may collect results."""
        steps, totals = self._loops_left.pop(0), []
        replayed = REPLAYED_STEPS if optimizers > 1 else _REPLAYED_UNIFORM_STEPS
        self._open_loops += 1
        try:
            for step in range(min(steps, replayed)):
                yield step
                totals.append(self.counter.flops + self._skipped_flops)
            if steps > replayed:
                self._skipped_flops += _per_step(totals) * (steps - replayed - 1)
                yield steps - 1
        finally:
            self._open_loops -= 1

    def optimizer_stepped(self) -> None:
        if self._open_loops:
            return
        self._own_totals.append(self.counter.flops)
        if len(self._own_totals) == REPLAYED_STEPS < self._cost.own_steps:
            skipped = self._cost.own_steps - REPLAYED_STEPS
            self._skipped_flops += _per_step(self._own_totals) * skipped
            raise _OwnLoopSampled

    def total(self) -> float:
        return math.nan if self._loops_left else round(self.counter.flops + self._skipped_flops)


def _per_step(totals: list[float]) -> float:
    return (totals[-1] - totals[0]) / (len(totals) - 1)


_OBSERVER: ContextVar[TrainingCost | Replay | None] = ContextVar("observer", default=None)


def current_observer() -> TrainingCost | Replay | None:
    return _OBSERVER.get()


def untrained_steps(count: int) -> Iterator[int]:
    """`range(count)` for a loop that trains nothing. A replay cuts the loop short."""
    observer = _OBSERVER.get() or TrainingCost()
    return observer.loop() if isinstance(observer, Replay) else observer.loop(0, count, False)


def restart_steps() -> None:
    """Reset the final model's step count, so that it excludes the steps of candidates."""
    if isinstance(cost := _OBSERVER.get(), TrainingCost):
        cost.steps = 0


@contextmanager
def counting_steps() -> Iterator[TrainingCost]:
    """Count the block's steps. Outside `batches`, each step of an optimiser is one."""
    with _observed_by(cost := TrainingCost()):
        yield cost


@contextmanager
def _observed_by(observer: TrainingCost | Replay) -> Iterator[None]:
    def stepped(*_: object) -> None:
        if not torch.compiler.is_compiling():  # a counter would make each step compile anew
            observer.optimizer_stepped()

    token = _OBSERVER.set(observer)
    try:
        with register_optimizer_step_post_hook(stepped):
            yield
    finally:
        _OBSERVER.reset(token)


@contextmanager
def _silenced() -> Iterator[None]:
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield
