"""Notes on the machines and code versions that produced a folder's results."""

import hashlib
from collections.abc import Iterator

from uqbench.results.manifest import Environment, Manifest


def environment_key(environment: Environment) -> str:
    return hashlib.sha256(environment.model_dump_json().encode()).hexdigest()[:8]


def provenance_notes(manifest: Manifest) -> Iterator[str]:
    """Notes on differences in hardware and code. These differences do not prevent merging."""
    environments = manifest.used_environments()
    if len(machines := dict.fromkeys(one.machine for one in environments)) > 1:
        yield (
            f"the results come from {len(machines)} kinds of machine ({'; '.join(machines)}); "
            "times are comparable only within one kind"
        )
    if len(torches := dict.fromkeys(one.versions.get("torch", "") for one in environments)) > 1:
        yield f"the results come from several versions of torch ({', '.join(torches)})"
    sources: dict[tuple[str, str], set[str]] = {}
    for one in manifest.completed:
        sources.setdefault((one.method, one.dataset), set()).add(one.fit.source)
    if mixed := sorted({label for (label, _), hashes in sources.items() if len(hashes) > 1}):
        yield (
            f"the results of {', '.join(mixed)} come from several versions of the code; they are "
            "pooled because each method's revision is unchanged"
        )
