"""Profiles choose the data and the budget, from which plug-ins choose their default settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Profile:
    """A named choice of data sets and training budget, from which plug-ins take defaults."""

    name: str
    """The name that `--profile` takes."""
    budget: Literal["quick", "full"]
    """The default length of training."""
    dataset: str
    """The data set that image benchmarks train on."""
    ood_dataset: str
    """The out-of-distribution data set that is paired with `dataset`."""
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict, hash=False)
    """Changes to the default settings of built-in plug-ins, by plug-in name.

    A method's changes apply only when it trains on `dataset`.
    """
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
    """The profile's settings for a built-in plug-in. A user's class of the same name gets none.

    Args:
        dataset: A method's training set. Defaults to the profile's `dataset`.
    """
    by_dataset = {**profile.settings_on, profile.dataset: profile.settings}
    settings = by_dataset.get(dataset or profile.dataset, {})
    return settings.get(getattr(cls, "name", ""), {}) if is_built_in(cls) else {}
