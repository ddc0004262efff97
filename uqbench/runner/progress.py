"""Progress on standard error: bars on a terminal, and lines of text elsewhere."""

import logging
import time
from typing import NoReturn

from tqdm import tqdm

LINE_SECONDS = 60
"""Seconds between log lines about one running job, when there are no progress bars."""
logger = logging.getLogger("uqbench")


class Bars:
    def __init__(self, jobs: int) -> None:
        self._total = tqdm(total=jobs, desc="jobs", unit="job", disable=None, leave=False)
        self._jobs, self._finished = jobs, 0
        self._running: dict[str, tqdm[NoReturn]] = {}
        self._told_at: dict[str, float] = {}

    def advance(self, key: str, title: str, step: int, steps: int) -> None:
        if key not in self._running:
            self._running[key] = tqdm(
                desc=title, total=steps, initial=step, unit="step", disable=None, leave=False
            )
        bar = self._running[key]
        bar.total = steps
        bar.update(step - bar.n)
        now = time.monotonic()
        if bar.disable and now - self._told_at.setdefault(key, now) >= LINE_SECONDS:
            self._told_at[key] = now
            logger.info("%s: step %s of %s", title, f"{step:,}", f"{steps:,}")

    def finish(self, key: str, message: str | None) -> None:
        if key in self._running:
            self._running.pop(key).close()
        self._finished += 1
        self._total.update()
        if message and self._total.disable:
            logger.info("[%d/%d] %s", self._finished, self._jobs, message)

    def close(self) -> None:
        for bar in (*self._running.values(), self._total):
            bar.close()
