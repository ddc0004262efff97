"""Runs jobs on a Dask scheduler. Workers need uqbench installed, and no shared folder."""

import logging
import pickle
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker, Queue

from uqbench.errors import ClusterError, InputError
from uqbench.runner.cluster_job import Parcel, run_parcel
from uqbench.runner.machine import available_devices
from uqbench.runner.packing import Packer
from uqbench.runner.work import Failed, Handler, Lost, Work

logger = logging.getLogger("uqbench")


class Cluster:
    def __init__(self, address: str, timeout: float | None = None) -> None:
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self.timeout = address, timeout
        self._name, self._packer = f"uqbench-{uuid.uuid4().hex}", Packer()
        self._events = Queue(self._name, self._client)
        self._futures: dict[str, Future[Any]] = {}
        self._tensors: dict[str, Future[Any]] = {}
        if not self._client.nthreads():
            logger.info("waiting for a Dask worker to join %s", address)

    @property
    def slots(self) -> int:
        # One more than there are workers, so that an adaptive cluster sees demand and grows.
        with self._connected(), _uninterrupted():
            return len(self._client.nthreads()) + 1

    def devices(self) -> list[str]:
        """The devices that every worker has."""
        with self._connected():
            self._client.wait_for_workers(1)
            first, *rest = self._client.run(available_devices).values()
        return [device for device in first if all(device in other for other in rest)]

    def submit(self, key: str, work: Work) -> None:
        """Submit a job. Each large tensor is a separate Dask task, which a worker fetches only
        once.

        Unlike scattered data, a task's result can be recomputed if a worker dies.
        """
        pickled, tensors = self._packer.pack(work)
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for digest in tensors.keys() - self._tensors.keys():
                data, name = pickle.dumps(tensors[digest]), f"{self._name}-tensor-{digest}"
                self._tensors[digest] = self._client.submit(bytes, data, key=name)
            parcel = Parcel(pickled, self._name, key, self.timeout)
            needed = {digest: self._tensors[digest] for digest in tensors}
            self._futures[key] = self._client.submit(run_parcel, parcel, needed, pure=False)

    def wait(self, handle: Handler) -> None:
        time.sleep(0.05)
        with self._connected(), _uninterrupted():
            finished = [key for key, future in self._futures.items() if future.done()]
            events = [pickle.loads(message) for message in self._events.get(batch=True)]
            events = [(key, event) for key, event in events if key in self._futures]
            events += [(key, self._result(key)) for key in finished]
        for key, event in events:
            handle(key, event)

    def _result(self, key: str) -> Failed | Lost:
        try:
            result: Failed | Lost = self._futures.pop(key).result()
        except KilledWorker:
            result = Failed("every Dask worker that tried it was lost", resumable=True)
        except Exception as error:
            reason = f"Dask could not run it: {type(error).__name__}: {error}"
            result = Failed(reason, resumable=True)
        self._client.set_metadata([self._name, key], None)
        return result

    def close(self) -> None:
        """Cancel all jobs, which stop within a second or two, and close the client."""
        if self._client.status == "closed":
            return
        with suppress(ClusterError), self._connected():
            self._client.cancel([*self._futures.values(), *self._tensors.values()])
            self._client.set_metadata(self._name, {})
            self._events.get(batch=True)
            self._events.close()
        self._client.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = f"lost the Dask scheduler at {self._address}; the same command continues from here"
        if self._client.status != "running":
            raise ClusterError(lost)
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise ClusterError(lost) from error
            raise


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold a first Ctrl-C until the block ends: inside a call to Dask, it prints a traceback."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def hold(number: int, _: object) -> None:
        held.append(number)
        signal.signal(number, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)
