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
    Gap,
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

from ._paper import HYPERNET, IN_FIGURE_2, WITH_PROJECTION, Methods, Tables, averaged
from ._poster import FIGURE_2
from ._regression import by_own_distribution
from ._toy import ToyConfig, require_toy

NOISY_COPIES = 20
PAPERS_POINTS, PAPERS_RANGE = "cubic-paper", 100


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
    further_figures = MappingProxyType({"figure-2": True, "against-paper": True})
    opening_figures = MappingProxyType({"figure-2": 2, "against-paper": 12})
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
        if not (settings := methods.get(HYPERNET, {}).get("settings", {}).get(PAPERS_POINTS)):
            return
        recipe = "" if settings["discriminator"].startswith("paper") else WITH_PROJECTION
        ours, theirs = _papers_curves(tables.get(cls.name, pd.DataFrame())), FIGURE_2.theirs
        for x, claim in {
            0: "the draws cover the scatter of dense data",
            -6: "uncertainty increases drastically to the left of the data",
            6: "uncertainty increases drastically to the right of the data",
        }.items():
            spread = FIGURE_2.at(ours, HYPERNET, x)
            measure = f"spread at x = {x}"
            yield Claim(claim + recipe, measure, theirs[HYPERNET].loc[x], spread, format=".1f")
        others = theirs.drop(columns=HYPERNET)
        spreads = pd.DataFrame({name: FIGURE_2.at(ours, str(name), 6) for name in others}).dropna()
        yield Claim(
            f"uncertainty away from the toy's data exceeds the baselines'{recipe}",
            "spread at x = 6 / the geometric mean of mc-dropout, mnf, bbb and bbh",
            (theirs[HYPERNET] / _geometric_mean(others)).loc[6],
            FIGURE_2.at(ours, HYPERNET, 6),
            _geometric_mean(spreads),
            ratio=True,
        )

    @classmethod
    def gaps(cls, rows: pd.DataFrame) -> Iterator[Gap]:
        return FIGURE_2.gaps(_papers_curves(rows))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The bands hold the spread of the draws and the noise. They should cover the training
        points, and widen beyond them enough to reach the dashed true curve. Each inset enlarges the
        range of the data, with the true curve subtracted."""
        largest = max(data.tables[name]["y"].abs().max() for name in ("points", "truth"))
        figure, axes = _plot_fits(data, "total_std", columns=4, limit=1.1 * largest)
        for method, panel in axes.items():
            for _, own in data.rows[data.rows["method"] == method].groupby("seed"):
                panel.plot(own["x"], own["mean"], color=data.colors[method], lw=0.6)
            _plot_residuals(panel.inset_axes((0.03, 0.66, 0.55, 0.31)), data, method)
        seeds = "a line for each seed" if len(data.seeds) > 1 else averaged(data)
        figure.suptitle(
            f"Fits to {data.dataset_name}: mean ± 1, 2 and 3 predictive standard deviations\n"
            f"Insets: the range of the data, minus the true curve ({seeds})"
        )
        return figure

    @classmethod
    def plot_figure_2(cls, data: plotting.PlotData) -> Figure | None:
        """The paper's Figure 2. The bands hold the spread of the draws alone, without any noise."""
        if not (data := data.only(IN_FIGURE_2)).colors:
            return None
        limit = max(PAPERS_RANGE, 1.1 * data.tables["points"]["y"].abs().max())
        figure, _ = _plot_fits(data, "spread_std", columns=3, limit=limit)
        figure.suptitle(
            f"Fits to {data.dataset_name}: mean ± 1, 2 and 3 standard deviations of the draws "
            f"({averaged(data)})"
        )
        return figure

    @classmethod
    def plot_against_paper(cls, data: plotting.PlotData) -> Figure | None:
        """The spread of our draws, and that in the authors' Figure 2 where it could be read."""
        return FIGURE_2.plot(data, _papers_curves(data.rows))


