"""The interface of a benchmark: what it measures, and how it is drawn."""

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
    """What methods are trained on, each in turn."""
    eval_datasets: tuple[str, ...] = ()
    """Further sets to score on."""
    draws: Annotated[int, Field(gt=0, le=10_000)] = 100
    """How many draws to take from each method."""


@dataclass(frozen=True)
class Resampling:
    """How a score follows from the test rows, so that the runner can bootstrap it."""

    function: Callable[..., float]
    """From the arrays to the score."""
    arrays: Sequence[Any]
    """The function's arguments, each with one entry for each row."""
    aligned: bool = True
    """Whether they are about the same rows. If not, each is resampled on its own."""


@dataclass(frozen=True)
class Score:
    """One row of `metrics.csv`."""

    metric: str
    value: float
    condition: Mapping[str, str | float] = field(default_factory=dict)
    """What sets it apart from other scores of that metric, as a size of attack does."""
    eval_dataset: str | None = None
    """None for the set that the method was trained on."""
    resampling: Resampling | None = field(default=None, compare=False, repr=False)
    """How to recompute it on other rows, for its interval."""


@dataclass(frozen=True)
class Evaluation:
    """What a benchmark measured of one fitted method."""

    rows: pd.DataFrame
    """The tidy rows behind the figure. An `eval_dataset` column is optional."""
    scores: Sequence[Score]
    """Its rows of `metrics.csv`."""
    draws: int
    """How many draws the predictions really had."""
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Further tidy rows, written to `<benchmark>-<name>.csv`."""


class Benchmark(ABC):
    """Scores fitted methods and draws the result."""

    name: ClassVar[str]
    revision: ClassVar[int]
    """Raise it when the scores change meaning. A class that sets none has its source hash."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]]
    """The files, folders and glob patterns that it reads, or `()` if it reads none.

    Without this, a class of your own is computed afresh in every run. With it, its results are
    cached until its source or the content of one of these changes. A subclass does not inherit it.
    """
    kind: ClassVar[Kind | None] = "classification"
    """The tasks that it takes; None for both kinds."""
    metric_records: ClassVar[Mapping[str, Metric]] = {}
    """The metrics that it reports and `metrics.METRICS` does not list."""
    headlines: ClassVar[Sequence[Headline] | None] = None
    """Its columns in the leaderboard; None for its first score."""
    also_gated: ClassVar[Sequence[Headline]] = ()
    """What the gate judges beside the headlines. Without either, it judges every score."""
    display_order: ClassVar[float] = 100
    """Where its columns stand. Prediction is timed by a data set's first benchmark."""
    asked_by: ClassVar[Literal["data", "ood", "level"] | None] = None
    """The option that runs it on the user's data. A subclass does not inherit it."""
    draws_seed: ClassVar[str] = "calibration"
    """Benchmarks with the same word here share their draws, and so their clean predictions."""
    profiles: ClassVar[tuple[str, ...] | None] = None
    """The profiles that run the benchmark without being asked to; None for all of them."""
    one_figure: ClassVar[bool] = False
    """Whether `plot` gets all the training sets at once, rather than each in turn."""
    further_figures: ClassVar[Mapping[str, bool]] = {}
    """By name, whether the report shows it. The class method `plot_<name>` draws it."""
    opening_figures: ClassVar[Mapping[str, float]] = {}
    """The further figures that come first in the report, each with its place among them."""
    config: BenchmarkConfig
    reference: "FittedMethod"
    """In `evaluate`, the fitted method that `requires` asked for."""
    _stored_predictions: Mapping[str, Probabilities | Regression] | None = None

    def __init__(self, config: Any) -> None:
        self.config = config

    @classmethod
    def defaults(cls, profile: Profile) -> BenchmarkConfig:
        """The settings under `profile` that the user has not chosen."""
        config: BenchmarkConfig = (config_class(cls) or BenchmarkConfig)(
            datasets=(profile.dataset,)
        )
        return config

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        """The name and settings of a method to fit once, with a seed of its own, as `reference`."""
        return None

    def check_method(self, method: type[UncertaintyMethod]) -> None:
        """Raise `Unsupported`, with the reason, to leave a method's entries blank."""
        return

    def prepare(self, task: Task) -> Mapping[str, pd.DataFrame]:
        """Before any training, refuse an unsuitable task with `InputError`.

        Returns the tables that the figure needs and no method changes, by name.
        """
        return {}

    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]:
        """The inputs, by names of your choice, whose predictions the runner is to store."""
        return {}

    def clean_predictions(
        self, model: "FittedMethod", task: Task, others: Mapping[str, Task]
    ) -> Mapping[str, Any]:
        """`Probabilities` or a `Regression` for each of `clean_inputs`, from one set of draws.

        In a run they come from the cache, and cost no forward pass.
        """
        if self._stored_predictions is not None:
            return self._stored_predictions
        predictor, mix = model.sample(self.config.draws), classify if task.classes else regress
        return {name: mix(predictor, x) for name, x in self.clean_inputs(task, others).items()}

    @abstractmethod
    def evaluate(self, model: "FittedMethod", task: Task, others: Mapping[str, Task]) -> Evaluation:
        """Measure `model` on `task`, and on `config.eval_datasets` in `others`.

        The tasks come without their training rows.
        """

    @classmethod
    def plot(cls, data: "PlotData") -> "Figure | None":
        """The figure, from the CSV files alone. Its docstring is the caption in the report."""
        return None

    @classmethod
    def footnote(cls, data: "PlotData") -> str:
        """What a reader of its columns should know, to stand below the leaderboard."""
        return ""

    @classmethod
    def claims(
        cls, tables: Mapping[str, pd.DataFrame], methods: Mapping[str, Mapping[str, Any]]
    ) -> Iterable[Claim]:
        """A paper's claims about this benchmark, from a run's tables and its manifest's `methods`.

        It is asked about every run, so `tables` may hold no more than an empty "metrics".

        Args:
            tables: The run's tables, by file name without `.csv`.
            methods: For each label, its `method`, and its `settings` and any `teachers` by data
                set.
        """
        return ()

    @classmethod
    def gaps(cls, rows: pd.DataFrame) -> Iterable[Gap]:
        """Each method's largest gap from a paper's curve, from the rows of `<benchmark>.csv`."""
        return ()


