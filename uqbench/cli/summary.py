"""The text that closes a run, a merge or a dry run."""

import shlex
import textwrap
from dataclasses import replace

from uqbench.report.output import Written
from uqbench.report.problems import problems
from uqbench.report.sections import ON_VALIDATION_ROWS
from uqbench.report.verdict import data_warnings
from uqbench.results.provenance import provenance_notes
from uqbench.runner.estimate import estimate
from uqbench.runner.run import PlannedRun

_MARKS = {
    "best": "* best",
    "tied": "† not significantly worse than the best",
    "noisy": "‡ not significantly worse, but only because its variance is high",
}


def of_folder(written: Written, jobs: str = "") -> str:
    manifest, lines = written.run.manifest, []
    if sentences := written.report.verdict:
        lines += [textwrap.fill(" ".join(sentences), 100, break_on_hyphens=False), ""]
    if warnings := data_warnings(written.run):
        lines += [*(f"Warning about {warning}" for warning in warnings), ""]
    if tables := written.report.leaderboards:
        seeds = ", ".join(map(str, manifest.seeds))
        seeds = f"mean of seeds {seeds}" if len(manifest.seeds) > 1 else f"seed {seeds}"
        places = {cell[:4] for cell in manifest.completed_cells()}
        if len(manifest.completed) < len(places) * len(manifest.seeds):
            seeds += ", though some results lack some of these seeds"
        lines += [f"Profile {manifest.profile} ({', '.join(manifest.datasets)}), {seeds}", ""]
    for table in tables:
        lines.append(replace(table, headings=[table.title, *table.headings[1:]]).console())
        lines += [ON_VALIDATION_ROWS, ""] if manifest.scores_validation_rows(table.title) else [""]
    standings = {entry.standing for table in tables for row in table.rows for entry in row}
    if marks := [words for standing, words in _MARKS.items() if standing in standings]:
        lines += ["; ".join(marks), ""]
    lines += [f"Note: {note}" for note in provenance_notes(manifest)]
    lines += [*problems(manifest), *(f"Failed: {reason}" for reason in written.failures)]
    return "\n".join([*lines, *filter(None, [jobs.strip()]), where(written)])


def where(written: Written) -> str:
    folder = written.paths[0].parent
    if folder / "report.html" in written.paths:
        return f"Report: {folder / 'report.html'} (the figures and tables lie beside it)"
    return f"Results: {folder} (to draw the report: uqbench plot {shlex.quote(str(folder))})"


def of_plan(planned: PlannedRun) -> str:
    schedule, cache = planned.schedule(), planned.cache
    jobs = {one.key: one for job in schedule.cached.values() for one in job.with_all_needs()}
    lines = sorted(
        f"cached  {job.title}"
        for key, job in jobs.items()
        if key not in schedule.pending and cache.get(job)
    )
    total = f"Jobs: {len(schedule.pending)} to run, {len(lines)} cached."
    for job in schedule.pending.values():
        lines.append(f"{'resume' if cache.get(job, 'checkpoint') else 'run':8}{job.title}")
    lines += [*problems(planned.plan.manifest), *filter(None, [cache.notice()]), total]
    time, slots = estimate(planned.plan, schedule.pending), planned.executor.slots
    if time.seconds:
        wall = _duration(max(time.seconds / slots, time.longest))
        workers = f"{slots} workers" if slots > 1 else "one worker"
        lines.append(f"Estimated time: about {wall} with {workers}, based on the published costs.")
    if time.unknown:
        result = "so the estimate leaves them out" if time.seconds else "so there is no estimate"
        lines.append(f"Some jobs of {', '.join(time.unknown)} have no published time, {result}.")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 2):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
