"""The fitting function behind `run`, `tune`, `fit`, `export`, rounds and `verify-method`."""

from collections.abc import Callable
from dataclasses import replace

import torch

from uqbench.base import temperature
from uqbench.base.fit_spec import Changes, FitSpec
from uqbench.base.method import Problem, TrainingData, UncertaintyMethod
from uqbench.base.network import Network
from uqbench.base.task import Rows, Task
from uqbench.data.standardize import Standardizer, standardizes_inputs
from uqbench.model.augmentation import TrainingRows, augmenting
from uqbench.model.calibration import calibrate
from uqbench.model.checkpoints import state_of
from uqbench.model.collapse import warn_if_constant
from uqbench.model.cost import TrainingCost, counting_steps, restart_steps
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import SavedModel, to_bytes
from uqbench.model.resolve import Classes
from uqbench.model.seeding import isolated
from uqbench.model.sharing import holds_rows, require_same_when_loaded
from uqbench.model.state import ModelState, build

_LOG_TEMPERATURE_STD = 0.3  # without this prior, a few rows give extreme temperatures


def fit(
    spec: FitSpec,
    classes: Classes,
    task: Task,
    problem: Problem,
    seed_of: Callable[[str], int],
    device: str = "cpu",
    saved_teacher: SavedModel | None = None,
) -> FittedMethod:
    """Fit a resolved spec, and first its teacher unless that comes already fitted.

    `seed_of` gives the seed for a method's name. Where the task selects, the best candidate on the
    validation rows is trained again, and keeps its temperature or noise.
    """
    cls = classes[spec.method]
    with isolated(seed_of(spec.method), device):
        task = _encoded(task, problem.network, device)
        if task.classes and problem.network.needs_start:
            problem.network.start_from(task.train.to(device))
        teacher = saved_teacher.load(device) if saved_teacher else None
        if spec.teacher and not teacher:
            teacher = fit(spec.teacher, classes, task, problem, seed_of, device)
        method = build(cls, problem, spec.settings)
        if not task.select:
            return _train(method, task, teacher, device)

        judged, config = teacher, method.config
        if spec.candidates or not judged:
            unseeing = _without_validation(teacher, task, problem, device)
            judged = _choose(spec, cls, task, problem, unseeing, device)
            config = judged.method.config
        parts = [task.train, task.validation] if task.refit else [task.train]
        rows = Rows(torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts]))
        method = cls(replace(problem, rows=len(rows)), config)
        restart_steps()
        fitted = _train(method, replace(task, train=rows, validation=Rows()), teacher, device)
        fitted.noise_factor, fitted.temperature = judged.noise_factor, judged.temperature
        for warning in set(judged.journal.warnings) & {*temperature.WARNINGS}:
            fitted.journal.warn(warning)
        return fitted


def fit_and_save(
    fit_anew: Callable[[], FittedMethod], train: Rows
) -> tuple[FittedMethod, bytes, TrainingCost]:
    """A fit as a run takes it: with its steps counted, and saved in a form that predicts alike."""
    with counting_steps() as cost:
        model = fit_anew()
    warn_if_constant(model, train)
    require_same_when_loaded(model, data := to_bytes(model))
    return model, data, cost


def _encoded(task: Task, network: Network, device: str) -> Task:
    """Replace the training and validation inputs with a backbone's features, if there is one."""
    if not network.has_encoder:
        return task
    train, validation = (
        Rows(network.encode(rows.x.to(device)), rows.y) if len(rows) else rows
        for rows in (task.train, task.validation)
    )
    return replace(task, train=train, validation=validation, has_tokens=False)


def _without_validation(
    teacher: ModelState | None, task: Task, problem: Problem, device: str
) -> FittedMethod | None:
    """Refit the teacher without the validation rows, so that those rows can judge its student."""
    if teacher is None:
        return None
    return _train(type(teacher.method)(problem, teacher.method.config), task, None, device)


def _choose(
    spec: FitSpec,
    cls: type[UncertaintyMethod],
    task: Task,
    problem: Problem,
    teacher: ModelState | None,
    device: str,
) -> FittedMethod:
    """The fit of the candidate with the least validation NLL, with a noise or a temperature."""

    def tried(changes: Changes) -> tuple[float, FittedMethod]:
        trial = _train(build(cls, problem, spec.settings | changes), task, teacher, device)
        return calibrate(trial, task.validation, _LOG_TEMPERATURE_STD), trial

    return min(map(tried, spec.candidates or [{}]), key=lambda trial: trial[0])[1]


def _train(
    method: UncertaintyMethod, task: Task, teacher: ModelState | None, device: str
) -> FittedMethod:
    """Fit `method` on standardised copies of the task's training and validation rows."""
    task, scales = replace(task, test=Rows()).to(device), {}
    network = method.problem.network
    if standardizes_inputs(task, network):
        scales["x"] = Standardizer.of(task.train.x)
    if task.kind == "regression" and task.standardize:
        scales["y"] = Standardizer.of(task.train.y)
    elif task.kind == "regression" and task.select:  # the noise factor is applied with the scale
        scales["y"] = Standardizer.identity(task.train.y.shape[1])

    def standardized(rows: Rows) -> Rows:
        changed = {k: scale.apply(getattr(rows, k)) for k, scale in scales.items() if len(rows)}
        return replace(rows, **changed)

    train, validation = standardized(task.train), standardized(task.validation)
    data = TrainingData(
        TrainingRows(train.x, train.y), validation, teacher.method if teacher else None
    )
    network.sample_inputs(data.train.x)
    with network.training_mode(True), augmenting(task.shift, task.flip, task.augment):
        method.to(device).train().fit(data)
    for warning in network.warnings:
        data.journal.warn(warning)
    for key, value in state_of(method).items():
        if value.isnan().any():
            raise FloatingPointError(f"training left NaN in {key}")
    return FittedMethod(method, data.journal, scales, holds_rows=holds_rows(method, data))
