"""The one description of a fit, shared by planning, jobs, manifests, baselines and `export`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

Changes = dict[str, Any]
"""Settings by name, with JSON-compatible values."""


@dataclass(frozen=True)
class Tuning:
    """The search by `uqbench tune` that chose some of a fit's settings."""

    trials: int
    splits: list[Changes] = field(default_factory=list)
    """The chosen settings for each split."""
    caveat: str = ""
    """How the run differs from the search, such as "on other data"."""


@dataclass(frozen=True)
class FitSpec:
    """A method with its settings, as plain data. Method classes are referred to by `name`."""

    method: str
    settings: Changes = field(default_factory=dict)
    """All settings once the spec is resolved. Before that, only the changes to the defaults."""
    candidates: list[Changes] = field(default_factory=list)
    """Alternative changes to the settings, of which one is selected on validation rows."""
    teacher: "FitSpec | None" = None
    """The fit that the method requires."""
    is_base: bool = False
    """Whether this fit is a teacher that `--base` substituted for the required method."""
    tuning: Tuning | None = None

    def chain(self) -> Iterator["FitSpec"]:
        """This fit and then its teachers, the nearest first."""
        yield self
        if self.teacher:
            yield from self.teacher.chain()

    def with_settings(self, changes: Changes) -> "FitSpec":
        return replace(self, settings=self.settings | changes)

    def essentials(self) -> "FitSpec":
        """A copy with only the fields that determine the fitted model."""
        teacher = self.teacher and self.teacher.essentials()
        return FitSpec(self.method, self.settings, self.candidates, teacher)
