"""The job that runs one benchmark on one fitted method."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name

from uqbench._benchmark import Benchmark, Evaluation
from uqbench._data import Task
from uqbench._fitted import from_bytes
from uqbench._isolation import isolated
from uqbench._profiles import Profile
from uqbench._results import to_csv
from uqbench._settings import override
from uqbench.metrics import DIRECTIONS


@dataclass(frozen=True)
class ScoreJob:
    benchmark: str
    """`module:Class`, as is `method`."""
    method: str
    profile: Profile
    settings: Mapping[str, object]
    task: Task
    others: Mapping[str, Task]
    seed: int
    device: str

    def run(self, saved_model: bytes | None) -> tuple[bytes, dict[str, float]]:
        """The rows and scores as JSON, with numbers already written as in the CSV files."""
        assert saved_model is not None
        cls, method = resolve_name(self.benchmark), resolve_name(self.method)
        benchmark = cls(override(cls.defaults(self.profile), self.settings, cls.name))
        with isolated(self.seed, self.device):
            model = from_bytes(saved_model, method, self.device)
            others = {name: task.to(self.device) for name, task in self.others.items()}
            evaluation = benchmark.evaluate(model, self.task.to(self.device), others)
        document = {"rows": to_csv(evaluation.rows), "scores": _scores(benchmark, evaluation)}
        return json.dumps(document).encode(), {}


def _scores(benchmark: Benchmark, evaluation: Evaluation) -> list[dict[str, str]]:
    if clash := {"dataset", "method", "seed", "split"} & set(evaluation.rows.columns):
        raise ValueError(f"the runner adds the columns {sorted(clash)}; rename the benchmark's")
    scores = {}
    for score in evaluation.scores:
        condition = ";".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in score.condition.items()
        )
        key = (score.eval_dataset or "", condition, score.metric)
        if not math.isfinite(score.value):
            raise FloatingPointError(f"{score.metric} is {score.value}")
        if score.metric not in {**DIRECTIONS, **benchmark.directions}:
            raise ValueError(f"declare which way {score.metric!r} is better in `directions`")
        if key in scores:
            raise ValueError(f"{score.metric!r} is scored twice under the condition {condition!r}")
        scores[key] = dict(zip(("eval_dataset", "condition", "metric"), key, strict=True))
        scores[key] |= {"draws": str(evaluation.draws), "value": f"{score.value:.8g}"}
    return list(scores.values())
