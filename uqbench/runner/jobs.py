"""The functions of the jobs that encode inputs, fit a method, predict, and run a round."""

import copy
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, chdir
from dataclasses import replace
from itertools import starmap
from tempfile import TemporaryDirectory
from types import MappingProxyType

import safetensors.torch
import torch
from torch import Tensor

from uqbench.backends.flops import count_flops
from uqbench.base.fit_spec import Changes, FitSpec
from uqbench.base.method import Budget
from uqbench.base.prediction import Probabilities, Regression, classify, regress
from uqbench.base.profile import is_built_in
from uqbench.base.sequential import Round, RoundResult
from uqbench.base.task import Rows, Task
from uqbench.model.checkpoints import snapshot, under
from uqbench.model.cost import TrainingCost, counting_steps
from uqbench.model.fit import fit, fit_and_save
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import SavedModel, from_bytes
from uqbench.model.resolve import make_problem, resolve
from uqbench.model.seeding import derive_seed, isolated
from uqbench.runner.job import Context, Output

NOTHING: Mapping[str, bytes] = MappingProxyType({})
_SCORE = "score."
_COUNTED_ROWS = 4


def encode(context: Context, x: Tensor) -> Output:
    """A backbone's features of the inputs `x`."""
    network = context.network.build(x.shape[1:], outputs=1, classifies=False)
    with isolated(context.seed, context.device):
        features = network.encode(x.to(context.device))
    return safetensors.torch.save({"x": features.cpu().contiguous()}), {}


def fit_start(context: Context, rows: Rows, classes: int) -> Output:
    """The network's state once its initial weights are fitted to the training `rows`."""
    network = context.network.build(rows.x.shape[1:], classes, classifies=True)
    with isolated(context.seed, context.device):
        network.start_from(rows.to(context.device))
    return safetensors.torch.save(network.state()), {}


def with_features(task: Task, features: Mapping[str, bytes]) -> Task:
    """A copy of the task in which the named parts have the features from `encode` as inputs."""
    stored = {part: safetensors.torch.load(data)["x"] for part, data in features.items()}
    parts = {part: Rows(x, getattr(task, part).y) for part, x in stored.items()}
    return replace(task, **parts)  # type: ignore[arg-type]


def fit_method(
    context: Context,
    spec: FitSpec,
    task: Task,
    budget: Budget,
    teacher: bytes | None = None,
    features: Mapping[str, bytes] = NOTHING,
    network_state: bytes | None = None,
) -> Output:
    """Fit a method, and return the saved model. `task` has no test rows."""
    classes, saved, start = context.classes, None, time.monotonic()
    if spec.teacher and teacher:
        saved = SavedModel(classes[spec.teacher.method], teacher, context.network.factory)

    def fit_anew() -> FittedMethod:
        problem = make_problem(task, context.network, budget)
        if network_state:
            problem.network.load_state(safetensors.torch.load(network_state))
        encoded = with_features(_own_copy(task), features)
        return fit(spec, classes, encoded, problem, lambda _: context.seed, context.device, saved)

    model, data, cost = fit_and_save(fit_anew, with_features(task, features).train)
    return data, {"seconds": time.monotonic() - start} | _costs(model, cost, fit_anew)


def _own_copy(task: Task) -> Task:
    """Copy `augment`, so that every fit gets it in its initial state."""
    return replace(task, augment=copy.copy(task.augment))


def _costs(
    model: FittedMethod, cost: TrainingCost, fit_anew: Callable[[], FittedMethod]
) -> dict[str, float]:
    """Counting FLOPs replays the fit, so call this once the model has done its work."""
    with ExitStack() as stack:
        if not is_built_in(type(model.method)):  # whose replay must not overwrite what `fit` saved
            stack.enter_context(chdir(stack.enter_context(TemporaryDirectory())))
        # A reference works outside torch, so its replay would take as long and count nothing.
        flops = 0 if model.method.reference_kind else cost.flops(fit_anew)
    return {
        "stored_parameters": sum(tensor.numel() for tensor in model.method.state_dict().values()),
        "training_steps": cost.steps,
        "training_flops": flops,
    }


