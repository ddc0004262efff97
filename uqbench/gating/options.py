"""The options that a baseline remembers, so that checking needs only the file."""

from pathlib import Path
from typing import Any

from uqbench.gating.baseline import Baseline
from uqbench.plugins.networks import split_network
from uqbench.runner.portable import portable
from uqbench.runner.request import Request, moved_network

_KEPT = {"network", "base", "settings", "tuned", "data", "target", "task", "group", "time", "ood"}
_PATHS = {"data", "ood"}


def to_remember(request: Request, baseline: Path) -> dict[str, Any]:
    """The options to store in a baseline. Defaults are omitted, so that they can change."""
    return portable(request, _KEPT if request.tuned else _KEPT - {"tuned"}, baseline)


def own_network(baseline: Baseline, path: Path) -> str | None:
    """The baseline's `FILE.py:function` network, which is imported only if the user names it."""
    name = str(baseline.options.get("network"))
    return moved_network(name, path.parent.joinpath) if split_network(name) else None


def remembered(baseline: Baseline, path: Path) -> dict[str, Any]:
    """Config-file keys that rerun the baseline's methods and benchmarks. No key imports code."""
    options = {name: value for name, value in baseline.options.items() if name in _KEPT}
    if "settings" not in options:  # a baseline made from a results folder has only these
        options["settings"] = {name: one.settings for name, one in baseline.protocols.items()}
    for name in _PATHS & options.keys():
        options[name] = (path.resolve().parent / str(options[name])).resolve()
    if own_network(baseline, path):
        del options["network"]
    return options | {
        "profile": baseline.profile,
        "methods": list(baseline.methods),
        "benchmarks": list(baseline.protocols),
        "labels": {
            name: one.method for name, one in baseline.methods.items() if name != one.method
        },
        "seeds": baseline.seeds,
    }
