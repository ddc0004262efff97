"""Turns rounded probabilities, one probability of two, or logits into rows that sum to 1."""

import logging

import numpy as np
import scipy
from numpy.typing import NDArray

from uqbench.data.predictions.records import Array, Block, Values
from uqbench.errors import as_option

logger = logging.getLogger("uqbench")
_SLACK = 0.005


def evident_values(numbers: Array) -> Values | None:
    """The kind of values that most rows evidently hold. Log-probabilities count as logits."""
    is_wide = numbers.shape[-1] > 1
    if _sum_to_one(numbers).mean() > 0.5 or (is_wide and _sum_to_one(numbers / 100).mean() > 0.5):
        return "probabilities"
    are_logs = is_wide and _sum_to_one(np.exp(numbers.clip(max=1))).mean() > 0.5
    return "logits" if are_logs else None


def probabilities(block: Block, values: Values) -> Array:
    """Class probabilities, [draws, n, classes]. A single column is the second of two classes."""
    rows, is_single = block.numbers, block.numbers.shape[2] == 1
    if values == "logits":
        rows = np.dstack([np.zeros_like(rows), rows]) if is_single else rows
        # Minus infinity is a probability of 0.
        block.require(np.isfinite(rows.max(2)), "a logit is missing, NaN or infinite")
        if _sum_to_one(rows).all():
            logger.warning("%s is read as logits, though its rows sum to 1", block.origin)
        return np.asarray(scipy.special.softmax(rows, 2))
    block.require(np.isfinite(rows).all(2), "a probability is missing, NaN or infinite")
    fits = _sum_to_one(rows)
    if not is_single and fits.mean() < 0.5 and (as_percentages := _sum_to_one(rows / 100)).any():
        fits = as_percentages
    if not fits.all():
        row = rows[~fits][0]
        fault = f"the values run from {row.min():g} to {row.max():g} and sum to {row.sum():g}"
        block.require(
            fits,
            f"{f'{row[0]:g} is not a probability' if is_single else fault}; for logits, add "
            f"{as_option('values', 'logits')}, or name other columns with {as_option('columns')}",
        )
    rows = (np.dstack([1 - rows, rows]) if is_single else rows).clip(min=0)
    return np.asarray(rows / rows.sum(2, keepdims=True))


def _sum_to_one(numbers: Array) -> NDArray[np.bool_]:
    """Which rows sum to 1 as nearly as their number of decimals allows. One column need not."""
    inside = np.asarray((numbers.min(-1) >= -1e-6) & (numbers.max(-1) <= 1 + _SLACK))
    if numbers.shape[-1] == 1 or not inside.any():
        return inside
    rows = numbers[inside]
    some = rows[:1000]
    decimals = next((d for d in range(1, 6) if np.abs(some - some.round(d)).max() < 1e-7), 6)
    tolerance = min(_SLACK + numbers.shape[-1] * 10.0**-decimals / 2, 0.3)
    inside[inside] = np.abs(rows.sum(-1) - 1) <= tolerance
    return inside
