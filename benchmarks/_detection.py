"""What the benchmarks on OOD inputs share."""

from collections.abc import Callable, Iterable, Mapping

from torch import Tensor

from uqbench import (
    Benchmark,
    Headline,
    InputError,
    Predictions,
    Probabilities,
    Regression,
    Resampling,
    Score,
    Task,
    metrics,
)

HEADLINES = (
    # The cost figure uses entropy, because a single network has no mutual information.
    Headline("AUROC entropy", "auroc", "score=entropy", against_cost=True),
    Headline("AUROC MI", "auroc", "score=mutual_information"),
    Headline("AUROC max probability", "auroc", "score=max_probability", optional=True),
    Headline("AUROC energy", "auroc", "score=energy", optional=True),
    Headline("AUROC max logit", "auroc", "score=max_logit", optional=True),
    Headline("AUROC *", "auroc", "score=*", optional=True),
)
SCORES = ("entropy", "mutual_information")
OF_LOGITS = ("energy", "max_logit")
IN_DISTRIBUTION = ""
"""The key of the in-distribution test rows, alongside the names of the OOD sets."""


def require_eval_datasets(benchmark: Benchmark) -> None:
    if not benchmark.config.eval_datasets:
        raise InputError(f"{benchmark.name}.eval_datasets must name an out-of-distribution set")


def first_inputs(task: Task, others: Mapping[str, Task], count: int) -> dict[str, Tensor]:
    return {
        name: source.test.x[:count] for name, source in {IN_DISTRIBUTION: task, **others}.items()
    }


def uncertainties(predictions: Predictions) -> dict[str, dict[str, Tensor]]:
    """Every OOD score of the method, by data set. Regression scores are summed over outputs."""
    first = predictions[IN_DISTRIBUTION]
    # Log-probabilities always have an energy of 0, so scores of logits would mean nothing.
    has_logits = getattr(first, "energy", None) is not None and first.energy.abs().max() > 0.01
    names = (*SCORES, *OF_LOGITS) if has_logits else SCORES

    def of(result: Probabilities | Regression) -> dict[str, Tensor]:
        values = {name: getattr(result, name) for name in names}
        if isinstance(result, Probabilities):  # Hendrycks and Gimpel (2017)
            values["max_probability"] = 1 - result.mean.amax(1)
        values |= sorted(result.scores.items())
        return {name: v.view(len(v), -1).sum(1) for name, v in values.items() if v is not None}

    return {name: of(result) for name, result in predictions.results.items()}


def in_order(scores: Iterable[str]) -> list[str]:
    """Sort score names: entropy and mutual information first, and the others alphabetically."""
    present = set(scores)
    return [*(score for score in SCORES if score in present), *sorted(present - set(SCORES))]


def detection_score(
    measure: Callable[..., float], inliers: Tensor, outliers: Tensor, score: str, name: str
) -> Score:
    """Measure how well `score` separates the OOD set `name` from the test rows."""
    headline = measure is metrics.auroc
    resampling = Resampling(measure, (inliers, outliers), aligned=False) if headline else None
    return Score(measure.__name__, measure(inliers, outliers), {"score": score}, name, resampling)
