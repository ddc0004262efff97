"""Makes the jobs of a run, each with the jobs that it needs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from torch import Tensor

from uqbench.base.benchmark import Benchmark
from uqbench.base.fit_spec import FitSpec
from uqbench.base.profile import Profile
from uqbench.base.sequential import SequentialBenchmark
from uqbench.base.settings import as_json
from uqbench.base.task import Rows, Task
from uqbench.model.seeding import derive_seed
from uqbench.plugins.registry import Registry
from uqbench.results.manifest import Cell
from uqbench.runner import jobs
from uqbench.runner.job import Call, Job, JobKind, Keys, Needs, Output
from uqbench.runner.score_job import score
from uqbench.runner.tasks import SplitWithNetwork

_KINDS: dict[Callable[..., Output], JobKind] = {
    jobs.encode: "features",
    jobs.fit_start: "features",
    jobs.fit_method: "fit",
    jobs.run_round: "fit",
    jobs.predict: "prediction",
    score: "scores",
}


class Graph:
    def __init__(self, registry: Registry, profile: Profile, device: str) -> None:
        self._registry, self._profile, self._device = registry, profile, device
        self._keys, self._training = Keys(device), cache(self._training_task)

    def fit(self, spec: FitSpec, split: SplitWithNetwork, seed: int | str, label: str = "") -> Job:
        """The job of one fit. `label` only sets the title, so equal settings share the job."""
        task, features = self._training(split)
        needs: dict[str, Any] = {"features": features}
        if task.classes and split.problem.network.needs_start:
            title = f"features of {len(task.train):,} train texts, for the initial head"
            given = {"rows": task.train, "classes": task.classes}
            needs["network_state"] = self._job(title, jobs.fit_start, given, {}, [], split, 0)
        if spec.teacher:
            needs = {"teacher": self.fit(spec.teacher, split, seed), **needs}
        return self._job(
            f"fit {label or spec.method} on {_place(split, seed)}",
            jobs.fit_method,
            {"spec": spec.essentials(), "task": task, "budget": split.problem.budget},
            needs,
            [one.method for one in spec.chain()],
            split,
            derive_seed(seed, split.name, split.number, spec.method, "fit"),
        )

    def prediction(
        self,
        fit: Job,
        split: SplitWithNetwork,
        seed: int,
        benchmark: Benchmark,
        name: str,
        x: Tensor,
    ) -> Job:
        """The job of one prediction, shared by benchmarks with equal `draws_seed` and draws."""
        method = fit.call.arguments["spec"].method
        # A pass through a transformer is slow, so on text all benchmarks share their draws.
        draws_seed = "text" if split.task.has_tokens else benchmark.draws_seed
        task, features = self.encoded(split, Task(test=Rows(x)), {"test": name or "test"})
        return self._job(
            f"predict {name or 'test'} for {benchmark.name} with {fit.title.removeprefix('fit ')}",
            jobs.predict,
            {"method": method, "task": task, "draws": benchmark.config.draws},
            {"model": fit, "features": features},
            [method],
            split,
            derive_seed(seed, split.name, split.number, method, draws_seed),
        )

    def chains(
        self,
        benchmark: SequentialBenchmark,
        asked: FitSpec,
        teachers: Mapping[str, FitSpec],
        split: SplitWithNetwork,
        cell: Cell,
    ) -> dict[str, Job]:
        """The job of each chain's last round. All chains get the same seeds, for fairness."""
        plugins = [asked.method, *(teacher.method for teacher in teachers.values()), benchmark.name]
        shared_seed = derive_seed(cell.seed, cell.dataset, cell.split, benchmark.name)
        task, ends = replace(split.task, validation=Rows(), select=False), dict[str, Job]()
        shared = {"asked": asked, "teachers": teachers, "task": task, "shared_seed": shared_seed}
        for chain, configs in benchmark.rounds(task, self._registry[asked.method].cls).items():
            for number, config in enumerate(configs, 1):
                ends[chain] = self._job(
                    f"round {number} ({chain}) of {cell}",
                    jobs.run_round,
                    {"benchmark": benchmark.name, "settings": as_json(config), **shared},
                    {"previous": ends[chain]} if chain in ends else {},
                    plugins,
                    split,
                    derive_seed(shared_seed, asked.method, number),
                )
        return ends

    def scores(
        self,
        title: str,
        benchmark: Benchmark,
        method: str,
        split: SplitWithNetwork,
        seed: int,
        needs: Needs,
        *,
        task: Task,
        others: Mapping[str, Task],
        reference: str | None = None,
        resample: bool = False,
    ) -> Job:
        """The job that scores a method. `reference` names the method of `needs["reference"]`."""
        arguments = {
            **{"benchmark": benchmark.name, "settings": as_json(benchmark.config)},
            **{"method": method, "reference_method": reference},
            **{"task": task, "others": others, "resample": resample},
        }
        plugins = filter(None, [benchmark.name, method, reference])
        return self._job(title, score, arguments, needs, plugins, split, seed)

    def encoded(
        self, split: SplitWithNetwork, task: Task, parts: Mapping[str, str]
    ) -> tuple[Task, dict[str, Job]]:
        """Replace the inputs of some parts of a task with jobs that compute a backbone's features.

        The features are shared by every method, seed and benchmark. Only the shape of the inputs
        stays in the task, so that the inputs need not be sent with each job.

        Args:
            parts: The name of each part in job titles, by the name of its field in `Task`.
        """
        features = {}
        for part, name in parts.items() if split.problem.network.has_encoder else ():
            if len(rows := getattr(task, part)):
                title = f"features of {len(rows):,} {name} inputs from {split.network.choice.name}"
                features[part] = self._job(title, jobs.encode, {"x": rows.x}, {}, [], split, 0)
                task = replace(task, **{part: Rows(rows.x.new_zeros(()).expand_as(rows.x), rows.y)})  # type: ignore[arg-type]
        return task, features

    def _training_task(self, split: SplitWithNetwork) -> tuple[Task, dict[str, Job]]:
        """The task without its test rows or anything that follows from them."""
        task = replace(
            split.task,
            test=Rows(),
            truth=None,
            test_groups=None,
            test_times=None,
            recipe=None,
            showcase=0,
            class_rows={},
            notes=(),
            warnings=(),
        )
        if split.problem.network.has_encoder:  # as benchmarks have them, to share their features
            task = replace(task, validation=task.validation.to("cpu"))
        return self.encoded(split, task, {"train": "train", "validation": "validation"})

    def _job(
        self,
        title: str,
        function: Callable[..., Output],
        arguments: Mapping[str, Any],
        needs: Needs,
        plugins: Iterable[str],
        split: SplitWithNetwork,
        seed: int,
    ) -> Job:
        call = Call(
            function=function,
            arguments=arguments,
            plugins={name: self._registry[name].code for name in plugins},
            network=split.network.choice,
            network_code=split.network_code,
            profile=self._profile,
            seed=seed,
            device=self._device,
        )
        return Job(_KINDS[function], title, self._keys.of(call, needs), call, needs)


def _place(split: SplitWithNetwork, seed: int | str) -> str:
    return f"{split.name}{f', split {split.number}' if split.number else ''}, seed {seed}"
