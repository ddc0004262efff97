"""The actual perturbation size of the two FGSM attacks, and accuracy at equal size.

Neither attack moves a pixel by ε on average. `mixture` is clipped, and `mean-sign` shrinks wherever
the draws disagree. At equal ε, `mean-sign` is therefore a weaker attack on a method whose draws
differ more.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Annotated

import pandas as pd
import scipy
from matplotlib.figure import Figure
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Headline,
    Metric,
    Profile,
    Score,
    Task,
    attacks,
    classify,
    metrics,
    plotting,
)

from ._images import accuracy_resampling, require_unit_range
from .fgsm import ATTACKS, attack_title, prepare_attack

_LARGEST_EPSILON = 1000


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 1000
    sizes: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.025, 0.05, 0.1, 0.15)
    """The perturbation sizes to test, as the mean absolute change of a pixel."""
    epsilon: PositiveFloat = 0.2
    """The ε at which `step_share`, the perturbation size divided by ε, is measured."""


class AttackSize(Benchmark):
    """The true size of each FGSM step, and accuracy at equal true size."""

    name = "attack-size"
    revision = 1
    display_order = 5.5
    metric_records = MappingProxyType({"step_share": Metric("neither", (0, 1), format=".2f")})
    headlines = (Headline("mean-sign at size 0.1", "accuracy", "attack=mean-sign;size=0.1"),)
    profiles = ()
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=(profile.dataset,), draws=20 if profile.budget == "quick" else 100)

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_unit_range(task, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        config, test = self.config, task.test[: self.config.images]
        towards, predictor = prepare_attack(model, test, config.draws)
        clean, labels, rows, scores = classify(predictor, test.x), test.y.cpu(), [], []
        for attack in ATTACKS:
            share = true_size(test.x, towards, config.epsilon, attack) / config.epsilon
            scores.append(Score("step_share", min(share, 1), {"attack": attack}))
            for size in (0, *sorted(set(config.sizes))):
                if (epsilon := epsilon_for(size, test.x, towards, attack)) is None:
                    continue
                attacked = attacks.fgsm(test.x, towards, epsilon, attack)
                result = classify(predictor, attacked) if size else clean
                accuracy = metrics.accuracy(result.mean, labels)
                condition: dict[str, str | float] = {"attack": attack, "size": size}
                rows.append({**condition, "epsilon": epsilon, "accuracy": accuracy})
                resampling = accuracy_resampling(result, labels) if size else None
                scores.append(Score("accuracy", accuracy, condition, resampling=resampling))
        return Evaluation(pd.DataFrame(rows), scores, clean.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Each method is attacked with whichever ε changes a pixel by the same mean amount, so
        none gains from an attack that shrinks where its draws disagree."""
        figure = Figure(figsize=(11, 4.2))
        for panel, attack in zip(figure.subplots(1, 2), ATTACKS, strict=True):
            rows = data.rows[data.rows["attack"] == attack]
            plotting.lines(panel, data, rows, "size", "accuracy")
            panel.set(title=attack_title(attack, data), xlabel="mean absolute change of a pixel")
            panel.set(ylabel="accuracy", ylim=(0, 1.02))
        plotting.legend(figure, data)
        figure.suptitle(f"FGSM at equal true size on {data.dataset_name} ({data.caption})")
        return figure


def true_size(x: Tensor, towards: attacks.Directions, epsilon: float, attack: str) -> float:
    return float((attacks.fgsm(x, towards, epsilon, attack) - x).abs().mean())


def epsilon_for(size: float, x: Tensor, towards: attacks.Directions, attack: str) -> float | None:
    """The ε at which the attack's perturbation has the given size, or None if no ε does."""
    if size == 0:
        return 0.0
    if true_size(x, towards, _LARGEST_EPSILON, attack) < size:
        return None

    def excess(epsilon: float) -> float:
        return true_size(x, towards, epsilon, attack) - size

    return float(scipy.optimize.brentq(excess, 0, _LARGEST_EPSILON, xtol=1e-6))
