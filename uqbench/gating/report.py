"""The gate's verdict, as text, Markdown and JUnit XML."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from uqbench.gating.evidence import Key
from uqbench.report.table import Table, escape_markdown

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
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_REMARKS = {"new": "not in the baseline", "too noisy": "no value could have failed; add seeds"}


@dataclass(frozen=True)
class Finding:
    key: Key
    status: Status
    values: tuple[float, ...] = ()
    """The baseline's mean, the observed value and the limit, where each applies."""
    seeds: str = ""
    reason: str = ""
    splits: int = 1

    @property
    def fails(self) -> bool:
        return self.status in ("regressed", "missing", "changed", "too noisy")

    @property
    def metric(self) -> str:
        key = self.key
        split = f"split {key.split}" if key.split else ""
        if self.splits > 1:
            split = f"{self.splits} splits"
        details = [key.eval_dataset, split, key.condition]
        return f"{key.metric} ({', '.join(filter(None, details))})"

    @property
    def numbers(self) -> list[str]:
        style = ".8g" if self.status == "changed" else ".5g"
        return [format(value, style) for value in self.values] + ["-"] * (3 - len(self.values))


class GateReport:
    """The result of `gate` or `check`. `str(report)` gives the text that the command prints."""

    _headings: Sequence[str] = _HEADINGS

    def __init__(
        self, findings: Sequence[Finding], notes: Sequence[str], command: str = ""
    ) -> None:
        self._findings, self._notes, self._command = findings, notes, command

    @property
    def passed(self) -> bool:
        """Whether every metric could be judged, and none has regressed or changed."""
        return not any(finding.fails for finding in self._findings)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [*self._remarks(), *(f"repeat with: {line}" for line in self._repeats().values())]
        if rows := self._rows():
            lines.insert(0, Table.of_text(self._headings, rows).console())
        return "\n".join([*lines, self._verdict()])

    __repr__ = __str__  # so that a failed `assert report` shows why

    def to_markdown(self) -> str:
        """Return the report as Markdown, for example for a pull request."""
        lines = [f"## uqbench: {escape_markdown(self._verdict())}", ""]
        if rows := self._rows():
            lines.append(Table.of_text(self._headings, rows).markdown())
        lines += [f"- {escape_markdown(remark)}" for remark in self._remarks()]
        if repeats := self._repeats():
            lines += ["", "Repeat with:", "", *(indent(line, "    ") for line in repeats.values())]
        return "\n".join([*lines, ""])

    def to_junit(self) -> str:
        """Return the report as JUnit XML, with a test case for each metric."""
        repeats, cases = self._repeats(), []
        for finding in self._findings:
            key = finding.key
            name = f"{key.method} trained on {key.dataset}, {key.benchmark}: {finding.metric}"
            cases.append(case := Element("testcase", classname=f"{key.benchmark}.{key.method}"))
            case.set("name", name)
            numbers = "baseline {}, observed {}, limit {}".format(*finding.numbers)
            message = f"{finding.status}: {finding.reason or numbers}"
            if finding.fails:  # some viewers show only the text
                failure = SubElement(case, "failure", message=message, type=finding.status)
                failure.text = f"{message}\n{repeats.get(key.method, '')}".strip()
            elif finding.status == "suspect":
                SubElement(case, "skipped", message=message)
        return _junit(cases, "\n".join(self._remarks()))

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
        for one in self._findings:
            if one.fails and self._command:
                failed.setdefault(one.key.method, {})[one.key.benchmark] = None
        return {
            method: f"{self._command} "
            + shlex.join(["--methods", method, "--benchmarks", ",".join(benchmarks)])
            for method, benchmarks in failed.items()
        }

    def _verdict(self) -> str:
        counts = Counter(finding.status for finding in self._findings)
        summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"{'PASSED' if self.passed else 'FAILED'} ({summary})"


class NoVerdict(GateReport):
    """The report that is written to the output files when the gate ends without a verdict."""

    def __init__(self, reason: str) -> None:
        super().__init__([], [])
        self._reason = " ".join(reason.split())

    @property
    def passed(self) -> bool:
        return False

    def to_junit(self) -> str:
        case = Element("testcase", classname="uqbench", name="the gate reaches a verdict")
        SubElement(case, "error", message=self._reason).text = self._reason
        return _junit([case], "")

    def _verdict(self) -> str:
        return f"ERROR ({self._reason})"


class Recording(GateReport):
    """The report on a new baseline, with the smallest detectable regression of each metric."""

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


def _junit(cases: Sequence[Element], remarks: str) -> str:
    root, outcomes = Element("testsuites"), Counter(child.tag for case in cases for child in case)
    suite = SubElement(root, "testsuite", name="uqbench", tests=str(len(cases)))
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(outcomes[tag]))
    suite.extend(cases)
    SubElement(suite, "system-out").text = remarks
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    legal = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{legal}\n'
