"""The report's tables as text, and their export to Markdown and LaTeX."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "±": r"$\pm$", "°": r"$^\circ$", "ε": r"$\varepsilon$"},
    **{"≥": r"$\geq$", "†": r"$^\dagger$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"},
}
_ARROWS = {"higher": " ↑", "lower": " ↓"}


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None
    """What the column sorts by."""
    standing: str = ""
    margin: str = ""

    @property
    def full(self) -> str:
        margin = f" ± {self.margin}" if self.margin else ""
        return self.text + margin + ("†" if self.standing == "tied" else "")


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    headings: list[str]
    rows: list[list[Entry]]
    note: str = ""

    def numeric(self, column: int) -> bool:
        return any(row[column].number is not None for row in self.rows)

    def markdown(self) -> str:
        def cell(entry: Entry) -> str:
            text = re.sub(r"([\\|*_<`\[])", r"\\\1", entry.full)
            return f"**{text}**" if entry.standing == "best" else text

        rules = ["---:" if self.numeric(column) else "---" for column in range(len(self.headings))]
        lines = [[cell(Entry(heading)) for heading in self.headings], rules]
        lines += [list(map(cell, row)) for row in self.rows]
        table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{table}\n{self.note}\n" if self.note else table

    def latex(self) -> str:
        def line(entries: list[Entry]) -> str:
            cells = ((e.full.translate(str.maketrans(_LATEX)), e.standing) for e in entries)
            return " & ".join(rf"\textbf{{{t}}}" if s == "best" else t for t, s in cells) + r" \\"

        columns = "".join("r" if self.numeric(i) else "l" for i in range(len(self.headings)))
        lines = [
            rf"% {self.title}. Needs \usepackage{{booktabs}}. {self.note}".rstrip(),
            *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule"),
            *(line([Entry(heading) for heading in self.headings]), r"\midrule"),
            *(*map(line, self.rows), r"\bottomrule", r"\end{tabular}"),
        ]
        return "\n".join(lines) + "\n"


def leaderboards(leaders: pd.DataFrame, directions: Mapping[str, str]) -> Iterator[Table]:
    """One table for each training set."""
    for dataset, rows in leaders.groupby("dataset"):
        methods, headings, columns = sorted(set(rows["method"])), ["method"], []
        for heading, own in rows.groupby("heading", sort=False):
            headings.append(
                f"{heading}{_ARROWS.get(directions.get(own['metric'].iloc[0], ''), '')}"
            )
            entries = dict(zip(own["method"], _entries(own), strict=True))
            columns.append([entries.get(method, Entry("")) for method in methods])
        body = [[Entry(method), *own] for method, *own in zip(methods, *columns, strict=True)]
        yield Table(f"leaderboard-{dataset}", str(dataset), headings, body, _how_to_read(rows))


def _entries(rows: pd.DataFrame) -> Iterator[Entry]:
    """One column, with the same number of decimals throughout."""
    percent = rows["metric"].iloc[0] in ("accuracy", "coverage95")
    typical = max(float(rows["mean"].abs().median()), 1e-6)
    decimals = max(2 - math.floor(math.log10(typical)), 0) if typical < 1 else 2 * (typical < 1000)
    decimals += rows["metric"].iloc[0] == "auroc"
    style = ".2%" if percent else f".{decimals}f"
    for mean, high, standing in zip(rows["mean"], rows["high"], rows["standing"], strict=True):
        margin = "" if math.isnan(high) else format(high - mean, style).removesuffix("%")
        yield Entry(format(mean, style), mean, standing, margin)


def _how_to_read(rows: pd.DataFrame) -> str:
    least, most = rows["n"].min(), rows["n"].max()
    if most == 1:
        return "One seed, so there are no intervals, and differences may be noise. Bold is best."
    count = str(most) if least == most else f"{least} to {most}"
    return (
        f"Mean ± 95% interval over {count} {rows['over'].iloc[0]}. Bold is the best mean; "
        "† is not separable from it, which does not mean equal."
    )


def claims_table(claims: pd.DataFrame) -> Table:
    rows = []
    for claim in claims.to_dict("records"):
        measure = claim["measure"]
        style = ".2f" if " / " in measure else "+.2%" if ", less " in measure else ".2%"
        value, low, high, limit = (
            format(claim[k], style) for k in ("value", "low", "high", "at_least")
        )
        figure = {0: "not run", 1: f"{value} (one seed)"}.get(
            claim["seeds"], f"{value} ({low} to {high})"
        )
        texts = claim["claim"], figure, f"{measure} ≥ {limit}", claim["verdict"]
        rows.append([Entry(text) for text in texts])
    note = (
        "Intervals are 95%, over seeds. A verdict needs the whole interval on one side of the rule."
    )
    return Table(
        "claims", "The paper's claims", ["claim", "measured", "rule", "verdict"], rows, note
    )


def cost_tables(costs: pd.DataFrame) -> Iterator[Table]:
    """`costs` is what `per_fit` returns."""
    for dataset, own in costs.groupby("dataset"):
        rows = [
            [Entry(str(method)), *(Entry(f"{v:,.{2 * (v < 100)}f}", v) for v in values)]
            for method, *values in own.drop(columns="dataset").itertuples(index=False)
        ]
        headings = [
            "method",
            "training, s",
            "prediction, s",
            "stored parameters",
            "peak memory, MB",
        ]
        yield Table(f"costs-{dataset}", str(dataset), headings, rows)
