"""Which methods and benchmarks a request asks for."""

from dataclasses import dataclass, replace
from typing import Any

from uqbench.base.benchmark import Benchmark
from uqbench.base.names import check_name
from uqbench.base.profile import OWN_DATA, OWN_OOD, Profile, preset
from uqbench.base.settings import config_class, override, parse
from uqbench.errors import InputError, require_known, unknown
from uqbench.plugins.registry import Registry, run_by
from uqbench.runner.datasets import Datasets
from uqbench.runner.request import Request


@dataclass(frozen=True)
class Lineup:
    request: Request
    registry: Registry
    profile: Profile
    datasets: Datasets
    default_draws: int | None = None

    def labels(self) -> list[str]:
        """The methods to run."""
        self._check_settings()
        request, methods = self.request, self.registry.methods
        labels = request.methods or [*run_by(request.profile, methods), *request.labels]
        require_known("method", labels, [*methods, *request.labels])
        return labels

    def benchmarks(self) -> list[Benchmark]:
        names = sorted(set(self.request.benchmarks or self._default_benchmarks()))
        return [self._benchmark(name) for name in names]

    def references(self, benchmark: Benchmark) -> list[str]:
        """The reference methods to add on a user's data, unless a label has their name."""
        if (
            benchmark.name not in (*self._asked_by("data"), *self._asked_by("ood"))
            or OWN_DATA not in benchmark.config.datasets
        ):
            return []
        self.datasets.splits(OWN_DATA)
        if not self.datasets.records[OWN_DATA]["settings"]["references"]:
            return []
        plugins, labels = self.registry.methods.items(), self.request.labels
        return [name for name, plugin in plugins if plugin.reference_kind and name not in labels]

    def _asked_by(self, option: str) -> list[str]:
        plugins = self.registry.benchmarks.items()
        return [name for name, plugin in plugins if vars(plugin.cls).get("asked_by") == option]

    def _default_benchmarks(self) -> list[str]:
        benchmarks, detection = self.registry.benchmarks, self.request.ood and self._asked_by("ood")
        if not self.request.data:
            return [*run_by(self.request.profile, benchmarks), *(detection or ())]
        kinds = None, self.datasets.splits(OWN_DATA)[0].task.kind
        asked = [*self._asked_by("data"), *(detection or ())]
        return [name for name in asked if benchmarks[name].cls.kind in kinds]

    def _benchmark(self, name: str) -> Benchmark:
        cls = self.registry.benchmarks[name].cls
        config = override(cls.defaults(self.profile), preset(self.profile, cls), name)
        config = replace(config, draws=self.default_draws or config.draws)
        if self.request.ood and name in self._asked_by("ood"):
            config = replace(
                config, eval_datasets=(*dict.fromkeys([*config.eval_datasets, OWN_OOD]),)
            )
        return cls(override(config, self.request.settings.get(name, {}), name))

    def _check_settings(self) -> None:
        registry = self.registry
        owners: dict[str, Any] = {**registry.methods, **registry.benchmarks, **registry.datasets}
        if self.request.base:
            require_known("base", [self.request.base], [*registry.methods, *self.request.labels])
        for label, method in self.request.labels.items():
            if (
                self.request.sweep_point(label)
                and method in owners.keys() - registry.methods.keys()
            ):
                raise InputError(
                    f"only a method's settings can be swept, and {method} is not a method"
                )
            check_name(label, "the label")
            if label in owners and not owners[label].is_replaceable:
                raise InputError(f"the label {label!r} is already the name of a plug-in")
            owners[label] = registry.methods[method]
        for owner, values in self.request.settings.items():
            if owner not in owners:
                raise unknown("method, benchmark or data set", owner, owners)
            parse(config_class(owners[owner].cls), values, owner)
        for tuned in self.request.tuned.values():
            require_known("tuned method", tuned, [*registry.methods, *self.request.labels])
