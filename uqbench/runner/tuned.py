"""Applies what `uqbench tune` chose to a run, and records how far that still holds."""

import logging
from typing import Any

from uqbench.base.profile import Profile, is_built_in
from uqbench.errors import InputError
from uqbench.model.recipe import Recipe
from uqbench.plugins.registry import Registry
from uqbench.runner.datasets import Datasets, Split
from uqbench.runner.networks import Instance
from uqbench.runner.request import Request, Tuned

logger = logging.getLogger("uqbench")


class TunedSettings:
    """The request's, and else the profile's for a built-in method on unchanged data."""

    def __init__(
        self, request: Request, datasets: Datasets, profile: Profile, registry: Registry
    ) -> None:
        self._request, self._datasets = request, datasets
        self._warned: set[tuple[str, str]] = set()
        self._profiles = {
            (dataset, name): Tuned.model_validate(tuned)
            for dataset, methods in profile.tuned.items()
            for name, tuned in methods.items()
            if is_built_in(registry.methods[name].cls) and name not in request.labels
            if not request.settings.get(dataset) and not request.network
        }

    def forget(self, label: str, dataset: str) -> None:
        self._request.tuned.get(dataset, {}).pop(label, None)
        self._profiles.pop((dataset, label), None)

    def _find(self, label: str, dataset: str) -> Tuned | None:
        return self._request.tuned.get(dataset, {}).get(label) or self._profiles.get(
            (dataset, label)
        )

    def of(self, label: str, split: Split) -> dict[str, Any]:
        if not (tuned := self._find(label, split.name)):
            return {}
        if len(tuned.splits) != (count := len(self._datasets.splits(split.name))):
            raise InputError(
                f"{label} was tuned on {len(tuned.splits)} splits of {split.name}, and this run "
                f"has {count}; tune it again"
            )
        return tuned.splits[split.number]

    def records(self, label: str, recipe: Recipe, instance: Instance) -> dict[str, Any]:
        """For the manifest: how the method and each of its teachers were tuned, in all splits."""
        names = [label, *(teacher.cls.name for teacher in recipe.with_teachers()[1:])]
        return {
            name: tuned.model_dump(include={"trials", "splits"})
            | self._caveat(name, tuned, instance)
            for name in names
            if (tuned := self._find(name, instance.split.name))
        }

    def _caveat(self, label: str, tuned: Tuned, instance: Instance) -> dict[str, str]:
        dataset, given = instance.split.name, self._request.given(label)
        caveats = {
            "on other data": tuned.rows not in (None, self._datasets.seen_digest(dataset)),
            "with another network": tuned.network not in (None, instance.network.choice.name),
            "since changed by hand": any(given.keys() & changes.keys() for changes in tuned.splits),
        }
        caveat = ", ".join(words for words, holds in caveats.items() if holds)
        if caveat and (label, dataset) not in self._warned:
            self._warned.add((label, dataset))
            logger.warning("%s was tuned for %s, but %s", label, dataset, caveat)
        return {"caveat": caveat} if caveat else {}
