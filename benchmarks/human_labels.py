"""How close a classifier's probabilities come to the distribution of human labels."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd
import scipy
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from uqbench import (
    BenchmarkConfig,
    Evaluation,
    Headline,
    InputError,
    Metric,
    PredictionBenchmark,
    Predictions,
    Profile,
    Resampling,
    Score,
    Task,
    plotting,
)

AGREEMENT = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.999, 1)
"""Edges of the figure's groups of images, as the top class's fraction of the votes."""


class HumanLabels(PredictionBenchmark):
    """Distance from human label distributions, and the correlation of their entropies."""

    name = "human-labels"
    revision = 1
    display_order = 8
    metric_records = MappingProxyType(
        {
            "cross_entropy": Metric("lower", (0, None), "log"),
            "total_variation": Metric("lower", (0, 1), "fraction", ".4f"),
            "entropy_correlation": Metric("higher", (-1, 1), format=".3f"),
        }
    )
    headlines = (
        Headline("TV to human labels", "total_variation"),
        Headline("entropy correlation", "entropy_correlation", optional=True),
    )
    profiles = ("cifar",)

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        return BenchmarkConfig(datasets=("cifar10",), eval_datasets=("cifar10h",))

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        if not self.config.eval_datasets:
            raise InputError(f"{self.name}.eval_datasets must name a set of votes, as cifar10h is")
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        if len(task.validation) and torch.equal(task.test.x, task.validation.x):
            raise InputError(
                f"{self.name} would score test images, although {task.name} is set to score on "
                "validation images; choose the other benchmarks with --benchmarks"
            )
        for name, other in others.items():
            if (other.classes or other.test.y.shape[1]) != task.classes:
                raise InputError(
                    f"{name} has no votes on the {task.classes} classes of {task.name}"
                )
        return {name: other.test.x for name, other in others.items()}

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        tables, scores = [], []
        for name, other in others.items():
            result, votes = predictions[name], other.test.y.cpu()
            if votes.ndim == 1:  # a plain label counts as a unanimous vote
                votes = functional.one_hot(votes, result.mean.shape[1])
            votes = votes.double() / votes.double().sum(1, keepdim=True)
            for metric, by_row in distances(result.mean, votes).items():
                resampling = Resampling(np.mean, [by_row])
                scores.append(Score(metric, float(by_row.mean()), {}, name, resampling))
            entropies = result.entropy, torch.special.entr(votes).sum(1)
            if all(len(entropy.unique()) > 1 for entropy in entropies):
                correlation = float(
                    scipy.stats.spearmanr(*(e.numpy() for e in entropies)).statistic
                )
                scores.append(Score("entropy_correlation", correlation, {}, name))
            rows = pd.DataFrame({"people": entropies[1].numpy(), "model": entropies[0].numpy()})
            agreement = pd.Series(votes.amax(1).numpy())
            groups = rows.groupby(pd.cut(agreement, AGREEMENT), observed=True)
            tables.append(groups.mean().assign(images=groups.size(), eval_dataset=name))
        return Evaluation(pd.concat(tables, ignore_index=True), scores, result.draws)

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Images are grouped by how well their human labels agree. A rising line means that the
        predictive entropy correlates with the human-label entropy. A line on the diagonal means
        that the two entropies match.
        """
        names = sorted(set(data.rows["eval_dataset"]))
        figure, groups = plotting.grid(data := data.distinct(), 1, len(names), (5, 3.8))
        for group, panels in groups:
            for panel, name in zip(panels, names, strict=True):
                rows = group.rows[group.rows["eval_dataset"] == name]
                plotting.lines(panel, group, rows, "people", "model")
                panel.axline((0, 0), slope=1, color="k", linestyle=":")
                panel.set(title=data.name(name), xlabel="human-label entropy (nats)")
                panel.set(ylabel="predictive entropy (nats)")
        plotting.legend(figure, data, {"equal entropies": ":"})
        figure.suptitle(f"Human labels, after training on {data.dataset_name} ({data.caption})")
        return figure


def distances(probs: Tensor, votes: Tensor) -> dict[str, Tensor]:
    """Per-row distances between the model's probabilities and the distribution of the votes."""
    return {
        "cross_entropy": -(votes * probs.clamp(min=1e-300).log()).sum(1),
        "total_variation": (probs - votes).abs().sum(1) / 2,
    }
