"""Figure 2 of the paper: each method's fit to 20 noisy points of a cubic."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from uqbench import (
    Claim,
    Evaluation,
    Headline,
    PredictionBenchmark,
    Predictions,
    Profile,
    Regression,
    Score,
    Task,
    metrics,
    plotting,
)

from ._paper import BASELINES, SIX_METHODS, WITH_PROJECTION, Methods, PaperRun, Tables, averaged
from ._regression import by_own_distribution
from ._toy import ToyConfig, require_toy

NOISY_COPIES = 20


class ToyRegression(PredictionBenchmark):
    """Mean and spread on a grid that reaches beyond the data (Figure 2)."""

    name = "toy-regression"
    revision = 1
    draws_seed = name
    display_order = 7
    profiles = ("quick", "paper", "extended")
    headlines = (
        Headline("RMSE inside", "rmse", "region=inside"),
        Headline("CRPS outside", "crps", "region=outside", against_cost=True),
    )
    also_gated = (Headline("spread outside", "spread_std", "region=outside"),)
    kind = "regression"
    further_figures = MappingProxyType({"figure-2": False})
    config: ToyConfig

    @classmethod
    def defaults(cls, profile: Profile) -> ToyConfig:
        return ToyConfig(datasets=("cubic",))

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_toy(task, self.config, self.name)
        parts = {"points": task.train, "truth": task.test}
        return {n: pd.DataFrame({"x": r.x[:, 0], "y": r.y[:, 0]}) for n, r in parts.items()}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return {"test": task.test.x}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        prediction = predictions["test"]
        noise, truth = prediction.mean_noise_std, task.test.y.cpu()
        rows = {
            "x": task.test.x.cpu()[:, 0],
            "mean": prediction.mean[:, 0],
            "spread_std": prediction.spread_std[:, 0],
            "noise_std": np.nan if noise is None else noise[:, 0],
            "total_std": prediction.total_std[:, 0],
        }
        scores = [Score("rmse", metrics.rmse(prediction.mean, truth), {"region": "all"})]
        for region, at in self.config.regions(task.test.x).items():
            # Every method and seed meets the same noisy targets.
            shape = (int(at.sum()), NOISY_COPIES)
            y = truth[at].numpy() + np.random.RandomState(0).normal(0, task.noise_std or 0, shape)
            mean, std = prediction.mean[at].expand(shape), prediction.total_std[at]
            noise = prediction.noise_std
            noise = None if noise is None else noise[:, at]
            values = {
                "rmse": metrics.rmse(prediction.mean[at], truth[at]),
                "spread_std": float(prediction.spread_std[at].mean()),
                "nll": metrics.gaussian_nll(mean, std, y),
                "coverage95": metrics.coverage95(mean, std, y),
                "crps": metrics.crps(prediction.means[:, at], noise, y[:, :1]),
            }
            if prediction.distribution:
                values |= _by_own_distribution(prediction, at, torch.tensor(y))
            scores += [Score(name, value, {"region": region}) for name, value in values.items()]
        return Evaluation(pd.DataFrame(rows), scores, prediction.draws)

    @classmethod
    def claims(cls, tables: Tables, methods: Methods) -> Iterator[Claim]:
        if not (run := PaperRun(tables, methods)):
            return

        def growth(label: str) -> "pd.Series[float]":
            """With the noise, which the hypernetwork cannot tell from the spread of its draws."""
            if (rows := tables.get(cls.name)) is None or rows.empty:
                return pd.Series(dtype=float)
            rows = rows[(rows["dataset"] == "cubic") & (rows["method"] == label)]
            regions = rows["x"].abs() >= ToyConfig.outside, rows["x"].abs() <= ToyConfig.inside
            outside, inside = (rows[at].groupby("seed")["total_std"].mean() for at in regions)
            return outside / inside

        baselines = pd.DataFrame({name: growth(name) for name in BASELINES}).dropna()
        label, _ = next(run.recipes())
        discriminator = methods[label]["settings"].get("cubic", {}).get("discriminator", "paper")
        yield Claim(
            "uncertainty grows away from the toy data more than the baselines'"
            + ("" if discriminator.startswith("paper") else WITH_PROJECTION),
            "predictive standard deviation outside / inside, over that of the five baselines",
            1,
            growth(label),
            baselines.prod(axis=1) ** (1 / len(BASELINES)),
            ratio=True,
        )

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The bands hold the spread of the draws and the noise. They should cover the training
        points, and widen beyond them enough to reach the dashed true curve. Each inset enlarges the
        range of the data, with the true curve subtracted."""
        return _plot_fits(data, columns=4, each_seed=True)

    @classmethod
    def plot_figure_2(cls, data: plotting.PlotData) -> Figure | None:
        """As in the paper: its six methods in two rows."""
        data = data.only(SIX_METHODS)
        return _plot_fits(data, columns=3, each_seed=False) if data.colors else None


