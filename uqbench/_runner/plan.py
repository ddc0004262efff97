"""Turns a request into jobs with cache keys. Every mistake in the request is refused here."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch

from uqbench._benchmark import Benchmark
from uqbench._data import Rows, task_digest
from uqbench._errors import InputError, Unsupported, unknown
from uqbench._fitted import build, describe
from uqbench._isolation import derive_seed, isolated
from uqbench._method import Problem
from uqbench._networks.layered import CONVOLUTIONAL
from uqbench._profiles import PROFILES
from uqbench._registry import Registry
from uqbench._results import (
    BenchmarkRecord,
    Cell,
    Environment,
    Manifest,
    MethodRecord,
    Outcome,
    Protocol,
    check_name,
)
from uqbench._runner.fitting import FitJob
from uqbench._runner.request import Request
from uqbench._runner.scoring import ScoreJob
from uqbench._runner.tasks import Loaded, Tasks
from uqbench._settings import as_json, config_class, override, parse
from uqbench._sources import Source, closure, digest
from uqbench.metrics import DIRECTIONS

logger = logging.getLogger("uqbench")


@dataclass(frozen=True, eq=False)
class Node:
    """A job, the fit that it needs first, and its place in the cache."""

    kind: Literal["fit", "scores"]
    key: str
    title: str
    job: FitJob | ScoreJob
    sources: Mapping[str, Source]
    needs: "Node | None"


@dataclass(frozen=True)
class _Recipe:
    """A method with all its settings resolved for one task, and its teacher likewise."""

    name: str
    settings: dict[str, Any]
    source: str
    teacher: "_Recipe | None"


@dataclass
class Plan:
    manifest: Manifest
    """With its skips, and the methods that failed even to build."""
    cells: dict[Cell, Node] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Those that no method changes."""


