"""Turns a request into the jobs of each result. Every mistake in the request is refused here."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import pandas as pd

from uqbench.base.benchmark import Benchmark
from uqbench.base.names import check_name
from uqbench.base.profile import OWN_DATA, OWN_OOD, preset
from uqbench.base.sequential import SequentialBenchmark
from uqbench.base.settings import as_json
from uqbench.base.task import Rows, Task
from uqbench.data.config import BACKBONE_SIDE, LARGEST_SIDE
from uqbench.errors import InputError, Unsupported, as_option, explain
from uqbench.model.fit import variant
from uqbench.model.recipe import Recipe, Settings, resolve
from uqbench.model.seeding import derive_seed, isolated
from uqbench.plugins.registry import Registry
from uqbench.report.labels import look_of
from uqbench.results.manifest import (
    TUNING,
    BenchmarkRecord,
    Cell,
    Manifest,
    MethodRecord,
    Outcome,
    Protocol,
    Sweep,
)
from uqbench.results.tables import RESERVED_NAMES
from uqbench.runner import rounds
from uqbench.runner.datasets import Datasets, Split
from uqbench.runner.graph import CleanInput, Graph, Node, recorded
from uqbench.runner.lineup import Lineup
from uqbench.runner.networks import Instance, Networks
from uqbench.runner.request import Request
from uqbench.runner.round_job import Learner
from uqbench.runner.score_job import PREDICTION, ScoreJob, declared_metrics
from uqbench.runner.tuned import TunedSettings

logger = logging.getLogger("uqbench")


@dataclass
class Plan:
    manifest: Manifest
    """With its skips, and the methods that failed even to build."""
    cells: dict[Cell, Node] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Those that no method changes."""


@dataclass(frozen=True)
class _BenchmarkSplit:
    """One benchmark on one split: what all the methods have in common there."""

    benchmark: Benchmark
    instance: Instance
    others: Mapping[str, Split]
    reference: Recipe | None
    clean_inputs: Mapping[str, CleanInput]


