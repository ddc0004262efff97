import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support import bars, manifest, save_images
from torch.testing import assert_close

import uqbench
from uqbench.backends.choice import NetworkChoice

pytestmark = pytest.mark.usefixtures("uncounted")
timm = pytest.importorskip("timm")


@pytest.fixture
def tiny_backbone(tmp_path):
    """A folder as timm saves one, whose config has a mean and standard deviation of 0.5."""
    (folder := tmp_path / "backbone").mkdir()
    safetensors.torch.save_model(timm.create_model("test_resnet"), folder / "model.safetensors")
    config = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.5] * 3, "classifier": "fc"}
    document = {"architecture": "test_resnet", "num_classes": 1000, "pretrained_cfg": config}
    (folder / "config.json").write_text(json.dumps(document))
    return f"timm:local-dir:{folder}"


def images(count):
    x = np.concatenate([bars(count // 2, True), bars(count // 2, False)])[:, None]
    return x, np.arange(count) // (count // 2)


def test_pixels_are_normalised_as_the_backbone_says_and_attacks_stay_in_pixels(tiny_backbone):
    model = uqbench.fit("map", *images(8), network=tiny_backbone, settings={"steps": 5})
    seen, white = [], torch.ones(1, 1, 20, 20)
    backbone = model.method.problem.network.backbone.model
    with backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model.predict(white)
    assert_close(seen[0], torch.ones(1, 3, 32, 32))
    x = torch.rand(2, 1, 20, 20) / 2 + 0.25
    towards = uqbench.attacks.directions(model.sample, 1, x, torch.tensor([0, 1]))
    assert (uqbench.attacks.fgsm(x, towards, 0.1, "mixture") - x).abs().max() == pytest.approx(0.1)


def test_features_are_computed_once_for_all_methods_seeds_and_runs(cli, tiny_backbone, no_report):
    np.savez("bars.npz", **dict(zip("xy", images(40), strict=True)))
    run = ["run", "--data=bars.npz", f"--network={tiny_backbone}", "--jobs=1", "--out=out"]
    run += ["--set=map.steps=30", "--set=bbb.steps=30", "--set=own-data.references=false"]
    run += ["--benchmarks=calibration"]
    first = cli(*run, "--methods=map,knn", "--seeds=0,1")
    assert first.status == 0, first.err
    assert first.err.count("] features of") == 3  # training, validation and test rows
    assert "features of" not in cli(*run, "--methods=bbb").err
    assert ",accuracy,1\n" in Path("out/metrics.csv").read_text()
    assert (
        manifest()["benchmarks"]["calibration"]["protocol"]["networks"]["own-data"] == tiny_backbone
    )


def test_the_real_resnet_18_gives_timms_features_and_a_model_that_reloads():
    name = "timm/resnet18.a1_in1k"
    try:
        theirs = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    except OSError as error:
        pytest.skip(f"the model hub is out of reach: {error}")
    x, config = torch.rand(1, 3, 224, 224), theirs.pretrained_cfg
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    network = NetworkChoice(f"timm:{name}").build(x.shape[1:], 2, classifies=True)
    assert_close(network.encode(x), theirs((x - mean) / std), atol=1e-4, rtol=1e-4)
    x, y = images(6)
    uqbench.fit("map", x, y, network=f"timm:{name}", settings={"steps": 30}).save("model")
    assert uqbench.load("model").predict(x).mean.argmax(1).tolist() == y.tolist()


def test_photographs_keep_their_detail_for_a_backbone(cli, tiny_backbone):
    for name in ("oak", "elm"):
        save_images(f"leaves/{name}", bars(10, name == "oak", size=240))
    run = ["run", "--data=leaves", "--methods=map", "--dry-run"]
    assert "224x224" in cli(*run, f"--network={tiny_backbone}").err
    assert "32x32" in cli(*run).err


def test_an_unknown_backbone_is_refused(cli):
    assert cli("run", "--network=timm:no_such_net", "--dry-run").refused("timm:no_such_net")