def _papers_curves(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reindex(columns=["dataset", "method", "seed", "x", "spread_std"])
    return rows[rows["dataset"] == PAPERS_POINTS].rename(columns={"spread_std": "y"})


def _geometric_mean(table: pd.DataFrame) -> "pd.Series[float]":
    return table.prod(axis=1) ** (1 / len(table.columns))


def _plot_fits(
    data: plotting.PlotData, std: str, columns: int, limit: float
) -> tuple[Figure, dict[str, Axes]]:
    figure, axes = plotting.panels(data, columns=columns, sharex=True, sharey=True)
    figure.set_size_inches(1.15 * figure.get_size_inches())
    points, truth = data.tables["points"], data.tables["truth"].sort_values("x")
    for method, panel in axes.items():
        _plot_bands(panel, _mean_curve(data, method, std), truth, points, data.colors[method])
        panel.set(xlabel="x", xlim=truth["x"].agg(["min", "max"]), ylim=(-limit, limit))
        if panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            panel.set_ylabel("y")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure, axes


def _plot_residuals(inset: Axes, data: plotting.PlotData, method: str) -> None:
    points, truth = data.tables["points"], data.tables["truth"].sort_values("x")

    def less_truth(table: pd.DataFrame, column: str) -> pd.DataFrame:
        true = np.interp(table["x"], truth["x"], truth["y"])
        return table.assign(**{column: table[column] - true})

    curve, residuals = _mean_curve(data, method, "total_std"), less_truth(points, "y")
    _plot_bands(inset, less_truth(curve, "mean"), truth.assign(y=0), residuals, data.colors[method])
    margin, reach = 0.03 * np.ptp(points["x"]), 4.5 * residuals["y"].abs().max()
    inset.set(xlim=(points["x"].min() - margin, points["x"].max() + margin), ylim=(-reach, reach))
    inset.set_yticks(float(f"{reach / 2:.1g}") * np.array([-1, 1]))
    inset.yaxis.tick_right()
    inset.locator_params(axis="x", nbins=4, integer=True)
    inset.tick_params(labelsize=7, pad=1, length=1, labelbottom=not data.width)
    inset.spines[:].set_color("0.5")
    inset.grid(visible=False)


def _mean_curve(data: plotting.PlotData, method: str, std: str) -> pd.DataFrame:
    """The columns `x`, `mean` and `std`, averaged over seeds."""
    rows = data.rows[data.rows["method"] == method].rename(columns={std: "std"})
    return rows.groupby("x", as_index=False)[["mean", "std"]].mean()


def _plot_bands(
    panel: Axes, curve: pd.DataFrame, truth: pd.DataFrame, points: pd.DataFrame, color: str
) -> None:
    for width in (1, 2, 3):
        low, high = (curve["mean"] + side * width * curve["std"] for side in (-1, 1))
        panel.fill_between(curve["x"], low, high, color=color, alpha=0.2, lw=0)
    panel.plot(curve["x"], curve["mean"], color=color, lw=1.4)
    panel.plot(truth["x"], truth["y"], "k--", lw=0.9, label="true curve")
    panel.plot(points["x"], points["y"], "k.", ms=4, label="training points", zorder=3)


def _by_own_distribution(prediction: Regression, at: Tensor, noisy: Tensor) -> dict[str, float]:
    """Scores under the method's own distribution, for the targets `noisy` [rows at, copies].

    CRPS uses only the first copy, as it does for Gaussian predictions.
    """
    y = torch.zeros(noisy.shape[1], len(at), 1, dtype=noisy.dtype)
    y[:, at, 0] = noisy.T
    low, high = prediction.quantiles([0.025, 0.975])
    return {
        "nll": -float(torch.stack([prediction.log_density(copy)[at] for copy in y]).mean()),
        "coverage95": float(((low <= y) & (y <= high))[:, at].double().mean()),
        "crps": float(by_own_distribution(prediction, y[0])["crps"][at].mean()),
    }
