"""Runs every method's trials, and chooses among them."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from uqbench.base.benchmark import Benchmark
from uqbench.base.fit_spec import Changes, FitSpec
from uqbench.base.reporting import Headline
from uqbench.base.task import Rows, Task
from uqbench.errors import InputError, Unsupported, explain
from uqbench.model.seeding import derive_seed, isolated
from uqbench.model.state import build
from uqbench.plugins.registry import Plugin
from uqbench.runner.cache import CacheEntry
from uqbench.runner.datasets import Split
from uqbench.runner.job import Job
from uqbench.runner.plan import Planner
from uqbench.runner.progress import Bars
from uqbench.runner.request import Tuned
from uqbench.runner.run_cache import RunCache
from uqbench.runner.schedule import Schedule
from uqbench.runner.tasks import SplitWithNetwork
from uqbench.runner.work import Executor, Failed
from uqbench.tuning.objective import Objective, objective_of
from uqbench.tuning.trials import trials
from uqbench.tuning.validation import ValidationConfig, ValidationLoss

_DRAWS = 50
logger = logging.getLogger("uqbench")


class Loss(NamedTuple):
    """Trials are compared by each field in turn."""

    headline: float = math.inf
    """The objective's score, signed so that lower is better. Without one it is the NLL."""
    nll: float = math.inf
    selective_risk: float = math.inf


@dataclass
class Trial:
    changes: Changes
    jobs: list[list[list[Job]]]
    """By candidate, then by seed and stand-in: the job of `ValidationLoss`, and the objective's."""
    objective: Objective | None
    loss: Loss = field(default_factory=Loss)
    judged_by: Headline | None = None

    @property
    def score(self) -> float:
        """The value of `judged_by`, as the leaderboard would show it."""
        sign = self.objective.sign(self.judged_by) if self.objective and self.judged_by else 1
        return sign * self.loss.headline

    def judge(self, results: Mapping[str, CacheEntry | Failed]) -> None:
        """Take the loss of the best candidate, among which the run would choose too."""
        for candidate in self.jobs:
            losses = [self._loss([results[job.key] for job in jobs]) for jobs in candidate]
            self.loss = min(self.loss, Loss(*np.mean(losses, axis=0).tolist()))

    def _loss(self, entries: list[CacheEntry | Failed]) -> Loss:
        scores = [json.loads(one.data)["scores"] for one in entries if isinstance(one, CacheEntry)]
        if len(scores) < len(entries):
            return Loss()
        nll, risk = (float(score["value"]) for score in scores[0])
        if not (self.objective and (found := self.objective.read(scores[1]))):
            return Loss(nll, nll, risk)
        self.judged_by, value = found
        return Loss(self.objective.sign(self.judged_by) * value, nll, risk)


@dataclass
class Search:
    """One method on one data set."""

    label: str
    splits: list[SplitWithNetwork]
    teachers: int
    """How many methods it builds on."""
    trials: list[list[Trial]] = field(default_factory=list)
    """By split. The first of each has the defaults."""

    @property
    def dataset(self) -> str:
        return self.splits[0].name

    @property
    def best(self) -> list[Trial]:
        return [min(trials, key=lambda trial: trial.loss) for trials in self.trials]

    @property
    def defaults(self) -> list[Trial]:
        return [trials[0] for trials in self.trials]

    @property
    def decided_by_scores(self) -> bool:
        losses = {trial.loss for trial in self.trials[0]}
        return len({(loss.headline, loss.nll) for loss in losses}) == 1 < len(losses)

    @property
    def judged_by(self) -> str:
        headline = self.best[0].judged_by
        return headline.heading if headline else "NLL"

    @property
    def failed(self) -> bool:
        return any(math.isinf(trial.loss.nll) for trial in self.best)

    def jobs(self) -> list[Job]:
        return [job for trial in chain(*self.trials) for job in chain(*chain(*trial.jobs))]


