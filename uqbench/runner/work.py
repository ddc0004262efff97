"""What a worker receives, what it sends back, and how it runs a job. All of it is plain data."""

import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

import torch

from uqbench.base.benchmark import Benchmark
from uqbench.base.method import UncertaintyMethod, predicting_function
from uqbench.errors import BadPrediction, StorageError, explain
from uqbench.memory import keep_freed_memory, peak_memory
from uqbench.model.checkpoints import Monitor, monitored
from uqbench.model.seeding import isolated
from uqbench.plugins.code import Code, core_digest
from uqbench.plugins.importer import serving
from uqbench.results.manifest import Environment
from uqbench.runner.job import Call, Context, JobKind
from uqbench.runner.machine import describe_environment


@dataclass(frozen=True)
class Work:
    kind: JobKind
    call: Call
    inputs: Mapping[str, bytes | Mapping[str, bytes]]
    """The outputs of the jobs that this job needs."""
    session: str
    software: str
    checkpoint: bytes | None
    checkpoint_seconds: float


@dataclass(frozen=True)
class Started:
    """The worker is ready, so the job's own time begins."""


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int


@dataclass(frozen=True)
class Checkpoint:
    data: bytes
    seconds: float


@dataclass(frozen=True)
class Done:
    data: bytes
    costs: dict[str, float]
    environment: Environment


@dataclass(frozen=True)
class Failed:
    reason: str
    details: str = ""
    resumable: bool = False
    """Whether the job was stopped from outside, so that its checkpoint is still good."""
    spoils_worker: bool = False
    """After an error on a device, such as a CUDA assert, a process may be unable to use it."""


@dataclass(frozen=True)
class Lost:
    """The worker died. The job may succeed on another worker."""

    reason: str


Event = Progress | Checkpoint | Done | Failed | Lost
Handler = Callable[[str, Event], None]


class Executor(Protocol):
    """Runs work somewhere, and reports on it from the thread that calls `wait`."""

    @property
    def slots(self) -> int: ...

    @property
    def timeout(self) -> float | None: ...

    def submit(self, key: str, work: Work) -> None: ...

    def wait(self, handle: Handler) -> None:
        """Pass on the next events, or return after a short while if there are none."""

    def close(self) -> None: ...


def software() -> str:
    """The versions of uqbench's source and of torch, which a worker must share with the client."""
    return f"uqbench source {core_digest()[:16]} with torch {torch.__version__}"


def execute(work: Work, emit: Callable[[Progress | Checkpoint], None]) -> Done | Failed:
    """Run one job in this process."""
    if software() != work.software:
        return Failed(f"the worker has {software()}, but the client has {work.software}")
    keep_freed_memory()
    start = reported = time.monotonic()

    def progress(step: int, steps: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > 0.5:
            reported = time.monotonic()
            emit(Progress(step, steps))

    def save(data: bytes) -> None:
        emit(Checkpoint(data, time.monotonic() - start))

    call, classes = work.call, dict[str, Any]()
    codes = call.network_code, *call.plugins.values()
    sources = {name: source for code in codes for name, source in code.sources.items()}
    try:
        monitor = Monitor(progress, save, work.checkpoint_seconds)
        with serving(sources, work.session), peak_memory() as peak:
            _load(call.network_code)
            classes |= {name: _load(code) for name, code in call.plugins.items()}
            context = Context(classes, call.network, call.profile, call.seed, call.device)
            # Isolated, so that changes to torch's global state do not reach the next job.
            with monitored(monitor, work.checkpoint), isolated(0):
                data, costs = call.function(context, **call.arguments, **work.inputs)
    except StorageError:
        raise
    except (Exception, SystemExit) as error:
        reason = explain(error, _suspect(work.kind, classes, error))
        return Failed(reason, traceback.format_exc(), spoils_worker=call.device != "cpu")
    costs = {"seconds": time.monotonic() - start, "peak_memory_mb": peak()} | costs
    return Done(data, costs, describe_environment(call.device))


def _load(code: Code) -> Any:
    """Import one plug-in in isolation, since an import might change torch's global settings."""
    with isolated(0):
        return code.reference and resolve_name(code.reference)


def _suspect(kind: JobKind, classes: Mapping[str, Any], error: BaseException) -> object:
    """The plug-in function to blame if the traceback contains no plug-in code."""
    for cls in classes.values():
        if issubclass(cls, Benchmark) and not isinstance(error, BadPrediction):
            return cls.evaluate
        if issubclass(cls, UncertaintyMethod):
            return cls.fit if kind == "fit" else predicting_function(cls)
    return None
