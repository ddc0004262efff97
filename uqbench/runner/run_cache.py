"""One run's view of the cache.

The results of a class that declares no `depends_on` belong to this run alone. They are stored under
a prefix that is unique to the request, so that the same request can resume after an interruption.
They are deleted once the run has finished.
"""

import logging
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from uqbench.errors import ON_COMMAND_LINE, InputError
from uqbench.files import require_writable, writing
from uqbench.plugins.code import digest_of
from uqbench.runner.cache import Cache, CacheEntry
from uqbench.runner.job import Job

_PREFIX = 12
logger = logging.getLogger("uqbench")


class RunCache:
    def __init__(self, cache: Cache, wanted: Collection[Job], fresh: bool) -> None:
        """With `fresh`, only entries that this run has computed are visible."""
        self._cache, self._fresh = cache, fresh
        self._undeclared = sorted({name for job in wanted for name in job.undeclared})
        self._name = digest_of(sorted(job.key for job in wanted if job.undeclared))
        self._begun: set[str] = set()

    def key(self, job: Job) -> str:
        return self._name[:_PREFIX] + job.key[_PREFIX:] if job.undeclared else job.key

    def get(self, job: Job, kind: str | None = None) -> CacheEntry | None:
        """The job's output, or its entry of another `kind`."""
        if self._fresh and job.key not in self._begun:
            return None
        return self._cache.get(kind or job.kind, self.key(job))

    def put(self, job: Job, entry: CacheEntry, kind: str | None = None) -> None:
        self._cache.put(kind or job.kind, self.key(job), entry)

    def discard(self, job: Job, kind: str) -> None:
        self._cache.discard(kind, self.key(job))

    def begin(self, jobs: Iterable[Job]) -> None:
        """Mark the jobs as started. With `fresh`, also discard their earlier entries."""
        for job in jobs:
            if self._fresh and job.key not in self._begun:
                self.discard(job, job.kind)
                self.discard(job, "checkpoint")
            self._begun.add(job.key)

    def notice(self) -> str:
        """One line on the classes whose results no later run will reuse, if there are any."""
        if not self._undeclared or self._fresh:
            return ""
        names = ", ".join(self._undeclared)
        if self._own_entries():
            how = "--fresh" if ON_COMMAND_LINE.get() else "fresh=True"
            return (
                f"continuing the interrupted jobs of {names}; if anything that they read has "
                f"changed since, start again with {how}"
            )
        return (
            f"computing {names} afresh; to cache a class of your own, list the files that it "
            "reads in its `depends_on`, or write `depends_on = ()` if it reads none"
        )

    @contextmanager
    def in_use(self, announce: bool = True) -> Iterator[None]:
        """Hold the cache for a run. The run's own entries are deleted on success or bad input."""
        require_writable(self._cache.folder, "cache")
        with ExitStack() as stack:
            if self._undeclared:
                self._claim(stack)
            if announce and (notice := self.notice()):
                # Python shows only warnings unless it is told otherwise.
                logger.log(logging.INFO if ON_COMMAND_LINE.get() else logging.WARNING, "%s", notice)
            try:
                yield
            except InputError:
                self._forget()
                raise
            self._forget()

    def _claim(self, stack: ExitStack) -> None:
        """Lock this request's prefix. If a concurrent run holds the lock, use a random prefix.

        The concurrent run may have read different files, so its entries must not be shared.
        """
        path = self._cache.folder / f"{self._name}.lock"
        with writing(path):
            try:
                stack.enter_context(FileLock(path, timeout=0))
            except Timeout:
                self._name = uuid.uuid4().hex

    def _own_entries(self) -> list[tuple[str, str]]:
        return [entry for entry in self._cache.starting(self._name[:_PREFIX]) if entry[0] != "lock"]

    def _forget(self) -> None:
        """Delete this run's own entries, except checkpoints of fits that timed out or were lost."""
        for kind, key in self._own_entries() if self._undeclared else ():
            if kind != "checkpoint":
                self._cache.discard(kind, key)
