"""The data sets behind `--data` and `--ood`, which the runner treats like any other."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from uqbench.backends.architectures import default_network
from uqbench.base.dataset import Dataset
from uqbench.base.profile import OWN_DATA, OWN_OOD
from uqbench.base.task import Rows, Task
from uqbench.data import images, splits
from uqbench.data.arrays import is_npz
from uqbench.data.config import DataConfig
from uqbench.data.examples import Examples, take, texts_of
from uqbench.data.folders import from_folder
from uqbench.data.inputs import missing_cells
from uqbench.data.leaks import giveaways
from uqbench.data.npz import from_npz
from uqbench.data.preprocessor import Preprocessor
from uqbench.data.sources import read_table
from uqbench.data.tabular import from_table
from uqbench.data.targets import Index, require_enough_to_test
from uqbench.errors import InputError, as_option

_SMALLEST_TO_CONVOLVE = 16
_ROWS_AT_PLAIN_EFFORT = 8000


@dataclass(frozen=True)
class EncodedTask:
    """A task, with the preprocessing that a model needs to predict from the original data."""

    task: Task
    preprocessor: Preprocessor | None = None
    target_offset: torch.Tensor | None = None


class OwnData(Dataset):
    """Your own data, from the path that --data names."""

    name = OWN_DATA
    config: DataConfig

    def __init__(self, config: DataConfig) -> None:
        super().__init__(config)
        self.examples = examples = read_examples(config)
        require_enough_to_test(examples.targets)
        self.parts = splits.split_rows(examples, config.splits)
        self.splits = len(self.parts)
        examples.notes += splits.describe(examples, self.parts)
        examples.warnings += _untrained_classes(examples, self.parts)
        if config.raw and (examples.parts is None or "test" not in examples.parts):
            examples.warnings.append(
                "the data have no test set of their own, so a trained network's scores hold only "
                "if it has seen none of their rows"
            )
        if isinstance(examples.inputs, pd.DataFrame):
            examples.warnings += giveaways(examples.inputs, examples.targets)

    def preprocessor(self, split: int) -> Preprocessor:
        return Preprocessor.fitted_to(self.examples, self.parts[split][0])

    def encoded(self, split: int) -> EncodedTask:
        preprocessor = self.preprocessor(split)
        task = make_task(self.examples, self.parts[split], preprocessor, self.config.select)
        if task.images and min(task.train.x.shape[2:]) < _SMALLEST_TO_CONVOLVE:
            task = replace(task, network=default_network(images=False))
        return EncodedTask(task, preprocessor, self.examples.targets.offset)

    def load(self, folder: Path, split: int) -> Task:
        return self.encoded(split).task


@dataclass(frozen=True)
class OODConfig(DataConfig):
    ood: str = ""


class OwnOOD(Dataset):
    """Your OOD inputs from --ood, prepared like the training data or the built-in digits."""

    name = OWN_OOD
    config: OODConfig

    def __init__(self, config: OODConfig) -> None:
        super().__init__(config)
        if not config.ood:
            raise InputError(f"{OWN_OOD} needs {as_option('ood', 'PATH')}")
        self._preprocessors = [Preprocessor(image_shape=(1, 28, 28), eight_bit=True, brightest=1)]
        if config.path:
            like = OwnData(config)
            self._preprocessors = [like.preprocessor(split) for split in range(like.splits)]
        self.splits, first = len(self._preprocessors), self._preprocessors[0]
        found = first.read(Path(config.ood).expanduser(), DataConfig(dayfirst=config.dayfirst))
        self._inputs, self._notes = found.inputs, images.skipped(found.files, found.readable)
        if isinstance(found.inputs, pd.DataFrame):
            self._notes = missing_cells(found.inputs)

    def load(self, folder: Path, split: int) -> Task:
        # Shuffle, so that the first rows of a sorted folder are not all of one kind.
        order = np.random.RandomState(0).permutation(len(self._inputs))
        preprocessor = self._preprocessors[split]
        is_text = bool(preprocessor.table and preprocessor.table.is_text)
        x = torch.tensor(order) if is_text else preprocessor.encode(take(self._inputs, order))
        return Task(
            texts=texts_of(self._inputs) if is_text else (),
            test=Rows(x, torch.zeros(len(x), 1)),
            notes=(f"{len(x):,} inputs", *self._notes),
            warnings=tuple(preprocessor.range_warnings(self._inputs)),
        )


def make_task(
    examples: Examples, parts: splits.Parts, preprocessor: Preprocessor | None, select: bool
) -> Task:
    def encoded(rows: Index) -> Rows:
        if not len(rows):
            return Rows()
        if examples.are_texts:
            return Rows(torch.tensor(rows), examples.targets.y[rows])
        inputs = take(examples.inputs, rows)
        x = preprocessor.encode(inputs) if preprocessor else torch.as_tensor(inputs)
        return Rows(x, examples.targets.y[rows])

    train, validation, test = map(encoded, parts)
    select = selects(examples, select) and len(validation) > 0
    is_table = not (examples.are_images or examples.are_texts)
    effort = effort_for(len(train)) if select and is_table else 1
    notes = [examples.targets.note, *examples.notes]
    if preprocessor and preprocessor.pixel_range == (0, 255):
        notes.append("pixels are divided by 255")
    elif examples.pixel_range is None:
        notes.append("pixels are scaled so that the training images' range becomes 0..1")
    if effort > 1:
        notes.append(f"for so many rows, steps and batches are {effort:g} times the usual")
    return Task(
        train=train,
        validation=validation,
        test=test,
        texts=texts_of(examples.inputs) if examples.are_texts else (),
        test_groups=None if examples.groups is None else torch.tensor(examples.groups[parts[2]]),
        test_times=None if examples.times is None else torch.tensor(examples.times[parts[2]]),
        classes=examples.targets.classes,
        class_rows=examples.targets.class_rows,
        select=select,
        effort=effort,
        notes=tuple(notes),
        warnings=tuple(examples.warnings),
    )


def selects(examples: Examples, asked: bool) -> bool:
    """Whether to select settings. Image and text classifiers do not, since fits are slow."""
    return asked and not ((examples.are_images or examples.are_texts) and examples.targets.classes)


def effort_for(rows: int) -> float:
    """The factor on steps and batch size. Each grows as √rows, keeping the epochs constant."""
    return max(round(4 * math.sqrt(rows / _ROWS_AT_PLAIN_EFFORT)) / 4, 1)


def read_examples(config: DataConfig) -> Examples:
    if not config.path:
        raise InputError(f"{OWN_DATA} needs {as_option('data', 'PATH')}")
    if not (path := Path(config.path).expanduser()).exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() or is_npz(path):
        if config.text is not None:
            raise InputError(f"a text network needs a table with a column of text, unlike {path}")
        if given := [name for name in ("target", "group", "time") if getattr(config, name)]:
            raise InputError(f"{as_option(given[0])} is for tables, and {path} is not one")
        return from_folder(path, config) if path.is_dir() else from_npz(path, config)
    if not config.target:
        option = as_option("target", "COLUMN")
        raise InputError(f"say which column of {path} to predict, with {option}")
    return from_table(read_table(path, config.target, config), config)


def _untrained_classes(examples: Examples, parts: list[splits.Parts]) -> Iterator[str]:
    if not (names := list(examples.targets.class_rows)):
        return
    y = examples.targets.y.numpy()
    absent = {label for train, _, test in parts for label in np.setdiff1d(y[test], y[train])}
    if absent:
        listed = ", ".join(repr(names[label]) for label in sorted(absent)[:20])
        yield f"a split tests on a class without any training rows, and so misses it: {listed}"
