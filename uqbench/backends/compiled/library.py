"""Builds a C file of this folder, once on each machine, for the instruction set that torch uses."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import platformdirs
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from uqbench.errors import InputError, StorageError
from uqbench.files import write_atomically

LANES, _FLAGS = {
    "AVX512": (16, ["-mavx512f", "-mfma"]),
    "AVX2": (8, ["-mavx2", "-mfma"]),
}.get(torch.backends.cpu.get_cpu_capability(), (4, []))
_OPTIONS = ["-O2", "-ffp-contract=fast", "-fno-math-errno", "-ftree-vectorize", "-shared", "-fPIC"]
_ENTRIES = {"batch_norm": "sums"}
failures: set[str] = set()
"""The files that this process has tried to build, and could not."""


def compiler() -> list[str]:
    """Its command; empty if there is none. GCC misaligns wide vectors on Windows."""
    words = shlex.split(os.environ.get("CC") or "cc") if os.name != "nt" else []
    return words if words and shutil.which(words[0]) else []


@cache
def library(name: str) -> ctypes.CDLL | None:
    """None if there is no compiler that can build it."""
    if not compiler() or (name != "batch_norm" and not working()):
        return None
    source = Path(__file__).with_name(f"{name}.c")
    try:
        loaded = _load(source)
        getattr(loaded, _ENTRIES.get(name, "forward"))  # a C++ compiler renames it
    except (OSError, subprocess.CalledProcessError, AttributeError):
        failures.add(name)
        logging.getLogger("uqbench").warning(
            "%s cannot build the CPU kernels in %s, so slower ones stand in",
            *(shlex.join(compiler()), source.name),
        )
        return None
    return loaded


def _load(source: Path) -> ctypes.CDLL:
    """From the user's own cache, which no other machine or user shares as they may a run's."""
    command = [*compiler(), *_OPTIONS, f"-DLANES={LANES}", *_FLAGS]
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
    changed = Path(shutil.which(command[0]) or "").stat().st_mtime_ns
    facts = texts, command, changed, platform.machine(), platform.libc_ver()
    key = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    kept = platformdirs.user_cache_path("uqbench") / "kernels" / f"{source.stem}-{key}.so"
    with suppress(OSError):
        return ctypes.CDLL(str(kept))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        built = Path(folder, kept.name)
        subprocess.run([*command, str(source), "-o", str(built)], capture_output=True, check=True)
        with suppress(OSError, StorageError, InputError):  # then each process builds its own
            write_atomically({kept: built.read_bytes()})
        return ctypes.CDLL(str(built))


def working() -> bool:
    """Whether the compiler can build the kernels, judged by the smallest."""
    return library("batch_norm") is not None


def ordinary(*tensors: Tensor) -> bool:
    """Whether plain floats are all that they hold: C would drop a tangent or a `vmap`."""
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return not transformed and all(
        type(t) in (Tensor, nn.Parameter) and t.is_cpu and t.dtype == torch.float32 and t.numel()
        for t in tensors
    )


def call(name: str, function: str, sizes: Sequence[int], *tensors: Tensor | None) -> None:
    """Every kernel takes a structure of sizes, and then pointers to dense tensors."""
    pointers = (ctypes.c_void_p(None if t is None else t.data_ptr()) for t in tensors)
    getattr(library(name), function)((ctypes.c_int64 * len(sizes))(*sizes), *pointers)


def channels_last(images: Tensor) -> Tensor:
    """[n, channels, height, width], laid out as the kernels for convolutions take it."""
    return images.contiguous(memory_format=torch.channels_last)


def new_images(*shape: int) -> Tensor:
    """Empty ones in that layout. A view would stop autograd from working on them in place."""
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


def traced_backward(
    ctx: Any, plain: Callable[..., Tensor], inputs: Sequence[Tensor | None], grad: Tensor
) -> tuple[Tensor | None, ...]:
    """The backward pass of `plain`, in torch's operations: `create_graph` differentiates it."""
    inputs = [t if t is None else t.view_as(t) for t in inputs]  # one may derive from another
    wanted = [t for t in compress(inputs, ctx.needs_input_grad) if t is not None]
    found = iter(torch.autograd.grad(plain(*inputs), wanted, grad, create_graph=True))
    return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)
