"""How this process holds on to memory, and how much it has used."""

import ctypes
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

YOUNG_OBJECTS = 10_000
"""The garbage collector's threshold. At the default of 700, it takes a third of the import time."""
_GLIBC = platform.libc_ver()[0] == "glibc"


def usable_memory() -> int:
    """The machine's memory in bytes, or this process's address-space limit if that is lower."""
    total: int = psutil.virtual_memory().total
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return min(total, limit) if limit > 0 else total


def keep_freed_memory() -> None:
    """Stop glibc from returning memory after every step, only to fault it in again."""
    if _GLIBC:
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


def release_freed_memory() -> None:
    """Return the gaps between live blocks, which glibc cannot reuse for large aligned tensors."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def peak_memory() -> Iterator[Callable[[], float]]:
    """Sample this process's resident memory inside the block; yields a reader of the peak in MB."""
    process, stop = psutil.Process(), threading.Event()
    peak: int = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not stop.wait(0.05):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak / 1e6
    finally:
        stop.set()
