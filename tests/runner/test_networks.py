"""`--network FILE.py:function`."""

import runpy
import shutil
from pathlib import Path

import pytest
import torch
from support import PLUGINS, RESIDUAL, computed, edit, manifest, result_files, tiny

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted")
NETWORK = "--network=my nets/net.py:net"
SOURCE = """from torch import nn
from sizes import WIDTH

def net(outputs):
    return nn.Sequential(nn.Linear(2, WIDTH), nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, outputs))
"""


@pytest.fixture(autouse=True)
def _files():
    Path("my nets").mkdir()
    Path("my nets/net.py").write_text(SOURCE)
    Path("my nets/sizes.py").write_text("WIDTH = 5\n")


def test_it_runs_in_workers_and_an_edit_to_its_helper_refits_and_cannot_mix(cli):
    assert computed(cli(*tiny("jitter", NETWORK, jobs=2)))
    assert manifest()["benchmarks"]["hits"]["protocol"]["networks"] == {"blobs": "net.py:net"}
    assert ",37," in Path("out/costs.csv").read_text()
    assert not computed(cli(*tiny("jitter", NETWORK, out="again")))
    assert result_files("again") == result_files("out")
    edit("my nets/sizes.py", "5", "6")
    assert cli(*tiny("jitter", NETWORK, "--seeds=1")).refused("net.py:net.revision")
    assert ("fit jitter", "0") in computed(cli(*tiny("jitter", NETWORK)))


def test_other_loaded_weights_refit_even_under_a_declared_revision(cli):
    Path("my nets/net.py").write_text(
        "import torch\nrevision = 1\ndef net():\n    module = torch.nn.Linear(2, 2)\n"
        "    module.load_state_dict(torch.load('start.pt'))\n    return module\n"
    )
    for _ in range(2):
        torch.save(torch.nn.Linear(2, 2).state_dict(), "start.pt")
        assert ("fit jitter", "0") in computed(cli(*tiny("jitter", NETWORK)))
    assert not computed(cli(*tiny("jitter", NETWORK)))


def test_the_gate_finds_it_from_anywhere_and_judges_an_edit(cli, monkeypatch, in_process):
    plugins = [f"--plugin={PLUGINS / name}" for name in ("jitter.py", "blobs.py")]
    choices = ["--methods=jitter", "--benchmarks=hits", "--set=jitter.steps=30", "--seeds=0-5"]
    gate = ["gate", "--jobs=1", *plugins]
    assert cli(*gate, "--baseline=ci/base.json", "--record", NETWORK, *choices).status == 0
    monkeypatch.chdir("ci")
    assert cli(*gate, "--baseline=base.json").refused("--network '../my nets/net.py:net'")
    gate.append("--network=../my nets/net.py:net")
    assert cli(*gate, "--baseline=base.json", "--exact").status == 0
    edit("../my nets/net.py", "nn.BatchNorm1d(WIDTH)", "nn.Threshold(99, 0), nn.Hardshrink()")
    assert cli(*gate, "--baseline=base.json").status == 1


def test_a_config_file_names_it_from_its_own_folder(cli):
    Path("my nets/run.toml").write_text('network = "net.py:net"')
    assert cli(*tiny("jitter", "--config=my nets/run.toml", "--dry-run")).status == 0


def test_compare_takes_the_function_itself():
    shutil.copy(PLUGINS / "_networks.py", "mine.py")
    options = {"plugins": [PLUGINS / "blobs.py"], "settings": {"map.steps": 2}, "jobs": 1}
    dense = runpy.run_path("mine.py", run_name="mine")["dense"]
    results = uqbench.compare(["map"], ["hits"], network=dense, **options)
    assert results.costs["stored_parameters"].tolist() == [58]
    with pytest.raises(uqbench.InputError, match="returns None"):
        uqbench.compare(["map"], ["hits"], network=lambda: None, **options)


def test_a_set_that_it_does_not_fit_keeps_its_own_network_and_the_run_says_so(cli):
    result = cli(*tiny("jitter", NETWORK, "--benchmarks=hits,toy-regression", "--dry-run"))
    assert result.status == 0
    assert "cubic keeps the network mlp-100" in result.err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("my nets/net.py", "net.py:my_network"),
        ("my nets/net.py:nett", "did you mean net?"),
        ("absent.py:net", "existing file"),
        ("resnet-9", "resnet-8"),
        ("resnet-8", "fits none of the data: on blobs"),
        (f"{RESIDUAL}:Residual", "residual.py, line"),
    ],
)
def test_mistakes_are_refused(cli, name, cause):
    assert cli(*tiny("jitter", f"--network={name}")).refused(cause)
