"""Options, failures, and the results folder."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from support import copy_plugins, edit, manifest, reported, result_files, tiny

from uqbench import InputError
from uqbench.runner import progress
from uqbench.runner.request import Request

pytestmark = pytest.mark.usefixtures("uncounted")
SHORT_MAP = "--set=map.steps=10"


def methods_in(folder="out"):
    return set(pd.read_csv(Path(folder, "metrics.csv"), keep_default_na=False)["method"])


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--methods=mc-droput", ["did you mean mc-dropout"]),
        ("--methods=", ["methods"]),
        ("--benchmarks=fgms", ["did you mean fgsm"]),
        ("--profile=papr", ["did you mean paper"]),
        ("--network=lenit", ["did you mean lenet"]),
        ("--device=gpu", ["unknown device"]),
        ("--set=mc-dropout.rat=0.3", ["did you mean rate"]),
        ("--set=mc-dropot.rate=0.3", ["did you mean mc-dropout"]),
        ("--set=mc-dropout.rate=1.5", ["mc-dropout.rate", "less than 1"]),
        ("--set=map.learning_rate=nan", ["map.learning_rate"]),
        ("--set=map.steps=many", ["map.steps", "integer"]),
        ("--set=bbh.estimator=other", ["per-weight"]),
        ("--set=rate=0.3", ["NAME.SETTING"]),
        ("--set=map.steps", ["NAME=VALUE"]),
        ("--set=hits.datasets=cubic", ["needs classification"]),
        ("--set=hits.datasets=blob", ["did you mean blobs"]),
        ("--set=hits.eval_datasets=cubic", ["same shape"]),
        ("--seeds=0,x", ["seeds", "'x'"]),
        ("--seeds=-1", ["seeds"]),
        ("--seeds=4-0", ["seeds", "upwards"]),
        ("--seeds=0-99999999999", ["at most"]),
        ("--jobs=0", ["jobs"]),
        ("--jobs=two", ["--jobs"]),
        ("--seed=1", ["--seeds"]),
        ("--plugin=absent.py", ["absent.py"]),
        ("--config=absent.toml", ["absent.toml"]),
        ("--out=file/below", ["output folder"]),
        ("--cache-dir=file", ["cache folder"]),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_training(cli, option, words):
    Path("file").touch()
    result = cli(*tiny("jitter", option))
    assert result.refused(*words)
    assert len(result.err.splitlines()) == 1
    assert not list(Path().rglob("*.fit"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_an_absent_device_is_named(cli):
    assert cli(*tiny("jitter", "--device=cuda")).refused("cuda is absent")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "uqbench", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--profile" in result.stdout
    assert not {"torch", "pandas", "numpy"} & set(result.stderr.split())


def test_list_shows_every_kind_with_its_settings(cli):
    out = cli("list").out
    assert all(word in out for word in ("rate=0.2", "fgsm", "noise_variance=9.0", "paper"))
    assert "images: k=3 " in out  # a thousandth of the quick profile's rows
    assert "images: declined, since on images" in out
    assert "steps=200 prior_std=0.12; steps=300" in out
    assert "rate=0.01..0.6" in out


def test_list_shows_what_a_profile_changes_on_another_data_set(cli):
    assert "changed on cubic-paper: target_noise=0.0 " in cli("list", "--profile=paper").out


@pytest.mark.parametrize(
    ("fault", "reason"), [("raise", "out of ideas"), ("nan", "NaN"), ("build", "no such part")]
)
def test_a_failing_method_fails_alone_and_is_not_cached(cli, fault, reason):
    arguments = tiny("jitter,map,pupil", SHORT_MAP, f"--set=jitter.fault={fault}")
    result = cli(*arguments)
    assert result.status == 1
    assert "Failed: jitter in hits" in result.out
    assert [one["method"] for one in manifest()["failures"]] == ["jitter", "pupil"]
    assert reason in manifest()["failures"][0]["reason"]
    assert methods_in() == {"map"}
    assert "jitter" not in cli("cache").out


def test_a_method_that_declines_is_listed_as_skipped(cli):
    result = cli(*tiny("jitter", "--set=jitter.fault=decline"))
    assert result.status == 0
    assert "Skipped: jitter in hits: it is too proud" in result.out
    assert manifest()["skips"][0]["reason"] == "it is too proud"


def test_a_failing_figure_loses_no_table(cli):
    edit((plugins := copy_plugins()) / "blobs.py", "return None", "return 1 / 0")
    result = cli(*reported(plugins=plugins))
    assert result.status == 1
    assert "the figure of hits: ZeroDivisionError" in result.out
    assert methods_in() == {"jitter"}


def test_a_subset_keeps_the_earlier_results(cli):
    cli(*tiny("jitter,map", SHORT_MAP))
    before = result_files("out")
    assert "kept 1 earlier result" in cli(*tiny("jitter")).err
    assert result_files("out") == before
    assert list(manifest()["methods"]) == ["jitter", "map"]


@pytest.mark.parametrize(
    ("option", "difference"),
    [
        ("--set=jitter.steps=3", "jitter.steps: 20 -> 3"),
        ("--set=hits.draws=3", "draws: 5 -> 3"),
        ("--set=blobs.permute_test_labels=true", "data.blobs"),
        ("--network=mlp-3", "mlp-8 -> mlp-3"),
        ("--profile=paper", "profile: quick -> paper"),
    ],
)
def test_incompatible_results_are_never_mixed_or_silently_dropped(cli, option, difference):
    cli(*tiny())
    before = result_files("out")
    assert cli(*tiny("jitter", "--seeds=1", option)).refused(difference, "--overwrite")
    assert result_files("out") == before
    assert "replaced earlier results that differ" in cli(*tiny("jitter", option)).err
    assert "discarded 1 earlier" in cli(*tiny("jitter", "--seeds=1", "--overwrite")).err
    assert manifest()["seeds"] == [1]


def test_someone_elses_files_and_newer_formats_are_left_alone(cli):
    Path("out").mkdir()
    Path("out/metrics.csv").write_text("mine")
    assert cli(*tiny()).refused("metrics.csv", "uqbench did not write")
    Path("out/manifest.json").write_text('{"format": "uqbench-results", "format_version": 99}')
    assert cli(*tiny()).refused("upgrade uqbench")
    assert Path("out/metrics.csv").read_text() == "mine"


def test_splits_are_kept_apart_through_a_merge(cli):
    cli(*tiny("jitter", "--set=hits.datasets=blobs,two-splits"))
    cli(*tiny("jitter", "--set=hits.datasets=blobs,two-splits", "--seeds=1"))
    assert len(pd.read_csv("out/metrics.csv").groupby(["dataset", "split", "seed"])) == 6
    assert len(pd.read_csv("out/hits.csv")) == 30


def test_a_config_file_runs_one_method_under_several_labels(cli):
    Path("run.toml").write_bytes(
        b'\xef\xbb\xbfseeds = [3]\r\nmethods = ["bbb"]\r\n[labels]\r\nNA = "jitter"\r\n'
        b'same = "jitter"\r\n[settings]\r\njitter.batch_size = 8\r\nNA.steps = 2\r\n'
    )
    result = cli(*tiny("NA,same,jitter", "--config=run.toml", "--set=NA.steps=4"))
    assert "Jobs: 4 run" in result.out  # `same` shares the jobs of `jitter`
    assert methods_in() == {"NA", "same", "jitter"}
    settings = manifest()["methods"]["NA"]["settings"]["blobs"]
    assert (settings["steps"], settings["batch_size"], manifest()["seeds"]) == (4, 8, [3])


def test_the_plan_names_each_job_by_its_label(cli):
    Path("run.toml").write_text('[labels]\nshort = "map"\n[settings]\nshort.steps = 2')
    run = ["run", "--config=run.toml", "--methods=short,map", "--benchmarks=conformal"]
    lines = cli(*run, "--dry-run").out.splitlines()
    assert len(set(lines)) == len(lines)
    assert "run     fit short on mnist-5k, seed 0" in lines
    assert "run     predict test for conformal with short on mnist-5k, seed 0" in lines


@pytest.mark.usefixtures("capsys")
def test_a_captured_log_gets_a_line_a_minute_about_a_long_fit(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=iter(range(0, 200, 20)).__next__)
    monkeypatch.setattr(progress, "time", clock)
    with caplog.at_level("INFO", "uqbench"), closing(progress.Bars(1)) as bars:
        for step in range(0, 5000, 500):
            bars.advance("key", "fit map", step, 5000)
    assert caplog.messages == [f"fit map: step {n} of 5,000" for n in ("1,500", "3,000", "4,500")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed = [1]", ["did you mean seeds"]),
        ("seeds = ", ["not valid TOML"]),
        ('seeds = "all"', ["run.toml", "seeds"]),
        ('[labels]\n"=1+1" = "map"', ["label", "=1+1"]),
        ('[labels]\njitter = "map"', ["already the name"]),
        ('[labels]\nmine = "mapp"', ["did you mean map"]),
    ],
)
def test_a_bad_config_file_is_refused(cli, text, words):
    Path("run.toml").write_text(text)
    assert cli(*tiny("jitter", "--config=run.toml")).refused(*words)


def test_a_label_can_start_from_an_earlier_one():
    Path("run.toml").write_text(
        '[labels]\na = "map"\nb = "a"\n[settings]\na = {steps = 1, prior_std = 2}\nb.steps = 3'
    )
    request = Request.of({"config": Path("run.toml")})
    assert (request.labels["b"], request.settings["b"]) == ("map", {"steps": 3, "prior_std": 2})
    Path("run.toml").write_text('[labels]\nb = "a"\na = "b"')
    with pytest.raises(InputError, match="defined before"):
        Request.of({"config": Path("run.toml")})


@pytest.mark.parametrize("seeds", ["0-2,7", ["7", " 0 - 2"], [7, 0, "1-2", 2], iter([0, 1, 2, 7])])
def test_seeds_take_ranges(seeds):
    assert Request.of({"seeds": seeds}).seeds == [0, 1, 2, 7]


def test_one_warning_names_all_whose_settings_go_unused(cli):
    settings = ["--set=bbb.steps=5", "--set=mnf.steps=5", "--set=map.steps=5"]
    result = cli("run", "--methods=map", "--benchmarks=toy-regression", *settings, "--dry-run")
    (warning,) = (line for line in result.err.splitlines() if "not in this run" in line)
    assert warning.endswith(": bbb, mnf")
