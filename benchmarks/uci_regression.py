"""The standard UCI regression benchmark, beside the published figures."""

import math
from collections.abc import Mapping

import pandas as pd

from uqbench import BenchmarkConfig, Profile, Task

from .regression import RegressionScores

SMALL_SETS = ("uci-boston", "uci-concrete", "uci-energy", "uci-wine", "uci-yacht")
# RMSE and NLL. Ensembles: Lakshminarayanan et al. (2017), as quoted by Matsubara (arXiv
# 2405.09536). Dropout: the 2016 README of Yarin Gal's DropoutUncertaintyExps.
PUBLISHED = {
    "uci-boston": {"deep-ensemble": (3.28, 2.41), "mc-dropout": (2.97, 2.46)},
    "uci-concrete": {"deep-ensemble": (6.03, 3.06), "mc-dropout": (5.23, 3.04)},
    "uci-energy": {"deep-ensemble": (2.09, 1.38), "mc-dropout": (1.66, 1.99)},
    "uci-kin8nm": {"deep-ensemble": (0.09, -1.20), "mc-dropout": (0.10, -0.95)},
    "uci-naval": {"deep-ensemble": (0.00, -5.63), "mc-dropout": (0.01, -3.80)},
    "uci-power": {"deep-ensemble": (4.11, 2.79), "mc-dropout": (4.02, 2.80)},
    "uci-protein": {"deep-ensemble": (4.71, 2.83), "mc-dropout": (4.36, 2.89)},
    "uci-wine": {"deep-ensemble": (0.64, 0.94), "mc-dropout": (0.62, 0.93)},
    "uci-yacht": {"deep-ensemble": (1.58, 1.18), "mc-dropout": (1.11, 1.55)},
}
# NLL alone, of mean-field variational inference in Google's Uncertainty Baselines (baselines/uci).
VARIATIONAL = {
    "uci-boston": 3.12,
    "uci-concrete": 3.22,
    "uci-energy": 0.93,
    "uci-kin8nm": -1.03,
    "uci-naval": -6.12,
    "uci-power": 2.85,
    "uci-protein": 2.93,
    "uci-wine": 1.00,
    "uci-yacht": 2.01,
}


class UCIRegression(RegressionScores):
    """RMSE, NLL, CRPS and coverage on the UCI sets' standard splits."""

    name = "uci-regression"
    revision = 1
    draws_seed = name
    profiles = ("extended",)

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        return BenchmarkConfig(datasets=SMALL_SETS)

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        rows = [(method, *values) for method, values in PUBLISHED.get(task.name, {}).items()]
        if task.name in VARIATIONAL:
            rows.append(("bbb", math.nan, VARIATIONAL[task.name]))
        return {"published": pd.DataFrame(rows, columns=["method", "rmse", "nll"])}