def _plot_fits(data: plotting.PlotData, columns: int, each_seed: bool) -> Figure:
    figure, axes = plotting.panels(data, columns=columns, sharex=True, sharey=True)
    figure.set_size_inches(1.15 * figure.get_size_inches())
    points, truth = data.tables["points"], data.tables["truth"].sort_values("x")
    limit = 1.1 * max(truth["y"].abs().max(), points["y"].abs().max())

    def less_truth(table: pd.DataFrame, column: str) -> pd.DataFrame:
        true = np.interp(table["x"], truth["x"], truth["y"])
        return table.assign(**{column: table[column] - true})

    residuals = less_truth(points, "y")
    margin = 0.03 * np.ptp(points["x"])
    among = points["x"].min() - margin, points["x"].max() + margin
    for method, panel in axes.items():
        rows, color = data.rows[data.rows["method"] == method], data.colors[method]
        curve = rows.groupby("x", as_index=False)[["mean", "total_std"]].mean()
        _plot_bands(panel, curve, truth, points, color)
        for _, own in rows.groupby("seed") if each_seed else ():
            panel.plot(own["x"], own["mean"], color=color, lw=0.6)
        panel.set(xlabel="x", xlim=truth["x"].agg(["min", "max"]), ylim=(-limit, limit))
        if panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            panel.set_ylabel("y")

        inset = panel.inset_axes((0.1, 0.64, 0.58, 0.33))
        _plot_bands(inset, less_truth(curve, "mean"), truth.assign(y=0), residuals, color)
        reach = 4.5 * residuals["y"].abs().max()
        inset.set(xlim=among, ylim=(-reach, reach))
        inset.tick_params(labelsize=7, pad=0, length=1)
        inset.spines[:].set_color("0.5")
        inset.grid(visible=False)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    seeds = "a line for each seed" if each_seed and len(data.seeds) > 1 else averaged(data)
    figure.suptitle(
        f"Fits to {data.dataset_name}: mean ± 1, 2 and 3 predictive standard deviations\n"
        f"Insets: the range of the data, minus the true curve ({seeds})"
    )
    return figure


def _plot_bands(
    panel: Axes, curve: pd.DataFrame, truth: pd.DataFrame, points: pd.DataFrame, color: str
) -> None:
    for width in (1, 2, 3):
        low, high = (curve["mean"] + side * width * curve["total_std"] for side in (-1, 1))
        panel.fill_between(curve["x"], low, high, color=color, alpha=0.2, lw=0)
    panel.plot(curve["x"], curve["mean"], color=color, lw=1.4)
    panel.plot(truth["x"], truth["y"], "k--", lw=0.9, label="true curve")
    panel.plot(points["x"], points["y"], "k.", ms=4, label="training points", zorder=3)


def _by_own_distribution(prediction: Regression, at: Tensor, noisy: Tensor) -> dict[str, float]:
    """`noisy` [rows at, copies] holds the targets. CRPS takes the first copy, as it always does."""
    y = torch.zeros(noisy.shape[1], len(at), 1, dtype=noisy.dtype)
    y[:, at, 0] = noisy.T
    low, high = prediction.quantiles([0.025, 0.975])
    return {
        "nll": -float(torch.stack([prediction.log_density(copy)[at] for copy in y]).mean()),
        "coverage95": float(((low <= y) & (y <= high))[:, at].double().mean()),
        "crps": float(by_own_distribution(prediction, y[0])["crps"][at].mean()),
    }
