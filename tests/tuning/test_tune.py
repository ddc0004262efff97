import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import PLUGINS, computed, edit, houses, manifest, problem_and_rows

import uqbench
from uqbench import InputError, Problem, Range, Unsupported
from uqbench.backends.module import ModuleNetwork
from uqbench.base.settings import override
from uqbench.model.state import build
from uqbench.plugins.registry import Registry
from uqbench.runner.request import Request
from uqbench.tuning.output import write_config
from uqbench.tuning.trials import trials
from uqbench.tuning.validation import selective_risk

pytestmark = pytest.mark.usefixtures("uncounted")
METHODS = Registry().methods


@pytest.fixture
def tune(cli):
    for name in ("_tunable.py", "blobs.py", "_networks.py"):
        shutil.copy(PLUGINS / name, name)

    def run(methods, *more, out="tuned.toml"):
        files = ["--plugin=_tunable.py", "--plugin=blobs.py", "--jobs=1"]
        choices = [f"--methods={methods}", "--benchmarks=hits", "--set=hits.datasets=coin"]
        return cli("tune", *files, *choices, f"--out={out}", *more)

    return run


def chosen(file="tuned.toml", dataset="coin"):
    return tomllib.loads(Path(file).read_text())["tuned"][dataset]


def test_each_split_gets_its_own_best_and_the_run_uses_it_from_anywhere(tune, cli, monkeypatch):
    result = tune("guess,old-guess", "--trials=24", out="a/b/tuned.toml")
    assert result.status == 0, result
    found = chosen("a/b/tuned.toml")
    shares = [split["share"] for split in found["guess"]["splits"]]
    assert shares == pytest.approx([0.2, 0.8], abs=0.06)
    assert (found["old-guess"]["trials"], found["old-guess"]["splits"]) == (2, [{"share": 0.3}, {}])
    assert re.search(r"guess +24 +[1-9]", result.out)  # some trials failed, and still counted

    monkeypatch.chdir("a")
    run = cli("run", "--config=b/tuned.toml", "--jobs=1", "--out=out")
    assert not [job for job in computed(run) if job[0].startswith("fit")]
    nll = pd.read_csv("out/metrics.csv").query("method == 'guess' and metric == 'nll'")["value"]
    expected = [
        -p * np.log(s) - (1 - p) * np.log(1 - s) for p, s in zip((0.2, 0.8), shares, strict=True)
    ]
    assert nll.tolist() == pytest.approx(expected)
    assert "| guess | 24 trials |" in Path("out/tables/tuning.md").read_text()
    assert "24 trials" in Path("out/report.html").read_text()
    assert (
        cli("run", "--config=b/tuned.toml", "--jobs=1", "--set=guess.share=0.4", "--out=out").status
        == 0
    )
    assert manifest()["methods"]["guess"]["settings"]["coin"]["share"] == 0.4
    assert "24 trials (since changed by hand)" in Path("out/tables/tuning.md").read_text()
    elsewhere = ["run", "--config=b/tuned.toml", "--dry-run", "--out=new"]
    assert "but with another network" in cli(*elsewhere, "--network=linear").err
    edit("b/tuned.toml", "coin.guess]", "coin.gues]")
    assert cli(*elsewhere).refused("did you mean guess")


def test_the_test_labels_change_no_choice(tune):
    options = ["--trials=4", "--set=map.steps=10", "--network=_networks.py:dense"]
    assert tune("map,knn", *options).status == 0
    flipped = ["--set=coin.flip_test_labels=true", "--cache-dir=empty"]
    assert tune("map,knn", *options, *flipped, out="other.toml").status == 0
    assert chosen("other.toml") == chosen()
    assert [one["trials"] for one in chosen().values()] == [4, 4]


def test_a_pupil_is_tuned_on_its_tuned_teacher_and_more_trials_resume(tune, cli):
    first = tune("knn,map", "--trials=3", "--set=map.steps=10")
    assert first.err.count("] fit map") == first.err.count("] fit knn") == 6
    assert chosen()["map"]["splits"] != [{}, {}]
    assert "] fit" not in cli("run", "--config=tuned.toml", "--jobs=1", "--out=out").err
    assert (
        "| knn | 3 trials; 3 trials for its teacher map |"
        in Path("out/tables/tuning.md").read_text()
    )
    assert tune("map", "--trials=4", "--set=map.steps=10").err.count("] fit map") == 2


def test_a_users_table_is_tuned_without_refitting_on_validation_rows(cli):
    houses().to_csv("houses.csv")
    options = ["--data=houses.csv", "--target=price", "--set=own-data.splits=2", "--jobs=1"]
    result = cli(
        "tune", *options, "--methods=map", "--set=map.steps=30", "--trials=3", "--out=t/t.toml"
    )
    assert result.status == 0, result
    assert len(chosen("t/t.toml", "own-data")["map"]["splits"]) == 2
    assert cli("run", "--config=t/t.toml", "--dry-run").status == 0
    houses()[5:].to_csv("houses.csv")
    assert "but on other data" in cli("run", "--config=t/t.toml", "--dry-run").err
    assert cli("run", "--config=t/t.toml", "--set=own-data.splits=3").refused("tune it again")


