"""A profile's settings for the built-in plug-ins."""

import re
from pathlib import Path

import pytest
import torch
from support import ROOT, houses

import uqbench
from uqbench.datasets import cifar, mnist
from uqbench.plugins.registry import Registry
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request

pytestmark = pytest.mark.usefixtures("uncounted")
METHODS = (
    "adversarial-hypernet bbb bbh deep-ensemble ivon knn laplace mahalanobis map mc-dropout mnf "
    "sngp swag"
)


@pytest.fixture(autouse=True)
def _tiny_sets(monkeypatch):
    """Random records in the makers' format."""

    def batches(folder, names):
        random = torch.Generator().manual_seed(0)
        records = torch.randint(256, (6, 20, 3073), dtype=torch.uint8, generator=random)
        records[..., 0] %= 10
        return [records[list(cifar.BATCHES).index(name)].numpy().tobytes() for name in names]

    def scored(shape, y):
        x = torch.randint(256, (20, *shape), dtype=torch.uint8)
        return lambda *_: uqbench.Task(test=uqbench.Rows(x, y), classes=None if y.ndim > 1 else 10)

    monkeypatch.setattr("uqbench.methods.bbh.FEW_IMAGES", 0)  # for the defaults of the real sets
    monkeypatch.setattr(cifar, "_batches", batches)
    monkeypatch.setattr(cifar.CIFAR100, "load", scored((3, 32, 32), torch.arange(20) % 10))
    monkeypatch.setattr(cifar.CIFAR10H, "load", scored((3, 32, 32), torch.rand(20, 10)))
    monkeypatch.setattr(mnist.MNIST, "load", scored((1, 28, 28), torch.arange(20) % 10))


def planned(settings=None, config=None, **options):
    request = Request.of({"config": config, "settings": settings, "profile": "cifar", **options})
    return Planner(request, Registry(request.plugins), "cpu").plan().manifest


def test_the_profile_gives_every_network_the_same_budget():
    manifest = planned()
    assert " ".join(sorted(manifest.methods)) == METHODS
    assert [(one.benchmark, one.method) for one in manifest.skips] == [("joint", "sngp")]
    assert " ".join(manifest.benchmarks) == (
        "calibration conformal corruption-shift human-labels joint ood-detection"
    )
    for record in manifest.methods.values():
        settings = (record.teachers.get("cifar10") or record.fits["cifar10"]).settings
        steps = settings["steps"] + settings.get("sgd_steps", 0)
        assert steps * settings["batch_size"] == 5600 * 64


def test_the_users_settings_win_and_other_data_keep_the_defaults():
    changes = {"map.batch_size": 8, "calibration.datasets": "cifar10,mnist-5k"}
    settings = planned(changes, methods=["map"], benchmarks=["calibration"]).methods["map"].settings
    assert (settings["cifar10"]["steps"], settings["cifar10"]["batch_size"]) == (5600, 8)
    assert settings["mnist-5k"]["steps"] == 8000
    houses().to_csv("houses.csv")
    own = planned(methods=["map"], data="houses.csv", target="price")
    assert own.methods["map"].settings["own-data"]["steps"] == 1000


def test_a_users_class_that_takes_a_built_ins_name_gets_no_preset(cli):
    assert cli("new-method", "mine").status == 0
    Path("mine.py").write_text(Path("mine.py").read_text().replace('"mine"', '"ivon"'))
    manifest = planned(methods=["ivon"], benchmarks=["calibration"], plugins=["mine.py"])
    assert manifest.methods["ivon"].settings["cifar10"]["steps"] == 600


def test_scoring_on_validation_rows_never_reads_the_test_images(monkeypatch):
    real = cifar._batches
    monkeypatch.setattr(
        cifar, "_batches", lambda f, names: None if "test_batch.bin" in names else real(f, names)
    )
    task = cifar.CIFAR10(cifar.Config("validation")).load(Path(), 0)
    assert (len(task.train), len(task.test)) == (90, 10)
    assert torch.equal(task.test.x, task.validation.x)


def test_a_run_on_validation_rows_says_so_and_refuses_the_votes_on_test_images(cli, no_figures):
    run = ["run", "--profile=cifar", "--set=cifar10.score_on=validation", "--methods=map"]
    refused = cli(*run, "--dry-run")
    assert (refused.status, "human-labels would score test images" in refused.err) == (2, True)
    result = cli(*run, "--benchmarks=calibration", "--set=map.steps=1", "--jobs=1", "--out=out")
    assert "The validation rows stand in for the test rows" in result.out
    assert "in the figures, are the validation rows" in Path("out/report.html").read_text()


def test_the_estimate_counts_a_shared_teacher_once(cli):
    def minutes(methods):
        run = ["run", "--profile=cifar", "--benchmarks=calibration", "--dry-run", "--jobs=1"]
        out = cli(*run, f"--methods={methods}").out
        assert "no published time" not in out
        return float(re.search(r"about ([\d.]+) min", out)[1])

    base, each = minutes("map"), [minutes(name) for name in ("swag", "mahalanobis")]
    assert base > 2
    assert minutes("swag,mahalanobis") == pytest.approx(sum(each) - base, abs=1.5)


