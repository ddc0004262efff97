"""`uqbench run`."""

from contextlib import ExitStack
from typing import Any

from typer import Exit

from uqbench.cli.options import default_out
from uqbench.cli.request import DryRun, parse, with_request_options


@with_request_options()
def run(given: dict[str, Any], dry_run: DryRun = False) -> None:
    """Run the benchmarks; write CSV files, figures and a report."""
    from uqbench.cli import summary
    from uqbench.gating import reproduction
    from uqbench.runner import run as runner
    from uqbench.runner.request import Request

    request = Request.of(parse(given))
    if request.resources.out is None:
        folder = f"own-{request.data.resolve().stem}" if request.data else request.profile
        request = request.using(out=default_out(folder))
    if dry_run:
        with ExitStack() as stack:
            print(summary.of_plan(runner.prepare(request, stack)))
        return
    finished = runner.run(request)
    written = finished.written
    assert written is not None
    counts = f"Jobs: {finished.computed} run, {finished.cached} reused from the cache. "
    print(summary.of_folder(written, counts))
    if request.profile == reproduction.PROFILE and not request.data:
        for line in reproduction.verdict(finished.run, reproduction.published()):
            print(line)
    failed = {failure.cell for failure in written.run.manifest.failures}
    if failed & finished.run.manifest.cells() or written.failures:
        raise Exit(1)
