"""The main loop of a worker process. Its module imports little, so that the loop starts at once."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from multiprocessing.connection import Connection

from uqbench.memory import YOUNG_OBJECTS


def serve(client: Connection) -> None:
    """Run jobs until the client goes, and then end at once, even in mid-job."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the client stops its workers
    os.dup2(2, 1)  # what a method prints is no part of the command's output
    gc.set_threshold(YOUNG_OBJECTS)
    inbox: queue.Queue[bytes] = queue.Queue()

    def listen() -> None:
        try:
            while True:
                inbox.put(client.recv_bytes())
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()

    from uqbench.runner.work import Started, execute

    while True:
        work = pickle.loads(inbox.get())
        client.send(Started())
        result = execute(work, client.send)
        sys.stdout.flush()
        client.send(result)
