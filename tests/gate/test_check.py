import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, reseal, tiny

import uqbench
from uqbench.cli import main
from uqbench.gating.evidence import Evidence, Key
from uqbench.gating.judge import Judge, Scope
from uqbench.gating.limits import Noise
from uqbench.gating.report import Finding
from uqbench.gating.stored import read_baseline
from uqbench.results.folder import Folder

pytestmark = pytest.mark.usefixtures("uncounted")
SEEDS = "--seeds=0,1,2,3,4,5,6,7,8,9"
BOTH = ("jitter,map", "--set=map.steps=150")
PAPER = ROOT / "results/published/paper"
CHECK = ("check", "out", "--baseline=base.json")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    cache = f"--cache-dir={folder / 'cache'}"
    for arguments in (
        tiny(*BOTH, SEEDS, cache, out=folder / "ten"),
        ["baseline", str(folder / "ten"), f"--out={folder / 'base.json'}"],
        tiny(*BOTH, "--seeds=10", cache, out=folder / "out"),
    ):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    return folder


@pytest.fixture(autouse=True)
def _copy(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)


def set_value(metric, value, folder="out"):
    table = pd.read_csv(f"{folder}/metrics.csv", dtype=str)
    chosen = (table["method"] == "map") & (table["metric"] == metric)
    table.loc[chosen, "value"] = str(value)
    (table[~chosen] if value is None else table).to_csv(f"{folder}/metrics.csv", index=False)
    reseal(folder)


def change_json(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))


def test_a_new_seed_passes_and_so_does_the_baselines_own_run(cli):
    assert cli(*CHECK).out == "PASSED (4 ok)\n"
    assert uqbench.check("ten", "base.json").passed


def test_recording_says_what_each_metric_can_show(cli):
    rows = cli("baseline", "ten", "--out=base.json").out.splitlines()
    lines = [line for line in Path("base.json").read_text().splitlines() if '"values"' in line]
    nll = json.loads(lines[1].rstrip(","))
    assert (len(lines), nll["metric"], len(nll["values"])) == (4, "nll", 10)

    def reach(n, m):
        quantile = stats.t.isf(0.01 / 4, n + m - 2)
        return quantile * np.std(nll["values"], ddof=1) * (1 / n + 1 / m) ** 0.5

    *_, smallest, seeds = rows[2].split()
    assert float(smallest) == pytest.approx(reach(10, 6), rel=0.01)
    halved = [reach(n, round(0.3 * n)) <= reach(10, 6) / 2 for n in (int(seeds) - 1, int(seeds))]
    assert halved == [False, True]