def load_model(context: Context, method: str, data: bytes) -> FittedMethod:
    state = from_bytes(data, context.classes[method], context.device, context.network.factory)
    return FittedMethod._of(state)


def predict(
    context: Context,
    method: str,
    task: Task,
    draws: int,
    model: bytes,
    features: Mapping[str, bytes] = NOTHING,
) -> Output:
    """The mixture of a model's draws on the task's test inputs, for `load_prediction`."""
    x, device = with_features(task, features).test.x, context.device
    with isolated(context.seed, device):
        fitted = load_model(context, method, model)
        mix = classify if fitted.method.problem.kind == "classification" else regress
        predictor = fitted.sample(draws)
        fields = vars(mix(predictor, x.to(device, copy=True))).copy()
        few = x[:_COUNTED_ROWS].to(device, copy=True)
        with torch.no_grad():
            flops = count_flops(lambda: predictor(few))
    costs = {"prediction_flops": round(flops / len(few) * len(x), 0)}
    if fields.pop(
        "distribution", None
    ):  # a distribution cannot be stored, so benchmarks predict again
        return b"", costs
    fields |= {_SCORE + name: values for name, values in fields.pop("scores").items()}
    tensors = {name: torch.as_tensor(v) for name, v in fields.items() if v is not None}
    return safetensors.torch.save(tensors), costs


def load_prediction(data: bytes) -> Probabilities | Regression:
    tensors = safetensors.torch.load(data)
    own = sorted(name for name in tensors if name.startswith(_SCORE))
    scores = {name.removeprefix(_SCORE): tensors.pop(name) for name in own}
    if "means" in tensors:
        return Regression(tensors["means"], tensors.get("noise_std"), scores)
    draws = int(tensors.pop("draws"))
    return Probabilities(**tensors, draws=draws, scores=scores, classes=None)


def run_round(
    context: Context,
    benchmark: str,
    settings: Changes,
    asked: FitSpec,
    teachers: Mapping[str, FitSpec],
    task: Task,
    shared_seed: int,
    previous: bytes | None = None,
) -> Output:
    """Run one round, and return the results of its chain so far, for `load_rounds`.

    Args:
        asked: The method's spec. It is unresolved, since defaults depend on the round's rows.
        teachers: The teachers' specs, also unresolved, by the name under which each is required.
    """
    classes, start = context.classes, time.monotonic()
    fits: list[tuple[FittedMethod, TrainingCost, Callable[[], FittedMethod]]] = []

    def fit_on(rows: Rows) -> FittedMethod:
        chosen = replace(task, train=rows, test=Rows())

        def fit_anew() -> FittedMethod:
            problem = make_problem(chosen, context.network, "quick")
            spec = resolve(asked, classes, chosen, problem, teachers.__getitem__)
            return fit(spec, classes, _own_copy(chosen), problem, seed_of, context.device)

        with counting_steps() as cost:
            model = fit_anew()
        fits.append((model, cost, fit_anew))
        return model

    def seed_of(method: str) -> int:
        return derive_seed(context.seed, method)

    results, sequential = (
        load_rounds(previous) if previous else [],
        context.benchmark(benchmark, settings),
    )
    given = Round(task, results[-1] if results else {}, shared_seed, fit_on)
    with isolated(context.seed, context.device):
        results.append(sequential.run_round(given))
    costs = {"seconds": time.monotonic() - start, "stored_parameters": 0}
    for spent in starmap(_costs, fits):
        costs["stored_parameters"] = spent.pop("stored_parameters")
        costs |= {name: costs.get(name, 0) + value for name, value in spent.items()}
    tensors = {f"{n}/{key}": v for n, result in enumerate(results) for key, v in result.items()}
    return safetensors.torch.save(snapshot(tensors)), costs


def load_rounds(data: bytes) -> list[RoundResult]:
    tensors = safetensors.torch.load(data)
    count = max((int(key.partition("/")[0]) + 1 for key in tensors), default=0)
    return [under(f"{number}/", tensors) for number in range(count)]
