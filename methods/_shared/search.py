"""The settings that most methods try on validation rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from uqbench import Problem, Range, TrainingConfig

Space = dict[str, Range | Sequence[object]]
MANY_ROWS = range(4000, 32_000)
"""With still more rows, the fit itself has already doubled the batch."""


def lengths() -> list[Mapping[str, object]]:
    """A short and a long training, for noisy and for nearly exact targets respectively."""
    return [{"steps": steps} for steps in (300, 2000)]


def lengths_and_priors(problem: Problem) -> list[Mapping[str, object]]:
    """Candidate lengths, and priors for a classifier, which has no noise level to fit."""
    if problem.kind == "regression":
        return lengths()
    pairs = (200, 0.12), (300, 0.2), (300, 0.4), (1000, 1.0), (2000, 2.0)
    return [{"steps": steps, "prior_std": std} for steps, std in pairs]


def in_larger_batches(
    candidates: Sequence[Mapping[str, Any]], problem: Problem, config: TrainingConfig
) -> Sequence[Mapping[str, object]]:
    """For a classifier of many rows, the candidates with half the steps and twice the batch.

    A step of a small network costs little more at twice the batch. The learning rates rise by half,
    to make up for the missing steps. A batch size that the user has changed is left alone.
    """
    is_usual_batch = config.batch_size == TrainingConfig.batch_size
    if problem.kind == "regression" or problem.rows not in MANY_ROWS or not is_usual_batch:
        return candidates
    rates = {k: round(1.5 * v, 12) for k, v in vars(config).items() if k.endswith("learning_rate")}
    larger = rates | {"batch_size": 2 * config.batch_size}
    return [{**one, **larger, "steps": one["steps"] // 2} for one in candidates]


def around(value: float) -> Range:
    """A range from a fifth of `value` to five times `value`."""
    return Range(value / 5, value * 5, log=True)


def rate_and_prior(config: TrainingConfig) -> Space:
    return {"learning_rate": around(config.learning_rate), "prior_std": Range(0.1, 10.0, log=True)}
