"""Figure 4b of the paper: accuracy and entropy under the fast gradient sign method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from types import MappingProxyType
from typing import Annotated

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, NonNegativeFloat, PositiveInt

from uqbench import (
    Benchmark,
    BenchmarkConfig,
    Claim,
    Evaluation,
    FittedMethod,
    Gap,
    Headline,
    Predictor,
    Profile,
    Rows,
    Score,
    Task,
    attacks,
    classify,
    metrics,
    plotting,
)

from ._images import accuracy_resampling, attack_draws, require_unit_range
from ._paper import HYPERNET, IN_FIGURE_4, Methods, PaperRun, Tables, averaged
from ._poster import FIGURE_4B

ATTACKS = {
    "mixture": "sign of the mixture's gradient, clipped",
    "mean-sign": "mean of the draws' signs, unclipped",
}
AXES = {"accuracy": "accuracy", "normalized_entropy": "normalised entropy"}


def prepare_attack(
    model: FittedMethod, test: Rows, draws: int
) -> tuple[attacks.Directions, Predictor]:
    """The attack directions, and new draws for scoring that the attacker did not see."""
    towards = attacks.directions(model.sample, attack_draws(model, draws), test.x, test.y)
    return towards, model.sample(draws)


def attack_title(attack: str, data: plotting.PlotData) -> str:
    """The attack's name, with its definition where the panels are wide."""
    return f"{attack} attack" if data.is_crowded or data.width else f"{attack}: {ATTACKS[attack]}"


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    images: PositiveInt = 1000
    epsilons: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)] = tuple(
        step / 20 for step in range(9)
    )


class FGSM(Benchmark):
    """Accuracy and entropy under two one-step attacks, scored on fresh draws (Figure 4b)."""

    name = "fgsm"
    revision = 1
    display_order = 5
    profiles = ("quick", "paper", "extended")
    headlines = (Headline("FGSM 0.1", "accuracy", "attack=mixture;epsilon=0.1"),)
    # Also gate the entropy, since a broken attack would look like a gain in accuracy.
    also_gated = (Headline("entropy", "normalized_entropy", "attack=mixture;epsilon=0.1"),)
    further_figures = MappingProxyType({"figure-4b": True, "against-paper": True})
    opening_figures = MappingProxyType({"figure-4b": 4.2, "against-paper": 14.2})
    config: Config

    @classmethod
    def defaults(cls, profile: Profile) -> Config:
        return Config(datasets=(profile.dataset,), draws=20 if profile.budget == "quick" else 100)

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        require_unit_range(task, self.name)
        return {}

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        test = task.test[: self.config.images]
        towards, predictor = prepare_attack(model, test, self.config.draws)
        clean = classify(predictor, test.x)
        labels, rows, scores = test.y.cpu(), [], []
        for attack in ATTACKS:
            for epsilon in sorted(set(self.config.epsilons)):
                attacked = attacks.fgsm(test.x, towards, epsilon, attack)
                result = classify(predictor, attacked) if epsilon else clean
                condition: dict[str, str | float] = {"attack": attack, "epsilon": epsilon}
                values = {
                    "accuracy": metrics.accuracy(result.mean, labels),
                    "normalized_entropy": float(result.entropy.mean())
                    / math.log(task.classes or 0),
                }
                rows.append({**condition, **values})
                resampled = (
                    {"accuracy": accuracy_resampling(result, labels)} if attack == "mixture" else {}
                )
                scores += [
                    Score(metric, value, condition, resampling=resampled.get(metric))
                    for metric, value in values.items()
                ]
        return Evaluation(pd.DataFrame(rows), scores, clean.draws)

    @classmethod
    def claims(cls, tables: Tables, methods: Methods) -> Iterator[Claim]:
        if not (run := PaperRun(tables, methods)):
            return

        def accuracy(labels: Sequence[str], epsilon: float) -> "pd.Series[float]":
            return run.metric(labels, cls.name, "accuracy", f"attack=mean-sign;epsilon={epsilon}")

        # The ensemble is left out because it uses adversarial training.
        plain, theirs = ["mc-dropout", "mnf", "bbb"], FIGURE_4B.theirs
        for label, recipe in run.recipes():
            for epsilon in (0.2, 0.4):
                yield Claim(
                    f"very strong robustness to FGSM at ε = {epsilon}{recipe}",
                    "accuracy under mean-sign",
                    theirs[HYPERNET].loc[epsilon],
                    accuracy([label], epsilon),
                    format=".0%",
                    record=metrics.METRICS["accuracy"],
                )
            yield Claim(
                f"more robust than the baselines without adversarial training{recipe}",
                "accuracy at ε = 0.2, minus the mean of mc-dropout, mnf and bbb",
                (theirs[HYPERNET] - theirs[plain].mean(axis=1)).loc[0.2],
                accuracy([label], 0.2),
                accuracy(plain, 0.2),
                format="+.0%",
            )

    @classmethod
    def gaps(cls, rows: pd.DataFrame) -> Iterator[Gap]:
        return FIGURE_4B.gaps(_papers_curves(rows))

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """A method does well if its accuracy holds as the attack grows, or if its uncertainty
        rises when it does not."""
        figure, groups = plotting.grid(data := data.distinct(), len(AXES), len(ATTACKS), (4.2, 3.1))
        for group, panels in groups:
            for panel, (metric, attack) in zip(panels, product(AXES, ATTACKS), strict=True):
                rows = group.rows[group.rows["attack"] == attack]
                plotting.lines(panel, group, rows, "epsilon", metric)
                panel.set_title(attack_title(attack, data))
                panel.set(xlabel="attack size ε", ylabel=AXES[metric], ylim=(0, 1.02))
        plotting.legend(figure, data)
        figure.suptitle(f"FGSM on {data.dataset_name} ({data.caption})")
        return figure

    @classmethod
    def plot_figure_4b(cls, data: plotting.PlotData) -> Figure | None:
        """The paper's Figure 4b: accuracy and entropy under the attack of the reference code."""
        if not (data := data.only(IN_FIGURE_4)).colors:
            return None
        figure, rows = Figure(figsize=(8.5, 5)), data.rows[data.rows["attack"] == "mean-sign"]
        panel, styles = figure.subplots(), dict(zip(AXES.values(), ("-", "--"), strict=True))
        for (metric, label), width in zip(AXES.items(), (2.2, 1.1), strict=True):
            look = {"ls": styles[label], "lw": width, "errorbar": None}
            plotting.lines(panel, data, rows, "epsilon", metric, **look)
        panel.set(xlabel="attack size ε", ylabel=" or ".join(styles), ylim=(0, 1.02), xmargin=0.01)
        panel.set_title(f"FGSM (mean-sign) on {data.dataset_name} ({averaged(data)})")
        plotting.legend(figure, data, styles)
        return figure

    @classmethod
    def plot_against_paper(cls, data: plotting.PlotData) -> Figure | None:
        """Our accuracy under the mean-sign attack, over the curves of the authors' Figure 4b."""
        return FIGURE_4B.plot(data, _papers_curves(data.rows))


def _papers_curves(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[(rows["dataset"] == "mnist") & (rows["attack"] == "mean-sign")]
    return rows.rename(columns={"epsilon": "x", "accuracy": "y"})
