"""Fits a model for `fit` or `export`, which must be able to predict without its data set."""

import logging
from collections.abc import Callable

from uqbench.base.fit_spec import FitSpec
from uqbench.base.method import Problem
from uqbench.data.own import EncodedTask
from uqbench.data.preprocessor import Preprocessor
from uqbench.data.standardize import nearer_zero
from uqbench.metrics import conformal_threshold
from uqbench.model.calibration import calibrate, nonconformity
from uqbench.model.collapse import warn_if_constant
from uqbench.model.fit import fit
from uqbench.model.fitted import FittedMethod
from uqbench.model.resolve import Classes
from uqbench.model.seeding import isolated
from uqbench.model.sharing import forget_rows

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
logger = logging.getLogger("uqbench")


def fit_standalone(
    spec: FitSpec,
    classes: Classes,
    data: EncodedTask,
    problem: Problem,
    seed_of: Callable[[str], int],
    device: str,
) -> FittedMethod:
    """Fit a model. Any test rows, unseen in training, set its conformal thresholds."""
    task, x_offset = nearer_zero(data.task, problem.network)
    model = fit(spec, classes, task, problem, seed_of, device)
    warn_if_constant(model, task.train)
    forget_rows(model)
    if x_offset is not None:
        model.scales["x"] = model.scales["x"].moved(x_offset)
    model.preprocessor, model.classes = data.preprocessor, tuple(task.class_rows) or None
    if task.has_tokens and not data.preprocessor:
        model.preprocessor = Preprocessor.for_text()
    model.applies_temperature = True
    with isolated(seed_of(spec.method), device):
        if task.classes and not task.select and len(task.validation):
            calibrate(model, data.task.validation)
        if len(task.test):
            scores = nonconformity(model.predict_encoded(task.test.x), task.test.y)
            model.thresholds = {level: conformal_threshold(scores, level) for level in LEVELS}
    if data.target_offset is not None:
        model.scales["y"] = model.scales["y"].moved(data.target_offset)
    for warning in model.journal.warnings:
        logger.warning("%s: %s", spec.method, warning)
    return model
