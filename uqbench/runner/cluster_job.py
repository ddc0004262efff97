"""Runs one job on a Dask worker.

Dask cannot stop a running thread, so the job runs in a child process, which is reused for the next
job. The child also shields the worker and its data from a crash.
"""

import multiprocessing
import pickle
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from multiprocessing.util import Finalize

from distributed import Queue, get_client, get_worker

from uqbench.runner.local import Processes
from uqbench.runner.packing import unpack
from uqbench.runner.work import Checkpoint, Done, Event, Failed, Lost, Progress

_ONE_JOB = threading.Lock()
_CHILD = Processes(1)
# An ending process waits for its children, and this one would wait for a job for ever.
Finalize(None, _CHILD.close, exitpriority=0)


@dataclass(frozen=True)
class Parcel:
    work: bytes
    run: str
    """The name of the run's queue of events, and of its checkpoints on the scheduler."""
    key: str
    timeout: float | None


def run_parcel(parcel: Parcel, tensors: Mapping[str, bytes]) -> Done | Failed | Lost:
    """Run a job. The scheduler keeps its last checkpoint, so that another worker can resume it."""
    worker, client, place = get_worker(), get_client(), [parcel.run, parcel.key]
    task = worker.state.tasks[worker.get_current_task()]
    results: list[Done | Failed | Lost] = []

    def cancelled() -> bool:
        return bool(task.state == "cancelled")

    def handle(key: str, event: Event) -> None:
        if not isinstance(event, Progress | Checkpoint):
            results.append(event)
        elif not cancelled():
            if isinstance(event, Checkpoint):
                client.set_metadata(place, event.data)
            events.put(pickle.dumps((key, event)))

    with _ONE_JOB:
        if cancelled():
            return Failed("it was cancelled", resumable=True)
        events, work = Queue(parcel.run), unpack(parcel.work, tensors)
        work = replace(work, checkpoint=client.get_metadata(place, None) or work.checkpoint)
        # Daemons may not have children, which could outlive them. This child exits when its pipe
        # closes.
        multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]
        try:
            _CHILD.timeout = parcel.timeout
            _CHILD.submit(parcel.key, work)
            while not results and not cancelled():
                _CHILD.wait(handle)
        finally:
            if not results:
                _CHILD.close()
                client.set_metadata(place, None)
            events.close()
    return results[0] if results else Failed("it was cancelled", resumable=True)
