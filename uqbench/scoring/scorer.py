"""Scores predictions that were made elsewhere, with the benchmarks that `--data` would run."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch

from uqbench.base.benchmark import Evaluation, PredictionBenchmark, Predictions
from uqbench.base.distribution import Interval
from uqbench.base.prediction import Probabilities, Regression, logit_scores, summarize
from uqbench.base.profile import OWN_DATA, OWN_OOD, Profile
from uqbench.base.settings import override
from uqbench.base.task import Rows, Task
from uqbench.data.arrays import to_numpy
from uqbench.data.frames import require_paired
from uqbench.data.predictions.reading import read_ood, read_predictions
from uqbench.data.predictions.records import (
    Classified,
    PredictionSet,
    ScoreOptions,
    Source,
    Values,
)
from uqbench.errors import as_option, unknown
from uqbench.plugins.registry import Registry

logger = logging.getLogger("uqbench")
built_ins = cache(Registry)


def score(
    predictions: Any,
    labels: Any = None,
    *,
    ood: Any = None,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    values: Values | None = None,
    classes: Sequence[object] | None = None,
    positive: object = None,
    level: float | None = None,
) -> dict[str, float]:
    """Return the metrics that `uqbench score` prints, by name.

    Args:
        predictions: An array, a tensor, a data frame, the path of a file, the result of a model's
            `predict`, or a mapping of arrays with the same keys as an `.npz` file.
        labels: The true classes or targets. Omit them if `predictions` contains them.
        ood: A classifier's predictions for out-of-distribution inputs, in the same format.
        target: The name of the column or array that holds the labels.
        columns: The names of the columns that hold the predictions. `*` matches any text.
        values: The kind of the predicted values: "probabilities", "logits", "mean-std",
            "mean-variance", "draws" or "interval".
        classes: The class names, in the order of the columns or of the integer labels.
        positive: The positive class, if there is only one probability for each row.
        level: The nominal coverage of a regression's prediction intervals. If it is given, the
            metrics are `coverage`, `width` and `interval_score`.
    """
    require_paired(predictions, labels, "predictions", "labels")
    if classes is None and isinstance(predictions, Probabilities):
        classes = predictions.classes
    options = ScoreOptions(
        None if labels is None else _source(labels, "the labels"),
        target,
        _names(columns),
        as_values(values),
        _names(classes),
        None if positive is None else str(positive),
        level,
    )
    own = read(_source(predictions, "the predictions"), options)
    shifted = None if ood is None else read_ood(_source(ood, "ood"), options, own)
    # A `Probabilities` holds the draws' disagreement, which is lost if only its mean is read.
    result, other = (one if isinstance(one, Probabilities) else None for one in (predictions, ood))
    return _scores(own, result or mixture(own), other or _classifier(shifted))


def read(source: Source, options: ScoreOptions) -> PredictionSet:
    own = read_predictions(source, options)
    if isinstance(own, Classified):
        count = len(own.labels)
        if zeros := int((own.probs[:, np.arange(count), own.labels].max(0) == 0).sum()):
            logger.warning(
                "%s: %d of %d labels have probability 0, and each adds 690.8 / %d to nll; if the "
                "zeros come from rounding, save more digits",
                *(own.origin, zeros, count, count),
            )
    return own


def scores(own: PredictionSet, ood: Classified | None = None) -> dict[str, float]:
    return _scores(own, mixture(own), _classifier(ood))


def as_values(name: str | None) -> Values | None:
    kinds: dict[str, Values] = {kind: kind for kind in get_args(Values)}
    if name is not None and str(name) not in kinds:
        raise unknown(as_option("values"), str(name), kinds)
    return kinds[name] if name else None


def task_of(own: PredictionSet) -> Task:
    """A task whose inputs are only the rows' numbers."""
    rows = Rows(torch.arange(len(own.labels)), torch.tensor(own.labels))
    classes = len(own.classes) if isinstance(own, Classified) else None
    return Task(name=OWN_DATA, test=rows, classes=classes)


def mixture(own: PredictionSet) -> Probabilities | Regression:
    if isinstance(own, Classified):
        return _mixed(own)
    if own.bounds is not None:
        interval = Interval(*torch.tensor(own.bounds).split(1))
        return Regression(torch.tensor(own.means), None, distribution=interval)
    return Regression(torch.tensor(own.means), None if own.stds is None else torch.tensor(own.stds))


def benchmark_of(own: PredictionSet) -> PredictionBenchmark:
    if isinstance(own, Classified) or own.level is None:
        return benchmark_for(task_of(own))
    return benchmark_for(task_of(own), "level", level=own.level)


def benchmark_for(task: Task, option: str = "data", **settings: object) -> PredictionBenchmark:
    """The first benchmark that `--data`, `--ood` or `--level` asks for on such a task."""
    classes = [
        plugin.cls
        for plugin in built_ins().benchmarks.values()
        if issubclass(plugin.cls, PredictionBenchmark)
        and vars(plugin.cls).get("asked_by") == option
        and plugin.cls.kind in (None, task.kind)
    ]
    cls = min(classes, key=lambda cls: cls.display_order)
    profile = Profile("score", "full", OWN_DATA, OWN_OOD)
    return cls(override(cls.defaults(profile), settings, cls.name))


def evaluate(
    benchmark: PredictionBenchmark, task: Task, result: Any, ood: Probabilities | None = None
) -> Evaluation:
    others = {} if ood is None else {OWN_OOD: replace(task, name=OWN_OOD)}
    results = dict.fromkeys(benchmark.clean_inputs(task, others), result)
    if ood is not None:
        results[OWN_OOD] = ood
    return benchmark.score(Predictions(results), task, others)


def _scores(
    own: PredictionSet, result: Probabilities | Regression, ood: Probabilities | None
) -> dict[str, float]:
    task = task_of(own)
    found = {one.metric: one.value for one in evaluate(benchmark_of(own), task, result).scores}
    if isinstance(result, Probabilities) and result.draws > 1:
        found["mutual_information"] = float(result.mutual_information.mean())
    if ood is not None:
        for one in evaluate(benchmark_for(task, "ood"), task, result, ood).scores:
            if (by := one.condition["score"]) == "entropy":
                found[one.metric] = one.value
            elif by != "mutual_information" or min(result.draws, ood.draws) > 1:
                found[f"{one.metric}_{by}"] = one.value
    return found


def _classifier(own: Classified | None) -> Probabilities | None:
    return None if own is None else _mixed(own)


def _mixed(own: Classified) -> Probabilities:
    probs = torch.tensor(own.probs)
    tensors = summarize(probs, probs.mean(0))
    if own.logits is not None:
        tensors |= logit_scores(torch.tensor(own.logits))
    return Probabilities(**tensors, draws=len(probs), scores={}, classes=None)


def _source(value: Any, name: str) -> Source:
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    if isinstance(value, Probabilities):
        return {"probs": value.mean}
    if isinstance(value, Regression):
        if value.noise_std is None:
            return {"draws": value.means}
        return {"mean": value.means, "std": value.noise_std.expand_as(value.means)}
    return value if isinstance(value, pd.DataFrame | Mapping) else to_numpy(value, name)


def _names(names: Sequence[object] | None) -> list[str] | None:
    if isinstance(names, str):
        return names.split(",")
    return None if names is None else [str(name) for name in names]
