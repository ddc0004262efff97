"""Files written in each released format must keep opening. Never regenerate them."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch
from support import NETWORKS, PAPER_METHODS, ROOT, edit, edit_manifest, manifest, reseal

import uqbench
from uqbench.base.fit_spec import FitSpec, Tuning
from uqbench.results.folder import Folder

FORMATS = ROOT / "tests" / "formats"


@pytest.mark.parametrize("name", PAPER_METHODS)
def test_a_version_1_model_predicts_as_it_did(name):
    stored = json.loads((FORMATS / "model-v1.json").read_text())[name]
    prediction = uqbench.load(FORMATS / f"model-v1-{name}.safetensors").predict([[0.5]], 20_000)
    assert prediction.mean.item() == pytest.approx(stored["mean"], abs=0.05 * stored["total_std"])
    assert prediction.total_std.item() == pytest.approx(stored["total_std"], rel=0.05)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_models_on_a_users_module_predict_as_they_did_even_when_saved_again(version):
    for file, stored in json.loads(
        (FORMATS / f"model-v{version}-modules.json").read_text()
    ).items():
        network = NETWORKS[stored["network"]]
        uqbench.load(FORMATS / file, network=network).save("again")
        assert "network.reference" not in safetensors.torch.load_file("again")
        had_rows = "network.reference" in safetensors.torch.load_file(FORMATS / file)
        for path, tolerance in ((FORMATS / file, 1e-4), ("again", 0.02 if had_rows else 1e-4)):
            model = uqbench.load(path, network=network)
            torch.manual_seed(0)
            prediction = model.predict([[0.5]], 50)
            assert prediction.mean.item() == pytest.approx(stored["mean"], abs=tolerance)
            assert prediction.total_std.item() == pytest.approx(stored["total_std"], rel=tolerance)


def test_version_1_results_are_drawn_and_checked_against_a_version_1_baseline(cli):
    shutil.copytree(FORMATS / "results-v1", "out")
    assert cli("plot", "out").status == 0
    assert Path("out/figures/calibration.png").is_file()
    assert cli("check", "out", "--baseline", FORMATS / "baseline-v1.json").status == 0
    edit("out/metrics.csv", ",accuracy,0.968", ",accuracy,0.268")
    reseal("out")
    assert cli("check", "out", "--baseline", FORMATS / "baseline-v1.json").status == 1


@pytest.mark.parametrize(
    "name", ["results-v1", "results-v1-drawn", "results-v2", "results-v2-0.3.0"]
)
def test_results_open_whole_and_keep_their_digits(cli, name, unrendered):
    shutil.copytree(FORMATS / name, "out")
    assert cli("merge", "out", "--out=out").status == 0
    for table in ("metrics.csv", "costs.csv"):
        assert Path("out", table).read_bytes() == (FORMATS / name / table).read_bytes()
    was, now = manifest(FORMATS / name), manifest("out")
    assert len(was["completed"]) == len(now["completed"]) > 0
    assert (
        was.get("environment", *was.get("environments", {}).values())
        in now["environments"].values()
    )
    assert set(now["revisions"].values()) == {1}


@pytest.mark.parametrize("name", ["baseline-v1-quick", "baseline-v2"])
def test_whole_baselines_of_each_version_still_judge(name):
    report = uqbench.check(ROOT / "results/published/quick", FORMATS / f"{name}.json")
    assert report.passed
    assert " ok, " in str(report)


@pytest.mark.parametrize("name", ["laplace", "mahalanobis", "sngp", "swag"])
def test_a_model_of_a_method_that_was_since_revised_predicts_as_it_did(name):
    stored = json.loads((FORMATS / "model-v2-revised.json").read_text())[name]
    model = uqbench.load(FORMATS / f"model-v2-{name}.safetensors")
    torch.manual_seed(0)
    prediction = model.predict(torch.linspace(0, 1, 16).view(1, 1, 4, 4), 20)
    assert prediction.mean[0].tolist() == pytest.approx(stored["mean"], abs=1e-4)
    for score, value in stored["scores"].items():
        assert prediction.scores[score].item() == pytest.approx(value, rel=1e-3)


def test_a_model_of_the_retired_paper_discriminator_predicts_as_it_did():
    model = uqbench.load(FORMATS / "model-v2-paper-discriminator.safetensors")
    stored = json.loads((FORMATS / "model-v2-paper-discriminator.json").read_text())
    torch.manual_seed(0)
    assert model.predict([[0.5, -1]], 50).mean[0].tolist() == pytest.approx(stored["mean"], 1e-4)


@pytest.mark.parametrize("name", ["modes", "chunks", "regression"])
def test_a_model_of_the_first_hypernetwork_plus_predicts_as_it_did(name):
    stored = json.loads((FORMATS / "model-v2-plus.json").read_text())[name]
    uqbench.load(FORMATS / f"model-v2-plus-{name}.safetensors").save("again")
    for path in (FORMATS / f"model-v2-plus-{name}.safetensors", "again"):
        model = uqbench.load(path)
        torch.manual_seed(0)
        prediction = model.predict([[0.5, -1]], 50)
        assert prediction.mean[0].tolist() == pytest.approx(stored["mean"], 1e-4)
        assert prediction.entropy.item() == pytest.approx(stored["entropy"], 1e-4)


def test_its_results_keep_their_label_and_are_not_compared_with_themselves(cli, unrendered):
    stored = FORMATS / "results-v2-paper-discriminator"
    assert cli("merge", stored, "--out=out").status == 0
    assert Path("out/metrics.csv").read_bytes() == (stored / "metrics.csv").read_bytes()
    assert set(pd.read_csv("out/comparisons.csv")["dataset"]) == {"mnist-5k"}
    toy = Path("out/tables/leaderboard-cubic.md").read_text()
    assert "paper-discriminator (same as adversarial-hypernet)" in toy


@pytest.mark.parametrize(("discriminator", "status"), [("projection", 0), ("paper-lean", 2)])
def test_stored_hypernetworks_take_further_seeds_only_of_their_own_recipe(
    cli, discriminator, status
):
    shutil.copytree(FORMATS / "results-v2-paper-discriminator", "out")
    run = ["run", "--methods=adversarial-hypernet", "--benchmarks=calibration", "--seeds=2"]
    run += ["--set=adversarial-hypernet.steps=3", "--set=calibration.draws=2", "--out=out"]
    result = cli(*run, f"--set=adversarial-hypernet.discriminator={discriminator}", "--dry-run")
    assert result.status == status, result


def test_its_baseline_still_trains_the_recorded_recipe_on_each_data_set(in_process):
    at_chance = {"aurc": 0.1}  # its three steps leave this too near its worst value to fail
    report = uqbench.gate(
        FORMATS / "baseline-v2-paper-discriminator.json", tolerances=at_chance, jobs=1
    )
    assert report.passed, str(report)
    assert "other settings" not in str(report)


def test_a_sweep_keeps_its_settings_and_its_flops(cli, unrendered):
    stored = FORMATS / "results-v2-0.3.0"
    assert cli("merge", stored, "--out=out").status == 0
    for table in ("sweep.csv", "joint.csv", "joint-resamples.csv"):
        assert Path("out", table).read_bytes() == (stored / table).read_bytes()
    assert "| 4.98 |" in uqbench.table(stored, columns=["joint NLL", "training FLOPs"])


def test_a_baseline_of_0_3_0_still_gates_with_its_own_options(in_process):
    report = uqbench.gate(FORMATS / "baseline-v2-0.3.0.json", jobs=1)
    assert report.passed, str(report)
    assert "other settings" not in str(report)


@pytest.mark.parametrize("name", ["adversarial-hypernet-plus", "batch-ensemble", "epinet"])
def test_a_version_3_model_predicts_as_it_did(name):
    stored = json.loads((FORMATS / "model-v3.json").read_text())[name]
    model = uqbench.load(FORMATS / f"model-v3-{name}.safetensors")
    torch.manual_seed(0)
    prediction = model.predict([[0.5, -1]], 50)
    assert prediction.mean[0].tolist() == pytest.approx(stored["mean"], 1e-4)
    assert prediction.entropy.item() == pytest.approx(stored["entropy"], 1e-4)


def test_a_version_3_export_answers_as_it_did(cli):
    stem = FORMATS / "model-v3-exported"
    answers = cli("predict", f"{stem}.safetensors", f"{stem}-inputs.csv").out
    now, then = pd.read_csv(io.StringIO(answers)), pd.read_csv(f"{stem}.csv")
    # That release gave the mutual information of the draws before their temperature.
    (model := uqbench.load(f"{stem}.safetensors")).applies_temperature = False
    now["mutual_information"] = uqbench.predict(model, f"{stem}-inputs.csv")["mutual_information"]
    pd.testing.assert_frame_equal(now, then, rtol=1e-3)


def test_version_3_results_keep_a_teacher_with_its_tuning_and_pass_their_baseline():
    (teacher,) = Folder(FORMATS / "results-v3").manifest.methods["laplace"].teachers.values()
    assert (teacher.method, teacher.settings["steps"], teacher.tuning.trials) == ("map", 30, 2)
    assert uqbench.check(FORMATS / "results-v3", FORMATS / "baseline-v3.json").passed


def test_the_keys_that_version_2_kept_among_settings_become_the_parts_of_a_fit():
    shutil.copytree(FORMATS / "results-v2", "out")
    search = {"trials": 4, "splits": [{"depth": 2}], "caveat": "on other data"}

    def as_a_student(document):
        (record,) = document["methods"].values()
        (settings,) = record["settings"].values()
        settings["chosen among"] = [{"rate": 0.1}, {}]
        settings["requires elder"] = {"settings": {"depth": 2}, "base": True}
        settings["tuned by"] = {"elder": search}

    edit_manifest("out", as_a_student)
    (record,) = Folder(Path("out")).manifest.methods.values()
    (fit,) = record.fits.values()
    assert fit.teacher == FitSpec("elder", {"depth": 2}, is_base=True, tuning=Tuning(**search))
    assert (fit.candidates, fit.tuning) == ([{"rate": 0.1}, {}], None)
    assert all(name.isidentifier() for name in fit.settings)
