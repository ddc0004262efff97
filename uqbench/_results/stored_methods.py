"""Reads the methods that earlier releases recorded in results, baselines and models as today's."""

from collections.abc import Mapping
from typing import Any

from uqbench._results.identity import with_teachers
from uqbench._results.manifest import Manifest, MethodRecord

_HYPERNET = "adversarial-hypernet"
_ADDED_TO_THE_GAME = {"beta2": 0.999, "gain": True, "reuse": "batch"}
_ADDED_SETTINGS = {_HYPERNET: _ADDED_TO_THE_GAME, f"{_HYPERNET}-plus": _ADDED_TO_THE_GAME}
"""By method, each with the value that computes what the method did before it had the setting."""


def current_name(method: str, settings: Mapping[str, Any]) -> str:
    """0.2.0's `paper-discriminator` was the hypernetwork with other default settings."""
    return _HYPERNET if method == "paper-discriminator" and "discriminator" in settings else method


def upgrade_record(record: MethodRecord) -> None:
    """Results keep their label, so they are never pooled with those of the method's own name."""
    for settings in record.settings.values():
        record.method = current_name(record.method, settings)
        for method, own in with_teachers(record.method, settings):
            own.update(_ADDED_SETTINGS.get(method, {}) | own)


def upgrade_manifest(manifest: Manifest) -> None:
    for record in manifest.methods.values():
        stored = record.method
        upgrade_record(record)
        if stored in manifest.revisions:
            manifest.revisions.setdefault(record.method, manifest.revisions[stored])
