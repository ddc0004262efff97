"""Lets any `fit` that loops with `batches` resume, and end as if it had never stopped.

A resumed fit runs from its first line with the same seed. Each loop, on entry, jumps to the
step, state and random numbers that the checkpoint holds for it; a finished loop is skipped.
"""

import io
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils._pytree import tree_map_only

from uqbench.errors import InputError
from uqbench.model.cost import Replay, TrainingCost, current_observer

Stateful = nn.Module | Optimizer | LRScheduler


@dataclass
class Monitor:
    """Receives the progress and checkpoints of one fit."""

    progress: Callable[[int, int], None]
    save: Callable[[bytes], None]
    interval: float
    """Seconds between checkpoints."""
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """The latest checkpoint, under keys that start with the number of their loop."""
    loops: int = 0
    saved_at: float = field(default_factory=time.monotonic)


_MONITOR: ContextVar[Monitor | None] = ContextVar("monitor", default=None)


@contextmanager
def monitored(monitor: Monitor, checkpoint: bytes | None) -> Iterator[None]:
    """Report the loops inside the block to `monitor`, resuming them from `checkpoint`."""
    monitor.tensors = safetensors.torch.load(checkpoint) if checkpoint else {}
    token = _MONITOR.set(monitor)
    try:
        yield
    finally:
        _MONITOR.reset(token)


def resumable_steps(steps: int, state: Sequence[Stateful]) -> Iterator[int]:
    """`range(steps)`, less the steps that a checkpoint has already taken."""
    monitor, observer = _MONITOR.get(), current_observer()
    if isinstance(observer, Replay):
        yield from observer.loop(sum(isinstance(item, Optimizer) for item in state))
        return
    cost = observer or TrainingCost()
    if monitor is None:
        yield from cost.loop(0, steps)
        return
    monitor.loops += 1
    prefix = f"{monitor.loops}/"
    saved = under(prefix, monitor.tensors)
    for step in cost.loop(_restore(saved, state) if saved else 0, steps):
        yield step
        monitor.progress(step + 1, steps)
        due = time.monotonic() - monitor.saved_at >= monitor.interval
        if due or step + 1 == steps:
            tensors = _capture(step + 1, state)
            monitor.tensors |= {prefix + key: value for key, value in tensors.items()}
        if due:
            monitor.save(safetensors.torch.save(monitor.tensors))
            monitor.saved_at = time.monotonic()


def state_of(module: nn.Module) -> dict[str, Tensor]:
    """The module's `state_dict`. Raises `InputError` if any value is not a tensor."""
    state = module.state_dict()
    for key, value in state.items():
        if not isinstance(value, Tensor):
            raise InputError(
                f"the state {key} of {type(module).__name__} is a {type(value).__name__}, but only "
                "tensors are saved; keep it in buffers (register_buffer), or have get_extra_state "
                "return one tensor"
            )
    return state


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous CPU copies: safetensors refuses tied and channels-last tensors."""
    layout = torch.contiguous_format
    return {key: value.detach().cpu().clone(memory_format=layout) for key, value in tensors.items()}


def load_state(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    """`load_state_dict`, first sizing buffers: a sampler knows their size only after `fit`."""
    for key, buffer in list(module.named_buffers()):
        if key in tensors and tensors[key].shape != buffer.shape:
            owner, _, name = key.rpartition(".")
            resized = torch.empty_like(tensors[key], device=buffer.device)
            setattr(module.get_submodule(owner), name, resized)
    module.load_state_dict(tensors)


def _capture(step: int, state: Sequence[Stateful]) -> dict[str, Tensor]:
    tensors = {"step": torch.tensor(step), "rng": torch.get_rng_state()}
    if (device := torch.empty(0).device).type != "cpu":
        tensors["device_rng"] = torch.get_device_module(device).get_rng_state()
    for index, item in enumerate(state):
        if isinstance(item, nn.Module):
            tensors |= {f"{index}/{key}": value for key, value in state_of(item).items()}
        else:  # its state may hold lists and plain numbers, as that of L-BFGS does
            own = tree_map_only(Tensor, Tensor.cpu, item.state_dict())
            torch.save(own, stream := io.BytesIO())
            tensors[f"{index}/state"] = torch.frombuffer(stream.getbuffer(), dtype=torch.uint8)
    return snapshot(tensors)


def _restore(tensors: dict[str, Tensor], state: Sequence[Stateful]) -> int:
    for index, item in enumerate(state):
        own = under(f"{index}/", tensors)
        if isinstance(item, nn.Module):
            load_state(item, own)
        else:
            stream = io.BytesIO(own["state"].numpy().tobytes())
            item.load_state_dict(torch.load(stream, weights_only=True))
    torch.set_rng_state(tensors["rng"])
    if "device_rng" in tensors:
        torch.get_device_module(torch.empty(0).device).set_rng_state(tensors["device_rng"])
    return int(tensors["step"])


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
