"""Turns a request into the jobs of each result. Every mistake in the request is refused here."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product

import pandas as pd
from torch import Tensor

from uqbench.base.benchmark import Benchmark
from uqbench.base.fit_spec import FitSpec
from uqbench.base.names import check_name
from uqbench.base.sequential import SequentialBenchmark
from uqbench.base.settings import as_json
from uqbench.base.task import Rows, Task
from uqbench.errors import InputError, Unsupported, explain
from uqbench.model.seeding import derive_seed
from uqbench.plugins.registry import Registry
from uqbench.results.describe import describe
from uqbench.results.manifest import (
    BenchmarkRecord,
    Cell,
    Manifest,
    MethodRecord,
    Outcome,
    Protocol,
    Sweep,
)
from uqbench.results.tables import RESERVED_NAMES
from uqbench.runner.datasets import Split
from uqbench.runner.graph import Graph
from uqbench.runner.job import Job
from uqbench.runner.lineup import Lineup
from uqbench.runner.request import Request
from uqbench.runner.score_job import declared_metrics
from uqbench.runner.specs import Specs
from uqbench.runner.tasks import SplitWithNetwork, Tasks, with_own_data

_MOST_ROUNDS = 200
logger = logging.getLogger("uqbench")


@dataclass
class Plan:
    manifest: Manifest
    """The run's manifest, with its skips and any methods that could not be constructed."""
    cells: dict[Cell, Job] = field(default_factory=dict)
    """The job that scores each result."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The tables that are the same for every method."""


@dataclass(frozen=True)
class _BenchmarkSplit:
    """One benchmark on one split: what all the methods have in common there."""

    benchmark: Benchmark
    split: SplitWithNetwork
    task: Task
    others: Mapping[str, Task]
    """The evaluation sets. Like `task`, they have no training rows."""
    reference: FitSpec | None
    clean_inputs: Mapping[str, Tensor]
    features: Mapping[str, Job]
    """The job whose features stand in for the test rows of `task`, if there is one."""


