"""What is reused, what is recomputed, and that neither changes a byte."""

import errno
import os
import re
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, both, computed, copy_plugins, edit, houses, manifest, result_files, tiny

import uqbench

pytestmark = pytest.mark.usefixtures("uncounted")
SHORT_MAP = "--set=map.steps=10"


def test_order_and_subsets_change_no_byte(cli):
    cli(*tiny("jitter,map", SHORT_MAP, "--seeds=2,10", out="whole"))
    for method, seed in (("map", 10), ("jitter", 10), ("jitter", 2), ("map", 2)):
        cli(*tiny(method, SHORT_MAP, f"--seeds={seed}", "--cache-dir=other", out="pieces"))
    assert result_files("pieces") == result_files("whole")
    assert pd.read_csv("whole/metrics.csv").query("metric == 'nll'")["value"].nunique() == 4


def test_only_what_is_new_is_computed(cli):
    assert computed(cli(*tiny("jitter,map", SHORT_MAP))) == sorted(both("jitter") + both("map"))
    assert computed(cli(*tiny("map,jitter", SHORT_MAP))) == []
    assert computed(cli(*tiny("jitter", "--seeds=0,1"))) == both("jitter", "1")
    assert computed(cli(*tiny("jitter", "--set=jitter.steps=21", out="b"))) == both("jitter")
    assert computed(cli(*tiny("jitter", "--set=hits.draws=6", out="c"))) == [("hits: jitter", "0")]
    assert computed(cli(*tiny("jitter", "--network=mlp-3", out="d"))) == both("jitter")


def test_another_torch_version_refits(cli, monkeypatch):
    cli(*tiny())
    monkeypatch.setattr("torch.__version__", "9.9")
    assert computed(cli(*tiny())) == both("jitter")


def test_another_instruction_set_refits_and_each_result_names_its_true_origin(cli, monkeypatch):
    def machines():
        described = manifest()
        environments = (
            described["environments"][c["fit"]["environment"]] for c in described["completed"]
        )
        return [environment["hardware"]["cpu"] for environment in environments]

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("uqbench.runner.machine._cpu", lambda: "abacus")
        cli(*tiny("jitter", out="first"))
    assert computed(cli(*tiny("jitter", "--seeds=0,1"))) == both("jitter", "1")
    assert [name == "abacus" for name in machines()] == [True, False]
    monkeypatch.setattr("torch.backends.cpu.get_cpu_capability", lambda: "Z80")
    result = cli(*tiny("jitter"))
    assert computed(result) == both("jitter")
    assert ["Z80" in name for name in machines()] == [True, False]
    assert "2 kinds of machine" in result.out


def test_fresh_recomputes_what_no_key_can_see_and_outdates_what_came_from_it(cli, monkeypatch):
    edit(
        (plugins := copy_plugins()) / "jitter.py",
        "range(2)",
        "range(int(os.environ.get('LO' + 'OPS', 2)))",
    )
    run, other = (
        tiny(plugins=plugins),
        tiny("jitter", "--set=hits.draws=6", out="b", plugins=plugins),
    )
    cli(*run), cli(*other)
    before = result_files("out")
    monkeypatch.setenv("LOOPS", "1")
    assert computed(cli(*run)) == []
    assert "2 to run, 0 cached" in cli(*run, "--fresh", "--dry-run").out
    assert computed(cli(*run, "--fresh")) == both("jitter")
    assert result_files("out") != before
    assert computed(cli(*run)) == []
    assert computed(cli(*other)) == [("hits: jitter", "0")]


def test_clean_predictions_are_stored_once_for_every_benchmark_and_metric(cli):
    Path("again.py").write_text(
        "import pandas, uqbench\n"
        "class Again(uqbench.Benchmark):\n"
        "    name = 'again'\n"
        "    def clean_inputs(self, task, others):\n"
        "        return {'mine': task.test.x}\n"
        "    def evaluate(self, model, task, others):\n"
        "        model.sample = None\n"
        "        result = self.clean_predictions(model, task, others)['mine']\n"
        "        nll = uqbench.Score('nll', uqbench.metrics.nll(result.mean, task.test.y))\n"
        "        return uqbench.Evaluation(pandas.DataFrame(), [nll], result.draws)\n"
    )
    run = tiny(
        "jitter",
        "--plugin=again.py",
        "--set=again.datasets=blobs",
        "--set=calibration.datasets=blobs",
    )
    first = computed(cli(*run, "--benchmarks=calibration"))
    assert ("predict test for calibration with jitter", "0") in first
    assert computed(cli(*run, "--benchmarks=again")) == [("again: jitter", "0")]
    assert pd.read_csv("out/metrics.csv").query("metric == 'nll'")["value"].nunique() == 1


