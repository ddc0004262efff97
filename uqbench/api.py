"""The Python interface for running a comparison, and for fitting and loading one method."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from numpy.typing import ArrayLike
from torch import Tensor

from uqbench.backends.choice import NetworkChoice
from uqbench.backends.factory import Factory
from uqbench.backends.module import CUSTOM
from uqbench.backends.text_model import is_for_text
from uqbench.base.fit_spec import FitSpec
from uqbench.base.method import Budget, UncertaintyMethod
from uqbench.base.network import Network
from uqbench.base.profile import OWN_DATA, is_built_in
from uqbench.base.settings import override
from uqbench.base.task import Transform
from uqbench.base.torch_data import TorchData, is_torch_data, read_torch_data
from uqbench.data.arguments import task_from_arguments
from uqbench.data.config import DataConfig
from uqbench.errors import InputError, unknown
from uqbench.files import read_bytes
from uqbench.model.answers import answers
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import Header, read_header
from uqbench.model.resolve import for_checkpoint, is_default_base, make_problem, resolve
from uqbench.model.seeding import derive_seed, plain_torch
from uqbench.model.sharing import open_model
from uqbench.model.standalone import fit_standalone
from uqbench.model.text import tokenized
from uqbench.plugins.networks import find_network
from uqbench.plugins.registry import Registry
from uqbench.report.frames import Results, as_results
from uqbench.results.stored_methods import model_settings, opening_method
from uqbench.runner.datasets import check_task, log_notes
from uqbench.runner.machine import available_devices, choose_device
from uqbench.runner.options import Keywords, PathLike, showing_options
from uqbench.runner.request import Request
from uqbench.runner.run import run

Array = Tensor | ArrayLike


@showing_options
def compare(
    methods: Sequence[str | type] | None = None,
    benchmarks: Sequence[str | type] | None = None,
    **options: Unpack[Keywords],
) -> Results:
    """Fit methods and score them on benchmarks, as `uqbench run` does.

    The keyword arguments are listed in `Options`. Results are written to files only if `out` is
    given. A method that fails does not raise an exception: it is logged, and listed in
    `Results.failures`. Invalid input raises `InputError`.
    """
    request = Request.of({"methods": methods, "benchmarks": benchmarks, **options})
    results = as_results(run(request).run, request.plugins)
    for method, reason in results.skips[["method", "reason"]].drop_duplicates().to_numpy():
        logging.getLogger("uqbench").warning("%s is skipped: %s", method, reason)
    return results


@plain_torch()
def fit(
    method: str | type[UncertaintyMethod],
    x: Array | PathLike | TorchData,
    y: Array | None = None,
    *,
    target: str | None = None,
    task: str | None = None,
    group: str | None = None,
    time: str | None = None,
    network: str | Factory | None = None,
    base: str | type[UncertaintyMethod] | None = None,
    settings: Mapping[str, object] | None = None,
    validation: tuple[Array, Array] | pd.DataFrame | TorchData | None = None,
    augment: Transform | None = None,
    noise_std: float | None = None,
    budget: Budget = "quick",
    seed: int = 0,
    device: str = "cpu",
    plugins: Sequence[PathLike] = (),
) -> FittedMethod:
    """Fit one method, selecting its settings on validation rows as `uqbench run --data` does.

    Args:
        method: The name of a method, or your own method class.
        x: The inputs, as an array, a data frame or, with `target`, the path of a table. A torch
            `Dataset` or `DataLoader` supplies both `x` and `y`.
        y: The targets. The task is classification if they are text, or have two distinct values, or
            are up to 20 distinct integers.
        target: The column of `x` to predict, as an alternative to `y`.
        task: "classification" or "regression". By default, it is inferred from the targets.
        group: A column of group identifiers. No group is divided between the training and the
            validation rows.
        time: A column of times. The latest rows become the validation rows.
        network: A network's name as in `compare`, a function that returns a new `nn.Module`, or a
            module, which is copied and used as the starting point.
        base: The method that a post-hoc method builds on. Defaults to `map`.
        settings: Settings of the method without a prefix, such as "steps", and settings of the data
            with their prefix, such as "own-data.ignore".
        validation: Validation data, as a pair `(x, y)` or torch data. With `target`, a data frame.
        augment: A random transform of each training batch, like `Task.augment`.
        noise_std: Standard deviation of the observation noise in the targets' units, if known.
        budget: The default length of training, either "quick" or "full".
        seed: The seed for all of the fit's random numbers.
        device: "auto", "cpu", "cuda" or "mps".
        plugins: Python files that define additional methods.
    """
    if budget not in ("quick", "full"):
        raise unknown("budget", budget, ("quick", "full"))
    classes = _Classes([method, base], [Path(file) for file in plugins])
    name = method if isinstance(method, str) else method.name
    base = base.name if isinstance(base, type) else base
    trained = any(classes[one].takes_checkpoint for one in (name, base) if one)
    prefix, settings = f"{OWN_DATA}.", dict(settings or {})
    of_data = {k.removeprefix(prefix): settings.pop(k) for k in [*settings] if k.startswith(prefix)}
    for option, value in {"target": target, "task": task, "group": group, "time": time}.items():
        if not isinstance(value, str | int | None):
            raise InputError(f"{option} must be a name, not a {type(value).__name__}")
        if value is not None:
            of_data[option] = str(value)
    if trained:  # a checkpoint has probably seen `x`, so select only on explicit `validation` rows
        of_data = {"select": validation is not None, **of_data, "raw": True}
    if is_for_text(network):
        of_data = {"text": "", **of_data}
    if noise_std is not None:  # the noise is known, so validation rows need not calibrate it
        of_data = {"task": "regression", **of_data, "select": False}
    if is_torch_data(x):
        if y is not None or target is not None:
            raise InputError(
                "a Dataset or a DataLoader holds its own targets, so leave out y and target"
            )
        x, y = read_torch_data(x, "x")
    if is_torch_data(validation):
        validation = read_torch_data(validation, "validation")
    data = task_from_arguments(x, y, validation, override(DataConfig(), of_data, OWN_DATA))
    choice = None if network is None else _choice(network)
    rows = tokenized(data.task, choice.name if choice else None, trained)
    rows = replace(rows, noise_std=noise_std, augment=augment)
    if noise_std is not None and (rows.classes or rows.train.y.shape[1] != 1 or not noise_std > 0):
        raise InputError("noise_std must be positive, and is for regression on one target")
    check_task(rows, "the data")
    log_notes("fit", rows.notes, rows.warnings)

    def teacher_for(required: str) -> FitSpec:
        return FitSpec(base if base and is_default_base(classes[required]) else required)

    if choice and choice.may_be_trained and trained:
        choice, rows = replace(choice, trained=True), for_checkpoint(rows)
    problem = make_problem(rows, choice, budget)
    device = choose_device(device, available_devices())
    spec = resolve(FitSpec(name, settings), classes, rows, problem, teacher_for)
    if base and not (spec.teacher and spec.teacher.method == base):
        raise InputError(f"{name} does not build on a base, so base= would have no effect")
    data = replace(data, task=rows)
    return fit_standalone(spec, classes, data, problem, lambda _: derive_seed(seed, "fit"), device)


class _Classes(dict[str, type[UncertaintyMethod]]):
    """Method classes by name. The registry is slow to load, so only missing names use it."""

    def __init__(self, given: Sequence[Any], plugins: Sequence[Path]) -> None:
        super().__init__({one.name: one for one in given if not isinstance(one, str | None)})
        self._registry = cache(lambda: Registry(plugins, for_jobs=False))

    def __missing__(self, name: str) -> type[UncertaintyMethod]:
        return self._registry().methods[name].cls


def predict(
    model: FittedMethod,
    data: PathLike | Array,
    *,
    level: float = 0.9,
    draws: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """Return the table that `uqbench predict` prints, with one row for each input.

    Args:
        model: A model from `fit` or `load`.
        data: A data frame, an array, or the path of a table, an `.npz` file or images.
            A model of text also takes a list of strings.
        level: The target coverage of intervals and conformal sets.
        draws: Number of draws to average over: 100, or 10 where each runs a whole transformer.
        seed: The seed for the draws.
        settings: Settings for reading a table, such as {"own-data.dayfirst": True}.
    """
    if not isinstance(model, FittedMethod):
        raise InputError("predict takes a model from fit or load; open a file with uqbench.load")
    source = Path(data).expanduser() if isinstance(data, str | os.PathLike) else data
    table = answers(model, source, level, draws, seed, settings or {})
    return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table


def load(
    path: PathLike,
    *,
    method: type[UncertaintyMethod] | None = None,
    network: str | Factory | None = None,
    device: str = "cpu",
    plugins: Sequence[PathLike] = (),
) -> FittedMethod:
    """Load a model that was written by `FittedMethod.save` or `uqbench export`.

    The file contains no code. If the model uses your own method or network, pass that code again.

    Args:
        path: The model file.
        method: Your own method class, if the model was fitted with one.
        network: Your own network function, or its name as in `compare`, if the model uses one.
        device: "auto", "cpu", "cuda" or "mps".
        plugins: Python files that define additional methods.
    """
    data = read_bytes(Path(path))
    header = read_header(data, str(path))
    name = header.method if method else opening_method(header.method, header.settings)
    if not method and name not in (known := Registry(map(Path, plugins)).methods):
        raise InputError(
            f"{path} holds the method {name!r}; load its file with --plugin or plugins="
        )
    cls = method or known[name].cls
    if cls.name != name:
        raise InputError(f"{path} holds the method {name!r}, not {cls.name!r}")
    if is_built_in(cls):
        header.settings = model_settings(name, header.settings)
    choice = None if network is None else _choice(network)
    factory = choice.factory if choice else None
    if choice and is_for_text(choice.name) and is_for_text(header.network.name):
        header.network.name = choice.name  # its folder may have moved, and the checksum decides
    device = choose_device(device, available_devices())
    model = open_model(data, header, cls, device, factory, str(path))
    if isinstance(network, str):
        _require_same_network(header, model.method.problem.network, network)
    return FittedMethod._of(model)


def _require_same_network(header: Header, built: Network, given: str) -> None:
    """An older file has no stored outputs to check, so the network's code must be the same."""
    if header.probe or not (revision := header.prepared and header.prepared.network_revision):
        return
    plugin = find_network(given)
    if plugin.choice.name.rpartition(":")[2] != built.name.rpartition(":")[2]:
        raise InputError(f"the model was fitted with the network {built.name}, not {given}")
    if plugin.revision(built) != revision:
        raise InputError(
            f"the code of {given} has changed since the model was fitted; restore it, or export "
            "the model again"
        )


def _choice(network: str | Factory) -> NetworkChoice:
    if isinstance(network, str):
        return find_network(network).choice
    return NetworkChoice(CUSTOM, network)
