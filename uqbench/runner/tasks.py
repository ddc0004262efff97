"""Turns each data set of a request into tasks with their networks, before any job is planned."""

import logging
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from uqbench.backends.architectures import default_network, look_up
from uqbench.backends.factory import IncompatibleNetwork
from uqbench.backends.text_model import is_for_text
from uqbench.backends.transformer import TransformerNetwork
from uqbench.base.method import Problem
from uqbench.base.profile import OWN_DATA, OWN_OOD, Profile
from uqbench.base.task import Task
from uqbench.data.config import BACKBONE_SIDE, LARGEST_SIDE
from uqbench.errors import InputError, as_option
from uqbench.model.resolve import for_checkpoint, make_problem
from uqbench.model.text import tokenized
from uqbench.plugins.code import Code
from uqbench.plugins.networks import NetworkPlugin, find_network
from uqbench.plugins.registry import Registry
from uqbench.runner.datasets import Datasets, Split
from uqbench.runner.request import Request

logger = logging.getLogger("uqbench")


@dataclass(frozen=True, eq=False)
class SplitWithNetwork:
    """One split of a data set, with the network and the problem that a method is fitted on."""

    name: str
    """The data set's name."""
    number: int
    task: Task
    network: NetworkPlugin
    problem: Problem

    @cached_property
    def network_revision(self) -> int | str:
        return self.network.revision(self.problem.network)

    @cached_property
    def network_code(self) -> Code:
        return self.network.code(self.problem.network, self.task.train.x)


def with_own_data(profile: Profile) -> Profile:
    """Under `--data`, the user's data sets stand in for the profile's."""
    return replace(profile, dataset=OWN_DATA, ood_dataset=OWN_OOD, settings={})


class Tasks:
    """Pairs each data set with the requested network if compatible, or else with its default."""

    def __init__(self, request: Request, registry: Registry, profile: Profile) -> None:
        self._find = cache(partial(find_network, session=registry.session))
        self._budget = profile.budget
        self._asked = self._find(request.network) if request.network else None
        found = look_up(self._asked.choice.name) if self._asked else None
        is_backbone = bool(found and found.form == "backbone")
        labels = [*(request.methods or request.labels), request.base or ""]
        methods = (registry.methods.get(request.method_of(label)) for label in labels)
        self._wants_checkpoint = any(method and method.cls.takes_checkpoint for method in methods)
        reading: dict[str, object] = {}
        if self._wants_checkpoint:
            reading = {"raw": True, "side": LARGEST_SIDE}
        elif is_backbone:  # it can use the detail that small networks cannot
            reading = {"side": BACKBONE_SIDE}
        if is_for_text(request.network):
            reading["text"] = ""
        own = {name: reading | request.settings.get(name, {}) for name in (OWN_DATA, OWN_OOD)}
        network = self._asked.choice.name if self._asked else None
        step = partial(tokenized, network=network, trained=self._wants_checkpoint)
        self.datasets = Datasets(registry, request.settings | own, request.resources.data_dir, step)
        self._untrained: dict[tuple[str, int], SplitWithNetwork] = {}
        self._trained: dict[str, list[SplitWithNetwork]] = {}
        self._incompatible: dict[str, IncompatibleNetwork] = {}

    @property
    def default_draws(self) -> int | None:
        """A lower number of draws for benchmarks, if the requested network is slow to run."""
        choice = self._asked and replace(self._asked.choice, trained=self._wants_checkpoint)
        return TransformerNetwork.default_draws if choice and choice.runs_transformer else None

    def splits(self, dataset: str) -> list[Split]:
        """The splits of a training set. A compatible checkpoint holds out some test rows."""
        if self._wants_checkpoint and dataset not in self._trained:
            self._trained[dataset] = self._with_checkpoint(dataset)
        return self.datasets.splits(dataset)

    def trained(self, split: Split) -> SplitWithNetwork | None:
        """The split for the methods that are or build on a checkpoint, if the run has one here."""
        splits = self._trained.get(split.name)
        return splits[split.number] if splits else None

    def untrained(self, split: Split) -> SplitWithNetwork:
        """The split for the methods that train their own network."""
        if (key := (split.name, split.number)) not in self._untrained:
            self._untrained[key] = self._choose(split)
        return self._untrained[key]

    def others(self, split: Split, names: tuple[str, ...]) -> dict[str, Task]:
        """The evaluation sets, each at the split of the same number, or else at its first split."""
        others = {}
        for name in names:
            parts = self.datasets.splits(name)
            task = parts[split.number if split.number < len(parts) else 0].task
            others[name] = split.held_out.apply_to(task) if split.held_out else task
        return others

    def with_network(self, split: Split, network: NetworkPlugin) -> SplitWithNetwork:
        problem = make_problem(split.task, network.choice, self._budget)
        return SplitWithNetwork(split.name, split.number, split.task, network, problem)

    def require_network_used(self) -> None:
        """Refuse a network that fits no data set, and warn about each set that kept its default."""
        has_checkpoint = any(self._trained.values())
        used = [split.network for split in self._untrained.values()]
        if self._asked and self._incompatible and not has_checkpoint and self._asked not in used:
            reasons = "; ".join(
                f"on {name}, {reason}" for name, reason in self._incompatible.items()
            )
            raise InputError(f"{self._asked.choice.name} fits none of the data: {reasons}")
        if self._wants_checkpoint and not has_checkpoint:
            raise InputError(
                f"a trained network needs {as_option('network', 'FILE.py:function')}, with a "
                "function that returns it with its weights loaded, or a classifier's hf:NAME"
            )
        for dataset, reason in self._incompatible.items():
            kept = self._untrained[dataset, 0].network.choice.name
            logger.warning("%s keeps the network %s, since for it %s", dataset, kept, reason)

    def _with_checkpoint(self, dataset: str) -> list[SplitWithNetwork]:
        """The splits for a checkpoint, with held-out test rows as their validation rows."""
        if not self._asked or not self._asked.choice.may_be_trained:
            return []
        network = replace(self._asked, choice=replace(self._asked.choice, trained=True))
        try:
            tasks = (for_checkpoint(split.task) for split in self.datasets.splits(dataset))
            problems = [make_problem(task, network.choice, self._budget) for task in tasks]
        except IncompatibleNetwork as reason:
            self._incompatible[dataset] = reason
            return []
        held_out = self.datasets.hold_out(dataset)
        return [
            SplitWithNetwork(dataset, number, task, network, problem)
            for number, (task, problem) in enumerate(zip(held_out, problems, strict=True))
        ]

    def _choose(self, split: Split) -> SplitWithNetwork:
        task, asked = split.task, self._asked
        if first := self._untrained.get((split.name, 0)):  # a set's splits must agree
            return self.with_network(split, first.network)
        if asked:
            try:
                return self.with_network(split, asked)
            except IncompatibleNetwork as reason:
                self._incompatible[split.name] = reason
        return self.with_network(split, self._find(task.network or default_network(task.images)))
