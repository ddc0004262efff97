"""Results as data frames."""

import inspect
import pydoc

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import PLUGINS, ROOT

import uqbench
from uqbench.report.frames import with_condition_parts
from uqbench.runner.request import Request
from uqbench.runner.resources import Resources


@pytest.fixture(scope="module")
def published():
    return uqbench.read("published:paper")


@pytest.fixture
def compared():
    files = [PLUGINS / "blobs.py", PLUGINS / "jitter.py"]
    options = {"plugins": files, "settings": {"map.steps": 3}, "jobs": 1, "report": False}
    return uqbench.compare(["jitter", "map"], ["hits"], seeds=[0, 1], out="out", **options)


def test_a_folder_reads_as_what_compare_returned(compared):
    read = uqbench.read("out")
    for name in ("metrics", "costs", "skips", "failures", "leaderboard", "comparisons"):
        assert_frame_equal(getattr(read, name), getattr(compared, name))
    assert uqbench.table(read) == uqbench.table("out")


@pytest.mark.parametrize("name", ["leaderboard", "comparisons"])
def test_the_statistics_are_those_of_the_csv_files(compared, name):
    written = pd.read_csv(f"out/{name}.csv", keep_default_na=False)
    assert_frame_equal(getattr(compared, name), written, check_dtype=False, rtol=1e-5)


def test_rows_without_a_condition_survive_a_pivot(published):
    table = published.metrics.pivot_table("value", ["metric", "condition"], "method")
    assert table.loc[("accuracy", ""), "map"] > 0.98


def test_the_parts_of_a_condition_are_typed_columns(published):
    rows = published.metrics.query("epsilon == 0.1 and attack == 'mixture'")
    assert set(rows["condition"]) == {"attack=mixture;epsilon=0.1"}
    assert published.metrics["epsilon"].dtype == published.leaderboard["epsilon"].dtype == float


def test_a_part_that_is_not_always_a_number_stays_text_and_takes_no_columns_place():
    table = pd.DataFrame({"condition": ["class=7;value=2", "class=cat", ""], "value": [1, 2, 3]})
    typed = with_condition_parts(table)
    assert typed["class"].tolist() == ["7", "cat", ""]
    assert typed["value"].tolist() == [1, 2, 3]
    assert typed["value_condition"].fillna(0).tolist() == [2, 0, 0]


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/formats").glob("results-*")))
def test_every_stored_folder_reads_whole(folder):
    results = uqbench.read(folder)
    assert (
        results.metrics["value"].tolist() == pd.read_csv(folder / "metrics.csv")["value"].tolist()
    )
    assert set(results.leaderboard["method"]) == set(results.metrics["method"])


@pytest.mark.parametrize("function", ["compare", "gate", "tune"])
def test_help_shows_every_option(function):
    shown = getattr(uqbench, function)
    assert inspect.signature(shown).parameters.keys() >= uqbench.Options.__annotations__.keys()
    assert "scheduler: Run the jobs on this Dask scheduler." in pydoc.render_doc(shown)


def test_a_request_has_a_place_for_every_option():
    places = {*Request.model_fields, *Resources.__annotations__, "config"}
    assert places >= uqbench.Options.__annotations__.keys()
