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
    """What a method may know before it sees data."""

    kind: Kind
    network: Network
    rows: int
    """N, the number of training rows."""
    budget: Budget = "full"
    """Either "quick" or "full": how long defaults should train."""
    noise_std: float | None = None
    """The observation noise in standardised units, where it is known."""

    @property
    def images(self) -> bool:
        """Whether the inputs are images."""
        return len(self.network.input_shape) == 3

    def likelihood(self) -> Likelihood:
        """A new observation model for this problem."""
        return Likelihood(self.kind, self.network.outputs, self.noise_std)


@dataclass(frozen=True)
class TrainingData:
    """Standardised rows to learn from. `validation` may be empty."""

    train: Rows
    validation: Rows
    """Held-out rows, for the method's own choices."""
    teacher: "UncertaintyMethod | None" = None
    """The fitted method that `UncertaintyMethod.requires` asked for."""
    journal: Journal = field(default_factory=Journal)
    """Where to record training curves and warnings."""


class UncertaintyMethod(nn.Module, ABC):
    """A way to fit a distribution over functions.

    Annotate `config` with a frozen dataclass of settings. Keep everything learned in parameters
    or buffers: benchmarks see the method as rebuilt from its `state_dict`.
    """

    name: ClassVar[str]
    revision: ClassVar[int]
    """Raise it when the results change. A class that sets none has its source hash."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]]
    """The files, folders and glob patterns that it reads, or `()` if it reads none.

    Without this, a class of your own is computed afresh in every run. With it, its results are
    cached until its source or the content of one of these changes. A subclass does not inherit it.
    """
    display_name: ClassVar[str]
    """What figures call it. A class that sets none is called by its `name`."""
    figure_color: ClassVar[str]
    """Its colour in every figure. A class that sets none gets a spare one."""
    figure_marker: ClassVar[str]
    """Its Matplotlib marker. A class that sets none gets one by its place."""
    display_order: ClassVar[float] = 100
    """Its place among the methods in a figure."""
    stochastic: ClassVar[bool] = True
    """Whether draws differ from each other."""
    has_joint_draws: ClassVar[bool] = True
    """False if a draw already averages over functions, so that only its marginals have meaning."""
    keeps_data: ClassVar[bool] = False
    """Whether its state holds something of each training row, so that saving it needs consent."""
    takes_checkpoint: ClassVar[bool] = False
    """Whether its network comes trained. Methods that build on it then get that network too."""
    is_default_base: ClassVar[bool] = False
    """Whether `--base` takes its place for the methods that require it. It is not inherited."""
    needs_one_network: ClassVar[bool] = False
    """Whether what it requires must be a `WeightDistribution` that is not stochastic."""
    profiles: ClassVar[tuple[str, ...] | None] = None
    """The profiles that run the method without being asked to; None for all of them."""
    reference_kind: ClassVar[Literal["", "plain", "blind"]] = ""
    """Makes it a reference that joins every run on users' data; "blind" if it ignores inputs."""
    config: Any

    def __init__(self, problem: Problem, config: Any) -> None:
        """Build modules, or raise `Unsupported` with the reason to decline the problem."""
        super().__init__()
        self.problem, self.config = problem, config

    @classmethod
    def defaults(cls, problem: Problem) -> Any:
        """The settings for `problem` that the user has not chosen."""
        return (config_class(cls) or NoConfig)()

    @classmethod
    def label_note(cls, settings: Mapping[str, object]) -> str:
        """A few words that figures and tables put after its name, where a reader needs them."""
        return ""

    def candidates(self) -> Sequence[Mapping[str, object]]:
        """Changes to the settings, each tried on validation rows where the task selects."""
        return ()

    def search_space(self) -> Mapping[str, Range | Sequence[object]]:
        """For `uqbench tune`: a `Range`, or a list of values, for each setting to search.

        Without one, it tries the `candidates`.
        """
        return {}

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        """The name and settings of a method to fit first and pass as `data.teacher`."""
        return None

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Learn from the data. The caller has seeded torch.

        A setting that it chooses on `data.validation` goes into a new `self.config`. That is saved,
        and a refit on all rows starts from it.
        """

    @abstractmethod
    def sample(self, draws: int) -> Predictor:
        """Draw fixed, differentiable functions. A finite ensemble returns all its members."""


class WeightDistribution(UncertaintyMethod):
    """A method that is a distribution over the main network's flat weight vector."""

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__(problem, config)
        self.network = problem.network
        self.likelihood = problem.likelihood()

    @abstractmethod
    def sample_weights(self, draws: int) -> Tensor:
        """Weight vectors, [draws, K]."""

    def nll(self, weights: Tensor, rows: Rows) -> Tensor:
        """The mean negative log-likelihood over draws and rows."""
        return self.likelihood.nll(self.network(weights, rows.x), rows.y).mean()

    def sample(self, draws: int) -> Predictor:
        with torch.no_grad():
            weights = self.sample_weights(draws).clone()
        return NetworkPredictor(self.network, weights, self.likelihood.predict)


def predicting_function(cls: type[UncertaintyMethod]) -> object:
    """The function in which the method's author says what a draw is."""
    if issubclass(cls, WeightDistribution) and cls.sample is WeightDistribution.sample:
        return cls.sample_weights
    return cls.sample
