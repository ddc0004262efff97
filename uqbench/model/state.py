"""The state of a fitted model, which is everything that a model file stores."""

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
    """The standardisation of the inputs ("x") and of the targets ("y"), if they have one."""
    noise_factor: float | None = None
    """A factor on the method's noise. If the method has no noise, this is the noise itself."""
    temperature: float | None = None
    """A classifier's temperature, if one was fitted on validation rows."""
    applies_temperature: bool = False
    """Whether `predict` applies `temperature`. False in benchmarks. `sample` never applies it."""
    preprocessor: Preprocessor | None = None
    """The encoder from a table or images to inputs. If it is None, inputs are used unchanged."""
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
