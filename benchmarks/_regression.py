"""Scores a regression by its own distribution if it has one, and otherwise as a Gaussian."""

import numpy as np
import torch
from torch import Tensor

from uqbench import Profile, Regression, Resampling, metrics

_LEVELS = (torch.arange(1000, dtype=torch.float64) + 0.5) / 1000


def default_dataset(profile: Profile) -> str:
    """The user's data, or else a UCI set, since the profiles' own sets are all classification."""
    return profile.dataset if profile.dataset == "own-data" else "uci-concrete"


def by_own_distribution(prediction: Regression, y: Tensor) -> dict[str, Tensor]:
    """Each target's NLL, CRPS and 95% coverage, [n, outputs]."""
    levels = torch.cat([_LEVELS, _LEVELS.new_tensor([0.025, 0.975])])
    quantiles, (low, high) = prediction.quantiles(levels).split([len(_LEVELS), 2])
    pinball = (y - quantiles) * (_LEVELS[:, None, None] - (y < quantiles).double())
    return {
        "nll": -prediction.log_density(y),
        "crps": 2 * pinball.mean(0),
        "coverage95": ((low <= y) & (y <= high)).double(),
    }


def measures(prediction: Regression, y: Tensor) -> dict[str, Resampling]:
    """NLL, CRPS and coverage, each as a function with its per-row arguments."""
    if prediction.distribution:
        each = by_own_distribution(prediction, y)
        return {name: Resampling(np.mean, (values.numpy(),)) for name, values in each.items()}
    mean, std = prediction.mean, prediction.total_std
    return {
        "nll": Resampling(metrics.gaussian_nll, (mean, std, y)),
        "crps": Resampling(
            np.mean, (metrics.crps_by_row(prediction.means, prediction.noise_std, y),)
        ),
        "coverage95": Resampling(metrics.coverage95, (mean, std, y)),
    }
