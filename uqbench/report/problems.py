"""A run's skips, warnings and failures, in words."""

from collections.abc import Iterator
from contextlib import contextmanager

from uqbench.results.manifest import Manifest


@contextmanager
def recording_failure(what: str, failures: list[str]) -> Iterator[None]:
    """Add an error in a benchmark's part of the report to `failures`, and carry on."""
    try:
        yield
    except Exception as error:
        failures.append(f"{what}: {type(error).__name__}: {error}")


def problems(manifest: Manifest) -> Iterator[str]:
    """One line for each method and reason."""
    kinds = {"Skipped": manifest.skips, "Warning": manifest.warnings, "Failed": manifest.failures}
    completed = manifest.completed_cells()
    for word, outcomes in kinds.items():
        places: dict[tuple[str, str], dict[str, None]] = {}
        for one in outcomes:
            place, reason = one.benchmark, one.reason
            if word == "Warning":  # it is about a fit, whichever benchmarks used it
                place = f"{one.dataset}{f' split {one.split}' if one.split else ''} seed {one.seed}"
            elif one.cell in completed:
                reason += " (the folder keeps the rows of an earlier run)"
            places.setdefault((one.method, reason), {})[place] = None
        for (method, reason), where in places.items():
            yield f"{word}: {method} in {', '.join(where)}: {reason}"
