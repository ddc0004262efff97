"""`uqbench tune`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from uqbench.cli.request import DryRun, parse, with_request_options


@with_request_options(without=("sweep", "report"))
def tune(
    given: dict[str, Any],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The config file to write.")],
    trials: Annotated[
        int,
        Option(
            metavar="N",
            help="The number of trials for each method, including one with its defaults.",
        ),
    ] = 16,
    seeds: Annotated[
        str | None,
        Option(metavar="0,1,2", help="Score each trial by its mean over these seeds. [default: 0]"),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file even if you have edited it.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Tune each method on validation rows, with equal trials; write a config file for `run`."""
    from uqbench.runner.request import Request
    from uqbench.tuning import output, run

    request = Request.of(parse(given))
    if dry_run:
        print(*run.describe_plan(request, trials), sep="\n")
        return
    searches = run.search(request, trials)
    print(output.summary(searches))
    failed = [search for search in searches if search.failed]
    for search in failed:
        print(f"Failed: every trial of {search.label} on {search.dataset}")
    if len(failed) < len(searches):
        written = str(request.resources.out)
        print(f"Wrote {written}. Next:\n  uqbench run --config {shlex.quote(written)}")
    if failed:
        raise Exit(1)
