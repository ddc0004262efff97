"""The settings that most methods try on validation rows."""

from collections.abc import Mapping, Sequence

from uqbench import Problem, Range, TrainingConfig

Space = dict[str, Range | Sequence[object]]


def lengths() -> list[Mapping[str, object]]:
    """A short and a long training, for noisy and for nearly exact targets respectively."""
    return [{"steps": steps} for steps in (300, 2000)]


def lengths_and_priors(problem: Problem) -> list[Mapping[str, object]]:
    """Candidate lengths, and priors for a classifier, which has no noise level to fit."""
    if problem.kind == "regression":
        return lengths()
    pairs = (200, 0.12), (300, 0.2), (300, 0.4), (1000, 1.0), (2000, 2.0)
    return [{"steps": steps, "prior_std": std} for steps, std in pairs]


def around(value: float) -> Range:
    """A range from a fifth of `value` to five times `value`."""
    return Range(value / 5, value * 5, log=True)


def rate_and_prior(config: TrainingConfig) -> Space:
    return {"learning_rate": around(config.learning_rate), "prior_std": Range(0.1, 10.0, log=True)}
