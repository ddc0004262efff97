"""Loads data sets once each, and refuses a malformed one before any training."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uqbench.backends.factory import digest as tensor_digest
from uqbench.base.dataset import Dataset
from uqbench.base.profile import OWN_DATA
from uqbench.base.settings import NoConfig, as_json, config_class, override
from uqbench.base.task import Rows, Task, augmented_changes, task_digest
from uqbench.errors import InputError, explain
from uqbench.plugins.registry import Registry
from uqbench.plugins.snapshot import Snapshot, code_digest, pickled
from uqbench.runner.checkpoint import HeldOut, hold_out

logger = logging.getLogger("uqbench")


@dataclass(frozen=True)
class Split:
    name: str
    """The data set's name."""
    number: int
    task: Task
    digest: str
    held_out: HeldOut | None = None
    """The test rows that a trained network takes for its validation rows."""


class Datasets:
    def __init__(
        self,
        registry: Registry,
        settings: Mapping[str, Mapping[str, object]],
        folder: Path,
        step: Callable[[Task], Task] = lambda task: task,
    ) -> None:
        """`step` transforms each loaded task into the task that the run uses."""
        self._step = step
        self._registry, self.settings, self._folder = registry, settings, folder
        self._loaded: dict[str, list[Split]] = {}
        self._instances: dict[str, Dataset] = {}
        self._seen: dict[str, str] = {}
        self.records: dict[str, dict[str, Any]] = {}
        """For the manifest: the settings and hashes of what has been loaded."""

    def splits(self, name: str) -> list[Split]:
        if name not in self._loaded:
            cls = self._registry.datasets[name].cls
            config = override((config_class(cls) or NoConfig)(), self.settings.get(name, {}), name)
            try:
                dataset = self._instances[name] = cls(config)
                tasks = [self._step(dataset.load(self._folder, n)) for n in range(dataset.splits)]
            except OSError as error:
                raise InputError(f"cannot load the data set {name}: {error}") from None
            for task in tasks:
                check_task(task, f"the data set {name}")
            tasks = [_for_workers(task, name) for task in tasks]
            self._loaded[name] = [
                Split(name, split, replace(task, name=name), task_digest(task))
                for split, task in enumerate(tasks)
            ]
            first = tasks[0]
            self.records[name] = {
                "settings": as_json(config),
                "sha256": [loaded.digest for loaded in self._loaded[name]],
                "rows": {key: len(getattr(first, key)) for key in ("train", "validation", "test")},
                "notes": list(first.notes),
            }
            if name == OWN_DATA:  # so that `export` finds it from any folder
                self.records[name]["location"] = str(Path(config.path).expanduser().resolve())
            if dataset.independent_splits:
                self.records[name]["independent_splits"] = True
            if first.warnings:
                self.records[name]["warnings"] = list(first.warnings)
            log_notes(name, first.notes, first.warnings)
        return self._loaded[name]

    def stand_ins(self, name: str, number: int) -> list[Split]:
        """The split's stand-ins, named by their rows so that equal ones share their fits."""
        found = []
        for task in map(self._step, self._instances[name].stand_ins(self._folder, number)):
            check_task(task, f"a stand-in of the data set {name}")
            digest = task_digest(task := _for_workers(task, name))
            found.append(Split(f"{name} stand-in {digest[:6]}", 0, task, digest))
        return found

    def hold_out(self, name: str) -> list[Task]:
        """Take rows out of each split's test rows, and return the tasks of a trained network."""
        splits, tasks = self.splits(name), []
        for place, split in enumerate(splits):
            task, held_out = hold_out(split.task, name)
            splits[place] = Split(name, split.number, task, task_digest(task), held_out)
            tasks.append(held_out.task_of_checkpoint(task))
        record, first = self.records[name], splits[0].task
        record |= {"sha256": [split.digest for split in splits], "notes": list(first.notes)}
        record["rows"]["test"], record["held_out"] = len(first.test), True
        log_notes(name, first.notes[-1:], ())
        return tasks

    def revision(self, name: str) -> int | str:
        """The data set's revision. The loader's source hash counts only with a recipe."""
        plugin = self._registry.datasets[name]
        by_recipe = any(split.task.recipe for split in self.splits(name))
        return plugin.revision if by_recipe or isinstance(plugin.revision, int) else 1

    def seen_digest(self, name: str) -> str:
        """A short digest of the rows that a search sees."""
        if name not in self._seen:
            tasks = (replace(one.task, test=Rows(), showcase=0) for one in self.splits(name))
            joined = "".join(map(task_digest, tasks))
            self._seen[name] = hashlib.sha256(joined.encode()).hexdigest()[:12]
        return self._seen[name]

    def identity(self, name: str) -> str:
        """The text that identifies the data in a protocol: each split's recipe or digest."""
        return " ".join(one.task.recipe or f"sha256:{one.digest[:16]}" for one in self.splits(name))


