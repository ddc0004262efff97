"""Figure 4a of the paper: the entropy of predictions on letters, beside that on digits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import PositiveInt
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Claim,
    Evaluation,
    Gap,
    Headline,
    PredictionBenchmark,
    Predictions,
    Profile,
    Score,
    Task,
    metrics,
    plotting,
)

from ._detection import (
    HEADLINES,
    IN_DISTRIBUTION,
    detection_score,
    first_inputs,
    require_eval_datasets,
    uncertainties,
)
from ._paper import HYPERNET, IN_FIGURE_4, Methods, PaperRun, Tables, averaged
from ._poster import FIGURE_4A, MEAN_ENTROPY
from ._ranking import plot_ranking, ranking_height


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 1000
    """The number of images to score, from the start of each data set."""


class NotMNISTCDF(PredictionBenchmark):
    """Entropy on letters and on test digits, and how well it tells them apart (Figure 4a)."""

    name = "notmnist-cdf"
    revision = 1
    draws_seed = name
    display_order = 2
    profiles = ("quick", "paper", "extended")
    headlines = HEADLINES
    also_gated = (Headline("mutual information", "mutual_information"),)
    further_figures = MappingProxyType({"figure-4a": True, "against-paper": True})
    opening_figures = MappingProxyType({"figure-4a": 4.1, "against-paper": 14.1})
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=(profile.dataset,), eval_datasets=(profile.ood_dataset,))

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_eval_datasets(self)
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        return first_inputs(task, others, self.config.images)

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        values, frames, scores = uncertainties(predictions), [], []
        inliers = values[IN_DISTRIBUTION]
        for name in predictions.results:
            result = predictions[name]
            frame = pd.DataFrame({"image": range(len(result.entropy)), "entropy": result.entropy})
            frames.append(frame.assign(eval_dataset=name))
            information = float(result.mutual_information.mean())
            scores.append(Score("mean_entropy", float(result.entropy.mean()), eval_dataset=name))
            scores.append(Score("mutual_information", information, eval_dataset=name))
            if name == IN_DISTRIBUTION:
                continue
            for score, outliers in values[name].items():
                scores.append(detection_score(metrics.auroc, inliers[score], outliers, score, name))
        return Evaluation(pd.concat(frames), scores, predictions[IN_DISTRIBUTION].draws)

    @classmethod
    def claims(cls, tables: Tables, methods: Methods) -> Iterator[Claim]:
        if not (run := PaperRun(tables, methods)):
            return
        for label, recipe in run.recipes():
            entropy = run.metric([label], cls.name, "mean_entropy", scored_on="notmnist")
            yield Claim(
                f"high entropy on notMNIST{recipe}", "mean entropy", MEAN_ENTROPY[HYPERNET], entropy
            )
            yield Claim(
                f"notMNIST entropy on par with the authors' ensemble, dropout, MNF and BbB{recipe}",
                "mean entropy",
                MEAN_ENTROPY.drop([HYPERNET, "map"]).mean(),
                entropy,
            )

    @classmethod
    def gaps(cls, rows: pd.DataFrame) -> Iterator[Gap]:
        return FIGURE_4A.gaps(_papers_curves(rows))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """A curve that stays low means high uncertainty, which is desirable on the OOD images but
        not on the test set. Read both panels, since a method that is uncertain everywhere also
        looks good on the OOD images.
        """
        names = [*sorted(set(data.rows["eval_dataset"]) - {data.dataset}), data.dataset]
        figure = Figure(figsize=(3.7 * len(names) + 6.8, max(4.4, 1.4 + ranking_height(data))))
        *panels, ranking = figure.subplots(1, len(names) + 1)
        for panel, name in zip(panels, names, strict=True):
            _plot_cdf(panel, data, name)
            reading = "test set: high curve" if name == data.dataset else "OOD: low curve"
            panel.set_title(f"{data.name(name)}\n({reading} is better)")

        marks = plot_ranking(ranking, data, data.metrics)
        ranking.set_title("Telling them apart")
        figure.legend(handles=marks, loc="outside lower center", ncols=min(len(marks), 5))
        plotting.legend(figure, data)
        figure.suptitle(f"Entropy of methods trained on {data.dataset_name} ({data.caption})")
        return figure

    @classmethod
    def plot_figure_4a(cls, data: plotting.PlotData) -> Figure | None:
        """The paper's Figure 4a: the CDF of the entropy on the OOD images. Lower is better."""
        if not (data := data.only(IN_FIGURE_4)).colors:
            return None
        names = sorted(set(data.rows["eval_dataset"]) - {data.dataset})
        figure = Figure(figsize=(2.5 + 6 * len(names), 5))
        for panel, name in zip(
            figure.subplots(1, len(names), squeeze=False).flat, names, strict=True
        ):
            _plot_cdf(panel, data, name, errorbar=None, lw=1.8)
            panel.set_title(
                f"Entropy on {data.name(name)}, trained on {data.dataset_name} ({averaged(data)})"
            )
        plotting.legend(figure, data)
        return figure

    @classmethod
    def plot_against_paper(cls, data: plotting.PlotData) -> Figure | None:
        """Our CDFs of the entropy on notMNIST, over the curves of the authors' Figure 4a."""
        return FIGURE_4A.plot(data, _papers_curves(data.rows))


def _cdfs(rows: pd.DataFrame, grid: np.ndarray) -> pd.DataFrame:
    """For each method and seed, the share `y` of the entropies at or below each `x` of the grid."""
    curves = [
        pd.DataFrame({"method": method, "seed": seed, "x": grid}).assign(
            y=(own["entropy"].to_numpy() <= grid[:, None]).mean(1)
        )
        for (method, seed), own in rows.groupby(["method", "seed"])
    ]
    empty = pd.DataFrame(columns=["method", "seed", "x", "y"])
    return pd.concat(curves, ignore_index=True) if curves else empty


def _papers_curves(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["dataset"] == "mnist") & (rows["eval_dataset"] == "notmnist")]
    return _cdfs(rows, np.arange(47) / 20)


def _plot_cdf(panel: Axes, data: plotting.PlotData, eval_dataset: str, **style: object) -> None:
    grid = np.linspace(0, max(data.rows["entropy"].max(), np.log(10)), 200)
    curves = _cdfs(data.rows[data.rows["eval_dataset"] == eval_dataset], grid)
    plotting.lines(panel, data, curves, "x", "y", **style)
    panel.set(xlim=(0, grid[-1]), ylim=(0, 1.02))
    panel.set(xlabel="predictive entropy (nats)", ylabel="share of images at or below")
