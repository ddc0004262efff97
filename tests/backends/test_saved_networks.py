"""Models on convolutional networks, as each release saved them. Never regenerate them."""

import json

import pytest
import torch
from support import NETWORKS, ROOT

import uqbench

FORMATS = ROOT / "tests" / "formats"
STORED = {
    file: record
    for index in sorted(FORMATS.glob("model-v*-images.json"))
    for file, record in json.loads(index.read_text()).items()
}


@pytest.mark.parametrize("file", STORED)
def test_a_saved_convolutional_model_draws_as_it_did(file):
    model = uqbench.load(FORMATS / file, network=NETWORKS.get(STORED[file]["network"]))
    x = (torch.arange(512).square() % 101 / 100).view(2, 1, 16, 16)
    torch.manual_seed(0)
    with torch.no_grad():
        logits = model.sample(3)(x).logits.flatten()
    assert logits.tolist() == pytest.approx(STORED[file]["logits"], abs=2e-4, rel=1e-4)
