"""The function of the job that runs one benchmark on one fitted method."""

import json
import math
import time
from collections.abc import Mapping

import pandas as pd

from uqbench.base.benchmark import Benchmark, Evaluation, Score
from uqbench.base.fit_spec import Changes
from uqbench.base.names import check_name
from uqbench.base.reporting import Metric
from uqbench.base.task import Task
from uqbench.metrics import METRICS
from uqbench.model.seeding import isolated
from uqbench.results.tables import RESAMPLES, to_csv
from uqbench.runner.bootstrap import bootstrap
from uqbench.runner.job import Context, Output
from uqbench.runner.jobs import NOTHING, load_model, load_prediction, load_rounds, with_features


def score(
    context: Context,
    benchmark: str,
    settings: Changes,
    method: str,
    reference_method: str | None,
    task: Task,
    others: Mapping[str, Task],
    resample: bool,
    model: bytes | None = None,
    reference: bytes | None = None,
    predictions: Mapping[str, bytes] = NOTHING,
    chains: Mapping[str, bytes] = NOTHING,
    features: Mapping[str, bytes] = NOTHING,
) -> Output:
    """Run a benchmark on a saved `model`, or on the `chains` of its rounds, giving a `document`.

    Args:
        resample: Whether to bootstrap the scores. With several splits no bootstrap is needed, since
            the splits already vary the test rows.
    """
    start, device = time.monotonic(), context.device
    scorer, warnings = context.benchmark(benchmark, settings), list[str]()
    with isolated(context.seed, device):
        if model is None:
            evaluation = scorer.summarize({k: load_rounds(v) for k, v in chains.items()}, task)
        else:
            if all(predictions.values()):
                scorer._stored_predictions = {k: load_prediction(v) for k, v in predictions.items()}
            if reference_method and reference:
                scorer.reference = load_model(context, reference_method, reference)
            fitted = load_model(context, method, model)
            others = {name: other.to(device) for name, other in others.items()}
            evaluation = scorer.evaluate(fitted, with_features(task, features).to(device), others)
            warnings = fitted.journal.warnings
    costs = {"seconds": time.monotonic() - start}  # excludes the bootstrap
    return document(scorer, evaluation, resample, warnings), costs


def document(
    benchmark: Benchmark, evaluation: Evaluation, resample: bool, warnings: list[str]
) -> bytes:
    """The rows and scores as JSON, with numbers already written as in the CSV files."""
    for name in evaluation.tables:
        check_name(name, "the table name")
    tables, scores = dict(evaluation.tables), _score_rows(benchmark, evaluation)
    if resample and (resamples := _resample_rows(evaluation)):
        if RESAMPLES in tables:
            raise ValueError(f"the runner writes the table {RESAMPLES!r}; rename yours")
        tables[RESAMPLES] = pd.DataFrame(resamples)
    parts = {
        "rows": _text(evaluation.rows),
        "tables": {name: _text(table) for name, table in tables.items()},
        "scores": scores,
        "warnings": warnings,
    }
    return json.dumps(parts).encode()


def declared_metrics(benchmark: Benchmark) -> dict[str, Metric]:
    """The record of each metric that the benchmark may report."""
    return {**METRICS, **benchmark.metric_records}


def _text(rows: pd.DataFrame) -> str:
    if clash := {"dataset", "method", "seed", "split"} & set(rows.columns):
        raise ValueError(f"the runner adds the columns {sorted(clash)}; rename the benchmark's")
    return to_csv(rows)


def _place(score: Score) -> dict[str, str]:
    condition = ";".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in score.condition.items()
    )
    return {
        "eval_dataset": score.eval_dataset or "",
        "condition": condition,
        "metric": score.metric,
    }


def _score_rows(benchmark: Benchmark, evaluation: Evaluation) -> list[dict[str, str]]:
    scores = {}
    for score in evaluation.scores:
        place = _place(score)
        if not math.isfinite(score.value):
            raise FloatingPointError(f"{score.metric} is {score.value}")
        if score.metric not in declared_metrics(benchmark):
            raise ValueError(f"declare which way {score.metric!r} is better in `metric_records`")
        if (key := tuple(place.values())) in scores:
            condition = place["condition"]
            raise ValueError(f"{score.metric!r} is scored twice under the condition {condition!r}")
        scores[key] = place | {"draws": str(evaluation.draws), "value": f"{score.value:.8g}"}
    return list(scores.values())


def _resample_rows(evaluation: Evaluation) -> list[dict[str, object]]:
    return [{**_place(s), **bootstrap(s.resampling)} for s in evaluation.scores if s.resampling]
