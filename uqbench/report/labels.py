"""Which methods figures and tables show, and under which names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from uqbench.base.profile import is_built_in
from uqbench.errors import InputError, unknown
from uqbench.plugins.catalogue import Catalogues
from uqbench.results.identity import duplicates
from uqbench.results.manifest import IS_BASE, REQUIRES, Look, Manifest, MethodRecord

if TYPE_CHECKING:
    from uqbench.base.method import UncertaintyMethod


@dataclass(frozen=True)
class Style:
    """What the user asked of the figures and tables."""

    methods: Sequence[str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    highlight: Sequence[str] = ()
    width: float | None = None
    """Of every figure, in inches."""

    def require_known(self, manifest: Manifest, headings: Sequence[str] = ()) -> None:
        if self.methods is not None and not self.methods:
            raise InputError("the list of methods is empty")
        for method in (*(self.methods or ()), *self.highlight, *self.names.keys() - headings):
            if method not in manifest.methods:
                raise unknown("method in these results", method, manifest.methods)
        if self.width is not None and not 2 <= self.width <= 30:
            raise InputError(f"the width must be from 2 to 30 inches, not {self.width:g}")
        for method in self.highlight:
            if not self.shows(method):
                raise InputError(f"{method} is to be highlighted, but is not among the methods")
        for method, name in self.names.items():
            if not name.strip():
                raise InputError(f"the name for {method} is empty")

    def shows(self, method: str) -> bool:
        return self.methods is None or method in self.methods


PLAIN = Style()


def method_names(
    manifest: Manifest, registry: Catalogues, style: Style = PLAIN, on: Collection[str] = ()
) -> dict[str, str]:
    """Each method's label, as commands take it, with its notes on these training sets or all."""
    labels = {label: label for label in manifest.methods}
    return _with_notes(labels, manifest, registry, style, on)


def display_names(
    manifest: Manifest, registry: Catalogues, style: Style = PLAIN, on: Collection[str] = ()
) -> dict[str, str]:
    """The same with the names that papers use, where a method declares one."""
    names = {
        label: look.display_name or label
        for label, look in method_looks(manifest, registry).items()
    }
    for label, record in manifest.methods.items():
        if record.sweep:
            settings = next(iter(record.settings.values()), {})
            values = (f"{name}={as_cell(settings.get(name))}" for name in record.sweep.settings)
            names[label] = ", ".join([swept_name(record, registry), *values])
    return _with_notes(names, manifest, registry, style, on)


def dataset_names(manifest: Manifest, registry: Catalogues) -> dict[str, str]:
    names = {}
    for name in manifest.datasets:
        declared = vars(registry.datasets[name].cls) if name in registry.datasets else {}
        note = "'s validation rows" if manifest.scores_validation_rows(name) else ""
        names[name] = declared.get("display_name", name) + note
    return names


def _with_notes(
    names: dict[str, str],
    manifest: Manifest,
    registry: Catalogues,
    style: Style,
    on: Collection[str],
) -> dict[str, str]:
    """A note that holds on only some of the training sets names them."""
    originals = cache(partial(duplicates, manifest))
    shown = {}
    for label, record in manifest.methods.items():
        declared = look(record, registry).notes
        datasets = [dataset for dataset in record.settings if dataset in on or not on]
        places: dict[str, list[str]] = {}
        for dataset in datasets:
            if note := declared.get(dataset):
                places.setdefault(note, []).append(dataset)
            if original := originals(dataset).get(label):
                original = style.names.get(original, names[original])
                places.setdefault(f"same as {original}", []).append(dataset)
        notes = ", ".join(
            note if where == datasets else f"{note} on {' and '.join(where)}"
            for note, where in places.items()
        )
        name = f"{names[label]} ({notes})" if notes else names[label]
        shown[label] = " ".join(style.names.get(label, name).split())
    return shown


def users_methods(manifest: Manifest, registry: Catalogues) -> list[str]:
    """The labels, and the methods that do not come with uqbench."""
    return [label for label, look in method_looks(manifest, registry).items() if not look.built_in]


def look_of(cls: "type[UncertaintyMethod]", record: MethodRecord) -> Look:
    """What the class itself says. A subclass inherits none of it, so that it looks different."""
    declared = {name: value for name, value in vars(cls).items() if name in Look.model_fields}
    if "figure_color" in declared and not isinstance(declared["figure_color"], str):
        from matplotlib.colors import to_hex

        declared["figure_color"] = to_hex(declared["figure_color"])
    notes = {dataset: _note(cls, settings) for dataset, settings in record.settings.items()}
    notes = {dataset: note for dataset, note in notes.items() if note}
    return Look.model_validate(declared | {"built_in": is_built_in(cls), "notes": notes})


def _note(cls: "type[UncertaintyMethod]", settings: Mapping[str, Any]) -> str:
    teachers = {k.removeprefix(REQUIRES): v for k, v in settings.items() if k.startswith(REQUIRES)}
    bases = (f"on {name}" for name, teacher in teachers.items() if teacher.get(IS_BASE))
    return ", ".join(filter(None, [cls.label_note(settings), *bases]))


def look(record: MethodRecord, registry: Catalogues) -> Look:
    """From its class if that is loaded, and otherwise as it was stored."""
    plugin = registry.methods.get(record.method)
    is_replaced = record.look and not record.look.built_in and plugin and is_built_in(plugin.cls)
    return look_of(plugin.cls, record) if plugin and not is_replaced else record.look or Look()


def swept_name(record: MethodRecord, registry: Catalogues) -> str:
    owner = record.sweep.of if record.sweep else record.method
    return (look(record, registry).display_name if owner == record.method else None) or owner


def as_cell(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def method_looks(manifest: Manifest, registry: Catalogues) -> dict[str, Look]:
    """In the order of the figures. A label has no look of its own, so that it stands apart."""
    looks = {
        label: look(record, registry) if label == record.method else Look()
        for label, record in manifest.methods.items()
    }
    return dict(sorted(looks.items(), key=lambda item: (item[1].display_order, item[0])))
