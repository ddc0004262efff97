"""Nothing of the user's is lost, and a folder changes all at once or not at all."""

import os
import shutil
import threading
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from support import (
    PLUGINS,
    ROOT,
    copy_plugins,
    edit,
    edit_manifest,
    houses,
    manifest,
    reported,
    result_files,
    snapshot,
    tiny,
    wait_for,
)

import uqbench
from uqbench import InputError
from uqbench.results import transaction
from uqbench.results.folder import Folder

pytestmark = pytest.mark.usefixtures("uncounted")
SHORT_MAP = "--set=map.steps=10"
BLOBS = f"--plugin={PLUGINS / 'blobs.py'}"


def write(*names, folder="out"):
    paths = [Path(folder, name) for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return dict.fromkeys(paths, b"mine")


def test_files_whose_names_resemble_ours_survive_every_command(cli):
    mine = write("tables/claims.tex", "tables/costs-2024.csv", "tables/leaderboard-final.tex")
    mine |= write("claims.csv", "figures/fgsm.png", "notes.csv")
    for command in (
        tiny(),
        ["plot", "out"],
        tiny("jitter", "--overwrite"),
        ["merge", "out", "--out=out"],
    ):
        assert cli(*command).status == 0
        assert mine.items() <= snapshot("out").items()
    listed = {Path("out", name) for name in (*manifest()["files"], "manifest.json")}
    assert listed == snapshot("out").keys() - mine.keys()


@pytest.mark.parametrize(
    "name",
    [
        "figures/hits.png",
        "tables/costs-blobs.tex",
        "report.html",
        "hits-more.csv",
        "tables",
        "manifest.json",
    ],
)
def test_a_clash_is_refused_before_training_even_under_overwrite(cli, name):
    mine = write(name)
    assert cli(*tiny("jitter", "--overwrite")).refused(name)
    assert snapshot(".") == mine


def test_names_that_differ_only_in_case_are_refused_where_they_are_one_file(monkeypatch):
    monkeypatch.setattr("uqbench.results.folder._IGNORES_CASE", True)
    with pytest.raises(InputError, match=r"Metrics\.csv are one file"):
        Folder(Path("out")).require_free(["metrics.csv", "Metrics.csv"])


def test_a_link_in_place_of_our_file_is_refused(cli):
    cli(*reported())
    Path("out/report.html").rename("kept.html")
    Path("out/report.html").symlink_to(Path("kept.html").resolve())
    assert cli(*reported()).refused("report.html", "in the way")


def test_an_edited_export_is_never_drawn_over_but_other_line_ends_are_no_edit(cli):
    cli(*reported())
    for path in snapshot("out"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli(*reported("jitter", "--seeds=1")).status == 0
    edit("out/tables/leaderboard-blobs.tex", "jitter", "Ours")
    before = snapshot("out")
    for command in (reported("jitter", "--overwrite"), ["plot", "out"]):
        assert cli(*command).refused("leaderboard-blobs.tex has been edited")
    assert snapshot("out") == before


def test_an_input_is_never_replaced(cli, no_figures):
    houses().to_csv("claims.csv")
    table = Path("claims.csv").read_bytes()
    run = ["run", "--methods=map", SHORT_MAP, "--jobs=1", "--out=.", "--overwrite"]
    assert cli(*run, "--data=claims.csv", "--target=price", "--set=own-data.splits=2").status == 0
    assert Path("claims.csv").read_bytes() == table
    houses().to_csv("regression.csv")  # under a name that the manifest lists
    assert cli(*run, "--data=regression.csv", "--target=price").refused("its own input")


def test_a_manifest_cannot_claim_files_outside_its_folder(cli):
    cli(*tiny())
    mine = write("precious.csv", folder=".")
    edit_manifest("out", lambda document: document["files"].update({"../precious.csv": ""}))
    assert cli(*tiny("jitter", "--overwrite")).refused("damaged")
    assert mine.items() <= snapshot(".").items()


@pytest.mark.parametrize("more", [[], ["--overwrite"]], ids=["plain", "overwrite"])
@pytest.mark.parametrize("fault", ["nan", "build"])
def test_a_failed_rerun_keeps_the_good_rows_and_says_so(cli, fault, more, no_figures):
    cli(*reported("jitter", "--seeds=0-2"))
    cli("baseline", "out", "--out=baseline.json")
    before, settings = result_files("out"), manifest()["methods"]
    result = cli(*reported("jitter", "--seeds=0-2", f"--set=jitter.fault={fault}", *more))
    assert result.status == 1
    assert "keeps the rows of an earlier run" in result.out
    assert "keeps the rows of an earlier run" in Path("out/report.html").read_text()
    assert (result_files("out"), manifest()["methods"]) == (before, settings)
    assert cli("check", "out", "--baseline=baseline.json").status == 1
    assert cli(*reported("jitter", "--seeds=0-2")).status == 0
    assert manifest()["failures"] == []


def test_a_rerun_that_half_fails_mixes_no_settings(cli):
    plugins = copy_plugins()
    failing = 'self.config.fault == "raise" and self.problem.rows == 149'
    edit(plugins / "jitter.py", 'self.config.fault == "raise"', failing)
    edit(plugins / "blobs.py", "x[:150], y[:150]", "x[split:150], y[split:150]")
    run = tiny("jitter", "--set=hits.datasets=two-splits", plugins=plugins)
    cli(*run)
    before = result_files("out")
    result = cli(*run, "--set=jitter.fault=raise")
    assert (result.status, result_files("out")) == (1, before)
    assert "out of ideas" in result.out
    assert "not written, since it differs from kept results (jitter.fault" in result.out


def test_runs_with_separate_caches_take_turns_at_one_folder(cli):
    cli(*tiny(out="first"))
    Path("out").mkdir()
    options = {"plugins": PLUGINS.glob("[!_]*.py"), "cache_dir": "other", "out": "out", "jobs": 1}
    second = threading.Thread(
        target=uqbench.compare, args=(["jitter"], ["hits"]), kwargs=options | {"seeds": [1]}
    )
    with transaction.locked(Path("out")):
        second.start()
        wait_for(lambda: list(Path("other").rglob("*.scores")))
        second.join(1)
        assert second.is_alive()
        shutil.copytree("first", "out", dirs_exist_ok=True, ignore=lambda *_: [".uqbench.lock"])
    second.join()
    assert set(pd.read_csv("out/metrics.csv")["seed"]) == {0, 1}


@pytest.mark.parametrize("moves", [0, 1, 5])
def test_a_kill_between_two_renames_leaves_a_whole_folder(cli, monkeypatch, moves):
    cli(*tiny())
    allowed, move = iter(range(moves)), Path.replace

    def dying(source, target):
        if ".uqbench-committed" in source.parts and next(allowed, None) is None:
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", dying)
        assert cli(*tiny("jitter", "--seeds=1")).status == 130
    assert set(Folder(Path("out")).intact_run().tables["metrics"]["seed"]) == {"0", "1"}
    assert cli(*tiny("jitter", "--seeds=2")).status == 0
    cli(*tiny("jitter", "--seeds=0-2", out="calm"))
    assert result_files("out") == result_files("calm")
    assert not list(Path("out").glob(".uqbench-*"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_cut_table_is_noticed(cli, version):
    shutil.copytree(ROOT / f"tests/formats/results-v{version}", "out")
    path = Path("out/metrics.csv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    before = snapshot("out")
    assert cli(*tiny()).refused("metrics.csv", "--overwrite")
    assert cli("merge", "out", "--out=joined").refused("metrics.csv")
    assert snapshot("out") == before
    assert cli(*tiny("jitter", "--overwrite")).status == 0
    assert [one["method"] for one in manifest()["completed"]] == ["jitter"]
    assert not Path("out/calibration.csv").exists()


def test_version_1_owns_only_what_it_wrote(cli):
    shutil.copytree(ROOT / "tests/formats/results-v1-drawn", "out")
    mine = write(
        "tables/costs-2024.md", "tables/leaderboard-cubic.tex", "figures/toy-regression.pdf"
    )
    assert cli("plot", "out").refused("in the way")
    assert cli(*tiny("jitter", "--overwrite")).status == 0
    assert mine.items() <= snapshot("out").items()
    assert sorted(path.name for path in Path("out/figures").iterdir()) == ["toy-regression.pdf"]
    assert not Path("out/tables/costs-cubic.md").exists()
    assert "tables/costs-cubic.md" in zipfile.ZipFile("out/version-1.zip").namelist()


def test_plot_into_another_folder_leaves_the_results_alone(cli):
    cli(*reported(out="results/published/mine"))
    cli(*reported(out="taken"))
    before = snapshot("results/published")
    for _ in range(2):
        assert cli("plot", "results/published/mine", "--out=other", BLOBS).status == 0
    assert (
        Path("other/report.html").read_bytes() == before[Path("results/published/mine/report.html")]
    )
    assert cli("plot", "results/published/mine", "--out=taken").refused("results of its own")
    assert "results/redrawn/mine" in cli("plot", "results/published/mine").out
    assert snapshot("results/published") == before


def test_a_default_folder_is_never_among_the_published(cli, monkeypatch):
    (inside := Path("results/published/paper")).mkdir(parents=True)
    monkeypatch.chdir(inside)
    assert cli("run", "--methods=map").refused("published", "--out")


def test_a_figure_that_cannot_be_redrawn_stays_while_it_is_true(cli):
    figure = "__import__('matplotlib.figure').figure.Figure((1, 1))"
    edit((plugins := copy_plugins()) / "blobs.py", "return None", f"return {figure}")
    cli(*reported(plugins=plugins))
    cli(*reported("jitter", "--seeds=1", out="more", plugins=plugins))
    assert "needs its file" in cli("plot", "out").err
    assert Path("out/figures/hits.png").is_file()
    assert cli("merge", "more", "--out=out").status == 0
    assert not Path("out/figures/hits.png").exists()


def test_single_files_replace_only_their_own_kind(cli):
    cli(*tiny("jitter", "--seeds=0-2"))
    Path("mine").write_text('{"mine": 1}')
    check = ["check", "out", "--baseline=baseline.json"]
    for _ in range(2):
        assert cli("baseline", "out", "--out=baseline.json").status == 0
        assert cli(*check, "--markdown=gate.md", "--junit=gate.xml").status == 0
    for command in (
        ["baseline", "out", "--out=mine"],
        [*check, "--markdown=mine"],
        [*check, "--junit=mine"],
    ):
        assert cli(*command).refused("mine exists")
    model = uqbench.fit("map", [0.0, 1, 2], [0.0, 1, 2], settings={"steps": 1})
    model.save("model"), model.save("model")
    with pytest.raises(uqbench.InputError, match="mine exists"):
        model.save("mine")
    assert Path("mine").read_text() == '{"mine": 1}'


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
@pytest.mark.parametrize("leftover", [False, True])
@pytest.mark.parametrize("link", ["tables", "figures", ".uqbench-staging", ".uqbench.lock"])
def test_nothing_outside_the_folder_is_touched(cli, link, leftover):
    shutil.copytree(ROOT / "tests/formats/results-v2", "theirs")
    Path("mine").mkdir()
    Path("mine/notes.md").write_text("mine")
    Path("theirs", link).symlink_to(Path("mine/notes.md" if "lock" in link else "mine").absolute())
    if leftover:
        Path("theirs/.uqbench-committed/files").mkdir(parents=True)
        Path("theirs/.uqbench-committed/removals.json").write_text('["tables/notes.md"]')
    assert cli("plot", "theirs").refused(link, "is a link")
    assert snapshot("mine") == {Path("mine/notes.md"): b"mine"}


def test_no_report_writes_the_same_csv_files_and_removes_the_outdated_report(cli):
    cli(*reported())
    whole = result_files("out")
    assert "uqbench plot out" in cli(*tiny("jitter", "--no-report")).out
    assert result_files("out") == whole
    assert {path.suffix for path in snapshot("out")} == {".csv", ".json"}
    assert cli("plot", "out").status == 0
    assert Path("out/report.html").exists()
