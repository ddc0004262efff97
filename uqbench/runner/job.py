"""A job is a function, its arguments, and the jobs whose outputs it needs.

Its key in the cache is a digest of all three, of the code that it runs, and of the machine's
arithmetic. Nothing is chosen by hand for the key, so an argument cannot be left out of it.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor

from uqbench.backends.choice import NetworkChoice
from uqbench.base.profile import Profile
from uqbench.base.settings import override
from uqbench.plugins.code import Code, core_digest, digest_of
from uqbench.plugins.snapshot import Snapshot
from uqbench.runner.machine import arithmetic

JobKind = Literal["features", "fit", "prediction", "scores"]
Output = tuple[bytes, dict[str, float]]
"""A job's result as bytes, and any costs that only the job can measure."""
Needs = Mapping[str, "Job | Mapping[str, Job]"]
"""Arguments of a job's function that are other jobs. The function receives their outputs."""


@dataclass(frozen=True)
class Context:
    """The first argument of every job's function."""

    classes: Mapping[str, Any]
    """The job's methods and benchmark, by name."""
    network: NetworkChoice
    profile: Profile
    seed: int
    device: str

    def benchmark(self, name: str, settings: Mapping[str, object]) -> Any:
        """Build a benchmark. `settings` are complete, so the profile gives only their type."""
        cls = self.classes[name]
        return cls(override(cls.defaults(self.profile), settings, name))


@dataclass(frozen=True)
class Call:
    """The part of a job that a worker receives."""

    function: Callable[..., Output]
    arguments: Mapping[str, Any]
    plugins: Mapping[str, Code]
    """The job's plug-ins by name. The first is the job's main plug-in."""
    network: NetworkChoice
    network_code: Code
    profile: Profile
    seed: int
    device: str


@dataclass(frozen=True, eq=False)
class Job:
    kind: JobKind
    title: str
    key: str
    call: Call
    needs: Needs

    def each_need(self) -> Iterator[tuple[str, "Job"]]:
        """Yield each job that this job needs, with the name of the argument that receives it."""
        for name, need in self.needs.items():
            for job in [need] if isinstance(need, Job) else need.values():
                yield name, job

    def with_all_needs(self) -> Iterator["Job"]:
        yield self
        for _, need in self.each_need():
            yield from need.with_all_needs()

    @cached_property
    def undeclared(self) -> frozenset[str]:
        """The plug-ins without `depends_on` behind the output. Any of them prevents reuse."""
        own = (name for name, code in self.call.plugins.items() if not code.reusable)
        return frozenset(own).union(*(need.undeclared for _, need in self.each_need()))

    @property
    def source(self) -> str:
        """For the manifest: a digest of the core and of the plug-in that the job is about."""
        first = next(iter(self.call.plugins.values()), self.call.network_code)
        return digest_of([core_digest(), first.digest])[:16]


class Keys:
    """Computes the keys of one run's jobs, and the digest of each tensor only once."""

    def __init__(self, device: str) -> None:
        self._shared = core_digest(), arithmetic(device)
        self._tensors: dict[int, tuple[Tensor, str]] = {}
        """Tensors and their digests by `id`. Holding a tensor keeps its `id` from being reused."""

    def of(self, call: Call, needs: Needs) -> str:
        code = [*(code.digest for code in call.plugins.values()), call.network_code.digest]
        parts = call.function.__name__, call.arguments, needs, [*call.plugins], code, call.seed
        return digest_of([self._plain(parts), self._shared])

    def _plain(self, value: Any) -> object:
        """The value as JSON. A mapping keeps its order, which may be that of a task's classes."""
        if isinstance(value, Job):
            return value.key
        if isinstance(value, Snapshot):
            return value.digest
        if isinstance(value, Tensor):
            return self._tensor(value)
        if is_dataclass(value):
            return [self._plain(getattr(value, field.name)) for field in fields(value)]
        if isinstance(value, Mapping):
            return [[name, self._plain(item)] for name, item in value.items()]
        if isinstance(value, list | tuple):
            return [self._plain(item) for item in value]
        return value if isinstance(value, str | int | float | None) else repr(value)

    def _tensor(self, tensor: Tensor) -> str:
        if id(tensor) not in self._tensors:
            digest = hashlib.sha256(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
            # A tensor that repeats one value stands for a shape, and may be very large.
            values = (
                tensor
                if any(tensor.stride()) or not tensor.numel()
                else tensor.as_strided([1], [1])
            )
            digest.update(
                values.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data
            )
            self._tensors[id(tensor)] = tensor, digest.hexdigest()
        return self._tensors[id(tensor)][1]
