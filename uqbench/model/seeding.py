"""The fixed conditions of a job, so that its numbers do not depend on what else runs."""

import hashlib
import json
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_SWITCHES = (
    (torch.get_default_dtype, torch.set_default_dtype),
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
    """Compute in float32 with gradients on, and restore torch's global settings afterwards."""
    with ExitStack() as stack:
        for get, put in _SWITCHES:
            stack.callback(_restore, get, put, get())
        for owner, name in _FLAGS:
            stack.callback(setattr, owner, name, getattr(owner, name))
        stack.callback(_restore_default_device, torch.empty(0).device)
        torch.set_default_dtype(torch.float32)
        stack.enter_context(_full_precision())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def isolated(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch, use one thread and create tensors on `device`, then restore all three."""
    with ExitStack() as stack:
        stack.enter_context(plain_torch())
        torch.set_num_threads(1)
        # Dead units leave denormal numbers behind, which slow a CPU down many times over.
        stack.callback(torch.set_flush_denormal, _flushes_denormals())
        torch.set_flush_denormal(True)
        if device == "cpu":
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` seeds every device
        else:
            stack.enter_context(torch.random.fork_rng(devices=[0], device_type=device))
            stack.enter_context(torch.device(device))
            stack.enter_context(_ShuffleWhereTheGeneratorIs())
            torch.manual_seed(seed)
        yield


class _ShuffleWhereTheGeneratorIs(TorchFunctionMode):
    """A `DataLoader` shuffles with a CPU's generator, which fails under another default device."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function in (torch.randperm, torch.randint) and kwargs and kwargs.get("generator"):
            kwargs = {"device": kwargs["generator"].device, **kwargs}
        return function(*args, **(kwargs or {}))


def _flushes_denormals() -> bool:
    """Whether denormals are flushed. Torch has no getter, but Python's floats are affected too."""
    return sys.float_info.min / 2 == 0


@contextmanager
def _full_precision() -> Iterator[None]:
    """Turn TF32 off, by both of torch's interfaces: it raises an error where they disagree."""
    newer = [(owner, owner.fp32_precision) for owner in _precision_owners()]
    matmul, cudnn = "highest", True  # what the older one holds if only the newer was used
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = torch.backends.cudnn.allow_tf32
    try:
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        for owner, _ in newer:
            owner.fp32_precision = "ieee"
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        torch.backends.cudnn.allow_tf32 = cudnn
        for owner, was in newer:
            owner.fp32_precision = "none"  # it then follows its parent, as it may have done
            if owner.fp32_precision != was:
                owner.fp32_precision = was


def _precision_owners() -> list[Any]:
    """The backends that have `fp32_precision`, parents first. Before torch 2.9 there are none."""
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    names = "cudnn cuda.matmul cudnn.conv cudnn.rnn mkldnn.matmul mkldnn.conv mkldnn.rnn"
    return [torch.backends, *operator.attrgetter(*names.split())(torch.backends)]


def _restore_default_device(was: torch.device) -> None:
    if torch.empty(0).device != was:  # before torch 2.8, `get_default_device` can be wrong
        torch.set_default_device(None if was.type == "cpu" else was)


def _restore(get: Callable[[], object], put: Callable[[Any], object], was: object) -> None:
    if get() != was:  # some of the setters are slow, or import much
        put(was)
