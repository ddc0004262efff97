"""Profiles choose the data and the budget, from which plug-ins choose their default settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Profile:
    name: str
    """As `--profile` takes it."""
    budget: Literal["quick", "full"]
    """How long methods train."""
    dataset: str
    """The data set that image benchmarks train on."""
    ood_dataset: str
    """Its out-of-distribution companion."""
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict, hash=False)
    """By built-in plug-in, where it departs from its defaults. A method does so on `dataset`."""
    tuned: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False, repr=False)
    """The `tuned` table of a file that `uqbench tune` wrote, for built-in methods."""
    settings_on: Mapping[str, Mapping[str, Mapping[str, object]]] = field(
        default_factory=dict, hash=False
    )
    """Settings of built-in methods on data sets other than `dataset`, by data set and method."""


OWN_DATA, OWN_OOD = "own-data", "own-ood"
"""The data sets that stand in for `dataset` and `ood_dataset` under `--data`."""


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("uqbench.")


def preset(profile: Profile, cls: type, dataset: str | None = None) -> Mapping[str, object]:
    """The profile's settings for a plug-in. A user's class of the same name gets none.

    Args:
        dataset: A method's training set; by default the profile's own.
    """
    by_dataset = {**profile.settings_on, profile.dataset: profile.settings}
    settings = by_dataset.get(dataset or profile.dataset, {})
    return settings.get(getattr(cls, "name", ""), {}) if is_built_in(cls) else {}
