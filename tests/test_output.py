"""What the command line prints reaches a file as readable text, or fails in one line."""

import os
from pathlib import Path
from subprocess import PIPE, run
from sys import executable

import pytest

TABLE = [executable, "-m", "uqbench", "table", "published:paper", "--columns=NLL", "--methods=map"]


def test_a_redirected_table_is_utf_8_under_any_locale():
    done = run(TABLE, stdout=PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert "NLL ↓" in done.stdout.decode("utf-8")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = run(TABLE, stdout=full, stderr=PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: cannot write the output: No space left on device\n"
