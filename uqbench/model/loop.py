"""The training loop that methods share: batches, a learning-rate schedule and checkpoints."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from uqbench.base.task import Rows
from uqbench.model.adam import Adam
from uqbench.model.augmentation import augmented
from uqbench.model.checkpoints import Stateful, resumable_steps
from uqbench.model.cost import untrained_steps

_CHECK_EVERY = 200


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The settings of `minimize`. Subclass it to add a method's own."""

    steps: PositiveInt = 2000
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.01
    """The peak learning rate of the one-cycle schedule."""


@dataclass(frozen=True, kw_only=True)
class Batch(Rows):
    """The rows of one training step."""

    step: int
    """Index of the step, from 0."""
    progress: float
    """The fraction of the steps already taken."""


def one_cycle(progress: float) -> float:
    """The learning rate's factor: a linear rise over the first fifth, then a cosine to zero."""
    if progress < 0.2:
        return 0.04 + 0.96 * progress / 0.2
    return 0.5 + 0.5 * math.cos(math.pi * (progress - 0.2) / 0.8)


def batches(
    rows: Rows,
    *,
    steps: int,
    batch_size: int,
    state: Sequence[Stateful],
    schedule: Callable[[float], float] = one_cycle,
    members: int | None = None,
) -> Iterator[Batch]:
    """Yield shuffled training batches. During a run, also show progress and write checkpoints.

    The task's data augmentation is applied to the inputs.

    Args:
        batch_size: Number of rows in a batch. If there are fewer rows, each batch has all of them.
        state: Every module, optimiser and scheduler that the body of the loop modifies. A resumed
            fit restores these objects and nothing else.
        schedule: A function from the progress, 0 to 1, to a factor on the optimisers' learning
            rates. It is not applied to an optimiser that has a torch scheduler.
        members: Number of ensemble members. If it is given, the rows are shuffled separately for
            each member, and a batch has the shape [members, size, ...].
    """
    size = min(batch_size, len(rows))
    per_epoch, seed = len(rows) // size, int(torch.randint(2**62, (), device="cpu"))
    scheduled = [item.optimizer for item in state if isinstance(item, LRScheduler)]
    optimizers = [
        item
        for item in state
        if isinstance(item, Optimizer)
        and item not in scheduled
        and "initial_lr" not in item.param_groups[0]  # which a scheduler leaves there
    ]
    epoch, order = -1, torch.empty(0)
    for step in resumable_steps(steps, state):
        if step // per_epoch != epoch:
            epoch = step // per_epoch
            generator = torch.Generator().manual_seed(seed + epoch)
            shuffles = [
                torch.randperm(len(rows), generator=generator, device="cpu")
                for _ in range(members or 1)
            ]
            order = torch.stack(shuffles) if members else shuffles[0]
            order = order.to(rows.x.device, non_blocking=not rows.x.is_mps)  # unsafe on Apple's
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] = group.setdefault("peak_lr", group["lr"]) * schedule(step / steps)
        index = order.narrow(-1, step % per_epoch * size, size)
        x = augmented(rows.x[index], by_member=bool(members))
        yield Batch(x, rows.y[index], step=step, progress=step / steps)


def blocks(rows: Rows, size: int = 256) -> Iterator[Rows]:
    """Yield every row once, in order and without augmentation, for a pass that trains nothing.

    The runner counts the operations of such a pass from a few blocks, without repeating the pass.
    """
    for number in untrained_steps(math.ceil(len(rows) / size)):
        yield rows[number * size : (number + 1) * size]


def minimize(
    module: nn.Module,
    loss: Callable[[Batch], Tensor],
    rows: Rows,
    config: TrainingConfig,
    *,
    members: int | None = None,
    rates: Mapping[nn.Module, float] | None = None,
) -> None:
    """Minimise `loss` over the parameters of `module`, with Adam on a one-cycle schedule.

    Args:
        members: Number of ensemble members. If it is given, the rows are shuffled separately for
            each member, and a batch has the shape [members, size, ...].
        rates: Factors on the learning rate, by submodule of `module`.
    """
    factors = {id(w): factor for part, factor in (rates or {}).items() for w in part.parameters()}
    optimizer = Adam((w, factors.get(id(w), 1) * config.learning_rate) for w in module.parameters())
    state: list[Stateful] = [module, optimizer]
    for batch in batches(
        rows, steps=config.steps, batch_size=config.batch_size, state=state, members=members
    ):
        optimizer.zero_grad()
        value = loss(batch)
        # Reading a value makes the host wait for a device, so there it is rarely read.
        if (value.is_cpu or batch.step % _CHECK_EVERY == 0) and not value.isfinite():
            raise FloatingPointError(f"the loss is {value.item()} at step {batch.step}")
        value.backward()
        optimizer.step()
