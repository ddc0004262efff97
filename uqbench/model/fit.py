"""The one fit, behind `run`, `tune`, `fit`, `export` and `verify-method`."""

from collections.abc import Callable
from dataclasses import replace

import torch

from uqbench.base import temperature
from uqbench.base.method import Problem, TrainingData, UncertaintyMethod
from uqbench.base.settings import override
from uqbench.base.task import Rows, Task
from uqbench.data.standardize import Standardizer, standardizes_inputs
from uqbench.model.augmentation import augmenting
from uqbench.model.calibration import calibrate
from uqbench.model.checkpoints import state_of
from uqbench.model.cost import restart_steps
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import SavedModel
from uqbench.model.recipe import Recipe, Settings
from uqbench.model.seeding import isolated
from uqbench.model.sharing import holds_rows

_LOG_TEMPERATURE_STD = 0.3  # a prior, without which a few rows set wild temperatures


def fit(
    recipe: Recipe,
    task: Task,
    problem: Problem,
    seed_of: Callable[[str], int],
    device: str = "cpu",
    saved_teacher: SavedModel | None = None,
) -> FittedMethod:
    """Fit `recipe`, and first its teacher unless that comes already fitted.

    `seed_of` gives the seed for a method's name. Where the task selects, the best candidate on the
    validation rows is trained again on all the rows, and keeps its temperature or noise.
    """
    with isolated(seed_of(recipe.cls.name), device):
        if problem.network.has_encoder and task.images:
            task = with_inputs(task, lambda _, rows: problem.network.encode(rows.x.to(device)))
        teacher = saved_teacher.load(device) if saved_teacher else None
        if recipe.teacher and not teacher:
            teacher = fit(recipe.teacher, task, problem, seed_of, device)
        method = recipe.cls(problem, recipe.config)
        if not task.select:
            return _train(method, task, teacher, device)

        judged, config = teacher, recipe.config
        if recipe.candidates or not judged:
            judged = _choose(
                recipe, task, problem, _without_validation(teacher, task, problem, device), device
            )
            config = judged.method.config
        # A checkpoint's validation rows are taken from the test set, so nothing trains on them.
        parts = [task.train] if problem.network.is_trained else [task.train, task.validation]
        rows = Rows(torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts]))
        method = recipe.cls(replace(problem, rows=len(rows)), config)
        restart_steps()
        fitted = _train(method, replace(task, train=rows, validation=Rows()), teacher, device)
        fitted.noise_factor, fitted.temperature = judged.noise_factor, judged.temperature
        for warning in set(judged.journal.warnings) & {*temperature.WARNINGS}:
            fitted.journal.warn(warning)
        return fitted


def with_inputs(task: Task, inputs: Callable[[str, Rows], torch.Tensor]) -> Task:
    """`task` with other inputs for the parts that a fit sees, by their name and their rows."""
    parts = {"train": task.train, "validation": task.validation}
    train, validation = (Rows(inputs(n, r), r.y) if len(r) else r for n, r in parts.items())
    return replace(task, train=train, validation=validation)


def variant(recipe: Recipe, changes: Settings, problem: Problem) -> UncertaintyMethod:
    return recipe.cls(problem, override(recipe.config, changes, recipe.cls.name))


def _without_validation(
    teacher: FittedMethod | None, task: Task, problem: Problem, device: str
) -> FittedMethod | None:
    """A teacher has seen the validation rows, so they judge what builds on one that has not."""
    if teacher is None:
        return None
    return _train(type(teacher.method)(problem, teacher.method.config), task, None, device)


def _choose(
    recipe: Recipe, task: Task, problem: Problem, teacher: FittedMethod | None, device: str
) -> FittedMethod:
    """The fit of the candidate with the least validation NLL, with a noise or a temperature."""

    def tried(changes: Settings) -> tuple[float, FittedMethod]:
        trial = _train(variant(recipe, changes, problem), task, teacher, device)
        return calibrate(trial, task.validation, _LOG_TEMPERATURE_STD), trial

    return min(map(tried, recipe.candidates or [{}]), key=lambda trial: trial[0])[1]


def _train(
    method: UncertaintyMethod, task: Task, teacher: FittedMethod | None, device: str
) -> FittedMethod:
    """Fit `method` on standardised copies of the task's training and validation rows."""
    task, scales = replace(task, test=Rows()).to(device), {}
    network = method.problem.network
    if standardizes_inputs(task, network):
        scales["x"] = Standardizer.of(task.train.x)
    if task.standardize and task.kind == "regression":
        y = task.train.y
        scales["y"] = (
            Standardizer.identity(y.shape[1]) if network.is_trained else Standardizer.of(y)
        )

    def standardized(rows: Rows) -> Rows:
        changed = {k: scale.apply(getattr(rows, k)) for k, scale in scales.items() if len(rows)}
        return replace(rows, **changed)

    rows = standardized(task.train), standardized(task.validation)
    data = TrainingData(*rows, teacher.method if teacher else None)
    network.sample_inputs(data.train.x)
    with network.training_mode(True), augmenting(task.shift, task.flip):
        method.to(device).train().fit(data)
    for warning in network.warnings:
        data.journal.warn(warning)
    for key, value in state_of(method).items():
        if value.isnan().any():
            raise FloatingPointError(f"training left NaN in {key}")
    return FittedMethod(method, data.journal, scales, holds_rows=holds_rows(method, data))
