"""Replaces a task's texts with tokens, for a network that reads text."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from uqbench.backends.text_model import TextModel, is_for_text, text_model, tokens_of
from uqbench.base.network import Network
from uqbench.base.task import Rows, Task
from uqbench.data.examples import Inputs, texts_of
from uqbench.errors import InputError, as_option

_PARTS = ("train", "validation", "test")
_SHOWN = 20


def tokenized(task: Task, network: str | None, trained: bool = False) -> Task:
    """Tokenize with `network` or, if that network reads no text, with the task's own network.

    Args:
        trained: Whether the network is a trained classifier, whose classes the task then takes.
    """
    if not task.texts:
        return task
    trained = trained and is_for_text(network)
    if not (name := next(filter(is_for_text, (network, task.network)), None)):
        raise InputError(f"text needs a pretrained transformer: {as_option('network', 'hf:NAME')}")
    parts = {part: rows for part in _PARTS if len(rows := getattr(task, part))}
    used = torch.cat([rows.x for rows in parts.values()])
    if used.ndim != 1 or used.is_floating_point() or used.max() >= len(task.texts):
        raise InputError("in a task with texts, each part's x must be [n] indices into that list")
    model = text_model(name, trained)
    tokens, truncated = tokens_of(model, task.texts)
    note = (
        f"{truncated[used.numpy()].sum():,} of {len(used):,} texts are truncated, to the network's "
        f"limit of {model.most_tokens} tokens"
    )
    parts = {part: Rows(tokens[rows.x], rows.y) for part, rows in parts.items()}
    task = replace(task, **parts, texts=(), has_tokens=True, notes=(*task.notes, note))
    return _with_classes_of(model, task) if trained and len(task.train) else task


def tokens_for(network: Network, inputs: Inputs) -> tuple[Tensor, list[str]]:
    """The tokens of new rows, and a flag for each text that is empty or truncated."""
    texts = texts_of(inputs)
    tokens, truncated = tokens_of(text_model(network.name, network.is_trained), texts)
    pairs = zip(texts, truncated, strict=True)
    return tokens, ["truncated" if cut else "" if text else "empty text" for text, cut in pairs]


def _with_classes_of(model: TextModel, task: Task) -> Task:
    """The task with the classifier's classes, in the order of its outputs."""
    labels = model.labels
    if task.classes is None:
        if len(labels) != task.train.y.shape[1]:
            raise InputError(f"the network has {len(labels)} classes, and the task is a regression")
        return task
    counts = task.class_rows or dict.fromkeys(map(str, range(task.classes)), 0)
    outputs = _outputs_for(list(counts), labels)
    parts = {part: rows for part in _PARTS if len(rows := getattr(task, part))}
    parts = {part: Rows(rows.x, torch.tensor(outputs)[rows.y]) for part, rows in parts.items()}
    matched = {name: labels[output] for name, output in zip(counts, outputs, strict=True)}
    class_rows = dict.fromkeys(labels, 0) | {matched[name]: n for name, n in counts.items()}
    shown = ", ".join(f"{name!r} is {label!r}" for name, label in islice(matched.items(), _SHOWN))
    notes = (*task.notes, f"the classes are the classifier's: {shown}")
    return replace(task, **parts, classes=len(labels), class_rows=class_rows, notes=notes)


def _outputs_for(names: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Each class's output, by the exact label, the label in any letter case, or the number."""
    if len(set(labels)) < len(labels):
        raise InputError("the classifier gives the same label to two of its outputs")
    for known, given in (
        (list(labels), names),
        ([label.casefold() for label in labels], [name.casefold() for name in names]),
        ([str(output) for output in range(len(labels))], names),
    ):
        if set(given) <= set(known):
            return [known.index(name) for name in given]
    theirs, ours = (", ".join(map(repr, listed[:_SHOWN])) for listed in (labels, names))
    raise InputError(
        f"the classifier's labels are {theirs}, and the data's are {ours}; write each label as the "
        f"classifier does, or as its number from 0 to {len(labels) - 1}"
    )
