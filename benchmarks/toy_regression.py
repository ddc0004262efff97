"""Figure 2 of the paper: each method's fit to 20 noisy points of a cubic."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import seaborn as sns
import torch
from matplotlib.figure import Figure
from torch import Tensor

from uqbench import (
    Benchmark,
    Claim,
    Evaluation,
    FittedMethod,
    Headline,
    Profile,
    Regression,
    Score,
    Task,
    metrics,
    plotting,
)

from ._paper import Methods, PaperRun, Tables
from ._regression import by_own_distribution
from ._toy import ToyConfig, require_toy

NOISY_COPIES = 20


class ToyRegression(Benchmark):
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

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        prediction = self.clean_predictions(model, task, others)["test"]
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
        for label, recipe in run.recipes():
            outside, inside = (
                run.metric([label], cls.name, "spread_std", f"region={region}", "cubic")
                for region in ("outside", "inside")
            )
            claim = f"spread grows away from the toy data{recipe}"
            ratios = (outside / inside).dropna()
            yield Claim(claim, "spread outside / inside", 1, ratios, ratio=True)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """The bands show how much the draws disagree. They should be narrow among the training
        points and widen beyond them, enough to reach the dashed true curve."""
        figure, axes = plotting.panels(data, sharex=True, sharey=True)
        points, truth = data.tables["points"], data.tables["truth"]
        limit = 1.1 * max(truth["y"].abs().max(), points["y"].abs().max())
        for method, panel in axes.items():
            rows, color = data.rows[data.rows["method"] == method], data.colors[method]
            curve = rows.groupby("x")[["mean", "spread_std", "total_std"]].mean()
            if not curve["spread_std"].any() and curve["total_std"].nunique() > 1:
                curve["spread_std"] = curve["total_std"]  # one draw, which states its own doubt
                panel.title.set_text(f"{data.title(method)}\n(one draw, with its noise)")
            for width in (1, 2, 3):
                low, high = (curve["mean"] + s * width * curve["spread_std"] for s in (-1, 1))
                panel.fill_between(curve.index, low, high, color=color, alpha=0.2, lw=0)
            sns.lineplot(rows, x="x", y="mean", units="seed", estimator=None, color=color, ax=panel)
            panel.plot(truth["x"], truth["y"], "k--", lw=0.9, label="true curve")
            panel.plot(points["x"], points["y"], "k.", ms=5, label="training points")
            panel.set(
                xlabel="x", ylabel="y", xlim=truth["x"].agg(["min", "max"]), ylim=(-limit, limit)
            )
        figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        seeds = "a line for each seed" if len(data.seeds) > 1 else data.caption
        figure.suptitle(
            f"{data.dataset}: mean ± 1, 2 and 3 standard deviations of the draws\n({seeds})"
        )
        return figure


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