@dataclass(frozen=True)
class Predictions:
    """What a method said about a benchmark's `clean_inputs`, under the same keys."""

    results: Mapping[str, Probabilities | Regression]
    temperature: float | None = None
    """The one that the fit chose on validation rows, if it did. It has not been applied."""
    chosen: Mapping[str, object] = field(default_factory=dict)
    """The settings that the method's candidates vary, as the fit chose them."""
    warn: Callable[[str], object] = logging.getLogger("uqbench").warning
    """Puts a warning beside the results."""

    def __getitem__(self, name: str) -> Any:
        return self.results[name]


class PredictionBenchmark(Benchmark):
    """A benchmark that needs only predictions, so that it can score those made elsewhere too."""

    @abstractmethod
    def clean_inputs(self, task: Task, others: Mapping[str, Task]) -> Mapping[str, Tensor]: ...

    @abstractmethod
    def score(self, predictions: Predictions, task: Task, others: Mapping[str, Task]) -> Evaluation:
        """Measure the predictions for `clean_inputs` against the tasks' targets."""

    def evaluate(self, model: "FittedMethod", task: Task, others: Mapping[str, Task]) -> Evaluation:
        varied = sorted({name for changes in model.method.candidates() for name in changes})
        chosen = {name: getattr(model.method.config, name) for name in varied if task.select}
        results = self.clean_predictions(model, task, others)
        predictions = Predictions(results, model.temperature, chosen, model.journal.warn)
        return self.score(predictions, task, others)
