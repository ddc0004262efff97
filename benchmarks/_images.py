"""What the image benchmarks share."""

import numpy as np
import scipy
import torch
from matplotlib.figure import Figure
from torch import Tensor

from uqbench import (
    FittedMethod,
    InputError,
    Probabilities,
    Resampling,
    Task,
    Unsupported,
    metrics,
    plotting,
)

SHIFT_AXES = {
    "accuracy": "accuracy",
    "nll": "NLL (nats)",
    "ece": "ECE",
    "mean_entropy": "entropy (nats)",
}


def rotate(images: Tensor, angle: float) -> Tensor:
    """Rotate counter-clockwise like the reference code: cubic splines, zero fill, no clipping."""
    rotated = scipy.ndimage.rotate(images.cpu().numpy(), angle, axes=(-1, -2), reshape=False)
    return torch.tensor(rotated, device=images.device)


def shift_scores(result: Probabilities, labels: Tensor) -> dict[str, float]:
    return {
        "accuracy": metrics.accuracy(result.mean, labels),
        "nll": metrics.nll(result.mean, labels),
        "ece": metrics.ece(result.mean, labels),
        "mean_entropy": float(result.entropy.mean()),
    }


def require_images(task: Task, benchmark: str) -> None:
    if not task.images:
        raise InputError(f"{benchmark} needs images")


def require_unit_range(task: Task, benchmark: str) -> None:
    if task.has_tokens:
        raise Unsupported("tokens are discrete, so a text has no small step to attack it by")
    x = task.test.to("cpu").x
    if x.min() < 0 or x.max() > 1:
        raise InputError(f"{benchmark} needs inputs between 0 and 1")


def accuracy_resampling(result: Probabilities, labels: Tensor) -> Resampling:
    return Resampling(np.mean, [result.mean.argmax(1) == labels])


def attack_draws(model: FittedMethod, draws: int) -> int:
    """The number of draws to attack: `draws`, or 1 if the method is deterministic."""
    return draws if model.method.stochastic else 1


def plot_shift(data: plotting.PlotData, x: str, label: str) -> Figure:
    """Plot each metric of `SHIFT_AXES` against the column `x` of `data.rows`."""
    figure, groups = plotting.grid(data := data.distinct(), 2, 2)
    for group, panels in groups:
        for panel, (metric, name) in zip(panels, SHIFT_AXES.items(), strict=True):
            plotting.lines(panel, group, group.rows, x, metric)
            panel.set(xlabel=label, ylabel=name, xmargin=0)
    plotting.legend(figure, data)
    return figure
