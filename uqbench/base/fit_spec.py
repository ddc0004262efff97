"""The one description of a fit, shared by planning, jobs, manifests, baselines and `export`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

Changes = dict[str, Any]
"""Values of settings by name, as JSON holds them."""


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
    """A method with its settings. It is plain data, and names each method's class by its `name`."""

    method: str
    settings: Changes = field(default_factory=dict)
    """Every setting once the spec is resolved; before that, the departures from the defaults."""
    candidates: list[Changes] = field(default_factory=list)
    """Changes to the settings, of which validation rows choose one."""
    teacher: "FitSpec | None" = None
    """The fit that the method requires."""
    is_base: bool = False
    """Whether `--base` put this teacher in place of the method that its student requires."""
    tuning: Tuning | None = None

    def chain(self) -> Iterator["FitSpec"]:
        """This fit and then its teachers, the nearest first."""
        yield self
        if self.teacher:
            yield from self.teacher.chain()

    def with_settings(self, changes: Changes) -> "FitSpec":
        return replace(self, settings=self.settings | changes)

    def essentials(self) -> "FitSpec":
        """Only what decides the fitted model, without the record of how it was chosen."""
        teacher = self.teacher and self.teacher.essentials()
        return FitSpec(self.method, self.settings, self.candidates, teacher)
