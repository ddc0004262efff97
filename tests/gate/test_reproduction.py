"""The line that ends a run of the `paper` profile."""

import pytest

from uqbench._gate import reproduction
from uqbench._gate.evidence import Evidence, values_of
from uqbench._plugins.registry import Registry
from uqbench._results.folder import Folder, locate
from uqbench._results.merge import only

REGISTRY, PUBLISHED = Registry(), Folder(locate("published:paper")).run
TOY = ("run", "--profile=paper", "--benchmarks=toy-regression", "--jobs=1")


def held_out(seed):
    """One published seed as the user's run, and the others as what it is compared with."""
    cells = PUBLISHED.manifest.completed_cells()
    run, rest = (only(PUBLISHED, {c for c in cells if (c.seed == seed) == own}) for own in (1, 0))
    rest.manifest.seeds = [other for other in rest.manifest.seeds if other != seed]
    return run, Evidence.of(rest.manifest, values_of(rest.tables["metrics"], ""))


def with_value(run, method, metric, value):
    table = run.tables["metrics"]
    at = table.eval("benchmark == 'calibration' and condition == ''")
    table.loc[at & (table["method"] == method) & (table["metric"] == metric), "value"] = value
    return run


@pytest.mark.parametrize("seed", PUBLISHED.manifest.seeds)
def test_a_seed_that_the_baseline_has_not_seen_reproduces_it(seed):
    (line,) = reproduction.verdict(*held_out(seed), REGISTRY)
    assert line.startswith("Reproduced: all 1")


@pytest.mark.parametrize(("method", "accuracy"), [("mnf", "0.97"), ("bbh", "1")])
def test_a_number_far_out_on_either_side_is_listed(method, accuracy):
    run = with_value(held_out(0)[0], method, "accuracy", accuracy)
    line, listed = reproduction.verdict(run, reproduction.published(), REGISTRY)
    assert line.startswith("Not reproduced: 1 of")
    assert listed.startswith(f"  {method} in calibration, accuracy (mnist): {accuracy}, against")


def test_a_run_ends_with_the_verdict(cli, unrendered):
    last = cli(*TOY, "--methods=map,deep-ensemble", "--seeds=7").out.splitlines()[-1]
    assert last.startswith("Reproduced: all 5 headline numbers")


def test_other_settings_are_not_compared(cli, unrendered):
    last = cli(*TOY, "--methods=map", "--set=map.steps=3").out.splitlines()[-1]
    assert last.startswith("Not compared with the published results: map ran with other settings")
