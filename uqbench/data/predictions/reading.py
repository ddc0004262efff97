"""Reads one model's predictions with their labels, and checks both."""

import logging
from dataclasses import replace

import numpy as np

from uqbench.data.config import without_settings
from uqbench.data.predictions.blocks import read_block
from uqbench.data.predictions.classes import match_classes
from uqbench.data.predictions.labels import Labels
from uqbench.data.predictions.layouts import LAYOUTS, REGRESSIONS
from uqbench.data.predictions.probabilities import evident_values, probabilities
from uqbench.data.predictions.records import (
    CLASS_VALUES,
    Array,
    Block,
    Classified,
    PredictionSet,
    Regressed,
    ScoreOptions,
    Source,
    Values,
)
from uqbench.data.schema import LARGEST
from uqbench.data.tabular import require_no_total
from uqbench.errors import InputError, as_option

logger = logging.getLogger("uqbench")


@without_settings()
def read_predictions(source: Source, options: ScoreOptions) -> PredictionSet:
    if options.level is not None and not 0 < options.level < 1:
        raise InputError(f"the level must lie between 0 and 1, as 0.9 does, not {options.level:g}")
    block = read_block(source, options)
    labels = block.labels
    assert labels is not None
    values = block.values or evident_values(block.numbers)
    if values is None:
        raise InputError(
            f"the rows of {block.origin} do not sum to 1, so say with {as_option('values')} "
            f"which they are: {', '.join(LAYOUTS)}; {as_option('columns')} chooses among them"
        )
    if len(labels) != (count := block.numbers.shape[1]):
        shape = "[draws, n, classes]" if values in CLASS_VALUES else "[draws, n, outputs]"
        raise InputError(
            f"{block.origin} has predictions for {count} rows, and there are {len(labels)} labels"
            + ("" if block.table else f"; the order of an array's axes is {shape}")
        )
    if values not in CLASS_VALUES:
        return _regressed(block, labels, values, options)
    if options.level is not None:
        raise InputError(
            f"{as_option('level')} is for a regression, and {block.origin} has classes"
        )
    probs = probabilities(block := replace(block, values=values), values)
    classes, columns = match_classes(block, labels, options)
    return Classified(
        origin=block.origin,
        table=block.table,
        probs=probs,
        logits=_logits(block, values),
        labels=columns,
        classes=classes,
        values=values,
    )


@without_settings()
def read_ood(source: Source, options: ScoreOptions, like: PredictionSet) -> Classified:
    """The predictions that the model behind `like` gives to out-of-distribution inputs."""
    if isinstance(like, Regressed):
        raise InputError(
            f"{as_option('ood')} needs class probabilities, and {like.origin} holds a regression"
        )
    block = read_block(source, replace(options, values=None), like.classes)
    if block.values in REGRESSIONS and options.values:  # the user has called its means classes
        block = read_block(source, options, like.classes)
    if (values := block.values or like.values) in REGRESSIONS:
        raise InputError(f"{block.origin} holds a regression, and {like.origin} holds classes")
    is_outside = (block.numbers.min(-1) < 0) | (block.numbers.max(-1) > 1.005)
    if block.numbers.shape[2] > 1 or is_outside.any():  # one logit may look like a probability
        values = evident_values(block.numbers) or ("logits" if is_outside.mean() > 0.5 else values)
    probs = probabilities(block, values)
    if probs.shape[2] != len(like.classes):
        raise InputError(
            f"{block.origin} has {probs.shape[2]} classes, and {like.origin} {len(like.classes)}"
        )
    return replace(like, origin=block.origin, probs=probs, logits=_logits(block, values))


def _logits(block: Block, values: Values) -> Array | None:
    logits = block.arrays[-1]
    if (values != "logits" and len(block.arrays) == 1) or logits.shape[2] == 1:
        return None
    if logits.shape[1:] != block.numbers.shape[1:] or not np.isfinite(logits.max(2)).all():
        raise InputError(f"the logits of {block.origin} must be numbers, one for each probability")
    return logits


def _regressed(block: Block, labels: Labels, values: Values, options: ScoreOptions) -> Regressed:
    origin, y = block.origin, labels.numbers
    try:
        block = replace(
            block, arrays=[np.broadcast_to(a, block.numbers.shape) for a in block.arrays]
        )
    except ValueError:
        raise InputError(f"the arrays of {origin} must have one shape") from None
    first, second = block.arrays[0], block.arrays[-1]
    if not (is_valid := (np.abs(y) <= LARGEST).all(1)).all():
        place = labels.table.place(int(is_valid.argmin()))
        raise InputError(f"{place}: the target is missing, NaN or infinite")
    require_no_total(labels.table, y[:, 0])
    if first.shape[2] != y.shape[1]:
        raise InputError(
            f"{origin} predicts {first.shape[2]} outputs, and a label has {y.shape[1]}"
        )
    for numbers in block.arrays:
        block.require(
            (np.abs(numbers) <= LARGEST).all(2), "a prediction is missing, NaN or infinite"
        )
    if values == "draws" and len(first) == 1:
        raise InputError(
            f"{origin} has one prediction for each row, and so no uncertainty to score; if it is "
            "a probability, or other columns hold its spread, draws or bounds, say so with "
            f"{as_option('columns')} and {as_option('values')}"
        )
    if not options.values and np.isin(y, (0, 1)).all() and 0 <= first.min() <= first.max() <= 1:
        raise InputError(
            f"{origin} has labels of 0 and 1, so it could hold probabilities "
            f"({as_option('values', 'probabilities')}) or a regression "
            f"({as_option('values', values)}); say which"
        )
    means, stds, bounds = first, None, None
    if values == "interval":
        first, *_, second = sorted(block.arrays, key=np.mean)  # a point may lie between them
        if options.level is None or len(first) > 1:
            raise InputError(
                f"{origin} holds intervals; give one for each row, and the share of targets that "
                f"they are meant to cover, as in {as_option('level', 0.9)}"
            )
        block.require((first <= second).all(2), "the lower bound lies above the upper")
        means, bounds = (first + second) / 2, np.concatenate([first, second])
    elif values != "draws":
        block.require((second >= 0).all(2), "a standard deviation or variance is negative")
        stds = np.sqrt(second) if values == "mean-variance" else second
    is_certain = (np.ptp(means, axis=0) == 0) & (stds is None or stds.max(0) == 0)
    if options.level is None and is_certain.any():
        count = is_certain.sum()
        logger.warning("%s: %d predictions have no spread, and dominate nll", origin, count)
    return Regressed(
        origin=origin,
        table=block.table,
        means=means,
        stds=stds,
        bounds=bounds,
        labels=y,
        level=options.level,
    )
