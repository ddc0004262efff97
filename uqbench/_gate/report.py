"""The gate's verdict, as text, Markdown and JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Literal
from xml.etree import ElementTree

import pandas as pd

from uqbench._gate.evidence import Key
from uqbench._markdown import escape, table

Status = Literal[
    "changed",
    "improved",
    "missing",
    "new",
    "ok",
    "present",
    "recorded",
    "regressed",
    "suspect",
    "too noisy",
    "unchanged",
]
_HEADINGS = ("", "method", "benchmark", "metric", "baseline", "observed", "limit", "seeds")
_MOST_ROWS = 40
_REMARKS = {"new": "not in the baseline", "too noisy": "no value could fail; record more seeds"}


@dataclass(frozen=True)
class Finding:
    key: Key
    status: Status
    values: tuple[float, ...] = ()
    """The baseline's, the observed one and the limit, as far as they apply."""
    seeds: str = ""
    reason: str = ""
    splits: int = 1

    @property
    def fails(self) -> bool:
        return self.status in ("regressed", "missing", "changed")

    @property
    def metric(self) -> str:
        key = self.key
        split = (
            f"{self.splits} splits" if self.splits > 1 else f"split {key.split}" * bool(key.split)
        )
        details = [key.eval_dataset, split, key.condition]
        return f"{key.metric} ({', '.join(filter(None, details))})"

    @property
    def numbers(self) -> list[str]:
        style = ".8g" if self.status == "changed" else ".5g"
        return [format(value, style) for value in self.values] + ["-"] * (3 - len(self.values))


class GateReport:
    """What `gate` or `check` found. `str(report)` is what the command prints."""

    _headings: Sequence[str] = _HEADINGS

    def __init__(
        self, findings: Sequence[Finding], notes: Sequence[str], command: str = ""
    ) -> None:
        """Hold a verdict. `gate` and `check` do this for you.

        Args:
            findings: The verdict on each metric.
            notes: Remarks on how the run differs from the baseline.
            command: The command that repeats the check.
        """
        self._findings, self._notes, self._command = findings, notes, command

    @property
    def passed(self) -> bool:
        """Whether nothing has regressed, changed or gone missing."""
        return not any(finding.fails for finding in self._findings)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [*self._remarks(), *(f"repeat with: {line}" for line in self._repeats().values())]
        if rows := self._rows():
            lines.insert(0, pd.DataFrame(rows, columns=list(self._headings)).to_string(index=False))
        return "\n".join([*lines, self._verdict()])

    __repr__ = __str__  # so that a failed `assert report` shows why

    def to_markdown(self) -> str:
        """The report as Markdown, such as for a pull request."""
        lines = [f"## uqbench: {escape(self._verdict())}", ""]
        if rows := self._rows():
            lines.append(table(self._headings, ([*map(escape, row)] for row in rows)))
        lines += [f"- {escape(remark)}" for remark in self._remarks()]
        if repeats := self._repeats():
            lines += ["", "Repeat with:", "", *(indent(line, "    ") for line in repeats.values())]
        return "\n".join([*lines, ""])

    def to_junit(self) -> str:
        """The report as JUnit XML, with a test case for each metric."""
        statuses, repeats = Counter(one.status for one in self._findings), self._repeats()
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name="uqbench",
            tests=str(len(self._findings)),
            failures=str(sum(finding.fails for finding in self._findings)),
            errors="0",
            skipped=str(statuses["too noisy"] + statuses["suspect"]),
        )
        for finding in self._findings:
            group = f"{finding.key.benchmark}.{finding.key.method}"
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=finding.metric)
            message = finding.reason or "baseline {}, observed {}, limit {}".format(
                *finding.numbers
            )
            if finding.fails:
                failure = ElementTree.SubElement(case, "failure", message=message)
                failure.attrib["type"], failure.text = (
                    finding.status,
                    repeats.get(finding.key.method),
                )
            elif finding.status in ("too noisy", "suspect"):
                ElementTree.SubElement(case, "skipped", message=f"{finding.status}: {message}")
        ElementTree.SubElement(suite, "system-out").text = "\n".join(self._remarks())
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        legal = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", text)  # XML has no control characters
        return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'

    def _rows(self) -> list[list[str]]:
        changed = [one for one in self._findings if one.status == "changed"][:_MOST_ROWS]
        judged = (
            o for s in ("regressed", "suspect", "improved") for o in self._findings if o.status == s
        )
        return [
            [one.status, one.key.method, one.key.benchmark, one.metric, *one.numbers, one.seeds]
            for one in (*changed, *judged)
        ]

    def _remarks(self) -> Iterator[str]:
        groups: dict[tuple[str, str, str, str], list[str]] = {}
        for one in self._findings:
            if reason := one.reason or _REMARKS.get(one.status):
                group = (one.status, one.key.method, one.key.benchmark, reason)
                groups.setdefault(group, []).append(one.metric)
        for (status, method, benchmark, reason), metrics in groups.items():
            which = ", ".join(metrics) if len(metrics) < 3 else f"{len(metrics)} metrics"
            yield f"{status}: {method} in {benchmark}, {which}: {reason}"
        if (more := sum(one.status == "changed" for one in self._findings) - _MOST_ROWS) > 0:
            yield f"changed: {more} more metrics"
        yield from (f"note: {note}" for note in self._notes)

    def _repeats(self) -> dict[str, str]:
        """For each method that failed, the command that judges only what failed."""
        failed: dict[str, dict[str, None]] = {}
        for one in self._findings if self._command else ():
            if one.fails:
                failed.setdefault(one.key.method, {})[one.key.benchmark] = None
        return {
            method: f"{self._command} --methods {method} --benchmarks {','.join(benchmarks)}"
            for method, benchmarks in failed.items()
        }

    def _verdict(self) -> str:
        counts = Counter(finding.status for finding in self._findings)
        summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"{'PASSED' if self.passed else 'FAILED'} ({summary})"


class Recording(GateReport):
    """What a new baseline can show of each judged metric."""

    _headings = (*_HEADINGS[1:5], "smallest regression", "seeds to halve it")

    def __init__(self, rows: Sequence[tuple[Finding, str, str]], summary: str) -> None:
        super().__init__([finding for finding, *_ in rows], [])
        self._sensitivities, self._summary = rows, summary

    def _rows(self) -> list[list[str]]:
        return [
            [one.key.method, one.key.benchmark, one.metric, one.numbers[0], smallest, seeds]
            for one, smallest, seeds in sorted(
                self._sensitivities, key=lambda row: row[0].key.method
            )
        ]

    def _verdict(self) -> str:
        return self._summary
