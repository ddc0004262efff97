"""What the cache keeps of a data frame."""

import sys
from pathlib import Path

import pandas as pd
import pytest
from support import houses, manifest

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted")
PRIVATE = houses().assign(
    contact=[f"person{i}@example.org" for i in range(150)],
    agent=["Agent A", "Agent B"] * 75,
    floors=2,
)
SETTINGS = {"own-data.splits": 1, "own-data.references": False}


def compared(data, out, **options):
    Path("own.toml").write_text('[settings.own-data]\nignore = ["Agent"]\n')
    options |= {"settings": SETTINGS, "config": "own.toml", "jobs": 1, "report": False}
    return uqbench.compare(["constant"], data=data, target="price", out=out, **options)


def test_the_cache_holds_no_cell_of_an_unused_column():
    compared(PRIVATE, "out", ood=PRIVATE.rename(columns=str.upper))
    kept = [
        pd.read_parquet(file).dropna(axis=1, how="all") for file in Path("cache/frames").iterdir()
    ]
    assert sorted(list(frame) for frame in kept) == [
        ["AREA", "TOWN", "AGE", "FLOORS"],
        ["area", "town", "age", "price", "floors"],
    ]


def test_a_kept_frame_is_described_as_its_file_would_be():
    PRIVATE.to_parquet("own.parquet")
    compared(PRIVATE, "frame"), compared("own.parquet", "file")
    of_frame, of_file = (manifest(out)["datasets"]["own-data"] for out in ("frame", "file"))
    assert (of_frame["notes"], of_frame["sha256"]) == (of_file["notes"], of_file["sha256"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_only_the_owner_can_read_a_kept_frame():
    compared(PRIVATE, "out")
    (file,) = Path("cache/frames").iterdir()
    assert [path.stat().st_mode & 0o077 for path in (file, file.parent)] == [0, 0]
