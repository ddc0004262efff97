"""The interface of a benchmark that chooses the rows on which a method is fitted."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from uqbench.base.benchmark import Benchmark, BenchmarkConfig, Evaluation
from uqbench.base.method import UncertaintyMethod
from uqbench.base.task import Rows, Task

if TYPE_CHECKING:
    from uqbench.model.fitted import FittedMethod

RoundResult = Mapping[str, Tensor]


@dataclass(frozen=True)
class Round:
    """The inputs to one round of a `SequentialBenchmark`."""

    task: Task
    """The task as the data set loaded it, with its training rows but no validation rows."""
    previous: RoundResult
    """The result of the previous round. It is empty in the first round."""
    seed: int
    """A seed for choices that all methods and chains must share, such as the initial rows."""
    fit: Callable[[Rows], "FittedMethod"]
    """A function that trains the method from scratch on the given rows.

    Training uses the `quick` budget, and any settings that the user gave.
    """


class SequentialBenchmark(Benchmark):
    """Base class for benchmarks that refit a method in rounds, such as active learning.

    Each round is a separate job, and is cached.
    """

    @abstractmethod
    def rounds(
        self, task: Task, method: type[UncertaintyMethod]
    ) -> Mapping[str, Sequence[BenchmarkConfig]]:
        """Return the chains of rounds to run, by any names. Each round is given as its `config`.

        Chains run in parallel. If a chain is extended, its earlier rounds are reused.
        """

    @abstractmethod
    def run_round(self, given: Round) -> RoundResult:
        """Run one round, and return tensors for the next round and for `summarize`."""

    @abstractmethod
    def summarize(self, results: Mapping[str, Sequence[RoundResult]], task: Task) -> Evaluation:
        """Compute the scores from the results of each chain's rounds."""

    def evaluate(self, model: "FittedMethod", task: Task, others: Mapping[str, Task]) -> Evaluation:
        raise TypeError(f"{self.name} fits methods itself, and so cannot score a fitted one")
