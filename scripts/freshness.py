"""Check that the docs, the committed results and the source agree; `make lint` runs this.

Each check yields one line for each problem that it finds.
"""

import ast
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import tables
from gate_faults import GROSS, SUBTLE
from prune import PAGES, PUBLISHED, ROOT, linked_files, redundant_files
from published_costs import published_costs
from tables import HYPERNET, REGISTRY

import uqbench
from uqbench import LayeredNetwork, Problem
from uqbench.base.profile import preset
from uqbench.base.settings import as_json, override
from uqbench.gating.stored import read_baseline
from uqbench.results.manifest import Manifest
from uqbench.runner.estimate import COSTS
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request

MAX_PUBLISHED_MB = 35
"""The rest of a checkout takes about 5 MB."""
MNIST = Problem("classification", LayeredNetwork("lenet", (1, 28, 28), 10), 55_000, "full")
MAIN_RUNS = ("paper", "extended", "cifar", "decisions", "text", "text-lora")
STILL_VALID = {("cifar", "laplace"): 2, ("cifar", "mahalanobis"): 2}
"""Revision 3 gives the same scores to a classifier with validation rows and a small head."""
MNIST_STUDIES = ("as-printed", "chunked", "projection", "real-samples")


def stale_pages() -> Iterator[str]:
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        if tables.refreshed(text) != text:
            yield f"{page.name} has a table that differs from the results; run `make tables`"
        for target in linked_files(page):
            if not target.exists():
                yield f"{page.name} links to {target}, which does not exist"
    if published_costs() != COSTS.read_text(encoding="utf-8"):
        yield f"{COSTS.name} differs from the published costs; run `make tables`"


def excess_files() -> Iterator[str]:
    if redundant := list(redundant_files()):
        yield f"no page shows {len(redundant)} files such as {redundant[0]}; run `make prune`"
    elif (size := sum(f.stat().st_size for f in PUBLISHED.rglob("*.*")) / 1e6) > MAX_PUBLISHED_MB:
        yield f"the published results take {size:.1f} MB, and the limit is {MAX_PUBLISHED_MB} MB"


def stale_baseline() -> Iterator[str]:
    baseline = read_baseline(ROOT / "results/baselines/quick.json")
    for name, planned in Planner(Request(), REGISTRY, "cpu").plan().manifest.methods.items():
        if name not in baseline.methods or baseline.methods[name].settings != planned.settings:
            yield f"the gate's baseline lacks today's defaults of {name}; run `make baseline`"


def stale_settings() -> Iterator[str]:
    for folder in ("paper", "extended"):
        for name, record in _manifest(folder).methods.items():
            recorded = record.settings.get("mnist")
            if recorded and name in REGISTRY.methods and recorded != _on_mnist("paper", name, {}):
                yield f"published:{folder} ran {name} with other settings than today's defaults"
    for study in MNIST_STUDIES:
        request = Request.of({"config": ROOT / f"studies/{study}.toml"})
        for label in request.methods or ():
            recorded = _manifest(f"studies/{study}").methods[label].settings["mnist"]
            asked = _on_mnist(request.profile, HYPERNET, request.given(label))
            if not asked.items() <= recorded.items():
                yield f"studies/{study}.toml no longer gives {label} its published settings"


def stale_revisions() -> Iterator[str]:
    plugins = {*REGISTRY.methods, *REGISTRY.benchmarks}
    for folder in MAIN_RUNS:
        for name, revision in _manifest(folder).revisions.items():
            is_valid = STILL_VALID.get((folder, name)) == revision
            if name in plugins and REGISTRY[name].revision != revision and not is_valid:
                yield f"published:{folder} holds results of revision {revision} of {name}"


def missing_seeds() -> Iterator[str]:
    for folder in MAIN_RUNS:
        places = defaultdict[str, Counter[str]](Counter)
        for cell in _manifest(folder).completed_cells():
            places[f"{cell.benchmark} on {cell.dataset}"][cell.method] += 1
        for place, counts in sorted(places.items()):
            for method in sorted(m for m in counts if counts[m] < max(counts.values())):
                yield f"published:{folder} lacks seeds of {method} in {place}"


def stale_faults() -> Iterator[str]:
    for fault in (*GROSS, *SUBTLE):
        if fault.old not in (ROOT / fault.file).read_text(encoding="utf-8"):
            yield f"the planted fault {fault.name!r} no longer applies to {fault.file}"


def undocumented_names() -> Iterator[str]:
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in sorted(
        {*re.findall(r"^::: uqbench\.(\w+)", text, re.M)} ^ {*vars(uqbench)["__all__"]}
    ):
        yield f"docs/api.md and uqbench/__init__.pyi disagree on whether {name} is public"


def plug_ins_named_in_the_core() -> Iterator[str]:
    """Each plug-in declares its own looks and headlines, so the core need not know any by name."""
    names = {*REGISTRY.methods, *REGISTRY.benchmarks, *REGISTRY.datasets, "lenet", "mlp-100"}
    # These are also the core's own data sets, a kind of task, and a kind of layer.
    names -= {"own-data", "own-ood", "regression", "linear"}
    # Benchmarks are named after the attacks, and "calibration" seeds every benchmark's draws.
    exempt = {"attacks.py": names, "benchmark.py": {"calibration"}}
    for path in sorted((ROOT / "uqbench").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            text = str(getattr(node, "value", getattr(node, "module", "")))
            is_import = re.match(r"uqbench\.(methods|benchmarks|datasets)\b", text)
            if is_import or text in names - exempt.get(path.name, set()):
                yield f"{path.relative_to(ROOT)} names the plug-in {text}"


def _manifest(folder: str) -> Manifest:
    return tables.read(folder)[0]


def _on_mnist(profile: str, method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a run would give the method today."""
    cls = REGISTRY.methods[method].cls
    values = {**preset(REGISTRY.profile(profile), cls), **given}
    return as_json(override(cls.defaults(MNIST), values, method))


if __name__ == "__main__":
    checks = [stale_pages, excess_files, stale_baseline, stale_settings, stale_revisions]
    checks += [missing_seeds, stale_faults, undocumented_names, plug_ins_named_in_the_core]
    sys.exit("\n".join(problem for check in checks for problem in check()) or None)