class Tuner:
    def __init__(self, planner: Planner, count: int) -> None:
        """Everything short of computing, so that any mistake is refused before training."""
        self._planner, self._count, self.searches = planner, count, list[Search]()
        self._judged_on, self._fitted_on = cache(self._validation_task), cache(_without_validation)
        planner.registry.benchmarks[ValidationLoss.name] = Plugin(ValidationLoss, {})
        labels = sorted(set(planner.lineup.labels()))
        for splits in self._sets():
            for label in labels:
                planner.specs.ignore_tuning(label, splits[0].name)
            for label in labels:
                self._add(label, splits)
        planner.tasks.require_network_used()
        if not self.searches:
            raise InputError("every method declines these data, so there is nothing to tune")

    def run(self, executor: Executor, cache: RunCache) -> None:
        """Teachers go first, so that their students are tuned on what the run will give them."""
        for depth in sorted({search.teachers for search in self.searches}):
            searches = [search for search in self.searches if search.teachers == depth]
            if depth > 0:
                for search in searches:
                    self._plan(search)
            schedule = self.schedule(searches, cache)
            with closing(Bars(len(schedule.pending))) as bars:
                schedule.run(executor, bars)
            for search in searches:
                for trial in chain(*search.trials):
                    trial.judge(schedule.results)
                if not search.failed:
                    self._keep(search)

    def jobs(self) -> list[Job]:
        return [job for search in self.searches for job in search.jobs()]

    def schedule(self, searches: list[Search], cache: RunCache) -> Schedule:
        jobs = [job for search in searches for job in search.jobs()]
        return Schedule(jobs, cache, self._planner.registry.session)

    def _keep(self, search: Search) -> None:
        self._planner.request.tuned.setdefault(search.dataset, {})[search.label] = Tuned(
            trials=len(search.trials[0]),
            network=search.splits[0].network.choice.name,
            rows=self._planner.tasks.datasets.seen_digest(search.dataset),
            splits=[trial.changes for trial in search.best],
        )

    def _sets(self) -> list[list[Split]]:
        planner, sets = self._planner, []
        names = sorted(
            {name for one in planner.lineup.benchmarks() for name in one.config.datasets}
        )
        for name in names:
            splits = planner.tasks.splits(name)
            stand_ins = partial(planner.tasks.datasets.stand_ins, name)
            tasks = (one.task for s in splits for one in stand_ins(s.number) or [s])
            if all(len(task.validation) and len(task.train) for task in tasks):
                sets.append(splits)
        if not sets:
            raise InputError(f"tuning needs validation rows, and {', '.join(names)} has none")
        for name in sorted(set(names) - {splits[0].name for splits in sets}):
            logger.info("%s has no validation rows, so methods keep their defaults there", name)
        return sets

    def _add(self, label: str, splits: list[Split]) -> None:
        try:
            places = [self._planner.specs.place(label, split) for split in splits]
            _, *teachers = self._planner.specs.resolved(label, places[0]).chain()
            search = Search(label, places, len(teachers))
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
        search.trials = [list(self._trials(search.label, split)) for split in search.splits]

    def _trials(self, label: str, split: SplitWithNetwork) -> Iterator[Trial]:
        specs, tasks = self._planner.specs, self._planner.tasks
        # A trial never refits with the validation rows, and never receives the test rows.
        unseen = replace(split, task=replace(split.task, select=False, test=Rows(), truth=None))
        stand_ins = tasks.datasets.stand_ins(split.name, split.number)
        places = [tasks.with_network(one, split.network) for one in stand_ins] or [unseen]
        config = ValidationConfig(
            datasets=(split.name,),
            draws=min(_DRAWS, split.problem.network.default_draws),
            fits_noise=split.task.select,
        )
        untuned = specs.resolved(label, split)
        benchmarks = (
            b for b in self._planner.lineup.benchmarks() if split.name in b.config.datasets
        )
        objective = objective_of(benchmarks, _validation_as_test(places[0].task))
        if objective and not objective.suits(specs.classes[untuned.method]):
            objective = None
        judges = [ValidationLoss(config), *([objective.benchmark] if objective else [])]
        with isolated(0):
            method = build(specs.classes[untuned.method], split.problem, untuned.settings)
        given = self._planner.request.given(label)
        for number, changes in enumerate(trials(method, self._count, given, split.task.effort), 1):
            candidates = specs.resolved(label, split, changes).candidates or [{}]
            fits = [specs.resolved(label, unseen, changes | one) for one in candidates]
            jobs = [
                [
                    jobs
                    for place in places
                    for jobs in self._jobs(spec, place, split, judges, number)
                ]
                for spec in fits
            ]
            yield Trial(changes, jobs, objective)

    def _jobs(
        self,
        spec: FitSpec,
        place: SplitWithNetwork,
        split: SplitWithNetwork,
        judges: list[Benchmark],
        number: int,
    ) -> Iterator[list[Job]]:
        """Every trial of a method gets the same random numbers, so that less is left to luck.

        A fit on a stand-in `place` gets validation rows only if the fit on `split` will have some.
        """
        graph, (task, features) = self._planner.graph, self._judged_on(place)
        for seed in self._planner.request.seeds:
            fit = graph.fit(spec, place if split.task.validation else self._fitted_on(place), seed)
            fit = replace(fit, title=f"{fit.title}, trial {number}")
            yield [
                graph.scores(
                    f"judge {fit.title.removeprefix('fit ')}",
                    judge,
                    spec.method,
                    place,
                    derive_seed(seed, spec.method, "trial"),
                    {"model": fit, "features": features},
                    task=task,
                    others={},
                )
                for judge in judges
            ]

    def _validation_task(self, split: SplitWithNetwork) -> tuple[Task, dict[str, Job]]:
        task = _validation_as_test(split.task)
        return self._planner.graph.encoded(split, task, {"test": "validation"})


def _without_validation(split: SplitWithNetwork) -> SplitWithNetwork:
    return replace(split, task=replace(split.task, validation=Rows()))


def _validation_as_test(task: Task) -> Task:
    """`task` has no test rows. Only a stand-in has a `truth`, which is of its validation rows."""
    rows = task.validation.to("cpu")
    return Task(name=task.name, test=rows, truth=task.truth, classes=task.classes)
