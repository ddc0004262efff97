"""Base classes for benchmarks, which score fitted methods and plot the scores."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import pandas as pd
from pydantic import Field
from torch import Tensor

from uqbench.base.method import UncertaintyMethod
from uqbench.base.prediction import Probabilities, Regression, classify, regress
from uqbench.base.profile import Profile
from uqbench.base.reporting import Claim, Gap, Headline, Metric
from uqbench.base.settings import config_class
from uqbench.base.task import Kind, Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from uqbench.model.fitted import FittedMethod
    from uqbench.plotting import PlotData


@dataclass(frozen=True, kw_only=True)
class BenchmarkConfig:
    """The settings that every benchmark has. Subclass it to add more."""

    datasets: Annotated[tuple[str, ...], Field(min_length=1)]
    """Names of the training sets. Each method is trained on each of them separately."""
    eval_datasets: tuple[str, ...] = ()
    """Names of additional data sets to evaluate on, such as out-of-distribution (OOD) sets."""
    draws: Annotated[int, Field(gt=0, le=10_000)] = 100
    """Number of draws to sample from each method."""


@dataclass(frozen=True)
class Resampling:
    """The function and the per-row data behind a score, so that the runner can bootstrap it."""

    function: Callable[..., float]
    """The function that computes the score, called as `function(*arrays)`."""
    arrays: Sequence[Any]
    """The function's arguments, each with one entry for each row."""
    aligned: bool = True
    """Whether the arrays describe the same rows. If not, each array is resampled independently."""


@dataclass(frozen=True)
class Score:
    """One value of one metric, which becomes a row of `metrics.csv`."""

    metric: str
    value: float
    condition: Mapping[str, str | float] = field(default_factory=dict)
    """Parameters that distinguish scores of the same metric, such as `{"epsilon": 0.1}`."""
    eval_dataset: str | None = None
    """Name of the data set that was evaluated, or None if the method was trained on that set."""
    resampling: Resampling | None = field(default=None, compare=False, repr=False)
    """How to recompute the score on resampled test rows, for its bootstrap interval."""


@dataclass(frozen=True)
class Evaluation:
    """The result of evaluating one fitted method on one benchmark."""

    rows: pd.DataFrame
    """The data behind the figure, in long format. An `eval_dataset` column is optional."""
    scores: Sequence[Score]
    """The scores to write to `metrics.csv`."""
    draws: int
    """Number of draws that the predictions actually used."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Additional long-format tables by name, each written to `<benchmark>-<name>.csv`."""


