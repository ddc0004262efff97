"""Which methods figures and tables show, and under which names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from uqbench.errors import InputError, unknown
from uqbench.results.identity import duplicates
from uqbench.results.manifest import Look, Manifest, MethodRecord


@dataclass(frozen=True)
class Style:
    """The user's choices for the figures and tables."""

    methods: Sequence[str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    highlight: Sequence[str] = ()
    width: float | None = None
    """The width of every figure, in inches."""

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
    manifest: Manifest, style: Style = PLAIN, on: Collection[str] = ()
) -> dict[str, str]:
    """Each method's label, as commands take it, with its notes on these training sets or all."""
    labels = {label: label for label in manifest.methods}
    return _with_notes(labels, manifest, style, on)


def display_names(
    manifest: Manifest, style: Style = PLAIN, on: Collection[str] = ()
) -> dict[str, str]:
    """As `method_names`, but with a method's display name where it declares one."""
    names = {label: look.display_name or label for label, look in method_looks(manifest).items()}
    for label, record in manifest.methods.items():
        if record.sweep:
            settings = next(iter(record.settings.values()), {})
            values = (f"{name}={as_cell(settings.get(name))}" for name in record.sweep.settings)
            names[label] = ", ".join([swept_name(record), *values])
    return _with_notes(names, manifest, style, on)


def dataset_names(manifest: Manifest) -> dict[str, str]:
    names = {}
    for name, record in manifest.datasets.items():
        note = "'s validation rows" if manifest.scores_validation_rows(name) else ""
        names[name] = record.get("display_name", name) + note
    return names


def _with_notes(
    names: dict[str, str],
    manifest: Manifest,
    style: Style,
    on: Collection[str],
) -> dict[str, str]:
    """Append each method's notes. A name chosen by the user keeps only the note on the base."""
    originals = cache(partial(duplicates, manifest))
    shown = {}
    for label, record in manifest.methods.items():
        datasets = [dataset for dataset in record.settings if dataset in on or not on]
        places: dict[str, list[str]] = {}
        for dataset in datasets:
            own, same = look(record).notes.get(dataset), originals(dataset).get(label)
            same = same and f"same as {style.names.get(same, names[same])}"
            base = _base_note(manifest, record, dataset)
            for note in filter(None, [base] if label in style.names else [own, base, same]):
                places.setdefault(note, []).append(dataset)
        # A note that holds on only some of the training sets names them.
        notes = ", ".join(
            note if where == datasets else f"{note} on {' and '.join(where)}"
            for note, where in places.items()
        )
        name = " ".join(style.names.get(label, names[label]).split())
        shown[label] = f"{name} ({notes})" if notes else name
    return shown


def _base_note(manifest: Manifest, record: MethodRecord, dataset: str) -> str:
    """A note on a method's base, if a reader could mistake it for another method of the table."""
    if not (base := record.teachers.get(dataset)):
        return ""
    fits = {k: v.fits[dataset] for k, v in manifest.methods.items() if dataset in v.settings}
    equal = [label for label, fit in fits.items() if fit.essentials() == base.essentials()]
    if base.method in equal or base.method not in fits:
        return f"on {base.method}" if base.is_base else ""
    if equal:
        return f"on {equal[0]}"
    beside = fits[base.method].settings
    changed = [f"{k}={as_cell(v)}" for k, v in base.settings.items() if v != beside.get(k)]
    details = [*changed[:2], "..."] if len(changed) > 2 else changed
    return f"on another {base.method}{': ' if details else ''}{', '.join(details)}"


def users_methods(manifest: Manifest) -> list[str]:
    """The labels, and the methods that do not come with uqbench."""
    return [label for label, look in method_looks(manifest).items() if not look.built_in]


def look(record: MethodRecord) -> Look:
    return record.look or Look()


def swept_name(record: MethodRecord) -> str:
    owner = record.sweep.of if record.sweep else record.method
    return (look(record).display_name if owner == record.method else None) or owner


def as_cell(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def method_looks(manifest: Manifest) -> dict[str, Look]:
    """Each method's look, in display order. A label does not inherit its method's look."""
    looks = {
        label: look(record) if label == record.method else Look()
        for label, record in manifest.methods.items()
    }
    return dict(sorted(looks.items(), key=lambda item: (item[1].display_order, item[0])))
