"""Pins a few steps of every built-in plug-in to stored numbers; `make pins` runs this.

It records only plug-ins that are new or have a new `revision`, so numbers cannot move unnoticed.
"""

import json
import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from uqbench import (
    Benchmark,
    Evaluation,
    FittedMethod,
    Round,
    Rows,
    SequentialBenchmark,
    Task,
    UncertaintyMethod,
    Unsupported,
)
from uqbench.backends.choice import NetworkChoice
from uqbench.base.fit_spec import FitSpec
from uqbench.base.settings import NoConfig, config_class
from uqbench.model.fit import fit as fit_spec
from uqbench.model.resolve import for_checkpoint, make_problem, resolve
from uqbench.model.seeding import isolated
from uqbench.plugins.registry import Registry

PINS = Path(__file__).resolve().parent.parent / "tests" / "pins.json"
REGISTRY = Registry()
SHORT: dict[str, Any] = {
    **{"steps": 4, "batch_size": 8, "members": 2, "chains": 2, "leapfrogs": 2},
    **{"sgd_steps": 8, "samples": 2, "rank": 2},
    **{"draws": 4, "teacher_draws": 4, "gradient_draws": 2, "angles": (0, 30), "epsilons": (0.1,)},
}
EXCEPTIONS: dict[str, dict[str, Any]] = {
    "fidelity-ensemble": {"fidelity": -100},  # which four steps can reach
    "active-learning": {"start": 6, "step": 6, "labels": 18},
    "bbh": {"kl_weight": 1.0},  # as on the many images of the published runs
    "sngp": {"random_features": 16},
    "hmc": {"steps": 16},  # enough draws to split each chain in two
}


def short(cls: type) -> dict[str, Any]:
    names = {field.name for field in fields(config_class(cls) or NoConfig)}
    settings = {name: value for name, value in SHORT.items() if name in names}
    return settings | EXCEPTIONS.get(getattr(cls, "name", ""), {})


def load(name: str) -> Task:
    cls = REGISTRY.datasets[name].cls
    return cls((config_class(cls) or NoConfig)()).load(Path(), 0)


def images(seed: int = 0) -> Task:
    x = torch.rand(48, 1, 16, 16, generator=torch.Generator().manual_seed(seed))
    rows = Rows(x, torch.arange(48) % 3)
    return Task(train=rows[:24], validation=rows[24:36], test=rows[36:], classes=3)


def toy() -> Task:
    task = load("cubic")
    return replace(task, test=task.test[::25], network="mlp-8")


def checkpoint(input_shape: tuple[int, ...], outputs: int) -> torch.nn.Module:
    layer = torch.nn.Linear(math.prod(input_shape), outputs)
    for weight in layer.parameters():
        weight.data = torch.arange(1.0, 1 + weight.numel()).sin().view_as(weight)
    return torch.nn.Sequential(torch.nn.Flatten(), layer)


def fit(
    name: str,
    task: Task,
    network: NetworkChoice | None = None,
    device: str = "cpu",
    **settings: Any,
) -> FittedMethod:
    def asked(method: str) -> FitSpec:
        return FitSpec(method, short(classes[method]))

    classes = REGISTRY.method_classes
    if classes[name].takes_checkpoint:
        network = network or NetworkChoice("checkpoint", checkpoint, trained=True)
        task = for_checkpoint(task)
    problem = make_problem(task, network, "quick")
    spec = resolve(asked(name).with_settings(settings), classes, task, problem, asked)
    return fit_spec(spec, classes, task, problem, lambda _: 0, device)


def of_method(name: str) -> list[float]:
    numbers = []
    for task in (load("testbed-problems"),) if name == "true-prior" else (images(), toy()):
        try:
            with mock.patch("torch.autograd.backward", wraps=torch.autograd.backward) as backward:
                model = fit(name, task)
        except Unsupported:
            continue
        # A few steps hardly move the predictions, but the last losses show a changed objective.
        numbers += [call.args[0].item() for call in backward.call_args_list[-2:]]
        with isolated(0):
            result = model.predict(task.test.x[:2], draws=4)
        numbers += [*result.mean.flatten().tolist(), *result.entropy.flatten().tolist()]
        # One row's score may be a small difference of large numbers, which rounding moves too far.
        numbers += [values.abs().sum().item() for values in result.scores.values()]
    return numbers


def task_for(benchmark: Benchmark) -> Task:
    if benchmark.config.datasets == ("testbed-problems",):
        return load("testbed-problems")
    return toy() if benchmark.kind == "regression" else images()


def in_rounds(
    benchmark: SequentialBenchmark,
    task: Task,
    fit: Callable[[Task], FittedMethod],
    device: str = "cpu",
) -> Evaluation:
    """What the runner does in separate jobs."""
    results: dict[str, list[Any]] = {}
    for chain, configs in benchmark.rounds(task, UncertaintyMethod).items():  # type: ignore[type-abstract]
        own = results[chain] = []
        for config in configs:
            given = Round(task, own[-1] if own else {}, 0, lambda r: fit(replace(task, train=r)))
            with isolated(0, device):
                own.append(type(benchmark)(config).run_round(given))
    return benchmark.summarize(results, task)


def of_benchmark(name: str) -> list[float]:
    cls = REGISTRY.benchmarks[name].cls
    benchmark = cls(replace(cls.defaults(REGISTRY.profile("quick")), **short(cls)))
    task = task_for(benchmark)
    if isinstance(benchmark, SequentialBenchmark):
        return [one.value for one in in_rounds(benchmark, task, partial(fit, "mc-dropout")).scores]
    others = dict.fromkeys(benchmark.config.eval_datasets, images(seed=1))
    if required := benchmark.requires():
        benchmark.reference = fit(required[0], task)
    model = fit("mc-dropout", task)
    model.journal.record(1, loss=0.5)
    with isolated(0):
        evaluation = benchmark.evaluate(model, task, others)
    # A short reference has too few draws for its diagnostics to be stable.
    scores = [one.value for one in evaluation.scores if not one.metric.startswith("reference_")]
    return scores or evaluation.rows["value"].tolist()


def of_letters() -> list[float]:
    """Other data sets are identified by the digest of their rows, and so need no pin."""
    test = load("font-letters").test.to("cpu")
    return [round(float(test.x.mean()), 2), *test.y[:5].tolist()]


def measures() -> dict[str, tuple[int | str, Callable[[], list[float]]]]:
    """For each plug-in, its revision and the function that gives its numbers."""
    methods = {n: (p.revision, partial(of_method, n)) for n, p in REGISTRY.methods.items()}
    scores = {n: (p.revision, partial(of_benchmark, n)) for n, p in REGISTRY.benchmarks.items()}
    letters = REGISTRY.datasets["font-letters"].revision, of_letters
    return {**methods, **scores, "font-letters": letters}


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    for name, (revision, measure) in measures().items():
        if pins.get(name, {}).get("revision") != revision:
            pins[name] = {"revision": revision, "numbers": [float(f"{v:.6g}") for v in measure()]}
            print(f"pinned {name} at revision {revision}")
    lines = (f" {json.dumps(name)}: {json.dumps(pin)}" for name, pin in sorted(pins.items()))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
