"""Which results combine, and that combining them changes no digit."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.text import Text
from support import (
    PLUGINS,
    ROOT,
    copy_plugins,
    edit,
    edit_manifest,
    manifest,
    result_files,
    snapshot,
    start,
    tiny,
)

import uqbench
from uqbench.report import figures

pytestmark = pytest.mark.usefixtures("uncounted")
SHORT_MAP = "--set=map.steps=10"
PAPER = ROOT / "results/published/paper"
REAL = Path(os.environ.get("UQBENCH_DATA", "absent")).resolve()


def merge(*folders, out="joined"):
    return ["merge", *folders, f"--out={out}", f"--plugin={PLUGINS / 'blobs.py'}"]


def declare_revision(plugins, file="jitter.py", name="jitter"):
    edit(plugins / file, f'name = "{name}"', f'name = "{name}"\n    revision = 1')


def test_pieces_merge_into_the_files_of_one_run(cli):
    sets = "--set=hits.datasets=blobs,two-splits"
    cli(*tiny("jitter,map", SHORT_MAP, sets, "--seeds=0-1", out="whole"))
    cli(*tiny("map", SHORT_MAP, sets, "--seeds=0,1", out="a"))
    cli(*tiny("jitter", "--set=hits.datasets=two-splits", "--seeds=0,1", out="b"))
    cli(*tiny("jitter,map", SHORT_MAP, "--seeds=0,1", out="c"))
    before = snapshot("a")
    result = cli(*merge("a", "b", "c"))
    assert "c repeats 2 earlier results, with the same numbers" in result.err
    assert result_files("joined") == result_files("whole")
    assert manifest("joined")["benchmarks"] == manifest("whole")["benchmarks"]
    assert snapshot("a") == before


def test_other_machines_and_code_are_a_note_and_the_first_of_two_results_stays(cli, monkeypatch):
    declare_revision(plugins := copy_plugins())
    cli(*tiny(out="a", plugins=plugins))
    edit(plugins / "_amount.py", "0.1", "0.2")
    monkeypatch.setattr("uqbench.runner.machine._cpu", lambda: "abacus")
    monkeypatch.setattr("torch.__version__", "9.9")
    cli(*tiny("jitter", "--seeds=0,1", out="b", plugins=plugins))
    result = cli(*merge("a", "b"))
    assert "with other numbers" in result.err
    assert all(words in result.out for words in ("abacus", "9.9", "versions of the code"))
    a, b, joined = (Path(f, "metrics.csv").read_text().splitlines() for f in ("a", "b", "joined"))
    assert joined == a + b[3:]
    assert cli(*merge("b")).status == 0  # what the folder holds comes first
    assert Path("joined/metrics.csv").read_text().splitlines() == joined
    assert cli(*merge("b"), "--overwrite").status == 0
    assert result_files("joined") == result_files("b")


@pytest.mark.parametrize(
    ("method", "option", "difference"),
    [
        ("jitter", "--set=jitter.steps=3", "jitter.steps: 20 -> 3"),
        ("pupil", "--set=jitter.steps=3", "pupil's teacher jitter.steps: 20 -> 3"),
        ("jitter", "--set=hits.draws=3", "hits.draws: 5 -> 3"),
        ("jitter", "--set=blobs.permute_test_labels=true", "data.blobs: sha256"),
        ("jitter", "--network=mlp-3", "network on blobs: mlp-8 -> mlp-3"),
        ("jitter", "--profile=paper", "profile: quick -> paper"),
    ],
)
def test_a_real_conflict_is_refused_by_name(cli, method, option, difference):
    cli(*tiny(method, out="a"))
    cli(*tiny(method, option, "--seeds=1", out="b"))
    assert cli(*merge("a", "b")).refused(difference)
    assert not Path("joined").exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "difference"),
    [
        ("jitter.py", "revision = 1", "revision = 2", "jitter.revision: 1 -> 2"),
        ("pupil.py", "weights(3)", "weights(4)", "pupil.revision"),
        ("blobs.py", "[:5, 0]", "[:6, 0]", "hits.revision"),
    ],
    ids=["a teacher's", "an undeclared method's", "an undeclared benchmark's"],
)
def test_another_revision_is_refused_by_merge_and_by_run(cli, file, old, new, difference):
    declare_revision(plugins := copy_plugins())
    cli(*tiny("pupil", out="a", plugins=plugins))
    edit(plugins / file, old, new)
    assert cli(*tiny("pupil", "--seeds=1", out="a", plugins=plugins)).refused(difference)
    cli(*tiny("pupil", "--seeds=1", out="b", plugins=plugins))
    result = cli(*merge("a", "b"))
    assert result.refused(difference)
    assert ("declares no `revision`" in result.err) == (file != "jitter.py")


def test_a_label_cannot_stand_for_two_methods(cli):
    for folder, method in (("a", "jitter"), ("b", "pupil")):
        Path("run.toml").write_text(f'labels.mine = "{method}"')
        cli(*tiny("mine", "--config=run.toml", out=folder))
    assert cli(*merge("a", "b")).refused("the method behind mine: jitter -> pupil")


def test_a_result_outweighs_a_failure_and_its_settings(cli):
    cli(*tiny("jitter", "--set=jitter.fault=raise", "--seeds=0,1", out="a"))
    cli(*tiny(out="b"))
    assert cli(*merge("a", "b")).status == 0
    joined = manifest("joined")
    assert [failure["seed"] for failure in joined["failures"]] == [1]
    assert joined["methods"] == manifest("b")["methods"]
    assert result_files("joined") == result_files("b")


def test_a_version_1_folder_joins_a_new_run(cli):
    shutil.copytree(ROOT / "tests/formats/results-v1", "old")
    rows = Path("old/metrics.csv").read_text().splitlines()
    run = ["run", "--benchmarks=calibration", "--jobs=1", "--out=old"]
    assert cli(*run, "--methods=map", "--seeds=3", SHORT_MAP).refused("map.steps: 500 -> 10")
    assert cli(*run, *tiny()[1:4], "--methods=jitter", "--network=mlp-3").refused("lenet -> mlp-3")
    assert cli(*tiny(out="old")).status == 0
    assert set(rows) < set(Path("old/metrics.csv").read_text().splitlines())
    assert manifest("old")["revisions"]["map"] == 1


def test_a_damaged_manifest_is_named(cli):
    cli(*tiny())
    edit_manifest("out", lambda document: document.update(methods={}))
    assert cli(*merge("out")).refused("manifest.json is damaged")
    assert cli(*merge("absent")).refused("absent holds no manifest.json")


@pytest.mark.skipif(
    not (REAL / "notMNIST").is_dir(), reason="needs MNIST and notMNIST in UQBENCH_DATA"
)
def test_a_new_method_from_another_instruction_set_joins_the_papers_figures(cli, monkeypatch):
    Path("few.py").write_text(
        "from uqbench.methods.map import MAP\nclass Few(MAP):\n    name = 'newcomer'\n"
    )
    options = ["--plugin=few.py", "--methods=newcomer", "--set=newcomer.steps=20", "--jobs=1"]
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "default", "UQBENCH_DATA": str(REAL)}
    options.append("--benchmarks=toy-regression,turning-mnist,notmnist-cdf,fgsm")
    run = start(["run", "--profile=paper", "--no-report", *options], env=environment)
    _, err = run.communicate(timeout=600)
    assert run.returncode == 0, err

    drawn, published = {}, snapshot(PAPER)

    def render(drawing):
        drawn[drawing.name] = {text.get_text() for text in drawing.draw().findobj(Text)}
        return figures.Picture(drawing, {})

    monkeypatch.setattr(figures, "render", render)
    result = cli("merge", PAPER, "results/paper", "--out=joined")
    assert (result.status, snapshot(PAPER)) == (0, published)
    assert "DEFAULT" in result.out or "NO AVX" in result.out  # its name in torch 2.6
    for name in ("toy-regression", "turning-mnist", "notmnist-cdf", "fgsm"):
        assert {"newcomer", "Adversarial Hypernetwork", "MNF"} <= drawn[name]
    for name in ("toy-regression-figure-2", "notmnist-cdf-figure-4a", "fgsm-figure-4b"):
        assert {"newcomer", "MNF"} <= drawn[name]
        assert ("MAP" in drawn[name]) == ("figure-4" in name)
    assert "(d) newcomer" in drawn["turning-mnist-figure-3"]
    for name in ("metrics", "fgsm", "notmnist-cdf", "turning-mnist-images"):
        lines = Path(f"joined/{name}.csv").read_text().splitlines()
        old = [line for line in lines if ",newcomer," not in line]
        assert old == (PAPER / f"{name}.csv").read_text().splitlines()
    assert "newcomer" in set(pd.read_csv("joined/leaderboard.csv")["method"])


def test_a_benchmarks_headlines_hold_without_its_file_and_a_mistyped_one_is_named(cli):
    declared = '(uqbench.Headline("Loss", "nll"), uqbench.Headline("Typo", "nll", "zoom=9"))'
    plugins = copy_plugins()
    edit(plugins / "blobs.py", 'name = "hits"', f'name = "hits"\n    headlines = {declared}')
    assert "lacks 'Typo': hits did not score nll zoom=9" in cli(*tiny(plugins=plugins)).err
    assert cli("merge", "out", "--out=joined").status == 0
    assert pd.read_csv("joined/leaderboard.csv")["heading"].tolist() == ["Loss"]


def test_overwrite_says_what_it_discards(cli):
    cli(*tiny("jitter", "--seeds=0-2"))
    assert "will discard 2 earlier results" in cli(*tiny(), "--overwrite", "--dry-run").err
    cli(*tiny(out="one"))
    assert "discarded 2 earlier results" in cli(*merge("one", out="out"), "--overwrite").err


def test_methods_chooses_what_a_merge_takes(cli):
    cli(*tiny("jitter,map", "--set=map.steps=2", "--seeds=0,1", out="a"))
    cli(*tiny("pupil,map", "--set=map.steps=3", out="b"))
    both = ["merge", "a", "b", "--out=out", "--no-report"]
    assert cli(*both).refused("map.steps")
    assert cli(*both, "--methods=jitter,pupi").refused("did you mean pupil")
    assert cli(*both, "--methods=jitter,pupil").status == 0
    assert set(uqbench.read("out").metrics["method"]) == manifest()["methods"].keys()
    assert manifest()["methods"].keys() == {"jitter", "pupil"}
