"""The interface that every uncertainty method implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from uqbench.base.journal import Journal
from uqbench.base.likelihood import Likelihood
from uqbench.base.network import Network
from uqbench.base.network_predictor import NetworkPredictor
from uqbench.base.prediction import Predictor
from uqbench.base.settings import NoConfig, Range, config_class
from uqbench.base.task import Kind, Rows

Budget = Literal["quick", "full"]


@dataclass(frozen=True)
class Problem:
    """The description of a task that a method receives before it sees any data."""

    kind: Kind
    network: Network
    rows: int
    """N, the number of training rows."""
    budget: Budget = "full"
    """The default length of training, either "quick" or "full"."""
    noise_std: float | None = None
    """Standard deviation of the observation noise in standardised units, if it is known."""

    @property
    def images(self) -> bool:
        """Whether the inputs are images."""
        return len(self.network.input_shape) == 3

    def likelihood(self) -> Likelihood:
        """Create a new observation model for this problem."""
        return Likelihood(self.kind, self.network.outputs, self.noise_std)


@dataclass(frozen=True)
class TrainingData:
    """The standardised data that `UncertaintyMethod.fit` receives."""

    train: Rows
    validation: Rows
    """Held-out rows, which the method may use for model selection. There may be none."""
    teacher: "UncertaintyMethod | None" = None
    """The fitted method that `UncertaintyMethod.requires` asked for."""
    journal: Journal = field(default_factory=Journal)
    """The log in which to record training curves and warnings."""


class UncertaintyMethod(nn.Module, ABC):
    """Base class for uncertainty methods, which fit a distribution over functions.

    To give a method settings, annotate `config` with a frozen dataclass. Store everything that the
    method learns in parameters or buffers, because benchmarks receive a copy that is rebuilt from
    its `state_dict`.
    """

    name: ClassVar[str]
    revision: ClassVar[int]
    """Version number, to increase when the results change. Defaults to the source hash."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]]
    """Files, folders and glob patterns that the method reads, or `()` if it reads none.

    If a user-defined method does not set this attribute, it is retrained in every run. If it does,
    its results are cached until its source or the content of a listed file changes. Subclasses do
    not inherit this attribute.
    """
    display_name: ClassVar[str]
    """Name shown in figures. Defaults to `name`."""
    figure_color: ClassVar[str]
    """The method's colour in every figure. By default, an unused colour is assigned."""
    figure_marker: ClassVar[str]
    """The method's Matplotlib marker. By default, a marker is assigned by its position."""
    display_order: ClassVar[float] = 100
    """Sort key for the method's position in figures."""
    stochastic: ClassVar[bool] = True
    """Whether draws differ from each other."""
    has_joint_draws: ClassVar[bool] = True
    """False if each draw already averages over functions, so that only marginals are meaningful."""
    keeps_data: ClassVar[bool] = False
    """Whether the fitted state holds per-row training data. Saving then needs `include_data`."""
    takes_checkpoint: ClassVar[bool] = False
    """Whether the method uses a pretrained network. Methods that build on it use the same one."""
    is_default_base: ClassVar[bool] = False
    """Whether `--base` replaces this method as a teacher. Subclasses do not inherit it."""
    needs_one_network: ClassVar[bool] = False
    """Whether the method's teacher must be a deterministic `WeightDistribution`."""
    profiles: ClassVar[tuple[str, ...] | None] = None
    """Profiles that run the method by default, or None for all profiles."""
    reference_kind: ClassVar[Literal["", "plain", "blind"]] = ""
    """If not empty, the method is a reference that is added to every run on a user's own data.

    "blind" marks a reference that ignores its inputs, and "plain" marks any other reference.
    """
    config: Any

    def __init__(self, problem: Problem, config: Any) -> None:
        """Build the method's modules. To decline the problem, raise `Unsupported` with a reason."""
        super().__init__()
        self.problem, self.config = problem, config

    @classmethod
    def defaults(cls, problem: Problem) -> Any:
        """Return the method's default settings for `problem`."""
        return (config_class(cls) or NoConfig)()

    @classmethod
    def label_note(cls, settings: Mapping[str, object]) -> str:
        """Return a short qualifier that figures and tables show after the method's name."""
        return ""

    def candidates(self) -> Sequence[Mapping[str, object]]:
        """Return alternative changes to the settings, to be compared on validation rows.

        The candidates are tried only on tasks that set `Task.select`.
        """
        return ()

    def search_space(self) -> Mapping[str, Range | Sequence[object]]:
        """Return the search space of `uqbench tune`: a `Range` or a list for each setting.

        If the search space is empty, `tune` tries the `candidates`.
        """
        return {}

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        """Return the name and settings of a method to fit first and pass as `data.teacher`."""
        return None

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Train the method. The caller has already seeded torch.

        If the method selects a setting on `data.validation`, it should assign an updated
        `self.config`. The updated settings are saved, and a refit on all rows starts from them.
        """

    @abstractmethod
    def sample(self, draws: int) -> Predictor:
        """Sample `draws` fixed, differentiable functions, and return them as one predictor.

        A finite ensemble returns all its members, whatever the value of `draws`.
        """


class WeightDistribution(UncertaintyMethod):
    """Base class for methods that are a distribution over the main network's flat weights."""

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__(problem, config)
        self.network = problem.network
        self.likelihood = problem.likelihood()

    @abstractmethod
    def sample_weights(self, draws: int) -> Tensor:
        """Sample flat weight vectors, [draws, K]."""

    def nll(self, weights: Tensor, rows: Rows) -> Tensor:
        """Return the negative log-likelihood of `rows`, averaged over draws and rows."""
        return self.likelihood.nll(self.network(weights, rows.x), rows.y).mean()

    def sample(self, draws: int) -> Predictor:
        with torch.no_grad():
            weights = self.sample_weights(draws).clone()
        return NetworkPredictor(self.network, weights, self.likelihood.predict)


def predicting_function(cls: type[UncertaintyMethod]) -> object:
    """The function that defines the method's draws: `sample_weights`, or else `sample`."""
    if issubclass(cls, WeightDistribution) and cls.sample is WeightDistribution.sample:
        return cls.sample_weights
    return cls.sample