def test_padded_digits_are_the_digits_in_the_middle_of_three_channels():
    digits, padded = (cls(None).load(Path(), 0).test.x for cls in (mnist.MNIST, mnist.PaddedMNIST))
    assert torch.equal(padded[:, :, 2:30, 2:30], digits.expand(-1, 3, -1, -1))
    assert padded.shape[2:] == (32, 32)
    assert padded.sum() == 3 * digits.sum()


@pytest.mark.parametrize("study", ["baselines", "game"])
def test_the_studies_choose_on_validation_rows(study):
    manifest = planned(config=ROOT / f"studies/cifar-{study}.toml")
    assert manifest.datasets["cifar10"]["settings"] == {"score_on": "validation"}
    assert list(manifest.datasets) == ["cifar10"]


def test_the_long_config_runs_for_a_few_steps(monkeypatch):
    monkeypatch.setattr("uqbench.backends.statistics.MOST_ROWS", 4)
    manifest = planned(config=(config := ROOT / "studies/cifar-long.toml"), methods=["map"])
    assert manifest.benchmarks["calibration"].protocol.networks == {"cifar10": "resnet-20"}
    assert manifest.methods["map"].settings["cifar10"]["steps"] * 128 >= 200 * 45_000
    trained = set(METHODS.split()) - {"knn", "mahalanobis"}
    short = {f"{name}.{key}": 2 for name in trained for key in ("steps", "batch_size")}
    short |= {"swag.sgd_steps": 2, "calibration.draws": 2}
    results = uqbench.compare(
        None, ["calibration"], config=config, settings=short, seeds=[0], jobs=1, network="resnet-8"
    )
    assert " ".join(sorted(set(results.metrics["method"]))) == METHODS


@pytest.fixture
def _tiny_mnist(monkeypatch):
    rows = uqbench.Rows(torch.rand(30, 1, 28, 28), torch.arange(30) % 10)
    task = uqbench.Task(train=rows[:10], validation=rows[10:20], test=rows[20:], classes=10)
    monkeypatch.setattr(mnist.MNIST, "load", lambda *_: task)


@pytest.mark.usefixtures("_tiny_mnist")
@pytest.mark.parametrize("profile", ["paper", "extended"])
def test_the_papers_discriminator_serves_unless_another_is_asked_for(profile):
    toy = "cubic-paper" if profile == "paper" else "cubic"

    def discriminators(settings):
        options = {"benchmarks": ["calibration", "toy-regression"], "profile": profile}
        record = planned(settings, methods=[name], **options).methods[name]
        return {dataset: own["discriminator"] for dataset, own in record.settings.items()}

    name = "adversarial-hypernet"
    assert discriminators({}) == {"mnist": "paper-lean", toy: "paper"}
    assert discriminators({f"{name}.discriminator": "projection"})["mnist"] == "projection"


@pytest.mark.usefixtures("_tiny_mnist")
def test_the_longest_fit_starts_first(cli):
    out = cli("run", "--profile=paper", "--benchmarks=calibration", "--dry-run").out
    order = re.findall(r"^run +fit (\S+) on mnist", out, re.MULTILINE)
    assert order[0] == "adversarial-hypernet"
    assert set(order[1:3]) == {"deep-ensemble", "mnf"}
    assert order[-1] == "map"


def test_the_testbed_brings_equally_tuned_settings_that_give_way_to_the_users():
    def recorded(settings):
        options = {"profile": "decisions", "benchmarks": ["testbed"], "methods": ["map", "bbb"]}
        methods = planned(settings, **options).methods
        return [record.tuning.get("testbed-problems") for record in methods.values()]

    bbb, plain = recorded({})
    assert bbb.trials == plain.trials > 1
    assert bbb.caveat == plain.caveat == ""  # the file was tuned for today's problems and network
    assert recorded({"testbed-problems.rows": [10]}) == [None, None]


def test_a_sweep_and_a_label_have_the_fits_that_set_gives():
    def fits(label, **options):
        request = Request.of({"profile": "decisions", "benchmarks": ["testbed"], **options})
        cells = Planner(request, Registry(), "cpu").plan().cells
        return [job.needs["model"].key for cell, job in cells.items() if cell.method == label]

    Path("label.toml").write_text('labels.wide = "map"\nsettings.wide.batch_size = 32')
    by_setting = fits("map", methods=["map"], settings={"map.batch_size": 32})
    assert len(by_setting) > 1
    assert fits("map-batch_size-32", sweep={"map.batch_size": [32]}) == by_setting
    assert fits("wide", methods=["wide"], config="label.toml") == by_setting


def test_only_the_paper_profile_takes_the_authors_points_and_their_recipe():
    options = {"methods": ["adversarial-hypernet"], "benchmarks": ["toy-regression"]}
    paper, extended = (
        planned(profile=profile, **options).methods["adversarial-hypernet"].settings
        for profile in ("paper", "extended")
    )
    assert {name: one["target_noise"] > 0 for name, one in paper.items()} == {"cubic-paper": False}
    assert {name: one["target_noise"] > 0 for name, one in extended.items()} == {"cubic": True}
