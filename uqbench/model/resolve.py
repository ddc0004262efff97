"""Decides what to fit: the problem that a task poses, and every setting of a method."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from uqbench.backends.architectures import default_network, presets
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.factory import IncompatibleNetwork
from uqbench.backends.text_model import is_for_text
from uqbench.base.fit_spec import FitSpec
from uqbench.base.method import Budget, Problem, UncertaintyMethod, WeightDistribution
from uqbench.base.profile import is_built_in
from uqbench.base.settings import as_json, override
from uqbench.base.task import Task
from uqbench.data.standardize import Standardizer
from uqbench.errors import InputError, Unsupported, as_option
from uqbench.model.checkpoints import state_of
from uqbench.model.memory import WithinMemory
from uqbench.model.seeding import isolated

Classes = Mapping[str, type[UncertaintyMethod]]
"""The class behind each name in a `FitSpec`."""
_GROWING = ("steps", "batch_size")


def for_checkpoint(task: Task) -> Task:
    """Adapt a task to a checkpoint: no standardisation, and no refit on the held-out rows."""
    return replace(task, standardize=False, refit=False)


def takes_checkpoint(spec: FitSpec, classes: Classes) -> bool:
    return any(classes[one.method].takes_checkpoint for one in spec.chain())


def is_default_base(cls: type[UncertaintyMethod]) -> bool:
    return bool(vars(cls).get("is_default_base"))


def make_problem(task: Task, network: NetworkChoice | None, budget: Budget) -> Problem:
    """The problem that `task` poses, with the task's own network unless one is given."""
    shape, outputs = task.train.x.shape[1:], task.classes or task.train.y.shape[1]
    network = network or NetworkChoice(task.network or default_network(task.images))
    noise_std = task.noise_std
    if noise_std is not None and task.standardize:
        noise_std /= float(Standardizer.of(task.train.y).std)
    if task.has_tokens != is_for_text(network.name):
        raise IncompatibleNetwork(
            f"text needs a pretrained transformer, as in {as_option('network', 'hf:NAME')}"
            if task.has_tokens
            else "the network reads text, but the inputs are not text"
        )
    built = network.build(shape, outputs, task.kind == "classification")
    built.check(task)
    return Problem(task.kind, built, len(task.train), budget, noise_std)


def resolve(
    asked: FitSpec,
    classes: Classes,
    task: Task,
    problem: Problem,
    teacher_for: Callable[[str], FitSpec] = FitSpec,
    students: tuple[str, ...] = (),
) -> FitSpec:
    """Complete `asked` with the method's defaults, its teachers and any candidates.

    Args:
        teacher_for: A function from a required method's name to the spec that the user asked for.
        students: The methods that depend on this one, used to detect a cycle.
    """
    cls = classes[name := asked.method]
    if students.count(name) > 1:
        raise InputError(f"methods require each other in a circle: {' -> '.join(students)}")
    if cls.takes_checkpoint and not problem.network.is_trained:
        base = f", and {as_option('base', name)}" if students else ""
        raise Unsupported(f"it needs a trained network of your own that fits these data{base}")
    if is_built_in(cls):
        asked = replace(asked, settings=presets(name, problem) | asked.settings)
    with isolated(0), WithinMemory(name) as memory:
        config = override(cls.defaults(problem), asked.settings, name)
        memory.require_batch(problem, config)
        method = cls(problem, config)
    with suppress(AttributeError):  # its extra state may exist only after `fit`
        state_of(method)
    spec = replace(asked, settings=as_json(method.config))
    if required := method.requires():
        wanted = _teacher(method, *required, teacher_for(required[0]), classes)
        teacher = resolve(wanted, classes, task, problem, teacher_for, (*students, name))
        spec = replace(spec, teacher=teacher)
        # Candidates need a refit of the teacher, which works only if it has no teacher itself.
        if teacher.teacher or not method.candidates():
            return spec
    if not task.select:
        return spec
    candidates = []
    for changes in _candidates(method, task.effort):
        free = {key: value for key, value in changes.items() if key not in asked.settings}
        override(method.config, free, name)  # to refuse a mistake now
        if free not in candidates:
            candidates.append(free)
    return replace(spec, candidates=json.loads(json.dumps(candidates)))


def _teacher(
    student: UncertaintyMethod,
    required: str,
    settings: Mapping[str, object],
    asked: FitSpec,
    classes: Classes,
) -> FitSpec:
    """The teacher that the user asked for, under the settings that its student requires."""
    cls, is_base = classes[asked.method], asked.method != required
    if student.needs_one_network and (cls.stochastic or not issubclass(cls, WeightDistribution)):
        raise Unsupported(f"it builds on a single network, which {cls.name} is not")
    if is_base and (foreign := settings.keys() - vars(cls.defaults(student.problem)).keys()):
        raise InputError(
            f"{student.name}.{min(foreign)} sets how its base is trained, and the base "
            f"{cls.name} has no such setting; `uqbench list` shows {student.name}'s others"
        )
    return replace(asked.with_settings(dict(settings)), is_base=is_base)


def _candidates(method: UncertaintyMethod, effort: float) -> Sequence[Mapping[str, object]]:
    """The method's candidates, with `steps` and `batch_size` scaled by `effort`."""
    candidates, config = method.candidates(), method.config
    if method.problem.kind == "classification":  # so that its record shows that it selects
        candidates = candidates or [{}]
    if effort == 1 or not all(type(getattr(config, name, None)) is int for name in _GROWING):
        return candidates

    def grown(changes: Mapping[str, object]) -> Mapping[str, object]:
        values = {**vars(config), **changes}
        return {**changes, **{name: round(effort * values[name]) for name in _GROWING}}

    return [grown(changes) for changes in candidates or [{}]]
