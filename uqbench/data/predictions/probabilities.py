"""Turns rounded probabilities, one probability of two, or logits into rows that sum to 1."""

import logging

import numpy as np
import scipy
from numpy.typing import NDArray

from uqbench.data.predictions.records import Array, Block, Values
from uqbench.errors import InputError, as_option

logger = logging.getLogger("uqbench")
_HAIR = 0.005


def are_probabilities(numbers: Array) -> NDArray[np.bool_]:
    """Which rows sum to 1 as nearly as their number of decimals allows. One column need not."""
    inside = (numbers.min(-1) >= -1e-6) & (numbers.max(-1) <= 1 + _HAIR)
    if numbers.shape[-1] == 1 or not inside.any():
        return np.asarray(inside)
    rows = numbers[inside]
    decimals = next((d for d in range(1, 6) if np.abs(rows - rows.round(d)).max() < 1e-7), 6)
    tolerance = min(_HAIR + numbers.shape[-1] * 10.0**-decimals / 2, 0.3)
    inside[inside] = np.abs(rows.sum(-1) - 1) <= tolerance
    return np.asarray(inside)


def are_percentages(numbers: Array) -> bool:
    return numbers.shape[-1] > 1 and bool(are_probabilities(numbers / 100).all())


def are_log_probabilities(numbers: Array) -> bool:
    is_negative = numbers.shape[-1] > 1 and (numbers <= _HAIR).all()
    return bool(is_negative and are_probabilities(np.exp(numbers)).all())


def probabilities(block: Block, values: Values) -> Array:
    """[draws, n, classes]. A single column becomes the second of two."""
    rows = block.numbers.reshape(-1, block.numbers.shape[-1])
    probs = _of_logits(rows, block) if values == "logits" else _normalized(rows, block)
    return probs.reshape(*block.numbers.shape[:2], -1)


def _of_logits(rows: Array, block: Block) -> Array:
    if rows.shape[1] == 1:
        rows = np.hstack([np.zeros_like(rows), rows])
    if (bad := ~np.isfinite(rows.max(1))).any():  # minus infinity is a probability of 0
        raise InputError(f"{block.place(int(bad.argmax()))}: a logit is missing, NaN or infinite")
    if are_probabilities(rows).all():
        logger.warning(
            "%s is read as logits, though its rows look like probabilities", block.origin
        )
    return np.asarray(scipy.special.softmax(rows, 1))


def _normalized(rows: Array, block: Block) -> Array:
    if (bad := ~np.isfinite(rows).all(1)).any():
        place = block.place(int(bad.argmax()))
        raise InputError(f"{place}: a probability is missing, NaN or infinite")
    if (bad := ~are_probabilities(rows)).any() and not are_percentages(rows):
        row = rows[first := int(bad.argmax())]
        fault = (
            f"the values run from {row.min():g} to {row.max():g} and sum to {row.sum():g}, so "
            "they are not the probabilities of all the classes"
            if len(row) > 1
            else f"{row[0]:g} is not a probability"
        )
        advice = f"for logits, add {as_option('values', 'logits')}"
        raise InputError(f"{block.place(first)}: {fault}; {advice}")
    if rows.shape[1] == 1:
        rows = np.hstack([1 - rows, rows])
    rows = rows.clip(min=0)
    return np.asarray(rows / rows.sum(1)[:, None])
