"""A fit that has learned nothing is named in the report."""

from pathlib import Path

import pytest
import torch
from support import PLUGINS, manifest

import uqbench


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


def test_an_accurate_classifier_that_is_only_overconfident_is_not_warned_of():
    def network():
        layer = torch.nn.Linear(1, 2)
        layer.weight.data, layer.bias.data = torch.tensor([[-50.0], [50]]), torch.zeros(2)
        return layer

    x = torch.randn(100, 1)
    y = (x[:, 0] > 0) ^ (torch.arange(100) % 10 == 0)
    model = uqbench.fit("pretrained", x, y.long(), network=network)
    assert uqbench.metrics.nll(model.predict(x).mean, y.long()) > 1
    assert not model.journal.warnings
