"""FGSM under each reading of what the paper leaves open, to compare with its Figure 4b."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import pandas as pd
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

import uqbench


def cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    """In float32, so the label's part of the gradient is lost once its probability rounds to 1."""
    return functional.cross_entropy(logits, y, reduction="sum")


def margin(logits: Tensor, y: Tensor) -> Tensor:
    """The loss of `uqbench.attacks`: the cross-entropy's direction, without its saturation."""
    label = functional.one_hot(y, logits.shape[1]).bool()
    return (logits.masked_fill(label, -math.inf).logsumexp(1) - logits[label]).sum()


LOSSES = {"cross-entropy": cross_entropy, "margin": margin}


def gradient_signs(
    model: uqbench.FittedMethod, rows: uqbench.Rows, draws: int
) -> dict[str, Tensor]:
    """For each loss, the sign of each draw's input gradient, [draws, n, ...]."""
    signs: dict[str, list[Tensor]] = {name: [] for name in LOSSES}
    x = rows.x.detach().requires_grad_()
    for _ in range(draws if model.method.stochastic else 1):
        with torch.enable_grad():
            prediction = model.sample(1)(x)
            assert isinstance(prediction, uqbench.Classification)
            for logits, (name, loss) in product(prediction.logits, LOSSES.items()):
                (gradient,) = torch.autograd.grad(loss(logits, rows.y), x, retain_graph=True)
                signs[name].append(gradient.sign())
        if prediction.draws > 1:  # a finite ensemble has returned all its members
            break
    return {name: torch.stack(each) for name, each in signs.items()}


@dataclass(frozen=True, kw_only=True)
class Config(uqbench.BenchmarkConfig):
    images: PositiveInt = 500
    epsilons: tuple[PositiveFloat, ...] = (0.05, 0.1, 0.2, 0.3, 0.4)


class AttackReadings(uqbench.Benchmark):
    """Accuracy under FGSM: clipped or not, from one draw or many, and with either loss."""

    name = "attack-readings"
    revision = 1
    headlines = ()
    config: Config

    def evaluate(
        self, model: uqbench.FittedMethod, task: uqbench.Task, others: Mapping[str, uqbench.Task]
    ) -> uqbench.Evaluation:
        config, test = self.config, task.test[: self.config.images]
        predictor, rows, scores = model.sample(config.draws), [], []
        for loss, signs in gradient_signs(model, test, config.draws).items():
            one_each = signs[torch.randint(len(signs), [len(test)]), torch.arange(len(test))]
            steps = {"one": one_each, "many": signs.mean(0)}
            for draws, pixels, epsilon in product(steps, ("unclipped", "clipped"), config.epsilons):
                x = test.x + epsilon * steps[draws]
                result = uqbench.classify(predictor, x.clamp(0, 1) if pixels == "clipped" else x)
                accuracy = uqbench.metrics.accuracy(result.mean, test.y.cpu())
                reading: dict[str, str | float] = {"loss": loss, "signs": draws, "pixels": pixels}
                rows.append({**reading, "epsilon": epsilon, "accuracy": accuracy})
                scores.append(uqbench.Score("accuracy", accuracy, reading | {"epsilon": epsilon}))
        return uqbench.Evaluation(pd.DataFrame(rows), scores, result.draws)
