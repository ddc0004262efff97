"""The distance of each method's predictive distribution from the true posterior predictive.

The Bayesian model has a standard normal prior on the weights in standardised units, and Gaussian
noise of the known level. The reference is a separate run of `hmc`, which is not shared with any
method or teacher.
"""

import sys
from collections.abc import Mapping
from itertools import product
from types import MappingProxyType

import numpy as np
import pandas as pd
import scipy
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from uqbench import (
    Benchmark,
    Evaluation,
    FittedMethod,
    Headline,
    Metric,
    Profile,
    Regression,
    Score,
    Task,
    plotting,
    regress,
)

from ._chains import effective_sample_size, rhat
from ._toy import ToyConfig, require_toy

POINTS = 50
_AXES = {"wasserstein": "Wasserstein distance", "spread_ratio": "spread / the true one"}
# The noise as equally likely values, each the mean of its slice of a standard normal.
_EDGES = torch.special.ndtri(torch.linspace(0, 1, 33, dtype=torch.float64, device="cpu")).numpy()
NOISE = -32 * np.diff(np.exp(-(_EDGES**2) / 2) / np.sqrt(2 * np.pi))


class PosteriorFidelity(Benchmark):
    """The Wasserstein distance and ratio of spreads to the predictions of HMC, on the toy."""

    name = "posterior-fidelity"
    revision = 1
    display_order = 8
    headlines = (
        Headline("to HMC, inside", "wasserstein", "region=inside"),
        Headline("to HMC, outside", "wasserstein", "region=outside", against_cost=True),
    )
    kind = "regression"
    profiles = ("extended",)
    metric_records = MappingProxyType(
        {
            "wasserstein": Metric("lower", (0, None), "log"),
            "spread_ratio": Metric("neither", (0, None), "log"),
            "reference_floor": Metric("neither", (0, None)),
            "reference_rhat": Metric("lower", (0, None)),
            "reference_ess": Metric("higher", (0, None)),
        }
    )
    config: ToyConfig

    @classmethod
    def defaults(cls, profile: Profile) -> ToyConfig:
        return ToyConfig(datasets=("cubic",), draws=2000)

    def requires(self) -> tuple[str, Mapping[str, object]]:
        return "hmc", {}

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_toy(task, self.config, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        x = task.test.x[np.unique(np.linspace(0, len(task.test) - 1, POINTS).round().astype(int))]
        fitted = regress(model.sample(self.config.draws), x)
        truth = regress(self.reference.sample(sys.maxsize), x)  # every sample, chain by chain
        chains = truth.means[..., 0].T.unflatten(1, (self.reference.method.config.chains, -1))
        theirs = outcomes(truth)
        rows = pd.DataFrame(
            {
                "x": x.cpu()[:, 0],
                "wasserstein": distances(outcomes(fitted), theirs),
                "spread_ratio": (fitted.total_std / truth.total_std)[:, 0],
                "reference_floor": distances(*np.array_split(theirs, 2, axis=1)),
                "reference_rhat": [rhat(values) for values in chains.numpy()],
                "reference_ess": [effective_sample_size(values) for values in chains.numpy()],
            }
        )
        worst = {"reference_rhat": "max", "reference_ess": "min"}
        scores = [
            Score(metric, rows[metric][at.numpy()].agg(worst.get(metric, "mean")), {"region": name})
            for name, at in self.config.regions(x).items()
            for metric in self.metric_records
        ]
        return Evaluation(rows, scores, fitted.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Left: the Wasserstein distance from the true posterior predictive. The dotted line is the
        distance between the reference's own chains, which is a floor. Right: the ratio of the
        method's spread to the true spread. Below 1, a method is overconfident.
        """
        figure = Figure(figsize=(12, max(3.6, 1.6 + 0.24 * len(data.colors))))
        panels = iter(figure.subplots(1, 4, sharey=True))
        for metric, region in product(_AXES, ("inside", "outside")):
            panel, own = next(panels), data.metrics.query(f"condition == 'region={region}'")
            plotting.dots(panel, data, own[own["metric"] == metric], "value")
            floor = own.loc[own["metric"] == "reference_floor", "value"].mean()
            panel.axvline(floor if metric == "wasserstein" else 1, color="k", ls=":")
            panel.set(title=f"{region} the data", xlabel=_AXES[metric])
            if metric == "wasserstein":
                panel.set_xscale("log")
                panel.xaxis.set_major_locator(
                    LogLocator(subs=(1, 3))
                )  # it may span just one decade
                panel.xaxis.set_major_formatter("{x:g}")
                panel.tick_params(axis="x", which="minor", labelbottom=False)
        worst, fewest = data.rows["reference_rhat"].max(), data.rows["reference_ess"].min()
        figure.suptitle(
            f"Distance from the true posterior on {data.dataset_name} ({data.caption})\n"
            f"The reference has R-hat ≤ {worst:.3f} and an effective sample size ≥ {fewest:,.0f}"
        )
        return figure


def outcomes(prediction: Regression) -> np.ndarray:
    """Equally likely values of y for each input, [n, values], in the order of the draws."""
    if prediction.distribution:
        return prediction.quantiles(((np.arange(1000) + 0.5) / 1000).tolist())[..., 0].T.numpy()
    means = prediction.means.numpy()
    if prediction.noise_std is not None:
        means = means + prediction.noise_std.numpy() * NOISE
    return np.asarray(means.swapaxes(0, 1).reshape(means.shape[1], -1))


def distances(first: np.ndarray, second: np.ndarray) -> list[float]:
    return [scipy.stats.wasserstein_distance(*pair) for pair in zip(first, second, strict=True)]
