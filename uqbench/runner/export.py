"""Refits one method of a results folder, to save it as a standalone model."""

import logging
from dataclasses import replace
from pathlib import Path

from uqbench.backends.architectures import look_up
from uqbench.base.fit_spec import FitSpec
from uqbench.base.method import Budget
from uqbench.base.profile import OWN_DATA
from uqbench.base.settings import NoConfig, config_class, override
from uqbench.base.task import task_digest
from uqbench.data.own import EncodedTask, OwnData
from uqbench.errors import InputError, unknown
from uqbench.model.fitted import FittedMethod
from uqbench.model.resolve import Classes, make_problem, takes_checkpoint
from uqbench.model.seeding import derive_seed
from uqbench.model.sharing import require_consent
from uqbench.model.standalone import fit_standalone
from uqbench.model.text import tokenized
from uqbench.plugins.networks import NetworkPlugin, find_network
from uqbench.plugins.registry import Registry
from uqbench.results.manifest import Manifest
from uqbench.runner.checkpoint import hold_out

logger = logging.getLogger("uqbench")


class Refit:
    """A refit on the run's first split, whose test rows set the conformal thresholds."""

    def __init__(
        self, manifest: Manifest, label: str, dataset: str | None, registry: Registry
    ) -> None:
        done = [cell for cell in sorted(manifest.completed_cells()) if cell.method == label]
        if not done:
            raise unknown("method of this run", label, {one.method for one in manifest.completed})
        names = sorted({cell.dataset for cell in done})
        if dataset and dataset not in names:
            raise unknown(f"training set of {label}", dataset, names)
        if not dataset and len(names) > 1 and OWN_DATA not in names:
            raise InputError(f"{label} was trained on {' and '.join(names)}; choose a --dataset")
        self.dataset = dataset or (OWN_DATA if OWN_DATA in names else names[0])
        self._cell = min((c for c in done if c.dataset == self.dataset), key=lambda c: c.seed)
        self._manifest, self._record, self._registry = manifest, manifest.methods[label], registry
        self._protocol = manifest.benchmarks[self._cell.benchmark].protocol
        if not self._manifest.datasets[self.dataset].get("rows", {}).get("train", 1):
            raise InputError(f"{label} was trained elsewhere, so there is nothing to refit")

    def model(
        self, data: Path | None, folder: Path, network: str | None, device: str, include_data: bool
    ) -> FittedMethod:
        spec, seed, plugin = (
            self._record.fits[self.dataset],
            self._cell.seed,
            self._network(network),
        )
        classes = self._unchanged_classes(spec)
        trained = takes_checkpoint(spec, classes)
        encoded = self._data(data, folder, plugin.choice.name, trained)
        budget: Budget = "quick" if self._manifest.budget == "quick" else "full"
        problem = make_problem(encoded.task, replace(plugin.choice, trained=trained), budget)
        recorded = problem.network
        if recorded.reads_text and "held_out" in self._manifest.datasets[self.dataset]:
            # Beside a checkpoint, the run records the whole classifier rather than its encoder.
            choice = replace(plugin.choice, trained=True)
            recorded = make_problem(encoded.task, choice, budget).network
        if plugin.revision(recorded) != self._protocol.network_revisions.get(self.dataset, 1):
            raise InputError(f"the network {plugin.choice.name} has changed since the run")
        require_consent(spec.method, classes[spec.method].keeps_data, include_data)
        logger.info("fitting %s with seed %d", self._cell.method, seed)

        def seed_of(method: str) -> int:
            return derive_seed(seed, self.dataset, 0, method, "fit")

        model = fit_standalone(spec, classes, encoded, problem, seed_of, device)
        logger.info(
            "the method was given %s training rows; %s other rows set its conformal thresholds",
            f"{model.method.problem.rows:,}",
            f"{len(encoded.task.test):,}",
        )
        return model

    def _network(self, asked: str | None) -> NetworkPlugin:
        used = self._protocol.networks[self.dataset]
        if not asked and not look_up(used):
            raise InputError(f"the run used the network {used}; give its file with --network")
        if (plugin := find_network(asked or used, self._registry.session)).choice.name != used:
            raise InputError(f"the run used the network {used}, not {plugin.choice.name}")
        return plugin

    def _data(self, path: Path | None, folder: Path, network: str, trained: bool) -> EncodedTask:
        record, cls = (
            self._manifest.datasets[self.dataset],
            self._registry.datasets[self.dataset].cls,
        )
        settings = dict(record["settings"])
        if self.dataset == OWN_DATA:
            places = [path] if path else [record.get("location", ""), settings["path"]]
            found = [str(one) for one in places if one and Path(one).expanduser().exists()]
            if not found:
                raise InputError(
                    f"{places[-1]} does not exist; say where the run's data are with --data"
                )
            settings["path"] = found[0]
        elif path:
            raise InputError(f"--data is for runs on your own data, and this is on {self.dataset}")
        source = cls(override((config_class(cls) or NoConfig)(), settings, self.dataset))
        if isinstance(source, OwnData):
            encoded = source.encoded(0)
        else:
            encoded = EncodedTask(source.load(folder, 0))
        task = tokenized(encoded.task, network, trained="held_out" in record)
        task, held_out = hold_out(task, self.dataset) if "held_out" in record else (task, None)
        if task_digest(task) != record["sha256"][0] and not encoded.task.recipe:
            raise InputError(
                f"the rows of {settings.get('path', self.dataset)} are not those of the run; "
                "repeat the run on them, and export from its results"
            )
        if trained and held_out:
            task = held_out.task_of_checkpoint(task)
        return replace(encoded, task=task)

    def _unchanged_classes(self, spec: FitSpec) -> Classes:
        for name in (one.method for one in spec.chain()):
            if name not in self._registry.methods:
                raise InputError(f"the method {name} is not loaded; add --plugin FILE")
            if self._registry.methods[name].revision != self._manifest.revisions.get(name):
                raise InputError(
                    f"{name} has changed since the run, so this would not be the model that was "
                    "scored; repeat the run, and export from its results"
                )
        return self._registry.method_classes
