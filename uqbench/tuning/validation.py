"""The benchmark that judges a trial. The validation rows are its test rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqbench.base.benchmark import Benchmark, BenchmarkConfig, Evaluation, Score
from uqbench.base.prediction import classify, regress
from uqbench.base.reporting import Metric
from uqbench.base.task import Task
from uqbench.model.calibration import fit_noise
from uqbench.model.fitted import FittedMethod


@dataclass(frozen=True, kw_only=True)
class ValidationConfig(BenchmarkConfig):
    fits_noise: bool = False
    """Whether the run will choose a factor on the noise, so that the trial may too."""


class ValidationLoss(Benchmark):
    """The NLL, and the selective risk that breaks its ties."""

    name = "validation loss"  # with its space, no plug-in can have it
    profiles = ()
    metric_records = {"selective_risk": Metric("lower")}  # noqa: RUF012
    config: ValidationConfig

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        x, y = task.test.x, task.test.y.cpu()
        model.noise_factor = 1.0 if self.config.fits_noise else None
        predictor = model.sample(self.config.draws)
        if task.kind == "regression":
            result = regress(predictor, x)
            if self.config.fits_noise:
                result = result._with_noise_factor(fit_noise(result, y)[1])
            losses, scores = -result.log_density(y).mean(1), result.scores
        else:
            mixture = classify(predictor, x)
            right = mixture.mean[torch.arange(len(y), device="cpu"), y]
            losses, scores = -right.clamp(min=1e-300).log(), mixture.scores
        if not math.isfinite(nll := float(losses.mean())):
            raise FloatingPointError(f"the validation NLL is {nll}")
        risk = np.mean([selective_risk(losses, values) for values in scores.values()] or [nll])
        # Rounded, so that trials which differ only in a detector's score tie.
        measured = [Score("nll", float(f"{nll:.6g}")), Score("selective_risk", float(risk))]
        return Evaluation(pd.DataFrame(), measured, self.config.draws)


def selective_risk(losses: Tensor, scores: Tensor) -> float:
    """The mean loss of the 1, 2, ... n rows with the lowest scores, averaged. Ties share theirs."""
    rows = pd.DataFrame({"loss": losses.numpy(), "score": scores.numpy()}).sort_values("score")
    return float(rows.groupby("score")["loss"].transform("mean").expanding().mean().mean())
