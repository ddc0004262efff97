"""`uqbench run`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from uqbench.cli.options import Overwrite, assignments, default_out
from uqbench.cli.request import DryRun, parse, with_request_options
from uqbench.errors import InputError


@with_request_options
def run(
    given: dict[str, Any],
    seeds: Annotated[
        str | None, Option(metavar="0,1,2", help="Numbers, or ranges such as 0-4. [default: 0]")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME.SETTING=A,B", help="Run each value. Repeat it for a grid."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="[default: results/<profile>, or results/own-<name>]"),
    ] = None,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
) -> None:
    """Run the benchmarks; write CSV files, figures and a report."""
    from uqbench.cli import summary
    from uqbench.gating import reproduction
    from uqbench.runner import run as runner
    from uqbench.runner.request import Request

    options = parse(given, seeds, out, overwrite)
    if sweep:
        if len(swept := assignments(sweep)) < len(sweep):
            raise InputError("a setting is swept twice; list all its values in one --sweep")
        options["sweep"] = {path: str(values) for path, values in swept.items()}
    request = Request.of(options)
    if out is None:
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
