"""One `score` command from start to end."""

import csv
import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from uqbench.data.predictions.reading import read_ood
from uqbench.data.predictions.records import PredictionSet, ScoreOptions
from uqbench.data.predictions.rows import aligned
from uqbench.errors import InputError
from uqbench.files import as_text
from uqbench.scoring import scorer

if TYPE_CHECKING:
    from uqbench.report.output import Written


@dataclass(frozen=True)
class Scoring:
    paths: Sequence[Path]
    options: ScoreOptions
    values: Sequence[str]
    """The words of `--values`: none, one for all the files, or one for each file."""

    def printed(self, ood: Sequence[Path]) -> str:
        """The scores as CSV, with a column for the file if there are several."""
        if len(ood) not in (0, len(self.paths)):
            raise InputError(
                f"give --ood once for each file, which is {len(self.paths)} times, not {len(ood)}"
            )
        rows = [["file", "metric", "value"]]
        for place, (own, options) in enumerate(zip(self._read(), self._each(), strict=True)):
            found = scorer.scores(own, read_ood(ood[place], options, own) if ood else None)
            rows += [
                [as_text(own.origin), name, f"{value + 0:.8g}"] for name, value in found.items()
            ]
        shown = rows if len(self.paths) > 1 else [row[1:] for row in rows]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(shown)
        return text.getvalue()

    def write(self, out: Path, overwrite: bool) -> "Written":
        from uqbench.scoring.folder import write_folder  # late, since plotting takes seconds

        labels = [self.options.labels] if isinstance(self.options.labels, Path) else []
        return write_folder(self._read(), out, overwrite, self._command(), [*self.paths, *labels])

    def _each(self) -> list[ScoreOptions]:
        if len(self.values) not in (0, 1, count := len(self.paths)):
            raise InputError(f"--values needs one word, or one for each of the {count} files")
        kinds = [scorer.as_values(name) for name in self.values] or [None]
        return [replace(self.options, values=kinds[i % len(kinds)]) for i in range(count)]

    def _read(self) -> list[PredictionSet]:
        first, *others = map(scorer.read, self.paths, self._each())
        return [first, *(aligned(own, first) for own in others)]

    def _command(self) -> str:
        words = ["uqbench", "score", *map(str, self.paths)]
        given = {field.name: getattr(self.options, field.name) for field in fields(ScoreOptions)}
        for name, value in (given | {"values": list(self.values)}).items():
            if value:
                words += [f"--{name}", ",".join(value) if isinstance(value, list) else str(value)]
        return shlex.join([*words, "--out", "results/score"])
