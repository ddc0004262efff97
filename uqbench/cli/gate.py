"""`uqbench gate`, `baseline` and `check`."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from uqbench.cli.options import Benchmarks, Methods, ResultsFolder, names
from uqbench.cli.request import DryRun, parse, with_request_options
from uqbench.errors import InputError, explain
from uqbench.files import require_replaceable, write_atomically

if TYPE_CHECKING:
    from uqbench.gating.report import GateReport
    from uqbench.gating.run import Checker, Recorder

Judged = Annotated[
    list[str] | None,
    Option(
        "--judge",
        metavar="[[BENCHMARK:]METHOD:]METRIC",
        help="Judge this metric in addition to the headlines; * matches anything. Repeatable.",
    ),
]
Tolerances = Annotated[
    list[str] | None,
    Option(
        "--tolerance",
        metavar="[[BENCHMARK:]METHOD:]METRIC=VALUE",
        help=(
            "Allow this fixed distance from the baseline instead of the statistical limit; * "
            "matches anything. Repeatable."
        ),
    ),
]
Markdown = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the verdict as Markdown.")
]
JUnit = Annotated[Path | None, Option(metavar="FILE", help="Also write the verdict as JUnit XML.")]


@with_request_options(without=("sweep",))
def gate(
    given: dict[str, Any],
    baseline: Annotated[Path, Option(metavar="FILE", help="The baseline's JSON file.")],
    record: Annotated[
        bool, Option("--record", help="Run all the seeds, and write the baseline.")
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help="Fail if any digit differs from the baseline.")
    ] = False,
    judge: Judged = None,
    tolerance: Tolerances = None,
    markdown: Markdown = None,
    junit: JUnit = None,
    seeds: Annotated[
        str | None,
        Option(
            metavar="0-19",
            help="The seeds to record or to check with. [default: the baseline's seeds, or 0-19]",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help=(
                "Also write a results folder, of the first seed when checking or of all seeds "
                "when recording."
            ),
        ),
    ] = None,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite",
            help=(
                "Discard the results in --out. With --record, also discard the earlier "
                "baseline's options."
            ),
        ),
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Run against a baseline; exit 1 if anything regressed."""

    def started() -> "Recorder | Checker":
        from uqbench.gating.run import start

        options = parse(given)
        return start(baseline, record, exact, judge or [], _distances(tolerance), options)

    if dry_run:
        from uqbench.cli import summary

        with ExitStack() as stack:
            print(summary.of_plan(started().plan(stack)))
    else:
        _conclude(lambda: started().run(), markdown, junit)


def baseline(
    folder: ResultsFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The JSON file to write.")],
    judge: Judged = None,
    tolerance: Tolerances = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Discard the earlier baseline, with its tolerances.")
    ] = False,
) -> None:
    """Record a baseline from a finished run of several seeds."""
    from uqbench.gating.check import record_folder
    from uqbench.gating.judge import Scope

    scope = Scope(judge=judge or [], tolerances=_distances(tolerance))
    print(record_folder(folder, out, scope, overwrite))


def check(
    folder: ResultsFolder,
    baseline: Annotated[Path, Option(metavar="FILE", help="The JSON file to check against.")],
    methods: Methods = None,
    benchmarks: Benchmarks = None,
    judge: Judged = None,
    tolerance: Tolerances = None,
    markdown: Markdown = None,
    junit: JUnit = None,
) -> None:
    """Compare a finished run with a baseline; exit 1 if it regressed."""
    from uqbench.gating.check import check

    def checked() -> "GateReport":
        scope = {"methods": names(methods), "benchmarks": names(benchmarks)}
        return check(folder, baseline, tolerances=_distances(tolerance), judge=judge or [], **scope)

    _conclude(checked, markdown, junit)


def _distances(items: list[str] | None) -> dict[str, float]:
    tolerances = {}
    for item in items or []:
        pattern, _, value = item.rpartition("=")
        try:
            tolerances[pattern.strip()] = float(value)
        except ValueError:
            raise InputError(f"--tolerance {item!r} must be METRIC=NUMBER") from None
    return tolerances


def _conclude(judge: Callable[[], "GateReport"], markdown: Path | None, junit: Path | None) -> None:
    """Run `judge` and write its report. The files never keep an earlier verdict, even on error."""
    from uqbench.gating.report import NoVerdict

    _write(NoVerdict("the command was stopped before its verdict"), markdown, junit)
    try:
        report = judge()
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else explain(error)
        _write(NoVerdict(reason), markdown, junit)
        raise
    print(report)
    _write(report, markdown, junit)
    if not report.passed:
        raise Exit(1)


def report_usage_error(arguments: Sequence[str], message: str) -> None:
    """Write a usage error to the report files, so that they do not keep an earlier verdict."""
    from uqbench.gating.report import NoVerdict

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--markdown", "--junit"):
        parser.add_argument(option, type=Path, nargs="?")
    files, _ = parser.parse_known_args(arguments)
    with suppress(InputError, OSError):
        _write(NoVerdict(message), files.markdown, files.junit)


def _write(report: "GateReport", markdown: Path | None, junit: Path | None) -> None:
    """Write both report files. If one cannot be replaced, the other is still written."""
    with ExitStack() as both:
        for path, render, signature in (
            (markdown, report.to_markdown, rb"## uqbench: "),
            (junit, report.to_junit, rb'(?s)<\?xml.*<testsuite name="uqbench"'),
        ):
            if path:
                both.callback(_replace, path, render(), signature)


def _replace(path: Path, text: str, signature: bytes) -> None:
    require_replaceable(path, "gate report", signature)
    write_atomically({path: text.encode(errors="backslashreplace")})
