"""Runs every method's trials, and chooses among them."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from uqbench.base.task import Rows, task_digest
from uqbench.errors import InputError, Unsupported, explain
from uqbench.model.fit import variant
from uqbench.model.recipe import Recipe
from uqbench.model.seeding import isolated
from uqbench.runner.cache import Cache, CacheEntry
from uqbench.runner.datasets import Split
from uqbench.runner.graph import Node
from uqbench.runner.networks import Instance
from uqbench.runner.plan import Planner
from uqbench.runner.progress import Bars
from uqbench.runner.request import Tuned
from uqbench.runner.schedule import Schedule
from uqbench.runner.work import Executor, Failed
from uqbench.tuning.trials import Changes, trials

logger = logging.getLogger("uqbench")
Loss = tuple[float, float]
"""The validation NLL, and the selective risk that breaks its ties."""


@dataclass
class Trial:
    changes: Changes
    nodes: list[list[Node]]
    """For each candidate that the run would choose among, one for each seed and stand-in."""
    loss: Loss = (math.inf, math.inf)

    def judge(self, results: Mapping[str, CacheEntry | Failed]) -> None:
        for nodes in self.nodes:
            entries = [results[node.key] for node in nodes]
            losses = [json.loads(one.data) for one in entries if isinstance(one, CacheEntry)]
            if len(losses) == len(entries):
                nll, risk = np.mean(losses, axis=0).tolist()
                self.loss = min(self.loss, (nll, risk))


@dataclass
class Search:
    """One method on one data set."""

    label: str
    splits: list[Instance]
    teachers: int
    """How many methods it builds on."""
    trials: list[list[Trial]] = field(default_factory=list)
    """By split. The first of each has the defaults."""

    @property
    def dataset(self) -> str:
        return self.splits[0].split.name

    @property
    def best(self) -> list[Trial]:
        return [min(trials, key=lambda trial: trial.loss) for trials in self.trials]

    @property
    def defaults(self) -> list[Trial]:
        return [trials[0] for trials in self.trials]

    @property
    def decided_by_scores(self) -> bool:
        nlls, risks = ({trial.loss[part] for trial in self.trials[0]} for part in (0, 1))
        return len(nlls) == 1 < len(risks)

    @property
    def failed(self) -> bool:
        return any(math.isinf(trial.loss[0]) for trial in self.best)

    def nodes(self) -> Iterator[Node]:
        return (node for trial in chain(*self.trials) for node in chain(*trial.nodes))


class Tuner:
    def __init__(self, planner: Planner, count: int) -> None:
        """Everything short of computing, so that any mistake is refused before training."""
        self._planner, self._count, self.searches = planner, count, list[Search]()
        labels = sorted(set(planner.lineup.labels()))
        for splits in self._sets():
            for label in labels:
                planner.tuned.forget(label, splits[0].name)
            for label in labels:
                self._add(label, splits)
        planner.networks.require_used()
        if not self.searches:
            raise InputError("every method declines these data, so there is nothing to tune")

    def run(self, executor: Executor, cache: Cache, fresh: bool) -> None:
        """Teachers go first, so that their students are tuned on what the run will give them."""
        for depth in sorted({search.teachers for search in self.searches}):
            searches = [search for search in self.searches if search.teachers == depth]
            if depth > 0:
                for search in searches:
                    self._plan(search)
            schedule = Schedule([n for search in searches for n in search.nodes()], cache, fresh)
            with closing(Bars(len(schedule.pending))) as bars:
                schedule.run(executor, bars)
            for search in searches:
                for trial in chain(*search.trials):
                    trial.judge(schedule.results)
                if not search.failed:
                    self._keep(search)

    def _keep(self, search: Search) -> None:
        self._planner.request.tuned.setdefault(search.dataset, {})[search.label] = Tuned(
            trials=len(search.trials[0]),
            network=search.splits[0].network.choice.name,
            rows=self._planner.datasets.seen_digest(search.dataset),
            splits=[trial.changes for trial in search.best],
        )

    def _sets(self) -> list[list[Split]]:
        planner, sets = self._planner, []
        names = sorted(
            {name for one in planner.lineup.benchmarks() for name in one.config.datasets}
        )
        for name in names:
            splits = planner.splits(name)
            tasks = (one.task for s in splits for one in planner.datasets.stand_ins(s) or [s])
            if all(len(task.validation) and len(task.train) for task in tasks):
                sets.append(splits)
        if not sets:
            raise InputError(f"tuning needs validation rows, and {', '.join(names)} has none")
        for name in sorted(set(names) - {splits[0].name for splits in sets}):
            logger.info("%s has no validation rows, so methods keep their defaults there", name)
        return sets

    def _add(self, label: str, splits: list[Split]) -> None:
        try:
            instances = [self._planner.instance(label, split) for split in splits]
            recipe = self._planner.recipe(label, {}, instances[0])
            search = Search(label, instances, teachers=len(recipe.with_teachers()) - 1)
            self._plan(search)
        except Unsupported as reason:
            logger.warning("%s declines %s: %s", label, splits[0].name, reason)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"cannot tune {label}: {explain(error)}") from error
        else:
            self.searches.append(search)
            if len(search.trials[0]) == 1 < self._count:
                advice = "its class needs a search_space() with a setting that you have not given"
                logger.warning("%s has nothing to tune on %s: %s", label, search.dataset, advice)

    def _plan(self, search: Search) -> None:
        search.trials = [list(self._trials(search.label, instance)) for instance in search.splits]

    def _trials(self, label: str, instance: Instance) -> Iterator[Trial]:
        planner, task = self._planner, instance.split.task
        # A trial never refits with the validation rows, and never receives the test rows.
        held_out = replace(task, select=False, test=Rows())
        unseen = replace(
            instance, split=replace(instance.split, task=held_out, digest=task_digest(held_out))
        )
        stand_ins = planner.datasets.stand_ins(instance.split)
        places = [planner.networks.beside(instance, split) for split in stand_ins] or [unseen]
        with isolated(0):
            method = variant(planner.recipe(label, {}, instance), {}, instance.problem)
        for number, changes in enumerate(trials(method, self._count, planner.request.given(label))):
            candidates = planner.recipe(label, changes, instance).candidates or [{}]
            recipes = [planner.recipe(label, {**changes, **one}, unseen) for one in candidates]
            nodes = [
                [n for place in places for n in self._nodes(recipe, place, task.select, number)]
                for recipe in recipes
            ]
            yield Trial(changes, nodes)

    def _nodes(
        self, recipe: Recipe, instance: Instance, fits_noise: bool, number: int
    ) -> list[Node]:
        def numbered(node: Node) -> Node:
            return replace(node, title=f"{node.title}, trial {number + 1}")

        graph, name = self._planner.graph, recipe.cls.name
        fits = {
            seed: numbered(graph.fit(recipe, instance, seed))
            for seed in self._planner.request.seeds
        }
        return [
            numbered(graph.trial(fit, name, instance, s, fits_noise)) for s, fit in fits.items()
        ]
