"""Runs jobs on this machine: in this process, or in worker processes.

Workers are plain subprocesses rather than `multiprocessing`'s, which would import the user's
main script again and so could not be started from a notebook or an unguarded script.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any

from uqbench._runner.work import Checkpoint, Event, Handler, Lost, Progress, Work, execute


class InProcess:
    """One job at a time, here, where a debugger can reach it."""

    slots = 1

    def submit(self, key: str, work: Work) -> None:
        self._next = key, work

    def wait(self, handle: Handler) -> None:
        key, work = self._next
        handle(key, execute(work, lambda event: handle(key, event)))

    def close(self) -> None:
        pass


class _Worker:
    def __init__(self, events: "queue.Queue[tuple[_Worker, Event]]") -> None:
        start = f"import sys; sys.path[:] = {[str(p) for p in sys.path]!r}; "
        self.process = subprocess.Popen(
            [sys.executable, "-c", f"{start}from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the client alone, which then stops workers
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        self.key: str | None = None
        self._events = events
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, key: str, work: Work) -> None:
        def write() -> None:
            assert self.process.stdin is not None
            with suppress(OSError, ValueError):  # `_listen` reports a dead worker
                _send(self.process.stdin, work)

        self.key = key
        threading.Thread(target=write, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.process.stdout as stream:
            while True:
                self._events.put((self, pickle.load(stream)))
        self._events.put((self, Lost(f"its worker died with exit status {self.process.wait()}")))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()


class Processes:
    """Up to `slots` worker processes, started when first needed and replaced when they die."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._workers: list[_Worker] = []
        self._events: queue.Queue[tuple[_Worker, Event]] = queue.Queue()

    def submit(self, key: str, work: Work) -> None:
        if all(worker.key is not None for worker in self._workers):
            self._workers.append(_Worker(self._events))
        next(worker for worker in self._workers if worker.key is None).send(key, work)

    def wait(self, handle: Handler) -> None:
        try:
            worker, event = self._events.get(timeout=1)
        except queue.Empty:
            return
        key = worker.key
        if not isinstance(event, Progress | Checkpoint):
            worker.key = None
        if isinstance(event, Lost):
            worker.stop()
            self._workers.remove(worker)
        if key is not None:
            handle(key, event)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


def serve() -> None:
    """A worker's main loop. It ends the moment that the client does, even in mid-job."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a method prints must not land among the replies
    inbox: queue.Queue[Work] = queue.Queue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        result = execute(inbox.get(), lambda event: _send(replies, event))
        sys.stdout.flush()
        _send(replies, result)


def _send(stream: IO[bytes], message: Any) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
