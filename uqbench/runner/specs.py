"""Turns each label of a request into a `FitSpec`. All sources of settings are merged here.

In increasing precedence, the sources are the method's defaults, the profile's presets, tuned
settings, and the user's own settings.
"""

import logging
from contextlib import suppress
from dataclasses import replace

from uqbench.base.fit_spec import Changes, FitSpec, Tuning
from uqbench.base.profile import Profile, is_built_in, preset
from uqbench.errors import InputError, Unsupported
from uqbench.model.resolve import is_default_base, resolve, takes_checkpoint
from uqbench.plugins.registry import Registry
from uqbench.runner.datasets import Split
from uqbench.runner.request import Request, Tuned
from uqbench.runner.tasks import SplitWithNetwork, Tasks

logger = logging.getLogger("uqbench")


class Specs:
    def __init__(
        self, request: Request, registry: Registry, profile: Profile, tasks: Tasks
    ) -> None:
        self._request, self._profile, self._tasks = request, profile, tasks
        self.classes = registry.method_classes
        self.asked_for: set[str] = set()
        """The labels whose settings have been looked up, teachers included."""
        self.uses_base = False
        self._untuned: set[tuple[str, str]] = set()
        self._warned: set[tuple[str, str]] = set()

    def place(self, label: str, split: Split) -> SplitWithNetwork:
        """The split with the checkpoint if the method uses one, or else with the plain network."""
        if trained := self._tasks.trained(split):
            is_one = self.classes[self._request.method_of(label)].takes_checkpoint
            with suppress(Unsupported):  # the plain network will report the reason
                if is_one or takes_checkpoint(self.resolved(label, trained), self.classes):
                    return trained
        return self._tasks.untrained(split)

    def resolved(
        self, label: str, split: SplitWithNetwork, changes: Changes | None = None
    ) -> FitSpec:
        """What to fit for a method or label. `changes` override even the user's settings."""

        def teacher_for(required: str) -> FitSpec:
            return self._asked(self._teacher_label(required), split)

        asked = self._asked(label, split).with_settings(changes or {})
        return resolve(asked, self.classes, split.task, split.problem, teacher_for)

    def for_rounds(self, label: str, split: SplitWithNetwork) -> tuple[FitSpec, dict[str, FitSpec]]:
        """The user's own settings of a method, and of its teachers by their required names.

        Presets and tuned settings are left out, since they were chosen on fully labelled data.
        """
        teachers: dict[str, FitSpec] = {}

        def teacher_for(required: str) -> FitSpec:
            return teachers.setdefault(required, self._given(self._teacher_label(required)))

        resolve(given := self._given(label), self.classes, split.task, split.problem, teacher_for)
        return given, teachers

    def ignore_tuning(self, label: str, dataset: str) -> None:
        """Start the label from its untuned settings, until the request has new tuned ones."""
        self._request.tuned.get(dataset, {}).pop(label, None)
        self._untuned.add((label, dataset))

    def _teacher_label(self, required: str) -> str:
        base = self._request.base
        if base and required in self.classes and is_default_base(self.classes[required]):
            self.uses_base = True
            return base
        return required

    def _given(self, label: str) -> FitSpec:
        self.asked_for.add(label)
        return FitSpec(self._request.method_of(label), self._request.given(label))

    def _asked(self, label: str, split: SplitWithNetwork) -> FitSpec:
        given = self._given(label)
        settings = dict(preset(self._profile, self.classes[given.method], split.name))
        if not (tuned := self._tuned(label, split.name)):
            return replace(given, settings=settings | given.settings)
        if len(tuned.splits) != (count := len(self._tasks.datasets.splits(split.name))):
            raise InputError(
                f"{label} was tuned on {len(tuned.splits)} splits of {split.name}, and this run "
                f"has {count}; tune it again"
            )
        tuning = Tuning(tuned.trials, tuned.splits, self._caveat(label, tuned, split))
        settings |= tuned.splits[split.number] | given.settings
        return FitSpec(given.method, settings, tuning=tuning)

    def _tuned(self, label: str, dataset: str) -> Tuned | None:
        """The tuned settings of the label or its parents in the request, or else in the profile."""
        request, method = self._request, self._request.method_of(label)
        for name in request.lineage(label):
            if tuned := request.tuned.get(dataset, {}).get(name):
                return tuned
            if (name, dataset) in self._untuned:
                return None
        # The profile's tuned settings apply only to a built-in method, with default data and
        # network.
        if request.settings.get(dataset) or request.network:
            return None
        stored = self._profile.tuned.get(dataset, {}).get(method)
        return (
            Tuned.model_validate(stored) if stored and is_built_in(self.classes[method]) else None
        )

    def _caveat(self, label: str, tuned: Tuned, split: SplitWithNetwork) -> str:
        given, rows = self._request.given(label), self._tasks.datasets.seen_digest(split.name)
        caveats = {
            "on other data": tuned.rows not in (None, rows),
            "with another network": tuned.network not in (None, split.network.choice.name),
            "since changed by hand": any(given.keys() & changes.keys() for changes in tuned.splits),
        }
        caveat = ", ".join(words for words, holds in caveats.items() if holds)
        if caveat and (label, split.name) not in self._warned:
            self._warned.add((label, split.name))
            logger.warning("%s was tuned for %s, but %s", label, split.name, caveat)
        return caveat
