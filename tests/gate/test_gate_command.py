"""`uqbench gate`: recording, and spending seeds where the doubt is."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import PLUGINS, ROOT, edit, houses, snapshot, start

import uqbench
from uqbench.gating.run import start as start_gate
from uqbench.model.seeding import derive_seed

pytestmark = pytest.mark.usefixtures("uncounted")
FILES = ["plugins/blobs.py", "plugins/jitter.py"]
GATE = ["gate", "--baseline=base.json", "--jobs=1", *(f"--plugin={file}" for file in FILES)]
DRAW = "self.mean + NOISE * torch.randn(draws, self.network.size)"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    shutil.copytree(PLUGINS, folder / "plugins", ignore=shutil.ignore_patterns("__pycache__"))
    uqbench.gate(
        folder / "base.json",
        record=True,
        methods=["jitter", "map"],
        benchmarks=["hits"],
        seeds="0-11",
        settings={"map.steps": 30, "jitter.steps": 40, "jitter.learning_rate": 0.03},
        plugins=[folder / file for file in FILES],
        cache_dir=folder / "cache",
        jobs=1,
    )
    return folder


@pytest.fixture(autouse=True)
def _copy(recorded, tmp_path, in_process):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)


def fits(result):
    return re.findall(r"\] fit (\S+) on \S+ seed (\d+)", result.err)


def test_unchanged_numbers_pass_at_once(cli):
    before = snapshot(".").keys()
    result = cli(*GATE)
    assert (result.status, result.out) == (0, "PASSED (4 unchanged)\n")
    assert sorted(fits(result)) == [("jitter", "0"), ("map", "0")]  # though both are in the cache
    assert [path for path in snapshot(".").keys() - before if "__pycache__" not in path.parts] == []
    assert cli(*GATE, "--exact", "--seeds=0-2").out == "PASSED (4 unchanged)\n"


def test_a_harmless_change_passes_unless_digits_must_stay(cli):
    edit("plugins/jitter.py", DRAW, DRAW.replace("+", "-"))
    result = cli(*GATE)
    assert (result.status, result.out) == (0, "PASSED (2 ok, 2 unchanged)\n")
    result = cli(*GATE, "--exact")
    assert result.status == 1
    assert re.search(r"changed +jitter +hits +nll", result.out)


def test_only_the_suspect_gets_more_seeds_and_the_printed_command_repeats_it(cli):
    edit("plugins/jitter.py", "return self.mean + ", "return 0.2 * self.mean + ")
    edit("plugins/jitter.py", "self.sample_weights(1)", "self.mean")
    result = cli(*GATE, "--markdown=gate.md", "--junit=gate.xml")
    assert result.status == 1, result
    assert {method for method, seed in fits(result) if seed != "0"} == {"jitter"}
    (command,) = re.findall("repeat with: (.*)", result.out)
    assert command.endswith("--methods jitter --benchmarks hits")
    assert all(command in Path(name).read_text() for name in ("gate.md", "gate.xml"))
    again = cli(*shlex.split(command)[1:])
    assert (again.status, again.out.splitlines()[:2]) == (1, result.out.splitlines()[:2])


@pytest.mark.parametrize(
    ("spoiled", "status", "seeds"), [([0], 0, 6), ([0, 3], 1, 4)], ids=["one", "two"]
)
def test_one_odd_seed_is_forgiven_and_two_are_not(cli, spoiled, status, seeds):
    odd = [derive_seed(seed, "blobs", 0, "jitter", "fit") for seed in spoiled]
    last = 'if self.config.fault == "nan":'
    spoil = f"self.mean.data *= -9 if torch.initial_seed() in {odd} else 1"
    edit("plugins/jitter.py", last, f"{spoil}\n        {last}")
    result = cli(*GATE)
    assert (result.status, len(fits(result)) - 1) == (status, seeds), result


def test_a_method_that_raises_fails_at_once(cli):
    result = cli(*GATE, "--set=jitter.fault=raise")
    assert result.status == 1
    assert "out of ideas" in result.out
    assert "--set jitter.fault=raise --methods jitter" in result.out
    assert "seed 1" not in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*GATE, "--set=hits.draws=6"], "draws: 5 -> 6"),
        ([*GATE, "--methods=jiter"], "did you mean jitter"),
        ([*GATE, "--judge=nil"], "matches no"),
        ([*GATE, "--exact", "--seeds=12"], "does not hold seed 12"),
        ([*GATE, "--record", "--exact"], "cannot be combined with"),
        ([*GATE, "--record", "--seeds=0,1"], "at least 3"),
        ([*GATE, "--record", "--methods=map"], "would drop jitter"),
        ([*GATE, "--baseline=absent.json"], "--record"),
        ([*GATE, "--record", "--baseline=plugins/pupil.py"], "is not a baseline"),
        ([*GATE, "--markdown=base.json"], "is not a gate report"),
        (GATE[:-1], "jitter, which is not loaded; add --plugin"),
    ],
)
def test_mistakes_are_refused_before_training(cli, arguments, words):
    result = cli(*arguments, "--fresh")
    assert result.refused(words)
    assert fits(result) == []


def test_recording_again_keeps_the_options_and_the_choice_of_metrics(cli):
    before = json.loads(Path("base.json").read_text())
    assert cli(*GATE, "--record", "--tolerance=map:nll=0.25").status == 0
    result = cli(*GATE, "--record")
    assert re.search(r"map +hits +nll \(blobs\) +\S+ +\+0.25", result.out)
    assert json.loads(Path("base.json").read_text()) == before | {"tolerances": {"map:nll": 0.25}}
    assert cli(*GATE, "--record", "--seeds=0-2", "--set=map.steps=5").status == 0
    settings = json.loads(Path("base.json").read_text())["options"]["settings"]
    assert settings == before["options"]["settings"] | {"map": {"steps": "5"}}
    anew = ["--record", "--overwrite", "--methods=jitter", "--benchmarks=hits", "--seeds=0-2"]
    assert cli(*GATE, *anew).status == 0
    assert json.loads(Path("base.json").read_text())["options"] == {"settings": {}}


def test_a_users_table_labels_and_settings_travel_with_the_baseline(cli, monkeypatch):
    Path("project/ci").mkdir(parents=True)
    houses().to_csv("project/houses.csv")
    Path("project/run.toml").write_text(
        'data = "houses.csv"\ntarget = "price"\nmethods = ["short"]\nlabels.short = "mc-dropout"\n'
        "[settings]\nshort.steps = 20\nown-data.splits = 2\nregression.draws = 5\n"
        "own-data.references = false\n"
    )
    options = ["--baseline=project/ci/base.json", "--config=project/run.toml", "--seeds=0-2"]
    assert "2 splits" in cli("gate", "--record", "--jobs=1", *options).out
    monkeypatch.chdir(Path("project").rename("moved") / "ci")
    assert str(uqbench.gate("base.json", jobs=1)) == "PASSED (8 unchanged)"


def test_a_version_1_baseline_runs_from_the_file_alone(cli):
    result = cli("gate", "--baseline", ROOT / "tests/formats/baseline-v1.json", "--dry-run")
    assert result.status == 0
    assert re.findall("run +fit (.*)", result.out) == ["map on mnist-5k, seed 0"]


def test_no_earlier_verdict_survives_an_error(cli):
    files = ["--markdown=gate.md", "--junit=gate.xml"]
    assert cli(*GATE, *files).status == 0
    assert cli(*GATE, "--bogus", *files).refused("--bogus")
    assert "--bogus" in Path("gate.xml").read_text()
    edit("plugins/jitter.py", "import time", "import no_such_library")
    assert cli(*GATE, *files).refused("no_such_library")
    assert Path("gate.md").read_text().startswith("## uqbench: ERROR")
    assert "no_such_library" in ElementTree.parse("gate.xml").find(".//error").text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("raise RuntimeError(", "__import__('ctypes').CDLL(None).exit(0); print("),
        ("import time", "os._exit(0)"),
    ],
    ids=["in fit", "on import"],
)
@pytest.mark.skipif(os.name == "nt", reason="it calls libc")
@pytest.mark.stopping
def test_a_plug_in_that_ends_the_process_does_not_pass(old, new):
    edit("plugins/jitter.py", old, new)
    gate = start([*GATE, "--methods=jitter", "--set=jitter.fault=raise", "--markdown=gate.md"])
    gate.communicate()
    assert gate.returncode == 1
    assert "PASSED" not in Path("gate.md").read_text()


def test_two_recordings_at_once_both_stay():
    def recorder(method):
        options = {"methods": ["jitter", "map", method], "plugins": FILES, "jobs": 1}
        return start_gate(Path("base.json"), True, False, [], {f"{method}:nll": 9}, options)

    for one in [recorder("constant"), recorder("linear")]:
        one.run()
    baseline = json.loads(Path("base.json").read_text())
    assert {one["method"] for one in baseline["metrics"]} == {"jitter", "map", "constant", "linear"}
    assert baseline["tolerances"].keys() == {"constant:nll", "linear:nll"}
    assert uqbench.gate("base.json", plugins=FILES)


def test_recording_adds_seeds_until_every_metric_could_fail(cli):
    erratic = "0.001 + 0.5 * float(torch.rand(())) ** 6"
    edit("plugins/blobs.py", "uqbench.metrics.accuracy(result.mean, task.test.y)", erratic)
    anew = ["--record", "--overwrite", "--methods=jitter", "--benchmarks=hits", "--seeds=0-2"]
    result = cli(*GATE, *anew)
    assert (result.status, "too noisy" in result.err, "none" in result.out) == (0, True, False), (
        result.out
    )
    assert len(json.loads(Path("base.json").read_text())["seeds"]) > 3


def test_a_baseline_cannot_have_a_file_imported(cli):
    Path("net.py").write_text("open('ran', 'w')")
    edit("base.json", '"options": {', '"options": {"network": "net.py:f", ')
    for more in ("--dry-run", "--record"):
        assert cli(*GATE, more).refused("add --network net.py:f")
    assert not Path("ran").exists()
