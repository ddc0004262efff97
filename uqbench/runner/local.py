"""Runs jobs on this machine, either in this process or in worker processes.

The workers are loky processes. Unlike those of `multiprocessing`, they do not import the user's
main script again, so they can be started from a notebook. Each worker has its own pipe. loky's pool
is not used, because one crash there ends every job, and it cannot carry checkpoints.
"""

import math
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe, connection

import psutil
from loky.backend.process import LokyProcess

from uqbench.runner.work import Checkpoint, Failed, Handler, Lost, Progress, Started, Work, execute
from uqbench.runner.worker import serve

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class InProcess:
    """Runs one job at a time in this process, where a debugger can reach it."""

    slots = 1
    timeout = None

    def submit(self, key: str, work: Work) -> None:
        self._next = key, work

    def wait(self, handle: Handler) -> None:
        key, work = self._next
        handle(key, execute(work, lambda event: handle(key, event)))

    def close(self) -> None:
        pass


class _Worker:
    def __init__(self, gpu: str | None) -> None:
        self.pipe, theirs = Pipe()
        self.gpu, env = gpu, _ONE_THREAD | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
        self.process = LokyProcess(target=serve, args=(theirs,), env=env)
        self.process.start()
        theirs.close()
        self.key: str | None = None
        self.deadline = math.inf

    def stop(self) -> int:
        """Kill the worker, and return its exit status."""
        with suppress(psutil.NoSuchProcess):  # a method may ignore gentler signals
            psutil.Process(self.process.pid).kill()
        self.pipe.close()
        self.process.join()
        return int(self.process.exitcode)


class Processes:
    """Up to `slots` worker processes, started when first needed and replaced when they die.

    Each new worker is assigned the GPU in `gpus` that has the fewest workers.
    """

    def __init__(self, slots: int, timeout: float | None = None, gpus: Sequence[str] = ()) -> None:
        self.slots, self.timeout, self._gpus = slots, timeout, gpus
        self._workers: list[_Worker] = []

    def submit(self, key: str, work: Work) -> None:
        if all(worker.key for worker in self._workers):
            taken = [worker.gpu for worker in self._workers]
            self._workers.append(_Worker(min(self._gpus, key=taken.count, default=None)))
        worker = next(worker for worker in self._workers if not worker.key)
        worker.key = key
        with suppress(OSError):  # `wait` reports a dead worker
            worker.pipe.send_bytes(pickle.dumps(work))

    def wait(self, handle: Handler) -> None:
        ready = connection.wait([worker.pipe for worker in self._workers], timeout=0.5)
        for worker in [worker for worker in self._workers if worker.pipe in ready]:
            try:
                event = worker.pipe.recv()
            except (EOFError, OSError):
                self._workers.remove(worker)
                event = Lost(f"its worker died with exit status {worker.stop()}")
            if isinstance(event, Started):
                worker.deadline = time.monotonic() + (self.timeout or math.inf)
                continue
            if isinstance(event, Failed) and event.spoils_worker:
                self._workers.remove(worker)
                worker.stop()
            key = worker.key
            if not isinstance(event, Progress | Checkpoint):
                worker.key, worker.deadline = None, math.inf
            if key:
                handle(key, event)
        for worker in [worker for worker in self._workers if worker.deadline < time.monotonic()]:
            self._workers.remove(worker)
            worker.stop()
            reason = f"it ran past the timeout of {self.timeout:g} seconds"
            handle(worker.key or "", Failed(reason, resumable=True))

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        self._workers = []
