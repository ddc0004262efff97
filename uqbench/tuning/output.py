"""What a search leaves: a config file for `run --config`, and a summary."""

import hashlib
import math
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from uqbench.base.fit_spec import Changes
from uqbench.errors import InputError
from uqbench.files import read_text, require_replaceable, write_atomically
from uqbench.report.table import Entry, Table
from uqbench.runner.portable import portable
from uqbench.runner.request import Request
from uqbench.tuning.search import Search, Trial


def require_config_or_free(path: Path, overwrite: bool) -> None:
    require_replaceable(path, "tuned config", rb"(\xef\xbb\xbf)?# Written by uqbench tune")
    if overwrite or not path.exists() or not (lines := read_text(path).splitlines()):
        return
    if lines[0] != _heading(lines[1:]):
        raise InputError(
            f"{path} may hold edits of yours, which tuning would discard; use another --out, or "
            "add --overwrite"
        )


def write_config(path: Path, request: Request, overwrite: bool) -> None:
    fields = portable(request, Request.model_fields.keys(), path)
    text = "\n" + tomli_w.dumps(_for_toml({key: value for key, value in fields.items() if value}))
    require_config_or_free(path, overwrite)
    write_atomically({path: f"{_heading(text.splitlines())}\n{text}".encode()})


def _heading(lines: list[str]) -> str:
    checksum = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]
    return f"# Written by uqbench tune, with checksum {checksum}. Use: uqbench run --config FILE"


def as_frame(searches: Sequence[Search]) -> pd.DataFrame:
    rows = [
        {
            "dataset": search.dataset,
            "method": search.label,
            "trials": len(search.trials[0]),
            "failed": sum(math.isinf(one.loss.nll) for trials in search.trials for one in trials),
            "judged_by": search.judged_by,
            "default_score": _mean(search.defaults, "score"),
            "tuned_score": _mean(search.best, "score"),
            "default_nll": _mean(search.defaults, "loss.nll"),
            "tuned_nll": _mean(search.best, "loss.nll"),
            "chosen": None if search.failed else [trial.changes for trial in search.best],
        }
        for search in searches
    ]
    return pd.DataFrame(rows)


def summary(searches: Sequence[Search]) -> str:
    rows = []
    for dataset, method, trials, failed, score, *values, _, _, chosen in as_frame(
        searches
    ).to_numpy():
        counts = (Entry(str(count), count) for count in (trials, failed))
        scores = (Entry(f"{value:.4f}" if math.isfinite(value) else "", value) for value in values)
        names = Entry(dataset), Entry(method)
        rows.append([*names, *counts, Entry(score), *scores, Entry(_in_words(chosen))])
    headings = ["data", "method", "trials", "failed", "judged by", "default", "tuned", "chosen"]
    note = "The same validation rows chose the trials, so the tuned scores are optimistic."
    ties = [
        f"The trials of {s.label} on {s.dataset} tie, so the mean loss of the rows that its OOD "
        f"score trusts most decided: {_mean(s.defaults, 'loss.selective_risk'):.4f} by default, "
        f"{_mean(s.best, 'loss.selective_risk'):.4f} tuned."
        for s in searches
        if s.decided_by_scores
    ]
    return "\n".join([Table("", "", headings, rows).console(), "", note, *ties])


def _in_words(chosen: list[Changes] | None) -> str:
    if chosen is None:
        return "nothing"
    if not any(chosen):
        return "the defaults"
    if len(chosen) > 1:
        return "for each split"
    return " ".join(f"{name}={value}" for name, value in chosen[0].items())


def _mean(trials: Sequence[Trial], attribute: str) -> float:
    return float(np.mean([attrgetter(attribute)(trial) for trial in trials]))


def _for_toml(value: Any) -> Any:
    """TOML has no null, but a setting reads "none" as one."""
    if isinstance(value, dict):
        return {key: _for_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_toml(item) for item in value]
    return "none" if value is None else value
