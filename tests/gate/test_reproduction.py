"""The line that ends a run of the `paper` profile."""

import pytest

from uqbench.gating import reproduction
from uqbench.results.folder import Folder, locate
from uqbench.results.merge import only

pytestmark = pytest.mark.usefixtures("uncounted")
PUBLISHED = Folder(locate("published:paper")).run
TOY = ("run", "--profile=paper", "--benchmarks=toy-regression", "--jobs=1")


def first_seed():
    return only(PUBLISHED, {cell for cell in PUBLISHED.manifest.completed_cells() if not cell.seed})


def with_value(run, method, metric, value):
    table = run.tables["metrics"]
    at = table.eval("benchmark == 'calibration' and condition == ''")
    table.loc[at & (table["method"] == method) & (table["metric"] == metric), "value"] = value
    return run


def test_the_published_run_matches_itself():
    (line,) = reproduction.verdict(PUBLISHED, reproduction.published())
    assert line.startswith("Matches our published seeds: all 1")


@pytest.mark.parametrize(("method", "accuracy"), [("mnf", "0.98"), ("bbh", "0.998")])
def test_a_number_far_out_on_either_side_is_listed(method, accuracy):
    run = with_value(first_seed(), method, "accuracy", accuracy)
    line, listed = reproduction.verdict(run, reproduction.published())
    assert line.startswith("Differs from our published seeds: 1 of")
    assert "numbers lies outside" in line
    assert listed.startswith(f"  {method} in calibration, accuracy (mnist): {accuracy}, against")


def test_a_single_number_is_spoken_of_in_the_singular():
    cells = PUBLISHED.manifest.completed_cells()
    run = only(PUBLISHED, {c for c in cells if (c.benchmark, c.method) == ("turning-mnist", "bbb")})
    (line,) = reproduction.verdict(run, reproduction.published())
    assert line.startswith("Matches our published seeds: the one headline number lies within")


def test_a_run_ends_with_the_verdict(cli, no_report):
    last = cli(*TOY, "--methods=map,deep-ensemble", "--seeds=7").out.splitlines()[-1]
    assert last.startswith("Matches our published seeds: all 6 headline numbers")


def test_other_settings_are_not_compared(cli, no_report):
    last = cli(*TOY, "--methods=map", "--set=map.steps=3").out.splitlines()[-1]
    assert last.startswith("Not compared with our published seeds: map ran with other settings")