def test_a_regression_fails_and_is_reported_in_every_format(cli):
    set_value("accuracy", 0.25)
    result = cli(*CHECK, "--markdown=report/gate.md", "--junit=report/gate.xml")
    assert result.status == 1
    status, method, _, metric, _, baseline, observed, limit, _ = result.out.splitlines()[1].split()
    assert (status, method, metric, observed) == ("regressed", "map", "accuracy", "0.25")
    assert "uqbench check out --baseline base.json --methods map --benchmarks hits" in result.out
    assert 0.25 < float(limit) < float(baseline)
    assert f"| {baseline} | 0.25 | {limit} |" in Path("report/gate.md").read_text()
    suite = ElementTree.parse("report/gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert limit in suite.find("testcase/failure").get("message")
    assert not uqbench.check("out", "base.json")


@pytest.mark.parametrize(
    ("direction", "low", "high"),
    [
        ("lower", "improved", "regressed"),
        ("higher", "regressed", "improved"),
        ("neither", *["regressed"] * 2),
    ],
)
def test_directions(cli, direction, low, high):
    change_json("base.json", lambda b: [m.update(direction=direction) for m in b["metrics"]])
    for value, status in ((0.01, low), (9, high)):
        set_value("nll", value)
        result = cli(*CHECK)
        assert (result.out.splitlines()[1].split()[0], result.status) == (
            status,
            status == "regressed",
        )


@pytest.mark.parametrize(
    ("value", "reason"), [(None, "missing"), ("nan", "NaN"), ("", "NaN"), ("-inf", "infinite")]
)
def test_a_missing_or_nan_result_fails_whatever_the_tolerance(cli, value, reason):
    set_value("nll", value)
    result = cli(*CHECK, "--tolerance=*=1000")
    assert result.status == 1
    assert reason in result.out


@pytest.mark.parametrize(
    ("fault", "reason"), [("decline", "skipped: it is"), ("raise", "failed: Runtime")]
)
def test_a_newly_skipped_or_failed_method_fails(cli, fault, reason):
    cli(*tiny(*BOTH, "--seeds=10", f"--set=jitter.fault={fault}"))
    result = cli(*CHECK)
    assert result.status == 1
    assert reason in result.out


def test_a_subset_is_checked_only_when_asked_for(cli):
    cli(*tiny("jitter", "--overwrite"))
    assert cli(*CHECK).status == 1
    assert cli(*CHECK, "--methods=jitter", "--benchmarks=hits").status == 0
    assert cli(*CHECK, "--methods=jiter").refused("did you mean jitter")
    assert cli(*CHECK, "--methods=").refused("holds nothing")


def test_new_methods_other_settings_and_other_hardware_pass_with_notes(cli):
    cli(*tiny("jitter,map,pupil", "--set=map.steps=151", "--overwrite"))
    change_json(
        "out/manifest.json",
        lambda m: [e["hardware"].update(cpu="abacus") for e in m["environments"].values()],
    )
    result = cli(*CHECK)
    assert result.status == 0
    assert all(note in result.out for note in ("new: pupil", "steps: 150 -> 151", "abacus"))


def test_shorter_training_is_compared_and_caught(cli):
    # Several seeds: on two classes, one untrained network can be right by luck.
    cli(*tiny("jitter,map", "--set=map.steps=1", "--seeds=0,1,2", "--overwrite"))
    assert cli(*CHECK).status == 1


@pytest.mark.parametrize(
    ("option", "difference"),
    [("--set=hits.draws=6", "draws: 5 -> 6"), ("--set=blobs.permute_test_labels=1", "data.blobs")],
)
def test_another_protocol_is_refused(cli, option, difference):
    cli(*tiny(*BOTH, option, "--overwrite"))
    assert cli(*CHECK).refused(difference)


def test_tolerances_can_be_widened_and_tightened(cli):
    assert cli(*CHECK, "--tolerance=accuracy=0", "--tolerance=nll=0").out != "PASSED (4 ok)\n"
    set_value("accuracy", 0.25)
    assert cli(*CHECK, "--tolerance=hits:map:accuracy=0.9").status == 0
    assert cli(*CHECK, "--tolerance=jitter:accuracy=0.9").status == 1
    assert cli(*CHECK, "--tolerance=acuracy=0.9").refused("matches no")
    assert cli(*CHECK, "--tolerance=accuracy=nan").refused("0 or more")


def test_unusable_runs_and_files_are_refused(cli):
    assert cli("baseline", "out", "--out=b.json").refused("at least 3 seeds")
    set_value("nll", "nan", "ten")
    assert cli("baseline", "ten", "--out=b.json").refused("lacks nll")
    assert cli("check", "out", "--baseline=out/manifest.json").refused("not a uqbench-baseline")
    text = Path("out/metrics.csv").read_text()
    Path("out/metrics.csv").write_text(text + text.splitlines()[-1])
    reseal("out")
    assert cli(*CHECK).refused("twice")
    change_json("base.json", lambda b: b["metrics"][0].update(rows="many"))
    assert cli(*CHECK).refused("metrics.0.rows")
    change_json("base.json", lambda b: b.update(format_version=9))
    assert cli(*CHECK).refused("upgrade")


def test_a_reason_stays_text_in_markdown_and_xml(cli):
    def skip(manifest):
        manifest["skips"].append(manifest["completed"].pop() | {"reason": "<b>|\x1b"})

    change_json("out/manifest.json", skip)
    cli(*CHECK, "--markdown=gate.md", "--junit=gate.xml")
    assert r"\<b\>\|" in Path("gate.md").read_text()
    assert "<b>|" in ElementTree.parse("gate.xml").find(".//failure").get("message")


def test_a_limit_that_cannot_fail_is_not_ok(cli):
    change_json("base.json", lambda b: b["metrics"][0].update(values=[0.02, 0.98] * 5))
    result = cli(*CHECK, "--junit=gate.xml")
    assert (result.status, result.out.splitlines()[-1]) == (1, "FAILED (3 ok, 1 too noisy)")
    assert "add seeds" in result.out
    assert cli(*CHECK, "--tolerance=accuracy=0.3").status == 0


@pytest.mark.parametrize("cut", [3, 60], ids=["inside a number", "whole rows"])
def test_a_cut_table_is_refused_by_everything_that_reads_it(cli, cut):
    Path("ten/metrics.csv").write_bytes(Path("ten/metrics.csv").read_bytes()[:-cut])
    for command in ("baseline --out=b.json", "check --baseline=base.json", "table", "plot"):
        assert cli(*command.split(), "ten").refused("metrics.csv has changed")


def test_a_folder_never_replaces_a_baseline_that_checks_more(cli):
    assert cli("baseline", "ten", "--out=base.json", "--tolerance=map:nll=0.1").status == 0
    assert cli("baseline", "ten", "--out=base.json").status == 0
    assert read_baseline(Path("base.json")).tolerances == {"map:nll": 0.1}
    before = Path("base.json").read_bytes()
    cli(*tiny("jitter", SEEDS, out="one"))
    assert cli("baseline", "one", "--out=base.json").refused("would drop map")
    cli(*tiny(*BOTH, "--seeds=0-5", out="six"))
    assert cli("baseline", "six", "--out=base.json").refused("4 of its seeds")
    assert Path("base.json").read_bytes() == before
    assert cli("baseline", "one", "--out=base.json", "--overwrite").status == 0


def test_a_name_that_a_shell_would_run_is_refused(cli):
    Path("base.json").write_text(Path("base.json").read_text().replace('"map"', '"map; echo #"'))
    assert cli(*CHECK).refused("base.json is damaged")


def test_junit_names_are_unique_and_failures_carry_their_numbers():
    keys = (Key("ood", on, 0, "letters", "map", "", "auroc") for on in ("digits", "clothes"))
    findings = [Finding(key, "regressed", (0.9, 0.5, 0.8)) for key in keys]
    report = uqbench.GateReport(findings, ["\ufffe and \ud800"], "uqbench gate")
    cases = ElementTree.fromstring(report.to_junit().encode()).findall(".//testcase")
    assert len({case.get("name") for case in cases}) == 2
    assert "baseline 0.9, observed 0.5, limit 0.8" in cases[0].find("failure").text


def test_other_metrics_need_only_be_finite_unless_asked_for(cli):
    change_json(
        "base.json", lambda b: [m.update(judged=m["metric"] != "nll") for m in b["metrics"]]
    )
    set_value("nll", 9)
    assert cli(*CHECK).out == "PASSED (2 ok, 2 present)\n"
    assert [cli(*CHECK, o).status for o in ("--judge=map:n*", "--tolerance=nll=1")] == [1, 1]
    set_value("nll", "inf")
    assert cli(*CHECK).status == 1


def test_a_baseline_takes_the_seeds_that_every_method_has(cli, no_report):
    for method, seeds in (("map", "0-3"), ("bbb", "0-1")):
        options = [f"--methods={method}", f"--set={method}.steps=3", "--out=uneven", "--jobs=1"]
        assert cli("run", "--benchmarks=toy-regression", *options, f"--seeds={seeds}").status == 0
    assert cli("baseline", "uneven", "--out=uneven.json").refused("bbb lacks seed 2")
    assert cli("run", "--benchmarks=toy-regression", *options, "--seeds=3").status == 0
    assert "some results lack: 2" in cli("baseline", "uneven", "--out=uneven.json").err
    assert read_baseline(Path("uneven.json")).seeds == [0, 1, 3]


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]], ids=["one seed", "three seeds"])
def test_three_points_of_accuracy_fail_against_the_published_three_seeds(cli, seeds):
    assert cli("baseline", PAPER, "--out=paper.json").refused(":adversarial-hypernet:", "seeds")
    attacks = (f"--tolerance={name}:*:accuracy=0.2" for name in ("fgsm", "pgd"))
    assert cli("baseline", PAPER, "--out=paper.json", *attacks).status == 0
    assert uqbench.check(PAPER, "paper.json").passed
    baseline, evidence = read_baseline(Path("paper.json")), Evidence.read(Folder(PAPER))
    for method in ("mnf", "mc-dropout", "adversarial-hypernet"):
        key = Key("calibration", "mnist", 0, "mnist", method, "", "accuracy")
        (measure,) = (one for one in Judge(baseline, Scope()).measures if one.key == key)
        values = measure.observed(evidence)[seeds]
        assert [measure.judge(values - drop, False).status for drop in (0, 0.03)] == [
            "ok",
            "regressed",
        ]