def _for_workers(task: Task, name: str) -> Task:
    """Replace `augment` with a picklable snapshot, identified by its code and a seeded probe."""
    if task.augment is None:
        return task
    try:
        payload, (code, _) = pickled(task.augment), code_digest(task.augment)
    except Exception as error:
        raise InputError(
            f"the augment of {name} cannot be sent to a worker: {explain(error)}"
        ) from error
    probed = replace(task, augment=Snapshot(payload, code))
    changes = {"changes": augmented_changes(probed)} if len(task.train) else {}
    return replace(task, augment=Snapshot(payload, code + tensor_digest(changes)))


def log_notes(name: str, notes: Iterable[str], warnings: Iterable[str]) -> None:
    for level, texts in ((logging.INFO, notes), (logging.WARNING, warnings)):
        for text in texts:
            logger.log(level, "%s: %s", name, text)


def check_task(task: Task, origin: str) -> None:
    parts = {"training": task.train, "validation": task.validation, "test": task.test}
    parts = {name: rows for name, rows in parts.items() if len(rows.x) or len(rows.y)}
    if len({(rows.x.shape[1:], rows.y.shape[1:]) for rows in parts.values()}) != 1:
        raise InputError(f"{origin} must have rows, of one shape in all its parts")
    if task.select and not (len(task.validation) and (task.classes or task.standardize)):
        raise InputError(
            f"{origin} sets select=True, which needs validation rows, and standardised targets in "
            "regression"
        )
    for name, rows in parts.items():
        if fault := _fault(Rows(rows.x[:, None], rows.y) if task.texts else rows, task.classes):
            raise InputError(f"the {name} rows of {origin} {fault}")
    _check_augmentation(task, next(iter(parts.values())).x.shape, origin)


def _check_augmentation(task: Task, shape: Sequence[int], origin: str) -> None:
    if type(task.shift) is not int or type(task.flip) is not bool:
        raise InputError(
            f"{origin} needs a whole number as its shift and True or False as its flip, not "
            f"{task.shift!r} and {task.flip!r}"
        )
    if task.augment is not None and len(task.train):
        augmented_changes(task)
    if (task.shift or task.flip) and len(shape) != 4:
        raise InputError(
            f"{origin} sets shift or flip, which needs images of shape [n, channels, height, width]"
        )
    if task.shift and task.shift not in range(side := min(shape[2:])):
        raise InputError(f"{origin} needs a shift from 0 to {side - 1} pixels, not {task.shift}")


def _fault(rows: Rows, classes: int | None) -> str | None:
    x, y = rows.x, rows.y
    if len(x) != len(y):
        return f"have {len(x)} inputs but {len(y)} targets"
    if x.ndim < 2:
        return "need inputs of shape [n, features] or [n, channels, height, width]"
    for name, values in (("inputs", x), ("targets", y)):
        if values.is_floating_point() and not values.isfinite().all():
            row = int((~values.isfinite()).nonzero()[0, 0])
            return f"hold NaN or infinity in their {name}, in row {row}"
    if classes is None:
        return None if y.ndim == 2 and y.is_floating_point() else "need float targets [n, outputs]"
    if y.ndim != 1 or y.is_floating_point() or classes < 2 or y.min() < 0 or y.max() >= classes:
        return "need integer labels [n] that count from 0, for two classes or more"
    return None
