"""Notices a fit that has learned nothing from its inputs."""

from contextlib import suppress

import torch
from torch.nn import functional

from uqbench.base.prediction import classify, regress
from uqbench.base.task import Rows
from uqbench.model.fitted import FittedMethod
from uqbench.model.seeding import isolated

WARNING = (
    "the fit is no better than `constant`, which ignores the inputs, even on the training rows"
)
_ROWS, _DRAWS = 128, 8
_LEAST_GAIN = 0.01  # as a share of the constant prediction's squared error


def warn_if_constant(model: FittedMethod, train: Rows) -> None:
    """Compare squared errors on a sample of the training rows.

    For a classifier that is the Brier score. The NLL would also flag mere overconfidence.
    """
    if model.method.reference_kind == "blind":
        return
    # A method that cannot predict fails in its benchmarks, with their fuller message.
    with isolated(0, model.device.type), suppress(Exception):
        rows = train[torch.randperm(len(train), device="cpu")[:_ROWS]]
        predictor, x, y = model.sample(_DRAWS), rows.to(model.device).x, rows.y.cpu()
        if model.method.problem.kind == "classification":
            mean = classify(predictor, x).mean
            y = functional.one_hot(y.long(), mean.shape[1])
            constant = train.y.bincount(minlength=mean.shape[1]).cpu() / len(train)
        else:
            mean, constant = regress(predictor, x).mean, train.y.double().mean(0).cpu()
        error, least = ((one - y).square().mean(0) for one in (mean, constant))
        if (error >= (1 - _LEAST_GAIN) * least).all() and least.any():
            model.journal.warn(WARNING)