class Planner:
    def __init__(self, request: Request, registry: Registry, device: str) -> None:
        self.request, self.registry, self.device = request, registry, device
        self.profile = registry.profile(request.profile)
        if request.data:
            self.profile = replace(self.profile, dataset=OWN_DATA, ood_dataset=OWN_OOD, settings={})
        self.networks = Networks(request.network, self.profile.budget)
        asked = [*(request.methods or request.labels), request.base or ""]
        plugins = (registry.methods.get(request.labels.get(name, name)) for name in asked)
        self._has_checkpoint = any(plugin and plugin.cls.takes_checkpoint for plugin in plugins)
        reading: dict[str, object] = {}
        if self._has_checkpoint:
            reading = {"raw": True, "side": LARGEST_SIDE}
        elif self.networks.is_backbone:  # it can use the detail that small networks cannot
            reading = {"side": BACKBONE_SIDE}
        own = {name: reading | request.settings.get(name, {}) for name in (OWN_DATA, OWN_OOD)}
        self.datasets = Datasets(registry, request.settings | own, request.resources.data)
        self.tuned = TunedSettings(request, self.datasets, self.profile, registry)
        self.lineup = Lineup(request, registry, self.profile, self.datasets)
        self.graph = Graph(registry, device)
        self.manifest = Manifest(
            profile=request.profile,
            budget=self.profile.budget,
            seeds=request.seeds,
            commands=[request.command()],
        )
        self._plan, self._uses_base = Plan(self.manifest), False

    def plan(self) -> Plan:
        request, manifest, labels = self.request, self.manifest, self.lineup.labels()
        for benchmark in self.lineup.benchmarks():
            offered = {*labels, *self.lineup.references(benchmark)}
            wanted = {label for label in offered if request.includes(benchmark.name, label)}
            self._add_benchmark(benchmark, sorted(wanted))
        if not request.is_part:
            self.networks.require_used()
            self._require_base_used()
        manifest.datasets = dict(sorted(self.datasets.records.items()))
        manifest.revisions |= {name: self.datasets.revision(name) for name in manifest.datasets}
        manifest.revisions = dict(sorted(manifest.revisions.items()))
        used = {*labels, *manifest.revisions, *(request.labels.get(name) for name in labels)}
        used |= {
            request.base,
            *(point.owner for point in map(request.sweep_point, labels) if point),
        }
        if not request.is_part and (unused := sorted(request.settings.keys() - used)):
            logger.warning("these have settings, but are not in this run: %s", ", ".join(unused))
        if not request.is_part and (unused := sorted(request.tuned.keys() - manifest.datasets)):
            listed = ", ".join(unused)
            logger.warning("the settings tuned on %s have no effect: it is not in this run", listed)
        return self._plan

    def _require_base_used(self) -> None:
        has_trained = any("held_out" in record for record in self.datasets.records.values())
        if self._has_checkpoint and not has_trained:
            raise InputError(
                f"a trained network needs {as_option('network', 'FILE.py:function')}, with a "
                "function that returns it with its weights loaded"
            )
        if self.request.base and not self._uses_base:
            logger.warning("no method of this run builds on the base %s", self.request.base)

    def _add_benchmark(self, benchmark: Benchmark, labels: list[str]) -> None:
        name, config = benchmark.name, benchmark.config
        if name in RESERVED_NAMES:
            raise InputError(f"a benchmark cannot be named {name!r}: the run writes {name}.csv")
        sets = {dataset: self.splits(dataset) for dataset in config.datasets}
        data = {n: self.datasets.identity(n) for n in (*config.datasets, *config.eval_datasets)}
        protocol = Protocol(settings=as_json(config), data=data, networks={})
        record = self.manifest.benchmarks[name] = BenchmarkRecord(protocol=protocol, tables=[])
        record.declare(benchmark)
        self.manifest.revisions[name] = self.registry.benchmarks[name].revision
        self.manifest.metrics |= declared_metrics(benchmark)
        for dataset, splits in sets.items():
            _check_suits(benchmark, splits[0], self._others(benchmark, splits[0]))
            for suffix, table in benchmark.prepare(splits[0].task).items():
                check_name(file := f"{name}-{suffix}", "the table name")
                table = table.assign(dataset=dataset)[["dataset", *table.columns]]
                self._plan.tables[file] = pd.concat([self._plan.tables.get(file), table])
                record.tables = sorted({*record.tables, file})
            for split in splits:
                shared = cache(partial(self._benchmark_split, benchmark, split))
                instance = self._trained(split) or self.networks.instance(split)
                protocol.networks[dataset] = instance.network.choice.name
                if not split.number and instance.revision != 1:
                    protocol.network_revisions[dataset] = instance.revision
                if reference := shared(instance.problem.network.is_trained).reference:
                    protocol.references[dataset] = {reference.cls.name: recorded(reference)}
                for label in labels:
                    self._add_method(benchmark, split, label, shared)

    def splits(self, dataset: str) -> list[Split]:
        """Where a trained network is scored, it takes some of their test rows."""
        if self._trained(self.datasets.splits(dataset)[0]):
            self.datasets.hold_out(dataset)
        return self.datasets.splits(dataset)

    def instance(self, label: str, split: Split) -> Instance:
        """With the network as a checkpoint, if the method is or builds on one."""
        if trained := self._trained(split):
            method = self.registry.methods[self.request.labels.get(label, label)].cls
            with suppress(Unsupported):  # it then says why on the ordinary network
                if method.takes_checkpoint or self.recipe(label, {}, trained).takes_checkpoint:
                    return trained
        return self.networks.instance(split)

    def _trained(self, split: Split) -> Instance | None:
        return self.networks.trained(split) if self._has_checkpoint else None

    def _others(self, benchmark: Benchmark, split: Split) -> dict[str, Split]:
        """The further sets to score on: their split of the same number, or else their first."""
        others = {}
        for name in benchmark.config.eval_datasets:
            parts = self.datasets.splits(name)
            other = parts[split.number if split.number < len(parts) else 0]
            task = split.held_out.apply_to(other.task) if split.held_out else other.task
            others[name] = replace(other, task=task)
        return others

    def _benchmark_split(
        self, benchmark: Benchmark, split: Split, trained: bool
    ) -> _BenchmarkSplit:
        instance = (self._trained(split) if trained else None) or self.networks.instance(split)
        others, reference = self._others(benchmark, split), None
        if required := benchmark.requires():
            try:
                if trained:
                    raise Unsupported("it cannot start from a trained network")
                reference = self.recipe(*required, instance)
            except Unsupported as error:
                raise InputError(
                    f"{benchmark.name} needs {required[0]}, which declines {split.name}: {error}"
                ) from None
        scored = {name: _untrained(other).to("cpu") for name, other in others.items()}
        inputs = benchmark.clean_inputs(_untrained(instance.split).to("cpu"), scored)
        clean = {name: CleanInput.of(name or "test", x) for name, x in inputs.items()}
        return _BenchmarkSplit(benchmark, instance, others, reference, clean)

    def recipe(self, label: str, changes: Settings, instance: Instance) -> Recipe:
        """What to fit for a method or label. Later ones win: preset, tuned, given, `changes`."""
        request, split, methods = self.request, instance.split, self.registry.methods

        def settings_of(name: str) -> tuple[Any, Settings]:
            plugin = methods[method := request.labels.get(name, name)]
            self.manifest.revisions[method] = plugin.revision
            base = preset(self.profile, plugin.cls, split.name)
            return plugin.cls, {**base, **self.tuned.of(name, split), **request.given(name)}

        def teacher(name: str) -> tuple[Any, Settings]:
            return settings_of(self._teacher_label(name))

        cls, given = settings_of(label)
        return resolve(cls, {**given, **changes}, instance.problem, teacher, selecting=split.task)

    def _teacher_label(self, required: str) -> str:
        plugin = self.registry.methods.get(required)
        if self.request.base and plugin and vars(plugin.cls).get("is_default_base"):
            self._uses_base = True
            return self.request.base
        return required

    def _learner(self, label: str, recipe: Recipe, instance: Instance) -> Learner:
        """Presets and tuned settings are left out, since they were chosen with all the labels."""
        methods, teachers = self.registry.methods, {}
        for student, teacher in pairwise(recipe.with_teachers()):
            with isolated(0):
                required, _ = variant(student, {}, instance.problem).requires() or ("", {})
            given = self.request.given(self._teacher_label(required))
            teachers[required] = methods[teacher.cls.name].reference, given
        return Learner(methods[recipe.cls.name].reference, self.request.given(label), teachers)

    def _add_method(
        self,
        benchmark: Benchmark,
        split: Split,
        label: str,
        shared: Callable[[bool], _BenchmarkSplit],
    ) -> None:
        manifest, name = self.manifest, self.request.labels.get(label, label)
        cells = [
            Cell(benchmark.name, split.name, split.number, label, s) for s in self.request.seeds
        ]
        try:
            instance = self.instance(label, split)
            recipe = self.recipe(label, {}, instance)
            benchmark.check_method(recipe.cls)
            if isinstance(benchmark, SequentialBenchmark):
                rounds.require_possible(benchmark, recipe, split.task)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            declined = isinstance(error, Unsupported)
            reason = str(error) if declined else explain(error)
            outcomes = manifest.skips if declined else manifest.failures
            outcomes += [Outcome(**cell._asdict(), reason=reason) for cell in cells]
            return
        record = manifest.methods.setdefault(label, MethodRecord(method=name, settings={}))
        if point := self.request.sweep_point(label):
            record.sweep = Sweep(of=point.owner, settings=list(point.settings))
        tuning = self.tuned.records(label, recipe, instance)
        settings = recorded(recipe) | ({TUNING: tuning} if tuning else {})
        record.settings.setdefault(split.name, settings)
        record.look = look_of(recipe.cls, record)
        place = shared(instance.problem.network.is_trained)
        self._plan.cells |= {cell: self._node(place, recipe, cell) for cell in cells}

    def _node(self, shared: _BenchmarkSplit, recipe: Recipe, cell: Cell) -> Node:
        graph, benchmark, instance = self.graph, shared.benchmark, shared.instance
        split, name = instance.split, recipe.cls.name
        if isinstance(benchmark, SequentialBenchmark):
            needs = rounds.chains(
                graph,
                self.registry,
                self.profile,
                benchmark,
                recipe,
                self._learner(cell.method, recipe, instance),
                instance,
                cell,
            )
        else:
            needs = {"model": graph.fit(recipe, instance, cell.seed, cell.method)}
        if shared.reference:
            needs["reference"] = graph.fit(shared.reference, instance, "reference")
        for key, x in shared.clean_inputs.items():
            needs[PREDICTION + key] = graph.prediction(
                needs["model"], name, instance, cell.seed, benchmark, x
            )
        job = ScoreJob(
            benchmark=self.registry.benchmarks[benchmark.name].reference,
            method=self.registry.methods[name].reference,
            reference=graph.reference(shared.reference),
            network=instance.network.choice,
            profile=self.profile,
            settings=as_json(benchmark.config),
            task=_untrained(split),
            others={key: _untrained(other) for key, other in shared.others.items()},
            resample=len(self.datasets.splits(split.name)) == 1,
            seed=derive_seed(cell.seed, split.name, split.number, name, benchmark.name),
            device=self.device,
        )
        data = [one.digest for one in (split, *shared.others.values())]
        return graph.scores(benchmark.name, str(cell), job, needs, data)


def _untrained(split: Split) -> Task:
    """Benchmarks never see training rows."""
    return replace(split.task, train=Rows())


def _check_suits(benchmark: Benchmark, split: Split, others: Mapping[str, Split]) -> None:
    task = split.task
    if benchmark.kind not in (None, task.kind):
        raise InputError(
            f"{benchmark.name} needs {benchmark.kind}, but the task of {split.name} is {task.kind}"
        )
    if not len(task.train) or not len(task.test):
        raise InputError(f"{benchmark.name} needs training and test rows; {split.name} lacks them")
    for name, other in others.items():
        if other.task.test.x.shape[1:] != task.test.x.shape[1:] or name == split.name:
            raise InputError(
                f"{benchmark.name} cannot score on {name}: it must be another data set than "
                f"{split.name}, with test inputs of the same shape"
            )
