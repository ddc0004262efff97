"""The CSV tables of a run. Their cells stay text, so that they are rewritten digit for digit."""

import codecs
import hashlib
import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uqbench.errors import InputError
from uqbench.files import decode
from uqbench.results.manifest import Cell, Manifest

METRIC_KEY = ["benchmark", "dataset", "split", "eval_dataset", "method", "condition", "metric"]
METRIC_COLUMNS = [*METRIC_KEY[:5], "seed", "draws", *METRIC_KEY[5:], "value"]
ROW_KEY = ["dataset", "eval_dataset", "method", "seed"]
COST_COLUMNS = [
    *Cell._fields,
    *("training_seconds", "prediction_seconds", "stored_parameters", "peak_memory_mb"),
]
COUNT_COLUMNS = ["training_steps", "training_flops", "prediction_flops"]
"""Additional cost columns. They are blank if nothing was counted, and older folders lack them."""
RESAMPLES, RESAMPLE_COLUMNS = "resamples", [f"r{number}" for number in range(200)]
"""The suffix of a benchmark's table of bootstrapped scores, and the columns that hold them."""
RESERVED_NAMES = ("metrics", "costs", "leaderboard", "comparisons", "claims", "sweep")


def required_columns(manifest: Manifest) -> dict[str, list[str]]:
    """The required columns of each table in the folder, by file name without `.csv`."""
    columns = {"metrics": METRIC_COLUMNS, "costs": COST_COLUMNS}
    for name, record in manifest.benchmarks.items():
        columns |= {name: ROW_KEY} | {table: ["dataset"] for table in record.tables}
    return columns


def parse_table(data: bytes, path: Path, columns: list[str]) -> pd.DataFrame:
    """Parse a CSV file, and raise `InputError` if it lacks any of `columns`."""
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            table = parse_csv(decode(data, path))
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{path} is not a CSV table: {str(error).strip()}") from None
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{path} lacks the comma-separated columns {', '.join(missing)}")
    return table


def parse_csv(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False, index_col=False)


def to_csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\n", float_format="%.6g")


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text with its numeric columns converted; names such as `NA` or `1` stay text."""
    names = dict.fromkeys(set(METRIC_KEY) - {"split"}, str)
    blanks = {column: [""] for column in table if column not in names}
    text = io.StringIO(to_csv(table))
    return pd.read_csv(text, dtype=names, keep_default_na=False, na_values=blanks)  # type: ignore[arg-type]


def is_shared(table: pd.DataFrame) -> bool:
    """Whether the table describes the data, and so is the same for every method and seed."""
    return not {"method", "seed"} <= set(table.columns)


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables in the order of their cells, whatever order they were computed in."""
    table = pd.concat(frames, ignore_index=True).fillna("")

    def order(column: "pd.Series[str]") -> "pd.Series[str]":
        return column.str.zfill(20) if column.name in ("split", "seed") else column

    keys = [column for column in Cell._fields if column in table]
    return table.sort_values(keys, key=order, kind="stable", ignore_index=True)


def rows_of(table: pd.DataFrame, cells: set[Cell], benchmark: str | None = None) -> pd.DataFrame:
    """The rows of `cells`. A benchmark's own table does not name it, so pass `benchmark`."""
    wanted, count = {tuple(map(str, cell)) for cell in cells}, len(table)
    keys = {name: table[name].tolist() for name in Cell._fields if name in table}
    keys["split"] = [split or "0" for split in keys.get("split", [""] * count)]
    if benchmark:
        keys["benchmark"] = [benchmark] * count
    rows = zip(*(keys[name] for name in Cell._fields), strict=True)
    return table.loc[[row in wanted for row in rows]]


def meaningful(metrics: pd.DataFrame) -> pd.DataFrame:
    """Drop the scores of disagreement between draws for methods that have only one draw."""
    about = is_disagreement(metrics["metric"], metrics["condition"])
    return metrics[~(about & (metrics["draws"].astype(str) == "1"))]


def is_disagreement(metrics: "pd.Series[str]", conditions: "pd.Series[str]") -> "pd.Series[bool]":
    """Whether each score is the mutual information, or a measure of detection by it."""
    return (metrics == "mutual_information") | (conditions == "score=mutual_information")


def checksum(data: bytes) -> str:
    """A SHA-256 that ignores line endings and a byte-order mark, which editors may change."""
    return hashlib.sha256(data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()
