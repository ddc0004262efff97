"""Accuracy, calibration and selective prediction on the whole clean test set."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from pydantic import Field
from scipy import special
from torch import Tensor

from uqbench import (
    BenchmarkConfig,
    Claim,
    Evaluation,
    Headline,
    Metric,
    PredictionBenchmark,
    Predictions,
    Resampling,
    Score,
    Task,
    metrics,
    plotting,
)

from ._chosen import as_cell
from ._paper import Methods, PaperRun, Tables

COVERAGES = np.arange(1, 201) / 200


@dataclass(frozen=True, kw_only=True)
class Config(BenchmarkConfig):
    bins: Annotated[int, Field(gt=0, le=1000)] = 15


class Calibration(PredictionBenchmark):
    """Accuracy, NLL, Brier score, ECE and AURC, before and after temperature scaling."""

    name = "calibration"
    revision = 1
    asked_by = "data"
    metric_records = MappingProxyType({"temperature": Metric("neither", (0, None), "log")})
    display_order = 1
    headlines = (
        Headline("accuracy", "accuracy"),
        Headline("NLL", "nll", against_cost=True, record=Metric("lower", (0, None), "log")),
        Headline("ECE", "ece"),
        Headline("AURC", "aurc"),
    )
    further_figures = MappingProxyType({"risk": True})
    config: Config

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        """The test inputs, and the validation inputs unless the fit sets its own temperature."""
        held_out = {"validation": task.validation.x} if len(task.validation) else {}
        return {"test": task.test.x} | ({} if task.select else held_out)

    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        result = predictions["test"]
        probs, labels, bins = result.mean, task.test.y.cpu(), self.config.bins
        each = metrics.classified_rows(probs, labels)
        confident = each["confidence"], each["accuracy"]
        hows = {name: Resampling(np.mean, [each[name]]) for name in ("accuracy", "nll", "brier")}
        hows["ece"] = Resampling(partial(metrics.ece_of_rows, bins=bins), confident)
        hows["aurc"] = Resampling(metrics.aurc_of_rows, confident)
        scores = [
            Score(name, float(how.function(*how.arrays)), resampling=how)
            for name, how in hows.items()
        ]
        scores.append(Score("mean_entropy", float(result.entropy.mean())))
        temperature = predictions.temperature
        if "validation" in predictions.results:
            held_out = predictions["validation"].mean, task.validation.y
            temperature = metrics.fit_temperature(*held_out, warn=predictions.warn)
        if temperature is not None:
            scaled = metrics.tempered(probs, temperature)
            values = {
                "temperature": temperature,
                "nll": metrics.nll(scaled, labels),
                "brier": metrics.brier(scaled, labels),
                "ece": metrics.ece(scaled, labels, bins),
            }
            scores += [Score(name, v, {"scaling": "temperature"}) for name, v in values.items()]
        columns = ("bin", "count", "confidence", "accuracy")
        rows = dict(zip(columns, metrics.reliability(probs, labels, bins), strict=True))
        kept = np.ceil(COVERAGES * len(labels) - 1e-9).astype(int)
        risk = {"coverage": COVERAGES, "risk": metrics.risk_coverage(probs, labels)[kept - 1]}
        tables = {"risk": pd.DataFrame(risk)}
        if task.select:
            tables["chosen"] = pd.DataFrame({"chosen": [as_cell(predictions.chosen)]})
        return Evaluation(pd.DataFrame(rows), scores, result.draws, tables)

    @classmethod
    def claims(cls, tables: Tables, methods: Methods) -> Iterator[Claim]:
        if not (run := PaperRun(tables, methods)):
            return
        record = metrics.METRICS["accuracy"]
        for label, recipe in run.recipes():
            accuracy = run.metric([label], cls.name, "accuracy")
            claim = f"98.3% accuracy{recipe}"
            yield Claim(claim, "accuracy", 0.983, accuracy, format=".2%", record=record)
            discriminator = methods[label]["settings"]["mnist"]["discriminator"]
            if student := run.hypernet(discriminator, source="teacher"):
                teacher = methods[student]["teachers"]["mnist"]
                yield Claim(
                    "noisy one-hot targets do as well as those of an ensemble stopped at "
                    f"{teacher['settings']['fidelity']:.0%} accuracy{recipe}",
                    "accuracy, minus that with the ensemble's targets",
                    -0.005,
                    accuracy,
                    run.metric([student], cls.name, "accuracy"),
                    format="+.2%",
                )

    @classmethod
    def footnote(cls, data: plotting.PlotData) -> str:
        if data.rows.empty:
            return ""
        chance = pd.DataFrame(
            {method: ece_by_chance(rows) for method, rows in data.rows.groupby("method")}
        )
        plain = data.metrics.query("metric == 'ece' and condition == ''")
        eces = plain.groupby("method")["value"].mean()
        within = [m for m in map(str, chance) if eces[m] <= chance[m].quantile(0.975)]
        best = chance[eces.idxmin()]
        low, high = best.quantile([0.025, 0.975])
        rows = data.rows.groupby([c for c in ("method", "seed", "split") if c in data.rows])[
            "count"
        ]
        note = (
            f"On {rows.sum().max():,.0f} test rows, a perfectly calibrated model as confident as "
            f"{best.name} would get an ECE of {best.mean():.4f} ({low:.4f} to {high:.4f})."
        )
        if within:
            note += f" By that measure, chance could explain the whole ECE of {', '.join(within)}."
        return note

    @classmethod
    def plot(cls, data: plotting.PlotData) -> Figure:
        """Points on the diagonal mean that confidence can be taken at face value; above it, a
        method is underconfident. Bins with few rows are pooled with their neighbours."""
        figure, axes = plotting.panels(data := data.distinct(), sharex=True, sharey=True)
        plain = data.metrics[data.metrics["condition"] == ""]
        means = plain.groupby(["method", "metric"])["value"].mean()
        for method, panel in axes.items():
            rows, color = data.rows[data.rows["method"] == method], data.colors[method]
            # Seeds are averaged, not added: they share one test set.
            totals = rows[["confidence", "accuracy"]].mul(rows["count"], axis=0)
            bins = totals.assign(count=rows["count"]).groupby(rows["bin"]).sum()
            bins = pooled(bins / rows["seed"].nunique())
            right, wrong = bins["accuracy"], (bins["count"] - bins["accuracy"]).clip(lower=0)
            low, high = special.betaincinv(*(np.array([right, wrong]) + 0.5), [[0.025], [0.975]])
            x = bins["confidence"] / bins["count"]
            panel.plot([0, 1], [0, 1], "k--", lw=0.9)
            panel.vlines(x, low, high, color=color, alpha=0.35, lw=2)
            panel.plot(x, right / bins["count"], "o", color=color, ms=4)
            panel.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.03), ylim=(-0.03, 1.03))
            accuracy, chance = means[method, "accuracy"], ece_by_chance(rows).mean()
            notes = [f"accuracy {accuracy:.2%}"]
            ece = f"ECE {means[method, 'ece']:.4f}\n{chance:.4f} if calibrated"
            look = {"color": "0.2", "size": 8.5, "transform": panel.transAxes}
            if ((x > 0.4) & (low < 0.2)).any():  # the lower right corner is taken
                notes.append(ece)
            else:
                panel.text(0.97, 0.04, ece, look, ha="right")
            panel.text(0.03, 0.96, "\n".join(notes), look, va="top")
        seeds = f"over {data.repeats}" if data.repeats else data.caption
        figure.suptitle(
            f"Reliability on {data.dataset_name}, with 95% binomial intervals ({seeds})\n"
            "Above the diagonal a method is underconfident"
        )
        return figure

    @classmethod
    def plot_risk(cls, data: plotting.PlotData) -> Figure | None:
        """The error rate if a method answers only where it is most confident: lower is better.
        The axis is logarithmic, since the methods differ most where they rarely err."""
        if (risk := data.tables.get("risk")) is None or risk.empty:
            return None
        data = data.distinct(risk)
        means = risk.groupby(["method", "coverage"], as_index=False)["risk"].mean()
        # Start at a few errors: below that the curve is noise, and a risk of 0 has no logarithm.
        rows = data.rows.groupby(["method", "seed"])["count"].sum().min()
        floor = min(2 / rows, max(means["risk"].max(), 1 / rows) / 10)
        onsets = means[means["risk"] >= floor].groupby("method")["coverage"].min()
        start = float(np.clip(onsets.median() - 0.1, 0, 0.9)) if len(onsets) else 0.0
        limits = max(floor, means["risk"].min() / 1.3), 1.3 * max(means["risk"].max(), 2 * floor)
        figure, groups = plotting.grid(data, 1, 1, (6, 4.1))
        for group, (panel,) in groups:
            own = group.tables["risk"]
            plotting.lines(panel, group, own[own["coverage"] >= start], "coverage", "risk")
            panel.set(ylim=limits, xlim=(start, 1), xlabel="coverage", ylabel="error rate")
            panel.set_yscale("log")
        figure.suptitle(f"Selective prediction on {data.dataset_name} ({data.caption})")
        plotting.legend(figure, data)
        return figure


def pooled(bins: pd.DataFrame) -> pd.DataFrame:
    """Merge adjacent bins, from the lowest up, until each has 30 rows or a tenth of all rows."""
    least, held, groups = min(30, bins["count"].sum() / 10), 0.0, [0]
    for count in bins["count"][:-1]:
        held = 0.0 if (is_full := held + count >= least) else held + count
        groups.append(groups[-1] + is_full)
    return bins.groupby(np.array(groups)).sum()


def ece_by_chance(rows: pd.DataFrame, trials: int = 1000) -> NDArray[np.float64]:
    """Simulated ECEs of a perfectly calibrated model with the confidence bins of `rows`.

    These ECEs are above 0, since the accuracy on a finite sample never equals the confidence
    exactly.
    """
    random, fits = np.random.RandomState(0), []
    for _, bins in rows.groupby([name for name in ("seed", "split") if name in rows]):
        counts, confidence = bins["count"].to_numpy(int), bins["confidence"].to_numpy(float)
        right = random.binomial(counts, confidence.clip(0, 1), (trials, len(counts)))
        fits.append(np.abs(right - counts * confidence).sum(1) / counts.sum())
    return np.concatenate(fits)[:: len(fits)]
