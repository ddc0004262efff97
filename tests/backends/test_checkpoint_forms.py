"""Checkpoints in the forms in which people keep them."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import uqbench

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
X, Y = torch.rand(14, 1, 6, 6), torch.arange(14) % 3


class Autocast(nn.Sequential):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x)


def trained():
    layers = nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Dropout()
    module = nn.Sequential(*layers, nn.Linear(48, 8), nn.ReLU(), nn.Linear(8, 3))
    module(X)  # which moves its running statistics
    return module.eval()


MODULES = {
    "module": lambda module: module,
    "DataParallel": nn.DataParallel,
    "half": nn.Module.half,
    "bfloat16": nn.Module.bfloat16,
    "double": nn.Module.double,
    "autocast": lambda module: Autocast(*module),
}
GRAPHS = {
    "scripted": torch.jit.script,
    "frozen": lambda module: torch.jit.freeze(torch.jit.script(module)),
    "traced": lambda module: torch.jit.trace(module, X),
    "traced, inside a module": lambda module: nn.Sequential(torch.jit.trace(module, X)),
    "exported": lambda module: torch.export.export(module, (X[:4],)),
    "exported module": lambda module: torch.export.export(
        module, (X[:4],), dynamic_shapes=[{0: torch.export.Dim("rows")}]
    ).module(),
}


@pytest.mark.parametrize("form", MODULES | GRAPHS)
def test_pretrained_gives_the_plain_predictions(form):
    checkpoint = (MODULES | GRAPHS)[form](copy.deepcopy(plain := trained()))
    if form in ("half", "bfloat16", "double", "autocast"):
        plain = checkpoint
    uqbench.fit("pretrained", X, Y, network=lambda: checkpoint).save("model")
    logits = uqbench.load("model", network=lambda: checkpoint).sample(1)(X).logits[0]
    tolerance = 1e-2 if form in ("half", "bfloat16", "autocast") else 1e-5
    expected = plain(X.to(next(plain.parameters()).dtype)).float()
    assert_close(logits, expected, atol=tolerance * expected.abs().max().item(), rtol=0)


@pytest.mark.parametrize("method", ["laplace", "mahalanobis", "epinet"])
@pytest.mark.parametrize("form", ["bfloat16", "double", "autocast"])
def test_a_method_builds_on_a_checkpoint_of_any_precision(form, method):
    checkpoint, settings = MODULES[form](trained()), {"steps": 2} if method == "epinet" else {}
    model = uqbench.fit(method, X, Y, network=checkpoint, base="pretrained", settings=settings)
    assert model.predict(X, 3).mean.isfinite().all()


@pytest.mark.parametrize("method", ["laplace", "swag", "knn", "mahalanobis", "epinet", "map"])
def test_a_method_that_cannot_use_a_graph_says_what_to_do(method):
    checkpoint, base = torch.jit.script(trained()), None if method == "map" else "pretrained"
    with pytest.raises(uqbench.Unsupported, match="load_state_dict"):
        uqbench.fit(method, X, Y, network=checkpoint, base=base)


def test_a_graph_that_was_traced_in_training_mode_is_refused():
    checkpoint = torch.jit.trace(trained().train(), X, check_trace=False)
    with pytest.raises(uqbench.InputError, match=r"call eval\(\)"):
        uqbench.fit("pretrained", X, Y, network=checkpoint)


def test_a_module_given_as_the_network_is_left_as_it_was():
    before = copy.deepcopy((module := trained()).state_dict())
    uqbench.fit("map", X, Y, network=module, settings={"steps": 3})
    assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert not module.training


def test_a_run_scores_a_graph_and_skips_the_methods_that_need_its_weights():
    torch.jit.script(nn.Linear(2, 2)).save("graph.pt")
    Path("net.py").write_text("import torch\nload = lambda: torch.jit.load('graph.pt')")
    np.savez("rows.npz", x=np.random.RandomState(0).randn(150, 2), y=np.arange(150) % 2)
    settings = {"own-data.references": False, "own-data.splits": 1}
    options = {"data": "rows.npz", "network": "net.py:load", "settings": settings, "jobs": 1}
    results = uqbench.compare(["pretrained", "map"], ["calibration"], **options)
    assert set(results.metrics["method"]) == {"pretrained"}
    assert "load_state_dict" in results.skips["reason"].item()
