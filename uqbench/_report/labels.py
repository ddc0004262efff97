"""Which methods figures and tables show, and under which names and colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import seaborn as sns

from uqbench._errors import InputError, unknown
from uqbench._plugins.registry import Registry
from uqbench._results.manifest import Manifest

# Like the built-in methods' colours, these stay apart under each kind of colour blindness.
_SPARE = (
    *("#000000", "#88CC66", "#9977FF", "#550066", "#AA5533", "#223344", "#774477"),
    *("#333322", "#6655CC", "#FF8844", "#553399", "#885544", "#9999FF", "#DDAA99"),
)


@dataclass(frozen=True)
class Style:
    """What the user asked of the figures and tables."""

    methods: Sequence[str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    highlight: Sequence[str] = ()

    def require_known(self, manifest: Manifest, headings: Sequence[str] = ()) -> None:
        if self.methods is not None and not self.methods:
            raise InputError("the list of methods is empty")
        for method in (*(self.methods or ()), *self.highlight, *self.names.keys() - headings):
            if method not in manifest.methods:
                raise unknown("method in these results", method, manifest.methods)
        for method in self.highlight:
            if not self.shows(method):
                raise InputError(f"{method} is to be highlighted, but is not among the methods")
        for method, name in self.names.items():
            if not name.strip():
                raise InputError(f"the name for {method} is empty")

    def shows(self, method: str) -> bool:
        return self.methods is None or method in self.methods


PLAIN = Style()


def method_names(manifest: Manifest, registry: Registry, style: Style = PLAIN) -> dict[str, str]:
    """Each method's label, as commands take it, and any note that it declares for its settings."""
    return _with_notes({label: label for label in manifest.methods}, manifest, registry, style)


def display_names(manifest: Manifest, registry: Registry, style: Style = PLAIN) -> dict[str, str]:
    """The same with the names that papers use, where a method declares one."""
    declared = _declared(manifest, registry)
    names = {label: values.get("display_name", label) for label, values in declared.items()}
    return _with_notes(names, manifest, registry, style)


def _with_notes(
    names: dict[str, str], manifest: Manifest, registry: Registry, style: Style
) -> dict[str, str]:
    for label, record in manifest.methods.items():
        plugin = registry.methods.get(record.method)
        notes = [plugin.cls.label_note(s) for s in record.settings.values()] if plugin else []
        if note := ", ".join(dict.fromkeys(filter(None, notes))):
            names[label] += f" ({note})"
    return {label: " ".join(style.names.get(label, name).split()) for label, name in names.items()}


def method_colors(manifest: Manifest, registry: Registry, style: Style = PLAIN) -> dict[str, str]:
    """The methods to show, in order. A method's colour does not depend on which those are."""
    declared = _declared(manifest, registry)
    labels = sorted(declared, key=lambda name: (declared[name].get("display_order", 100), name))
    plain = [name for name in labels if "figure_color" not in declared[name]]
    taken = {values.get("figure_color") for values in declared.values()}
    spare = [color for color in _SPARE if color not in taken]
    if len(spare) < len(plain):
        spare = sns.color_palette("turbo", len(plain)).as_hex()
    return {
        name: declared[name].get("figure_color") or spare[plain.index(name)]
        for name in style.methods or labels
    }


def _declared(manifest: Manifest, registry: Registry) -> dict[str, Mapping[str, Any]]:
    """What each method's own class says. A label inherits nothing, so that it looks different."""
    methods = registry.methods
    return {
        label: vars(methods[label].cls) if label in methods else {} for label in manifest.methods
    }
