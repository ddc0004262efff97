"""Fits a method, and whatever it requires, in this process and without the cache."""

from collections.abc import Callable, Mapping

from uqbench._data import Task
from uqbench._fitted import FittedMethod, build, train
from uqbench._isolation import derive_seed, isolated
from uqbench._method import Problem, UncertaintyMethod


def fit_with_teachers(
    cls: type[UncertaintyMethod],
    task: Task,
    problem: Problem,
    settings: Mapping[str, object],
    *,
    seed: int,
    device: str,
    lookup: Callable[[str], type[UncertaintyMethod]],
) -> FittedMethod:
    with isolated(seed, device):
        method, teacher = build(cls, problem, settings), None
        if required := method.requires():
            name, own = required
            teacher = fit_with_teachers(
                lookup(name),
                task,
                problem,
                own,
                seed=derive_seed(seed),
                device=device,
                lookup=lookup,
            )
        return train(method, task, teacher, device)
