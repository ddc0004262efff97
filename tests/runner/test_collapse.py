"""A fit that has learned nothing is named in the report."""

from pathlib import Path

import pytest
from support import PLUGINS, manifest


@pytest.mark.parametrize("benchmark", ["hits", "toy-regression"])
def test_only_a_fit_that_is_no_better_than_a_constant_is_warned_of(cli, benchmark, uncounted):
    Path("labels.toml").write_text('[labels]\ncrushed = "map"\n')
    run = ["run", f"--plugin={PLUGINS / 'blobs.py'}", f"--benchmarks={benchmark}", "--jobs=1"]
    methods = ["--config=labels.toml", "--methods=map,crushed,constant", "--set=map.steps=100"]
    result = cli(*run, *methods, "--set=crushed.prior_std=0.0001", "--out=out", "--no-report")
    assert result.status == 0, result
    (warning,) = manifest()["warnings"]
    assert warning["method"] == "crushed"
    assert "no better than `constant`" in warning["reason"]