class Benchmark(ABC):
    """Base class for benchmarks, which score fitted methods and plot the results."""

    name: ClassVar[str]
    revision: ClassVar[int]
    """Version number, to increase when the scores change meaning. Defaults to the source hash."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]]
    """Files, folders and glob patterns that the benchmark reads, or `()` if it reads none.

    If a user-defined benchmark does not set this attribute, it is recomputed in every run. If it
    does, its results are cached until its source or the content of a listed file changes.
    Subclasses do not inherit this attribute.
    """
    kind: ClassVar[Kind | None] = "classification"
    """The kind of task that the benchmark accepts, or None for both kinds."""
    metric_records: ClassVar[Mapping[str, Metric]] = {}
    """Descriptions of the benchmark's metrics that `metrics.METRICS` does not list, by name."""
    headlines: ClassVar[Sequence[Headline] | None] = None
    """The benchmark's columns in the leaderboard. None selects its first score."""
    also_gated: ClassVar[Sequence[Headline]] = ()
    """Scores that the gate judges in addition to `headlines`.

    If neither attribute is set, the gate judges every score.
    """
    display_order: ClassVar[float] = 100
    """Sort key for the position of the benchmark's columns in the leaderboard.

    The prediction time on a data set is taken from the first benchmark in this order.
    """
    asked_by: ClassVar[Literal["data", "ood", "level"] | None] = None
    """The option that runs the benchmark on a user's own data. Subclasses do not inherit it."""
    draws_seed: ClassVar[str] = "calibration"
    """Key from which the seed of the draws is derived.

    Benchmarks with the same key share their draws, and therefore their clean predictions.
    """
    profiles: ClassVar[tuple[str, ...] | None] = None
    """Profiles that run the benchmark by default, or None for all profiles."""
    one_figure: ClassVar[bool] = False
    """Whether `plot` is called once for all training sets, rather than once for each."""
    further_figures: ClassVar[Mapping[str, bool]] = {}
    """Additional figures, as a mapping from each name to whether the report shows that figure.

    The class method `plot_<name>` draws each figure.
    """
    opening_figures: ClassVar[Mapping[str, float]] = {}
    """The `further_figures` that open the report, as a mapping from each name to its position."""
    config: BenchmarkConfig
    reference: "FittedMethod"
    """The fitted method that `requires` asked for. It is available in `evaluate`."""
    _stored_predictions: Mapping[str, Probabilities | Regression] | None = None

    def __init__(self, config: Any) -> None:
        self.config = config

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        """Return the benchmark's default settings under `profile`."""
        config: BenchmarkConfig = (config_class(cls) or BenchmarkConfig)(
            datasets=(profile.dataset,)
        )
        return config

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        """Return the name and settings of a reference method, or None if none is needed.

        The reference is fitted once, with its own seed, and is then available as `self.reference`.
        """
        return None

    def check_method(self, method: type[UncertaintyMethod]) -> None:
        """Raise `Unsupported`, with the reason, to skip a method and leave its entries blank."""
        return

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        """Validate the task before any training, and raise `InputError` if it is unsuitable.

        Raise `Unsupported` instead to skip the task for every method, with the reason.

        Returns:
            Tables that the figure needs and that are the same for every method, by name.
        """
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        """Return the unperturbed inputs whose predictions the runner should cache, by any names."""
        return {}

    def clean_predictions(
        self, model: "FittedMethod", task: Task, others: Mapping[str, Task]
    ) -> Mapping[str, Any]:
        """Return the predictions for each entry of `clean_inputs`, all from the same draws.

        Each prediction is a `Probabilities` or a `Regression`. During a run, the predictions are
        read from the cache and need no forward pass.
        """
        if self._stored_predictions is not None:
            return self._stored_predictions
        predictor, mix = model.sample(self.config.draws), classify if task.classes else regress
        return {name: mix(predictor, x) for name, x in self.clean_inputs(task, others).items()}

    @abstractmethod
    def evaluate(self, model: "FittedMethod", task: Task, others: Mapping[str, Task]) -> Evaluation:
        """Evaluate one fitted method.

        Args:
            model: The fitted method.
            task: The task that the method was trained on, without its training rows.
            others: The tasks of `config.eval_datasets` by name, without their training rows.
        """

    @classmethod
    def plot(cls, data: "PlotData") -> "Figure | None":
        """Draw the figure from the stored CSV files. The docstring is the report's caption."""
        return None

    @classmethod
    def footnote(cls, data: "PlotData") -> str:
        """Return a note on the benchmark's columns, which is printed below the leaderboard."""
        return ""

    @classmethod
    def claims(
        cls, tables: Mapping[str, pd.DataFrame], methods: Mapping[str, Mapping[str, Any]]
    ) -> Iterable[Claim]:
        """Return a paper's claims about this benchmark, with the run's evidence for each.

        This method is called for every run, so `tables` may hold only an empty "metrics" table.

        Args:
            tables: The run's tables, by file name without `.csv`.
            methods: The `methods` section of the run's manifest. For each label, it holds the
                `method`, and the `settings` and any `teachers` by data set.
        """
        return ()

    @classmethod
    def gaps(cls, rows: pd.DataFrame) -> Iterable[Gap]:
        """Return each method's largest gap from a paper's curve, given `<benchmark>.csv`."""
        return ()


@dataclass(frozen=True)
class Predictions:
    """A method's predictions for a benchmark's `clean_inputs`, under the same keys."""

    results: Mapping[str, Probabilities | Regression]
    temperature: float | None = None
    """The temperature fitted on validation rows, if any. It is not applied to `results`."""
    chosen: Mapping[str, object] = field(default_factory=dict)
    """The values that the fit selected for the settings that the method's candidates vary."""
    warn: Callable[[str], object] = logging.getLogger("uqbench").warning
    """A function that records a warning with the results."""

    def __getitem__(self, name: str) -> Any:
        return self.results[name]


class PredictionBenchmark(Benchmark):
    """Base class for benchmarks that need only predictions, and not the fitted model.

    Such a benchmark can also score predictions that were made outside uqbench.
    """

    @abstractmethod
    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]: ...

    @abstractmethod
    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        """Score the predictions for `clean_inputs` against the tasks' targets."""

    def evaluate(self, model: "FittedMethod", task: Task, others: Mapping[str, Task]) -> Evaluation:
        varied = sorted({name for changes in model.method.candidates() for name in changes})
        chosen = {name: getattr(model.method.config, name) for name in varied if task.select}
        results = self.clean_predictions(model, task, others)
        predictions = Predictions(results, model.temperature, chosen, model.journal.warn)
        return self.score(predictions, task, others)
