"""The fixed conditions of a job, so that its numbers do not depend on what else runs."""

import hashlib
import json
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_SWITCHES = (
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
)
_FLAGS = (
    (torch.backends.mkldnn, "enabled"),
    (torch.backends.cudnn, "benchmark"),
    (torch.backends.cudnn, "deterministic"),
)


def derive_seed(*parts: str | int) -> int:
    """A seed that depends on the named parts and on nothing else."""
    text = json.dumps(parts, default=operator.index)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


@contextmanager
def plain_torch() -> Iterator[None]:
    """Compute in float32 and record gradients; undo whatever the block then tells torch."""
    with ExitStack() as stack:
        for get, put in _SWITCHES:
            stack.callback(_restore, get, put, get())
        for owner, name in _FLAGS:
            stack.callback(setattr, owner, name, getattr(owner, name))
        stack.callback(_restore_default_device, torch.empty(0).device)
        torch.set_default_dtype(torch.float32)
        if torch.get_float32_matmul_precision() != "highest":
            torch.set_float32_matmul_precision("highest")
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        yield


@contextmanager
def isolated(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch, use one thread and create tensors on `device`; put it all back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(plain_torch())
        torch.set_num_threads(1)
        # Dead units leave denormal numbers behind, which slow a CPU down many times over.
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        if device == "cpu":
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` seeds every device
        else:
            stack.enter_context(torch.random.fork_rng(devices=[0], device_type=device))
            stack.enter_context(torch.device(device))
            torch.manual_seed(seed)
            # Unless told otherwise, cuDNN rounds the inputs of a convolution to 10 bits.
            stack.callback(
                setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32
            )
            torch.backends.cudnn.allow_tf32 = False
        yield


def _restore_default_device(was: torch.device) -> None:
    if torch.empty(0).device != was:  # before torch 2.8, `get_default_device` can be wrong
        torch.set_default_device(None if was.type == "cpu" else was)


def _restore(get: Callable[[], object], put: Callable[[Any], object], was: object) -> None:
    if get() != was:  # some of the setters are slow, or import much
        put(was)
