"""The job that runs one round of a `SequentialBenchmark`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import safetensors.torch

from uqbench.backends.choice import NetworkChoice
from uqbench.base.profile import Profile
from uqbench.base.sequential import Round, RoundResult
from uqbench.base.settings import override
from uqbench.base.task import Rows, Task
from uqbench.model.checkpoints import snapshot, under
from uqbench.model.cost import counting_steps
from uqbench.model.fit import fit
from uqbench.model.fitted import FittedMethod
from uqbench.model.recipe import Settings, make_problem, resolve
from uqbench.model.seeding import derive_seed, isolated
from uqbench.runner.jobs import Output


@dataclass(frozen=True)
class Learner:
    """A method as the user set it, whose other settings follow the rows that it is given."""

    method: str
    """`module:Class`"""
    settings: Settings
    teachers: Mapping[str, tuple[str, Settings]]
    """The same two, by the name under which each is required."""

    def lookup(self, name: str) -> tuple[Any, Settings]:
        reference, settings = self.teachers[name]
        return resolve_name(reference), settings


@dataclass(frozen=True)
class RoundJob:
    benchmark: str
    profile: Profile
    settings: Settings
    learner: Learner
    task: Task
    network: NetworkChoice
    shared_seed: int
    seed: int
    device: str

    @property
    def method(self) -> str:
        return self.learner.method

    def run(self, inputs: Mapping[str, bytes]) -> Output:
        """The results of the chain so far, with this round's last."""
        cls, costs = resolve_name(self.benchmark), dict[str, float]()
        benchmark = cls(override(cls.defaults(self.profile), self.settings, cls.name))
        results = load_rounds(inputs["previous"]) if "previous" in inputs else []
        given = Round(
            self.task,
            results[-1] if results else {},
            self.shared_seed,
            lambda rows: self._fit(rows, costs),
        )
        with isolated(self.seed, self.device):
            results.append(benchmark.run_round(given))
        tensors = {f"{n}/{key}": v for n, result in enumerate(results) for key, v in result.items()}
        return safetensors.torch.save(snapshot(tensors)), {"stored_parameters": 0} | costs

    def _fit(self, rows: Rows, costs: dict[str, float]) -> FittedMethod:
        task, learner = replace(self.task, train=rows, test=Rows()), self.learner

        def fit_anew() -> FittedMethod:
            problem = make_problem(task, self.network, "quick")
            recipe = resolve(resolve_name(self.method), learner.settings, problem, learner.lookup)
            return fit(
                recipe, task, problem, lambda name: derive_seed(self.seed, name), self.device
            )

        with counting_steps() as cost:
            model = fit_anew()
        spent = {"training_steps": cost.steps, "training_flops": cost.flops(fit_anew)}
        costs |= {name: costs.get(name, 0) + value for name, value in spent.items()}
        costs["stored_parameters"] = sum(t.numel() for t in model.method.state_dict().values())
        return model


def load_rounds(data: bytes) -> list[RoundResult]:
    tensors = safetensors.torch.load(data)
    count = max((int(key.partition("/")[0]) + 1 for key in tensors), default=0)
    return [under(f"{number}/", tensors) for number in range(count)]
