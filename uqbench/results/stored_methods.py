"""Maps the methods in results, baselines and models of earlier releases to the current ones."""

import tomllib
from collections.abc import Mapping
from importlib import import_module, resources
from typing import Any

from uqbench.results.manifest import Manifest, MethodRecord

_FILE = resources.files(import_module(".methods", "uqbench")) / "history.toml"
_HISTORY = tomllib.loads(_FILE.read_text(encoding="utf-8"))


def opening_method(method: str, settings: Mapping[str, Any]) -> str:
    """The name of the current method that can load a saved model of `method`."""
    return _successor(method, settings, _HISTORY["retired"] | _HISTORY["rewritten"])


def model_settings(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A saved model's settings, with those added since and without those removed since."""
    removed = _HISTORY["removed"].get(method, {})
    every = {**_HISTORY["added"].get(method, {}), **settings}
    return {name: value for name, value in every.items() if name not in removed}


def _drop_removed(method: str, settings: dict[str, Any]) -> None:
    """Delete each removed setting whose value had no effect."""
    for name, inert in _HISTORY["removed"].get(method, {}).items():
        if settings.get(name) == inert:
            del settings[name]


def _successor(method: str, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> str:
    change = changes.get(method)
    return str(change["successor"]) if change and change["setting"] in settings else method


def upgrade_record(record: MethodRecord) -> None:
    """Migrate a record in place. Its label is kept, so it is never pooled with its successor's."""
    for dataset, settings in record.settings.items():
        record.method = _successor(record.method, settings, _HISTORY["retired"])
        for fit in record.fits[dataset].chain():
            fit.settings.update(_HISTORY["added"].get(fit.method, {}) | fit.settings)
            _drop_removed(fit.method, fit.settings)


def upgrade_manifest(manifest: Manifest) -> None:
    for record in manifest.methods.values():
        stored = record.method
        upgrade_record(record)
        if stored in manifest.revisions:
            manifest.revisions.setdefault(record.method, manifest.revisions[stored])