def test_edits_recompute_exactly_what_depends_on_them(cli):
    plugins = copy_plugins()
    arguments = tiny("jitter,map", SHORT_MAP, plugins=plugins)
    cli(*arguments)
    before = result_files("out")
    edit(plugins / "blobs.py", "result.mean[:5, 0]", "result.mean[:6, 0]")
    assert computed(cli(*arguments)) == [("hits: jitter", "0"), ("hits: map", "0")]
    edit(plugins / "_amount.py", "0.1", "0.2")
    assert computed(cli(*arguments)) == both("jitter")
    assert result_files("out")["metrics.csv"] != before["metrics.csv"]


def test_test_labels_never_reach_a_fit(cli):
    cli(*tiny())
    permuted = tiny("jitter", "--set=blobs.permute_test_labels=true", out="permuted")
    assert computed(cli(*permuted)) == [("hits: jitter", "0")]
    cli(*permuted, "--cache-dir=fresh")
    assert result_files("permuted")["hits.csv"] == result_files("out")["hits.csv"]


def test_a_teacher_is_fitted_once_and_counts_in_its_pupils_key_and_costs(cli):
    assert computed(cli(*tiny("pupil,jitter"))) == sorted(both("jitter") + both("pupil"))
    seconds = pd.read_csv("out/costs.csv").set_index("method")["training_seconds"]
    assert seconds["pupil"] >= seconds["jitter"] > 0
    assert set(pd.read_csv("out/metrics.csv").query("method == 'pupil'")["draws"]) == {3}
    changed = computed(cli(*tiny("pupil", "--set=jitter.steps=5", out="changed")))
    assert changed == [("fit jitter", "0"), *both("pupil")]


def test_dry_run_shows_the_plan_and_writes_nothing(cli):
    assert "2 to run, 0 cached" in cli(*tiny("jitter", "--dry-run")).out
    assert not list(Path().iterdir())
    cli(*tiny())
    lines = cli(*tiny("jitter", "--seeds=0,1", "--dry-run")).out.splitlines()
    assert "cached  fit jitter on blobs, seed 0" in lines
    assert "run     fit jitter on blobs, seed 1" in lines


def test_dry_run_estimates_from_the_published_costs_of_what_is_not_cached(cli):
    costs = pd.read_csv(ROOT / "results/published/paper/costs.csv")
    bbb = costs.query("method == 'bbb' and dataset == 'cubic-paper'")
    seconds = 5 * (bbb["training_seconds"] + bbb["prediction_seconds"]).min()
    run = ["run", "--profile=paper", "--benchmarks=toy-regression", "--seeds=0-4", "--jobs=1"]
    out = cli(*run, "--methods=bbb,map", "--set=map.steps=7", "--dry-run").out
    assert float(re.search(r"about (\d+) seconds", out)[1]) == pytest.approx(seconds, rel=0.4)
    assert "Some jobs of map have no published time, so the estimate leaves them out" in out


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + b"123456789"]
)
def test_a_damaged_entry_is_recomputed_with_a_warning(cli, damage):
    cli(*tiny())
    for path in [*Path("cache").rglob("*.fit"), *Path("cache").rglob("*.scores")]:
        path.write_bytes(damage(path.read_bytes()))
    result = cli(*tiny(out="again"))
    assert computed(result) == both("jitter")
    assert result.err.count("is damaged") == 2
    assert result_files("again") == result_files("out")


@pytest.mark.parametrize("cached", [False, True], ids=["cache", "results"])
def test_a_full_disk_is_a_clear_error_that_loses_nothing(cli, monkeypatch, cached):
    cli(*tiny())
    before = result_files("out")
    if cached:
        cli(*tiny("jitter", "--seeds=1", out="elsewhere"))
    writes = iter([None, None] if cached else [])

    def fill_up(descriptor):
        if next(writes, "full"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    result = cli(*tiny("jitter", "--seeds=1"))
    assert result.status == 1
    assert "No space left on device" in result.err.splitlines()[-1]
    assert result_files("out") == before
    assert not list(Path().rglob("*.part"))


def test_the_cache_is_listed_and_pruned_by_age(cli):
    cli(*tiny())
    (fit,) = Path("cache").rglob("*.fit")
    (foreign := fit.with_name("notes.fit")).write_text("mine")
    assert "fit jitter on blobs, seed 0" in cli("cache").out
    os.utime(fit, (0, 0))
    assert "Deleted 1 entries" in cli("cache", "--prune=30").out
    assert computed(cli(*tiny())) == []
    assert "Deleted 1 entries" in cli("cache", "--prune=0").out
    assert foreign.exists()
    assert cli("cache", "--prune=-1").refused("--prune")


def test_pruning_removes_the_copy_of_a_data_frame(cli):
    settings = {"own-data.splits": 1, "own-data.references": False}
    uqbench.compare(["constant"], data=houses(), target="price", settings=settings, jobs=1)
    assert list(Path("cache").rglob("*.parquet"))
    assert cli("cache", "--prune=0").status == 0
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]
