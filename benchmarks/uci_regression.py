"""The standard UCI regression benchmark, beside the published figures."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from uqbench import BenchmarkConfig, Profile, Task

from .regression import RegressionScores

SMALL_SETS = ("uci-boston", "uci-concrete", "uci-energy", "uci-wine", "uci-yacht")
# RMSE and NLL. Ensembles: Lakshminarayanan et al. (2017), as quoted by Matsubara (arXiv
# 2405.09536). Dropout: the 2016 README of Yarin Gal's DropoutUncertaintyExps.
# BbB: the variational inference of Google's Uncertainty Baselines (baselines/uci), without RMSE.
METHODS = ("deep-ensemble", "mc-dropout", "bbb")
PUBLISHED = {
    "uci-boston": ((3.28, 2.41), (2.97, 2.46), (nan, 3.12)),
    "uci-concrete": ((6.03, 3.06), (5.23, 3.04), (nan, 3.22)),
    "uci-energy": ((2.09, 1.38), (1.66, 1.99), (nan, 0.93)),
    "uci-kin8nm": ((0.09, -1.20), (0.10, -0.95), (nan, -1.03)),
    "uci-naval": ((0.00, -5.63), (0.01, -3.80), (nan, -6.12)),
    "uci-power": ((4.11, 2.79), (4.02, 2.80), (nan, 2.85)),
    "uci-protein": ((4.71, 2.83), (4.36, 2.89), (nan, 2.93)),
    "uci-wine": ((0.64, 0.94), (0.62, 0.93), (nan, 1.00)),
    "uci-yacht": ((1.58, 1.18), (1.11, 1.55), (nan, 2.01)),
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
        figures = zip(METHODS, PUBLISHED.get(task.name, ()), strict=False)
        rows = [(method, *values) for method, values in figures]
        return {"published": pd.DataFrame(rows, columns=["method", "rmse", "nll"])}
