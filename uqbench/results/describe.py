"""Copies the plug-ins' display attributes, such as names and headlines, into a manifest.

After this step, the report and the gate need only the results folder.
"""

from typing import TYPE_CHECKING, Any

from uqbench.base.profile import is_built_in
from uqbench.results.manifest import Look, Manifest, MethodRecord

if TYPE_CHECKING:
    from uqbench.plugins.registry import Registry


def describe(manifest: Manifest, registry: "Registry") -> None:
    """Update the manifest's display attributes. Those of unloaded plug-ins stay unchanged."""
    built_in = [cls for cls in registry.method_classes.values() if is_built_in(cls)]
    built_in.sort(key=lambda cls: (cls.display_order, cls.name))
    for method in manifest.methods.values():
        cls = registry.method_classes.get(method.method)
        was_users = method.look and not method.look.built_in
        if cls and not (was_users and cls in built_in):
            method.look = _look(cls, method, built_in.index(cls) if cls in built_in else None)
    for name, benchmark in manifest.benchmarks.items():
        if declaring := registry.benchmark_classes.get(name):
            headlines = declaring.headlines
            benchmark.headlines = None if headlines is None else list(headlines)
            benchmark.also_gated = list(declaring.also_gated)
            benchmark.display_order = declaring.display_order
    for name, dataset in manifest.datasets.items():
        if name in registry.datasets and "display_name" in vars(registry.datasets[name].cls):
            dataset["display_name"] = registry.datasets[name].cls.display_name


def describe_if_old(manifest: Manifest) -> None:
    """Fill in display attributes from the built-ins, since releases up to 0.2.0 stored none."""
    looks = (manifest.methods[one.method].look for one in manifest.completed)
    if not all(looks) or any(one.display_order is None for one in manifest.benchmarks.values()):
        from uqbench.plugins.registry import Registry  # late, since it imports torch

        describe(manifest, Registry(for_jobs=False))


def _look(cls: Any, record: MethodRecord, place: int | None) -> Look:
    """The class's own display attributes. They are not inherited, so a subclass looks different."""
    declared = {name: value for name, value in vars(cls).items() if name in Look.model_fields}
    if "figure_color" in declared and not isinstance(declared["figure_color"], str):
        from matplotlib.colors import to_hex

        declared["figure_color"] = to_hex(declared["figure_color"])
    notes = {dataset: cls.label_note(settings) for dataset, settings in record.settings.items()}
    notes = {dataset: note for dataset, note in notes.items() if note}
    found = {"built_in": is_built_in(cls), "marker_place": place, "notes": notes}
    return Look.model_validate(declared | found)
