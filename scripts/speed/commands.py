"""The core-seconds of whole commands, in this checkout and in another."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from .inputs import nonlinear_table

ROOT = Path(__file__).resolve().parents[2]
_RUN = ("-m", "uqbench", "run", "--jobs=1")
COMMANDS = {
    "quick": _RUN,
    "paper": (*_RUN, "--profile=paper"),
    "table": (*_RUN, "--data={table}", "--target=label"),
    "tests": ("-m", "pytest", "-q", "{checkout}/tests"),
}


def side_by_side(name: str, other: Path) -> pd.DataFrame:
    """Both run at once, so that a slow spell of the machine falls on both."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        table = nonlinear_table(Path(folder), 10_000)

        def measure(checkout: Path) -> tuple[str, float]:
            commit = subprocess.check_output(["git", "rev-parse", "--short=7", "@"], cwd=checkout)
            words = [word.format(table=table, checkout=checkout) for word in COMMANDS[name]]
            return commit.decode().strip(), core_seconds([checkout / ".venv/bin/python", *words])

        (commit, own), (earlier, theirs) = pool.map(measure, [ROOT, other])
    row = {"commit": commit, "seconds": own, "against": earlier, "its_seconds": theirs}
    return pd.DataFrame([row | {"ratio": own / theirs}])


def core_seconds(command: Sequence[object]) -> float:
    """Of a command and its workers, in an empty folder and with an empty cache."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"UQBENCH_CACHE": f"{folder}/cache"}
        words = [*map(str, command)]
        process = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{log.read()[-3000:]}\n{' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime
