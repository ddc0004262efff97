"""Results as data frames, for Python's users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from uqbench.results.merge import Run


@dataclass(frozen=True)
class Results:
    """A comparison's results, with the columns of the CSV files."""

    metrics: pd.DataFrame
    """One row for each score."""
    costs: pd.DataFrame
    """The time, memory and size of each fit."""
    tables: Mapping[str, pd.DataFrame]
    """The tidy rows behind the figures, by file name without `.csv`."""
    skips: pd.DataFrame
    """What a method declined, and why."""
    failures: pd.DataFrame
    """What went wrong, and why."""
    _run: Run | None = field(default=None, repr=False, compare=False)
    _plugins: Sequence[Path] = field(default=(), repr=False, compare=False)
