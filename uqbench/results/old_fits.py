"""Migrates the method records in results and baselines of format versions 1 and 2.

Those versions stored a method's teacher, candidates and tuning among its settings, under keys that
contain a space.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from uqbench.base.fit_spec import FitSpec
from uqbench.errors import InputError
from uqbench.results.manifest import MethodRecord

_TEACHER, _CANDIDATES, _TUNING = "requires ", "chosen among", "tuned by"
_SPEC = pydantic.TypeAdapter(FitSpec)


def upgrade_fits(document: dict[str, Any], path: Path) -> None:
    """Convert the method records in a manifest's or a baseline's JSON to version 3, in place."""
    try:
        for label, method in document.get("methods", {}).items():
            _upgrade_method(label, method)
        protocols = [one.get("protocol", {}) for one in document.get("benchmarks", {}).values()]
        for protocol in (*protocols, *document.get("protocols", {}).values()):
            for dataset, named in protocol.get("references", {}).items():
                ((name, recorded),) = named.items()
                protocol["references"][dataset] = _spec(name, recorded, {})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged in the settings of a method") from None


def _upgrade_method(label: str, method: dict[str, Any]) -> None:
    fits = {}
    for dataset, recorded in method["settings"].items():
        tuned = recorded.get(_TUNING, {})
        spec = _spec(method["method"], recorded, tuned)
        own = _SPEC.validate_python({"method": label, "tuning": tuned.get(label)}).tuning
        fits[dataset] = replace(spec, tuning=own)
        notes = (method.get("look") or {}).get("notes", {})
        if spec.teacher and spec.teacher.is_base and dataset in notes:  # the report now adds this
            notes[dataset] = notes[dataset].removesuffix(f"on {spec.teacher.method}").rstrip(", ")
    record = MethodRecord(method=method["method"], settings={})
    record.set_fits(fits)
    method |= {
        name: getattr(record, name) for name in ("settings", "candidates", "teachers", "tuning")
    }


def _spec(
    name: str, recorded: dict[str, Any], tuned: dict[str, Any], is_base: bool = False
) -> FitSpec:
    """Build a `FitSpec`. `tuned` holds the searches of a label and its teachers, by name."""
    teacher = None
    for key, entry in recorded.items():
        if key.startswith(_TEACHER):
            role = entry.get("base", False)
            teacher = _spec(key.removeprefix(_TEACHER), entry["settings"], tuned, role)
    fields = {
        "method": name,
        "settings": {key: value for key, value in recorded.items() if " " not in key},
        "candidates": recorded.get(_CANDIDATES, []),
        "teacher": teacher,
        "is_base": is_base,
        "tuning": tuned.get(name),
    }
    return _SPEC.validate_python(fields)
