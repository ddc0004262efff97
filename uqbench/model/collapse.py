"""Notices a fit that has learned nothing from its inputs."""

from contextlib import suppress

import torch

from uqbench.base.prediction import classify, regress
from uqbench.base.task import Rows
from uqbench.model.fitted import FittedMethod
from uqbench.model.seeding import isolated

WARNING = (
    "the fit is no better than `constant`, which ignores the inputs, even on its own training rows"
)
_ROWS, _DRAWS = 128, 8
_LEAST_GAIN = 0.01  # as a share of the constant prediction's loss


def warn_if_constant(model: FittedMethod, train: Rows) -> None:
    """Compare the NLL, or in regression the squared error, on a sample of the training rows."""
    if model.method.reference_kind == "blind":
        return
    # A method that cannot predict fails in its benchmarks, with their fuller message.
    with isolated(0, model.device.type), suppress(Exception):
        rows = train[torch.randperm(len(train), device="cpu")[:_ROWS]]
        predictor, x, y = model.sample(_DRAWS), rows.to(model.device).x, rows.y.cpu()
        if model.method.problem.kind == "classification":
            loss = -classify(predictor, x).mean.gather(1, y.long()[:, None]).log().mean()
            constant = -(train.y.bincount().cpu() / len(train))[y.long()].log().mean()
        else:
            loss = (regress(predictor, x).mean - y).square().mean(0)
            constant = (train.y.double().mean(0).cpu() - y).square().mean(0)
        if (loss > (1 - _LEAST_GAIN) * constant).all() and constant.any():
            model.journal.warn(WARNING)
