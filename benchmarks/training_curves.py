"""The curves that methods recorded while they trained."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from uqbench import Benchmark, BenchmarkConfig, Evaluation, FittedMethod, Profile, Task, plotting

TITLES = {
    "discriminator": "discriminator's loss",
    "generator": "generator's loss",
    "accuracy": "validation accuracy",
    "rmse": "RMSE (standardised)",
    "disagreement": "disagreement between draws",
    "acceptance": "acceptance rate",
}


class TrainingCurves(Benchmark):
    """Losses, validation accuracy and disagreement during training, where they are recorded."""

    name = "training-curves"
    revision = 1
    kind = None
    profiles = ("extended",)

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        return BenchmarkConfig(datasets=(profile.dataset, "cubic"))

    def evaluate(self, model: FittedMethod, task: Task, others: Mapping[str, Task]) -> Evaluation:
        return Evaluation(
            pd.DataFrame(model.journal.curves, columns=["step", "curve", "value"]), [], 0
        )

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """A collapse shows as accuracy that falls, disagreement that vanishes, or a discriminator's
        loss near 0. At 0.25 the discriminator cannot tell real from generated."""
        present = set(data.rows["curve"])
        curves = [*(name for name in TITLES if name in present), *sorted(present - TITLES.keys())]
        figure, axes = plotting.panels(replace(data, colors={}), columns=3, also=curves)
        figure.set_figwidth(figure.get_figwidth() + 2)
        for curve, panel in axes.items():
            plotting.lines(panel, data, data.rows[data.rows["curve"] == curve], "step", "value")
            panel.set(title=TITLES.get(curve, curve), ylabel="")
            if curve == "disagreement":
                panel.set_yscale("log")
        plotting.legend(figure, data)
        figure.suptitle(f"Training on {data.dataset_name} ({data.caption})")
        return figure
