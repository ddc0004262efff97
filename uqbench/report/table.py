"""The one model of a table for people, with its forms for the console, Markdown and LaTeX.

`page.html` has its form for the browser.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from uqbench.report import latex

_CONSOLE_WIDTH = 132
_LATEX_HEADING = 24  # letters, beyond which a note in brackets goes on a second line


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None
    """The value by which the column is sorted."""
    standing: str = ""
    interval: str = ""
    error: str = ""

    @property
    def mark(self) -> str:
        return {"tied": "†", "noisy": "‡"}.get(self.standing, "")

    @property
    def full(self) -> str:
        number, percent, _ = self.text.partition("%")
        text = (f"{number} ± {self.error}{percent}" if self.error else self.text) + self.mark
        return f"{text} ({self.interval})" if self.interval else text


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    headings: list[str]
    rows: list[list[Entry]]
    note: str = ""
    groups: Sequence[str] = ()
    """For each column, a heading that it shares with its neighbours."""

    @classmethod
    def of_text(cls, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> "Table":
        return cls("", "", list(headings), [[Entry(text) for text in row] for row in rows])

    def with_column(self, heading: str, entries: Sequence[Entry], place: int) -> "Table":
        rows = [
            [*r[:place], entry, *r[place:]] for r, entry in zip(self.rows, entries, strict=True)
        ]
        headings = [*self.headings[:place], heading, *self.headings[place:]]
        return replace(self, headings=headings, rows=rows)

    def numeric(self, column: int) -> bool:
        return any(row[column].number is not None for row in self.rows)

    def console(self) -> str:
        """Format without intervals. Columns that do not fit continue in a further block below."""
        first, *others = map(self._console_column, range(len(self.headings)))
        blocks = [[first]]
        for place, column in enumerate(others, 1):
            width = sum(len(one[0]) + 2 for one in blocks[-1]) + len(column[0])
            if width > _CONSOLE_WIDTH and self.numeric(place) and len(blocks[-1]) > 1:
                blocks.append([first])
            blocks[-1].append(column)
        lines = (["  ".join(row).rstrip() for row in zip(*block, strict=True)] for block in blocks)
        return "\n\n".join("\n".join(block) for block in lines)

    def markdown(self) -> str:
        def cell(entry: Entry) -> str:
            text = escape_markdown(entry.full)
            return f"**{text}**" if entry.standing == "best" else text

        pairs = zip_longest(self.groups, self.headings)
        headings = [f"{group}: {heading}" if group else heading for group, heading in pairs]
        rules = ["---:" if self.numeric(column) else "---" for column in range(len(self.headings))]
        rows = [[*map(escape_markdown, headings)], rules, *([*map(cell, r)] for r in self.rows)]
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"{table}\n{self.note}\n" if self.note else table

    def latex(self) -> str:
        def cell(entry: Entry) -> str:
            text = latex.escape(entry.full)
            if entry.number is not None:  # true minus signs, and marks that leave digits aligned
                text = re.sub(r"(?<![e-])-(?=\d)", "$-$", text)
                text = re.sub(r"(\$\^\S*dagger\S*\$)$", r"\\rlap{\1}", text)
            return rf"\textbf{{{text}}}" if entry.standing == "best" else text

        def heading(text: str) -> str:
            name, _, note = text.partition(" (")
            if not note or len(text) <= _LATEX_HEADING:
                return latex.escape(text)
            return rf"\shortstack[r]{{{latex.escape(name)}\\({latex.escape(note)}}}"

        def line(cells: Iterable[str]) -> str:
            return " & ".join(cells) + r" \\"

        columns = "".join("r" if self.numeric(i) else "l" for i in range(len(self.headings)))
        lines = [
            " ".join(rf"% {self.title}. Needs \usepackage{{booktabs}}. {self.note}".split()),
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule"),
            *self._latex_groups(),
            *(line(map(heading, self.headings)), r"\midrule"),
            *(line(map(cell, row)) for row in self.rows),
            *(r"\bottomrule", r"\end{tabular}"),
        ]
        return "\n".join(lines) + "\n"

    def _latex_groups(self) -> list[str]:
        cells, rules, column = [], [], 1
        for group, members in groupby(self.groups):
            span = len(list(members))
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex.escape(group)}}}")
            if group:
                rules.append(rf"\cmidrule(lr){{{column}-{column + span - 1}}}")
            column += span
        return [" & ".join(cells) + r" \\", "".join(rules)] if rules else []

    def _console_column(self, column: int) -> list[str]:
        entries = [row[column] for row in self.rows]
        if not self.numeric(column):
            texts = [self.headings[column], *(entry.text for entry in entries)]
            return [text.ljust(max(map(len, texts))) for text in texts]
        texts = [f"{self.headings[column]} "]
        for entry in entries:
            texts.append(
                (entry.text or "-") + ("*" if entry.standing == "best" else entry.mark or " ")
            )
        return [text.rjust(max(map(len, texts))) for text in texts]


def escape_markdown(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