class Planner:
    def __init__(self, request: Request, registry: Registry, device: str) -> None:
        self.request, self.registry = request, registry
        profile = registry.profile(request.profile)
        profile = with_own_data(profile) if request.data else profile
        self.tasks = Tasks(request, registry, profile)
        self.lineup = Lineup(
            request, registry, profile, self.tasks.datasets, self.tasks.default_draws
        )
        self.specs = Specs(request, registry, profile, self.tasks)
        self.graph = Graph(registry, profile, device)
        self.manifest = Manifest(
            profile=request.profile,
            budget=profile.budget,
            seeds=request.seeds,
            commands=[request.command()],
        )
        self._plan = Plan(self.manifest)
        self._resolved = cache(self.specs.resolved)  # once for all benchmarks: it builds the method

    def plan(self) -> Plan:
        request, manifest, labels = self.request, self.manifest, self.lineup.labels()
        for benchmark in self.lineup.benchmarks():
            offered = {*labels, *self.lineup.references(benchmark)}
            wanted = {label for label in offered if request.includes(benchmark.name, label)}
            self._add_benchmark(benchmark, sorted(wanted))
        datasets = self.tasks.datasets
        manifest.datasets = dict(sorted(datasets.records.items()))
        plugins = {*manifest.benchmarks, *map(request.method_of, self.specs.asked_for)}
        revisions = {name: self.registry[name].revision for name in plugins}
        revisions |= {name: datasets.revision(name) for name in manifest.datasets}
        manifest.revisions = dict(sorted(revisions.items()))
        describe(manifest, self.registry)
        if not request.is_part:
            self.tasks.require_network_used()
            self._warn_of_unused_options(labels)
        return self._plan

    def _warn_of_unused_options(self, labels: list[str]) -> None:
        request, manifest = self.request, self.manifest
        if request.base and not self.specs.uses_base:
            logger.warning("no method of this run builds on the base %s", request.base)
        used = {name for label in labels for name in request.lineage(label)}
        if unused := sorted(request.settings.keys() - {*used, *manifest.revisions, request.base}):
            logger.warning(
                "these names have settings, but are not in this run: %s", ", ".join(unused)
            )
        if unused := sorted(request.tuned.keys() - manifest.datasets):
            listed = ", ".join(unused)
            logger.warning("the settings tuned on %s have no effect: it is not in this run", listed)

    def _add_benchmark(self, benchmark: Benchmark, labels: list[str]) -> None:
        name, config, tasks = benchmark.name, benchmark.config, self.tasks
        if name in RESERVED_NAMES:
            raise InputError(f"a benchmark cannot be named {name!r}: the run writes {name}.csv")
        sets = {dataset: tasks.splits(dataset) for dataset in config.datasets}
        data = {n: tasks.datasets.identity(n) for n in (*config.datasets, *config.eval_datasets)}
        protocol = Protocol(settings=as_json(config), data=data, networks={})
        record = self.manifest.benchmarks[name] = BenchmarkRecord(protocol=protocol, tables=[])
        self.manifest.metrics |= declared_metrics(benchmark)
        for dataset, splits in sets.items():
            _check_suits(benchmark, splits[0], tasks.others(splits[0], config.eval_datasets))
            try:
                tables = benchmark.prepare(splits[0].task)
            except Unsupported as reason:
                cells = product([name], [dataset], range(len(splits)), labels, self.request.seeds)
                skips = (Outcome(**Cell(*cell)._asdict(), reason=str(reason)) for cell in cells)
                self.manifest.skips += skips
                continue
            for suffix, table in tables.items():
                check_name(file := f"{name}-{suffix}", "the table name")
                table = table.assign(dataset=dataset)[["dataset", *table.columns]]
                self._plan.tables[file] = pd.concat([self._plan.tables.get(file), table])
                record.tables = sorted({*record.tables, file})
            for split in splits:
                shared = cache(partial(self._benchmark_split, benchmark, split))
                main = tasks.trained(split) or tasks.untrained(split)
                protocol.networks[dataset] = main.network.choice.name
                if not split.number and main.network_revision != 1:
                    protocol.network_revisions[dataset] = main.network_revision
                if reference := shared(main).reference:
                    protocol.references[dataset] = reference.essentials()
                for label in labels:
                    self._add_method(benchmark, split, label, shared)

    def _benchmark_split(
        self, benchmark: Benchmark, split: Split, place: SplitWithNetwork
    ) -> _BenchmarkSplit:
        reference = None
        if required := benchmark.requires():
            try:
                if place is self.tasks.trained(split):
                    raise Unsupported("it cannot start from a trained network")
                reference = self.specs.resolved(required[0], place, dict(required[1]))
            except Unsupported as error:
                raise InputError(
                    f"{benchmark.name} needs {required[0]}, which declines {split.name}: {error}"
                ) from None
        task, others = (
            _untrained(place.task),
            self.tasks.others(split, benchmark.config.eval_datasets),
        )
        others = {name: _untrained(other) for name, other in others.items()}
        as_floats = {name: other.to("cpu") for name, other in others.items()}
        inputs = benchmark.clean_inputs(task.to("cpu"), as_floats)
        clean = {name: x.clone() for name, x in inputs.items()}
        features: dict[str, Job] = {}
        if task.has_tokens:  # a benchmark may change an image, but never a text
            task, features = self.graph.encoded(place, task.to("cpu"), {"test": "test"})
        return _BenchmarkSplit(benchmark, place, task, others, reference, clean, features)

    def _add_method(
        self,
        benchmark: Benchmark,
        split: Split,
        label: str,
        shared: Callable[[SplitWithNetwork], _BenchmarkSplit],
    ) -> None:
        manifest, seeds = self.manifest, self.request.seeds
        cells = [Cell(benchmark.name, split.name, split.number, label, seed) for seed in seeds]
        try:
            place = self.specs.place(label, split)
            spec = self._resolved(label, place)
            benchmark.check_method(self.specs.classes[spec.method])
            if isinstance(benchmark, SequentialBenchmark):
                self._require_rounds(benchmark, spec, split, place)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            declined = isinstance(error, Unsupported)
            reason = str(error) if declined else explain(error)
            outcomes = manifest.skips if declined else manifest.failures
            outcomes += [Outcome(**cell._asdict(), reason=reason) for cell in cells]
            return
        record = manifest.methods.setdefault(label, MethodRecord(method=spec.method, settings={}))
        if point := self.request.sweep_point(label):
            record.sweep = Sweep(of=point.owner, settings=list(point.settings))
        record.set_fits({split.name: spec} | record.fits)  # the first split's stands for all
        self._plan.cells |= {cell: self._score_job(shared(place), spec, cell) for cell in cells}

    def _require_rounds(
        self, benchmark: SequentialBenchmark, spec: FitSpec, split: Split, place: SplitWithNetwork
    ) -> None:
        if place is self.tasks.trained(split):
            raise Unsupported("a trained network cannot be fitted again on chosen rows")
        chains = benchmark.rounds(split.task, self.specs.classes[spec.method])
        if not (longest := max(map(len, chains.values()), default=0)):
            raise Unsupported(f"{benchmark.name} has no rounds for it")
        if longest > _MOST_ROUNDS:
            raise InputError(
                f"{benchmark.name} has {longest:,} rounds; the limit is {_MOST_ROUNDS}"
            )

    def _score_job(self, shared: _BenchmarkSplit, spec: FitSpec, cell: Cell) -> Job:
        graph, benchmark, split = self.graph, shared.benchmark, shared.split
        needs: dict[str, Job | Mapping[str, Job]] = {"features": shared.features}
        if isinstance(benchmark, SequentialBenchmark):
            asked, teachers = self.specs.for_rounds(cell.method, split)
            needs["chains"] = graph.chains(benchmark, asked, teachers, split, cell)
        else:
            needs["model"] = fit = graph.fit(spec, split, cell.seed, cell.method)
            needs["predictions"] = {
                name: graph.prediction(fit, split, cell.seed, benchmark, name, x)
                for name, x in shared.clean_inputs.items()
            }
        if shared.reference:
            needs["reference"] = graph.fit(shared.reference, split, "reference")
        return graph.scores(
            str(cell),
            benchmark,
            spec.method,
            split,
            derive_seed(cell.seed, split.name, split.number, spec.method, benchmark.name),
            needs,
            task=shared.task,
            others=shared.others,
            reference=shared.reference.method if shared.reference else None,
            resample=len(self.tasks.splits(split.name)) == 1,
        )


def _untrained(task: Task) -> Task:
    """A copy without training rows, which benchmarks never see."""
    return replace(task, train=Rows())


def _check_suits(benchmark: Benchmark, split: Split, others: Mapping[str, Task]) -> None:
    task = split.task
    if benchmark.kind not in (None, task.kind):
        raise InputError(
            f"{benchmark.name} needs {benchmark.kind}, but the task of {split.name} is {task.kind}"
        )
    if not len(task.train) or not len(task.test):
        raise InputError(f"{benchmark.name} needs training and test rows; {split.name} lacks them")
    for name, other in others.items():
        if other.test.x.shape[1:] != task.test.x.shape[1:] or name == split.name:
            raise InputError(
                f"{benchmark.name} cannot score on {name}: it must be another data set than "
                f"{split.name}, with test inputs of the same shape"
            )
