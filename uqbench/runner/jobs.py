"""The jobs that fit a method, and that store features and clean predictions. Each is plain data."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

import safetensors.torch
import torch
from torch import Tensor

from uqbench.backends.choice import NetworkChoice
from uqbench.backends.flops import count_flops
from uqbench.base.method import Budget
from uqbench.base.prediction import Probabilities, Regression, classify, regress
from uqbench.base.settings import override
from uqbench.base.task import Task
from uqbench.model.cost import counting_steps
from uqbench.model.fit import fit, with_inputs
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import SavedModel, from_bytes, to_bytes
from uqbench.model.recipe import Recipe, Settings, make_problem
from uqbench.model.seeding import isolated
from uqbench.model.sharing import require_same_when_loaded

FEATURES = "features of "
"""Starts the names of the inputs that hold a backbone's features."""
_SCORE = "score."
_COUNTED_ROWS = 4
Output = tuple[bytes, dict[str, float]]
"""What a job made, and any costs that only it can know."""


@dataclass(frozen=True)
class FeatureJob:
    network: NetworkChoice
    x: Tensor
    device: str
    seed: int = 0

    def run(self, inputs: Mapping[str, bytes]) -> Output:
        network = self.network.build(self.x.shape[1:], outputs=1, classifies=False)
        with isolated(self.seed, self.device):
            features = network.encode(self.x.to(self.device))
        return safetensors.torch.save({"x": features.cpu().contiguous()}), {}


def features_or(x: Tensor, inputs: Mapping[str, bytes], name: str) -> Tensor:
    """The stored features that stand for `x`, if a job has them among its inputs."""
    stored = inputs.get(FEATURES + name)
    return safetensors.torch.load(stored)["x"] if stored else x


@dataclass(frozen=True)
class FitJob:
    method: str
    """`module:Class`, as is `teacher`."""
    teacher: str | None
    settings: Settings
    candidates: Sequence[Settings]
    task: Task
    """Without its test rows."""
    network: NetworkChoice
    budget: Budget
    seed: int
    device: str

    def run(self, inputs: Mapping[str, bytes]) -> Output:
        start = time.monotonic()
        with counting_steps() as cost:
            fitted = self._fit(inputs)
        size = sum(tensor.numel() for tensor in fitted.method.state_dict().values())
        require_same_when_loaded(fitted, data := to_bytes(fitted))
        costs = {"seconds": time.monotonic() - start, "stored_parameters": size}
        # A reference works outside torch, so its replay would take as long and count nothing.
        flops = 0 if fitted.method.reference_kind else cost.flops(lambda: self._fit(inputs))
        return data, costs | {"training_steps": cost.steps, "training_flops": flops}

    def _fit(self, inputs: Mapping[str, bytes]) -> FittedMethod:
        cls, problem = resolve_name(self.method), make_problem(self.task, self.network, self.budget)
        config = override(cls.defaults(problem), self.settings, cls.name)
        teacher = None
        if self.teacher:
            teacher = SavedModel(
                resolve_name(self.teacher), inputs["teacher"], self.network.factory
            )
        task = with_inputs(self.task, lambda name, rows: features_or(rows.x, inputs, name))
        recipe = Recipe(cls, config, self.candidates)
        return fit(recipe, task, problem, lambda _: self.seed, self.device, teacher)


@dataclass(frozen=True)
class PredictJob:
    method: str
    network: NetworkChoice
    x: Tensor
    draws: int
    seed: int
    device: str

    def run(self, inputs: Mapping[str, bytes]) -> Output:
        cls, x = resolve_name(self.method), features_or(self.x, inputs, "x")
        with isolated(self.seed, self.device):
            model = from_bytes(inputs["model"], cls, self.device, self.network.factory)
            mix = classify if model.method.problem.kind == "classification" else regress
            predictor = model.sample(self.draws)
            fields = vars(mix(predictor, x.to(self.device, copy=True))).copy()
            few = x[:_COUNTED_ROWS].to(self.device, copy=True)
            with torch.no_grad():
                flops = count_flops(lambda: predictor(few))
        costs = {"prediction_flops": round(flops / len(few) * len(x), 0)}
        if fields.pop("distribution", None):  # it is code, so its benchmarks must predict anew
            return b"", costs
        fields |= {_SCORE + name: values for name, values in fields.pop("scores").items()}
        tensors = {name: torch.as_tensor(v) for name, v in fields.items() if v is not None}
        return safetensors.torch.save(tensors), costs


def load_prediction(data: bytes) -> Probabilities | Regression:
    """What a `PredictJob` stored."""
    tensors = safetensors.torch.load(data)
    own = sorted(name for name in tensors if name.startswith(_SCORE))
    scores = {name.removeprefix(_SCORE): tensors.pop(name) for name in own}
    if "means" in tensors:
        return Regression(tensors["means"], tensors.get("noise_std"), scores)
    draws = int(tensors.pop("draws"))
    return Probabilities(**tensors, draws=draws, scores=scores, classes=None)
