"""What a fit leaves behind, which is all that a model's file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import torch

from uqbench.base.journal import Journal
from uqbench.base.method import Problem, UncertaintyMethod
from uqbench.base.settings import override
from uqbench.data.preprocessor import Preprocessor
from uqbench.data.standardize import Standardizer


@dataclass(eq=False, repr=False)
class ModelState:
    method: UncertaintyMethod
    journal: Journal
    """The curves and warnings that the fit recorded."""
    scales: dict[str, Standardizer] = field(default_factory=dict)
    """The standardisation of "x" and of "y", where there is one."""
    noise_factor: float | None = None
    """It multiplies the method's noise or, where it has none, is the noise."""
    temperature: float | None = None
    """A classifier's temperature, where one was fitted on validation rows."""
    applies_temperature: bool = False
    """Whether `predict` applies it. A benchmark's model does not, and `sample` never does."""
    preprocessor: Preprocessor | None = None
    """What turns a table or images into inputs. Without one, they are taken as they are."""
    classes: tuple[str, ...] | None = None
    """The classes' names, in the order of their probabilities."""
    thresholds: dict[float, float] = field(default_factory=dict)
    """The conformal threshold for each coverage level."""
    holds_rows: bool = False
    """Whether training inputs were found in the method's state."""

    def __post_init__(self) -> None:
        self.method.eval()

    @property
    def device(self) -> torch.device:
        tensors = chain(self.method.parameters(), self.method.buffers())
        return next(tensors, torch.empty(0)).device


def build(
    cls: type[UncertaintyMethod], problem: Problem, settings: Mapping[str, object]
) -> UncertaintyMethod:
    """An unfitted method with its defaults for `problem`, overridden by `settings`."""
    return cls(problem, override(cls.defaults(problem), settings, cls.name))
