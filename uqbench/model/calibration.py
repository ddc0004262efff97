"""Calibration on held-out rows: a method's temperature, its noise and its conformal scores."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqbench.base import temperature
from uqbench.base.prediction import Probabilities, Regression, classify, regress
from uqbench.base.task import Rows
from uqbench.model.fitted import FittedMethod


def calibrate(model: FittedMethod, validation: Rows, prior_std: float = math.inf) -> float:
    """Fit the model's temperature or noise factor, and return the NLL that ranks candidates.

    `prior_std` is the standard deviation of a Gaussian prior on the temperature's logarithm.
    """
    x, y = validation.to(model.device).x, validation.to("cpu").y
    draws = model.method.problem.network.default_draws
    if model.method.problem.kind == "classification":
        scored = classify(model.sample(draws), x).mean.numpy(), y.numpy()
        model.temperature = temperature.fit_temperature(*scored, model.journal.warn, prior_std)
        return temperature.nll(*scored)
    model.noise_factor = 1.0
    nll, model.noise_factor = fit_noise(regress(model.sample(draws), x), y)
    return nll


def fit_noise(prediction: Regression, y: Tensor) -> tuple[float, float]:
    """Return the smallest NLL (minus ln(2π) / 2) over factors on the noise, and the best factor.

    The search uses a grid, because the NLL can have several minima if the draws disagree.
    """
    noise = prediction.mean_noise_std
    assert noise is not None
    factors = torch.logspace(-3, 2, 501, dtype=noise.dtype, device="cpu")
    if prediction.distribution:
        wider = (prediction._with_noise_factor(factor) for factor in factors.tolist())
        nll = torch.stack([-one.log_density(y).mean() for one in wider]).nan_to_num(math.inf)
        return float(nll.min()) - 0.5 * math.log(2 * math.pi), float(factors[nll.argmin()])
    variance = prediction.spread_std.square() + (factors[:, None, None] * noise).square()
    nll = 0.5 * ((y - prediction.mean).square() / variance + variance.log()).mean((1, 2))
    return float(nll.min()), float(factors[nll.argmin()])


def nonconformity(result: Probabilities | Regression, y: Tensor) -> NDArray[np.float64]:
    """Nonconformity of the true targets: 1 - probability, or the error in standard deviations."""
    if isinstance(result, Regression):
        errors = (y.cpu() - result.mean).abs() / result.total_std.clamp(min=1e-12)
        return np.asarray(errors.amax(1))
    return np.asarray(1 - result.mean.gather(1, y.cpu()[:, None])[:, 0])
