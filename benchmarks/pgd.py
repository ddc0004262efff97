"""A multi-step attack, with two weaker attacks as a check for gradient masking.

Random noise or a single step should never be a stronger attack than many steps. If it is, the
gradients mislead the attacker, and the method is less robust than it appears.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import pandas as pd
import scipy
import torch
from matplotlib.figure import Figure
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Evaluation,
    FittedMethod,
    Headline,
    Score,
    Task,
    attacks,
    classify,
    metrics,
    plotting,
)

from ._images import accuracy_resampling, attack_draws, require_unit_range

STYLES = {"noise": ":", "one-step": "--", "pgd": "-"}
_NOTE = (
    "Accuracy under PGD depends strongly on the optimiser's learning rate, so a difference "
    "between methods need not come from their uncertainty."
)


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 500
    epsilons: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (0.05, 0.1, 0.2, 0.3)
    steps: PositiveInt = 20
    gradient_draws: Annotated[int, Field(gt=0, le=10_000)] = 12
    """The number of new draws over which each step's gradient is computed."""


class PGD(Benchmark):
    """Accuracy under projected gradient descent, with a flag for gradient masking."""

    name = "pgd"
    revision = 1
    display_order = 6
    headlines = (Headline("PGD 0.1", "accuracy", "attack=pgd;epsilon=0.1", note=_NOTE),)
    profiles = ("extended",)
    config: Config

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_unit_range(task, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        config, test = self.config, task.test[: self.config.images]
        x, y, labels = test.x, test.y, test.y.cpu()
        predictor = model.sample(config.draws)  # no attack sees these draws
        towards = attacks.directions(model.sample, attack_draws(model, config.draws), x, y)
        rows, scores = [], []
        for epsilon in sorted(set(config.epsilons)):
            inputs = {
                "noise": (x + epsilon * torch.randn_like(x).sign()).clamp(0, 1),
                "one-step": attacks.fgsm(x, towards, epsilon, "mixture"),
                "pgd": attacks.pgd(
                    model.sample,
                    attack_draws(model, config.gradient_draws),
                    x,
                    y,
                    epsilon,
                    steps=config.steps,
                ),
            }
            results = {attack: classify(predictor, own) for attack, own in inputs.items()}
            correct = {attack: own.mean.argmax(1) == labels for attack, own in results.items()}
            for attack, result in results.items():
                accuracy = metrics.accuracy(result.mean, labels)
                flag = int(beats(correct[attack], correct["pgd"]))
                rows.append(
                    {"attack": attack, "epsilon": epsilon, "accuracy": accuracy, "beats_pgd": flag}
                )
                condition: dict[str, str | float] = {"attack": attack, "epsilon": epsilon}
                resampling = accuracy_resampling(result, labels) if attack == "pgd" else None
                scores.append(Score("accuracy", accuracy, condition, resampling=resampling))
        table = pd.DataFrame(rows)
        scores.append(Score("gradient_masking", float(table["beats_pgd"].max())))
        return Evaluation(table, scores, result.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The solid line, the many-step attack, is the best guide to robustness. It should lie
        lowest; where a weaker attack goes below it, the gradients mislead the attacker."""
        figure, axes = plotting.panels(data, sharex=True, sharey=True)
        for method, panel in axes.items():
            rows = data.rows[data.rows["method"] == method]
            for attack, style in STYLES.items():
                own = rows[rows["attack"] == attack]
                plotting.lines(panel, data, own, "epsilon", "accuracy", linestyle=style)
            panel.set(xlabel="attack size ε", ylim=(-0.02, 1.02))
            if rows["beats_pgd"].any():
                panel.title.set_text(f"{data.title(method)}\n(signs of gradient masking)")
        plotting.legend(figure, replace(data, colors={}), STYLES)
        figure.suptitle(f"Accuracy under attack on {data.dataset_name} ({data.caption})")
        return figure


def beats(correct_under_weak: Tensor, correct_under_strong: Tensor) -> bool:
    """Whether the weak attack fools more images than chance explains (McNemar's test, at 1%)."""
    wins = int((correct_under_strong & ~correct_under_weak).sum())
    disagreements = int((correct_under_strong != correct_under_weak).sum())
    return bool(scipy.stats.binom.sf(wins - 1, disagreements, 0.5) < 0.01)