@pytest.mark.parametrize(
    ("method", "metric", "condition", "value"),
    [("bbb", "accuracy", "", 0.916), ("adversarial-hypernet", "auroc", "score=entropy", 0.51)],
)
def test_one_bad_seed_fails_against_the_committed_baseline(method, metric, condition, value):
    measures = Judge(read_baseline(ROOT / "results/baselines/quick.json"), Scope([method])).measures
    (measure,) = (m for m in measures if (m.key.metric, m.key.condition) == (metric, condition))
    assert measure.judge(np.array([value]), False).status == "regressed"


def test_several_seeds_meet_the_pooled_t_test():
    random = np.random.default_rng(0)
    past, new = random.normal(size=(10, 5000)), random.normal(-1.5, size=(5, 5000))
    p_values = stats.ttest_ind(new, past, alternative="less").pvalue
    noise = Noise(past, 1e-9, False, 1, tails=4)
    assert (noise.regressed(new) == (p_values < 0.01 / 4))[~noise.gross(new)].all()
    assert noise.gross(new).mean() < 0.01 < noise.regressed(new).mean()


def test_a_fault_cannot_hide_behind_the_variance_that_it_adds():
    past, new = np.random.default_rng(0).normal(size=20), np.array([-900.0, 0, 0, -80, 0, 0])
    assert stats.ttest_ind(new, past, alternative="less").pvalue > 0.01
    assert Noise(past, 1e-9, False, 1, tails=1).regressed(new)
    assert not Noise(past, 1e-9, False, 1, tails=1).regressed(new[1:])  # one odd seed is no fault


def test_a_count_that_never_moved_may_move_by_its_binomial_noise(cli):
    change_json("base.json", lambda b: [m.update(values=[1.0] * 10) for m in b["metrics"][2:3]])
    set_value("accuracy", 0.96)  # two rows of 50
    assert cli(*CHECK).status == 0