def test_mistakes_are_refused_before_training(tune):
    Path("mine.toml").write_text("seeds = [1]\n")
    assert tune("guess", out="mine.toml").refused("exists")
    assert Path("mine.toml").read_text() == "seeds = [1]\n"
    assert tune("guess", "--trials=0").refused("--trials")
    assert tune("guess", "--set=hits.datasets=blobs").refused("validation rows")
    assert "16 trials, 32 fits" in tune("guess", "--dry-run").out
    assert not Path("cache").exists()


def test_a_method_that_always_fails_is_named_and_the_others_are_written(tune):
    result = tune("guess,old-guess", "--set=guess.mood=angry", "--trials=2")
    assert (result.status, list(chosen())) == (1, ["old-guess"])
    assert "Failed: every trial of guess on coin" in result.out


def with_dropout():
    return torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(2, 3))


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"constant", "pretrained", "true-prior"}))
def test_every_built_in_has_a_space_of_valid_settings(name):
    """Those three have nothing to choose."""
    try:
        method = build(METHODS[name].cls, problem_and_rows("classification")[0], {})
    except Unsupported:
        table = Problem("classification", ModuleNetwork(with_dropout, (2,), 3), 32)
        method = build(METHODS[name].cls, table, {})
    proposed = trials(method, 12, given=())
    assert len({override(method.config, changes, name) for changes in proposed}) == 12
    assert proposed[:5] == trials(method, 5, given=())


@given(st.integers(1, 50), st.integers(0, 500), st.booleans(), st.floats(0, 1))
def test_a_range_stays_within_its_ends_and_keeps_their_type(low, width, log, share):
    for kind in (int, float):
        value = Range(kind(low), kind(low + width), log).at(share)
        assert type(value) is kind
        assert low <= value <= low + width


def test_selective_risk_prefers_a_score_that_finds_the_errors():
    losses = torch.tensor([0.0, 0, 3])
    risks = [selective_risk(losses, scores) for scores in (losses, 0 * losses, -losses)]
    assert risks == pytest.approx([1 / 3, 1, (3 + 1.5 + 1) / 3])


def test_an_edited_file_is_replaced_only_on_request():
    write_config(path := Path("tuned.toml"), Request(), overwrite=False)
    write_config(path, Request(seeds=[1]), overwrite=False)
    path.write_text(edited := path.read_text() + "# my note\n")
    with pytest.raises(InputError, match="--overwrite"):
        write_config(path, Request(), overwrite=False)
    assert path.read_text() == edited
    write_config(path, Request(), overwrite=True)
    assert "my note" not in path.read_text()


def test_python_returns_the_choices_and_writes_a_config_that_compare_takes():
    plugins = [PLUGINS / "blobs.py", PLUGINS / "_tunable.py"]
    options = {
        "plugins": plugins,
        "settings": {"map.steps": 20, "hits.datasets": "coin"},
        "jobs": 1,
    }
    (row,) = uqbench.tune(["map"], ["hits"], trials=3, out="t.toml", **options).itertuples()
    assert (row.method, row.trials, row.tuned_nll <= row.default_nll) == ("map", 3, True)
    uqbench.compare(config="t.toml", out="out", jobs=1)
    assert row.chosen[0].items() <= manifest()["methods"]["map"]["settings"]["coin"].items()


def test_a_method_with_nothing_to_search_is_named(cli):
    tune = ["tune", f"--plugin={PLUGINS / 'jitter.py'}", "--methods=jitter,map", "--out=t.toml"]
    result = cli(*tune, "--benchmarks=calibration", "--set=jitter.steps=5", "--dry-run")
    assert "jitter on mnist-5k: 1 trial," in result.out
    assert "jitter has nothing to tune" in result.err
    assert "map has nothing" not in result.err


def test_every_method_searches_the_same_shares_of_its_length():
    problem = problem_and_rows("classification")[0]
    methods = (build(METHODS[name].cls, problem, {"steps": 400}) for name in ("map", "bbb"))
    first, second = ([one["steps"] for one in trials(m, 8, given=())[1:]] for m in methods)
    assert first == second
    assert 100 <= min(first) < 200 < 500 < max(first) <= 800


def test_the_testbed_is_tuned_for_joint_spread_and_a_marginal_method_for_its_kl():
    Path("spread.py").write_text(SPREAD)
    problems = {"testbed-problems.rows": [10], "testbed-problems.dimensions": [2]}
    settings = problems | {"testbed-problems.problems": 1, "evidential.steps": 2}
    options = {"plugins": ["spread.py"], "settings": settings, "jobs": 1, "trials": 2}
    found = uqbench.tune(["spread", "evidential"], ["testbed"], **options).set_index("method")
    assert found["judged_by"].to_dict() == {"spread": "joint KL", "evidential": "KL"}
    assert found["chosen"]["spread"] == [{"spread": 2.0}]
    assert found["tuned_nll"]["spread"] == pytest.approx(found["default_nll"]["spread"])


SPREAD = """
from dataclasses import dataclass

import torch

import uqbench


@dataclass(frozen=True)
class Config:
    spread: float = 0.0


class Spread(uqbench.UncertaintyMethod):
    name = "spread"
    config: Config

    def search_space(self):
        return {"spread": [2.0]}

    def fit(self, data):
        assert not len(data.validation), "a testbed problem has no validation rows"

    def sample(self, draws):
        # Any spread gives even odds for one input, and only a batch tells the draws apart.
        logits = self.config.spread * torch.tensor([[[1.0, 0]], [[0, 1.0]], [[0, 0.0]]])
        return lambda x: uqbench.Classification(logits.expand(-1, len(x), -1))
"""