class Planner:
    def __init__(
        self, request: Request, registry: Registry, data: Path, environment: Environment
    ) -> None:
        if request.profile not in PROFILES:
            raise unknown("profile", request.profile, PROFILES)
        self.request, self.registry, self.profile = request, registry, PROFILES[request.profile]
        self.device = environment.hardware["device"]
        self.tasks = Tasks(registry, request.settings, data)
        self._fits: dict[str, Node] = {}
        self._methods_built: set[str] = set()
        self._training_digests: dict[str, str] = {}
        self._plan = Plan(
            Manifest(
                profile=request.profile,
                seeds=request.seeds,
                environment=environment,
                datasets={},
                benchmarks={},
                methods={},
                directions=dict(DIRECTIONS),
            )
        )

    def plan(self) -> Plan:
        self._check_settings()
        request, manifest = self.request, self._plan.manifest
        labels = request.methods or [
            *self.registry.methods.run_by(request.profile),
            *request.labels,
        ]
        for label in set(labels) - set(request.labels) - set(self.registry.methods):
            raise unknown("method", label, [*self.registry.methods, *request.labels])
        benchmarks = []
        for name in sorted(
            set(request.benchmarks or self.registry.benchmarks.run_by(request.profile))
        ):
            cls = self.registry.benchmarks[name].cls
            config = override(cls.defaults(self.profile), request.settings.get(name, {}), name)
            benchmarks.append(cls(config))
        for benchmark in benchmarks:
            self._add_benchmark(benchmark, sorted(set(labels)))
        manifest.datasets = dict(sorted(self.tasks.records.items()))
        used = {*labels, *self._methods_built, *manifest.benchmarks, *manifest.datasets}
        for owner in sorted(request.settings.keys() - used):
            logger.warning("the settings of %s have no effect: it is not in this run", owner)
        return self._plan

    def _check_settings(self) -> None:
        registry = self.registry
        owners: dict[str, Any] = {**registry.methods, **registry.benchmarks, **registry.datasets}
        for label, method in self.request.labels.items():
            check_name(label, "the label")
            if label in owners:
                raise InputError(f"the label {label!r} is already the name of a plug-in")
            owners[label] = registry.methods[method]
        for owner, values in self.request.settings.items():
            if owner not in owners:
                raise unknown("method, benchmark or data set", owner, owners)
            parse(config_class(owners[owner].cls), values, owner)

    def _add_benchmark(self, benchmark: Benchmark, labels: list[str]) -> None:
        name, config, manifest = benchmark.name, benchmark.config, self._plan.manifest
        if name in ("metrics", "costs"):
            raise InputError(f"a benchmark cannot be named {name!r}: the run writes {name}.csv")
        sources = {**self.registry.benchmarks[name].sources, **closure(ScoreJob.__module__)}
        data = {n: self.tasks.identity(n) for n in (*config.datasets, *config.eval_datasets)}
        record = manifest.benchmarks[name] = BenchmarkRecord(
            protocol=Protocol(settings=as_json(config), data=data, networks={}),
            source=digest(sources, figures=False),
            tables=[],
        )
        manifest.directions |= benchmark.directions
        others = {other: self.tasks.splits(other)[0] for other in config.eval_datasets}
        for dataset in dict.fromkeys(config.datasets):
            splits = self.tasks.splits(dataset)
            _check_fits(benchmark, splits[0], others)
            for suffix, table in benchmark.prepare(splits[0].task).items():
                check_name(file := f"{name}-{suffix}", "the table name")
                table = table.assign(dataset=dataset)[["dataset", *table.columns]]
                self._plan.tables[file] = pd.concat([self._plan.tables.get(file), table])
                record.tables = sorted({*record.tables, file})
            for loaded in splits:
                network = self.request.network
                if network in CONVOLUTIONAL and not loaded.task.images:
                    network = None
                problem = describe(loaded.task, network, self.profile.budget)
                record.protocol.networks[dataset] = problem.network.name
                for label in labels:
                    self._add_cells(benchmark, label, loaded, others, problem)

    def _add_cells(
        self,
        benchmark: Benchmark,
        label: str,
        loaded: Loaded,
        others: Mapping[str, Loaded],
        problem: Problem,
    ) -> None:
        manifest, seeds = self._plan.manifest, self.request.seeds
        cells = [Cell(benchmark.name, loaded.name, loaded.split, label, seed) for seed in seeds]
        name = self.request.labels.get(label, label)
        try:
            recipe = self._recipe(name, self.request.settings.get(label, {}), problem, ())
        except InputError:
            raise
        except Exception as error:
            declined = isinstance(error, Unsupported)
            reason = str(error) if declined else f"{type(error).__name__}: {error}"
            outcomes = manifest.skips if declined else manifest.failures
            outcomes += [Outcome(**cell._asdict(), reason=reason) for cell in cells]
            return
        record = MethodRecord(method=name, source=recipe.source, settings={})
        settings = manifest.methods.setdefault(label, record).settings
        settings.setdefault(loaded.name, _recorded(recipe))

        plugin, own = self.registry.benchmarks[benchmark.name], manifest.benchmarks[benchmark.name]
        for cell in cells:
            fit = self._fit(recipe, loaded, problem, cell.seed)
            job = ScoreJob(
                benchmark=plugin.reference,
                method=fit.job.method,
                profile=self.profile,
                settings=own.protocol.settings,
                task=replace(loaded.task, train=Rows()),
                others={n: replace(other.task, train=Rows()) for n, other in others.items()},
                seed=derive_seed(cell.seed, loaded.name, loaded.split, name, benchmark.name),
                device=self.device,
            )
            data = [one.digest for one in (loaded, *others.values())]
            key = _key(fit.key, job.seed, own.source, job.settings, data)
            self._plan.cells[cell] = Node(
                "scores", key, str(cell), job, {**fit.sources, **plugin.sources}, fit
            )

    def _source(self, name: str) -> str:
        return digest({**self.registry.methods[name].sources, **closure(FitJob.__module__)})

    def _recipe(
        self, name: str, settings: Mapping[str, object], problem: Problem, pupils: tuple[str, ...]
    ) -> _Recipe:
        if pupils.count(name) > 1:
            raise InputError(f"methods require each other in a circle: {' -> '.join(pupils)}")
        settings = {**self.request.settings.get(name, {}), **settings}
        self._methods_built.add(name)
        with isolated(0):
            method = build(self.registry.methods[name].cls, problem, settings)
        required = method.requires()
        teacher = self._recipe(*required, problem, (*pupils, name)) if required else None
        return _Recipe(name, as_json(method.config), self._source(name), teacher)

    def _fit(self, recipe: _Recipe, loaded: Loaded, problem: Problem, seed: int) -> Node:
        teacher = self._fit(recipe.teacher, loaded, problem, seed) if recipe.teacher else None
        plugin = self.registry.methods[recipe.name]
        job = FitJob(
            method=plugin.reference,
            teacher=teacher.job.method if teacher else None,
            settings=recipe.settings,
            task=replace(loaded.task, test=Rows(), showcase=0),
            network=problem.network.name,
            budget=problem.budget,
            seed=derive_seed(seed, loaded.name, loaded.split, recipe.name, "fit"),
            device=self.device,
        )
        if loaded.digest not in self._training_digests:
            self._training_digests[loaded.digest] = task_digest(job.task)
        key = _key(
            *(job.seed, job.settings, job.network, job.budget, job.device, recipe.source),
            *(self._training_digests[loaded.digest], teacher and teacher.key, torch.__version__),
        )
        split = f", split {loaded.split}" if loaded.split else ""
        title = f"fit {recipe.name} on {loaded.name}{split}, seed {seed}"
        sources = {**plugin.sources, **(teacher.sources if teacher else {})}
        return self._fits.setdefault(key, Node("fit", key, title, job, sources, teacher))


def _recorded(recipe: _Recipe) -> dict[str, Any]:
    """The settings for the manifest, with the teacher's under a name that no setting can have."""
    if recipe.teacher is None:
        return recipe.settings
    teacher = {"source": recipe.teacher.source, "settings": _recorded(recipe.teacher)}
    return recipe.settings | {f"requires {recipe.teacher.name}": teacher}


def _check_fits(benchmark: Benchmark, loaded: Loaded, others: Mapping[str, Loaded]) -> None:
    task = loaded.task
    if task.kind != benchmark.kind:
        raise InputError(f"{benchmark.name} needs {benchmark.kind}, but {loaded.name} is not")
    if not len(task.train) or not len(task.test):
        raise InputError(f"{benchmark.name} needs training and test rows; {loaded.name} lacks them")
    for name, other in others.items():
        if other.task.test.x.shape[1:] != task.test.x.shape[1:] or name == loaded.name:
            raise InputError(
                f"{benchmark.name} cannot score on {name}: it must be another data set than "
                f"{loaded.name}, with test inputs of the same shape"
            )


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
