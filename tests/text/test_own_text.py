"""A user's table of sentences, from the file to a results folder and a model."""

import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import documented, manifest
from text_models import tickets

import uqbench
from uqbench.backends.text_model import text_model
from uqbench.plugins.registry import Registry
from uqbench.runner import graph
from uqbench.runner.jobs import fit_start
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request

pytestmark = pytest.mark.usefixtures("no_report", "uncounted")
RUN = ["run", "--data=tickets.csv", "--target=intent", "--jobs=1", "--out=out"]
MAP = ["--methods=map", "--set=map.steps=60", "--set=own-data.references=false"]


@pytest.fixture(autouse=True)
def _tickets(_sandbox):
    tickets().to_csv("tickets.csv", index=False)


def test_without_a_text_network_the_refusal_names_one(cli):
    assert cli(*RUN).refused("no column to learn from", "--network hf:NAME")


def test_the_free_text_is_found_among_other_columns(cli, encoder):
    others = {"ref": [f"T-{n:05}" for n in range(120)], "via": ["by phone or mail", "web"] * 60}
    tickets().assign(**others, sent="2024-01-31 10:00").to_csv("tickets.csv", index=False)
    assert "the text in 'message'" in cli(*RUN, *MAP, f"--network=hf:{encoder}", "--dry-run").err


def test_two_columns_of_free_text_need_a_choice(cli, encoder):
    tickets().assign(reply=tickets(seed=1)["message"]).to_csv("tickets.csv", index=False)
    run = [*RUN, *MAP, f"--network=hf:{encoder}", "--dry-run"]
    assert cli(*run).refused("'message' and 'reply'", "own-data.text")
    assert "the text in 'reply'" in cli(*run, "--set=own-data.text=reply").err


def test_a_text_network_refuses_other_data(cli, encoder):
    run = ["run", "--benchmarks=calibration", *MAP[:1], f"--network=hf:{encoder}", "--dry-run"]
    assert cli(*run).refused("reads text")


def test_each_text_is_encoded_once_for_all_methods_seeds_and_runs(cli, encoder):
    run, encoded = [*RUN, *MAP, f"--network=hf:{encoder}", "--benchmarks=calibration,joint"], []
    model = text_model(f"hf:{encoder}")
    with model.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0]))):
        assert cli(*run, "--seeds=0,1").status == cli(*run, "--methods=knn").status == 0
    assert sum(rows for rows in encoded if rows != 4) == 120  # saving probes with four made-up rows


@pytest.mark.parametrize("family", ["hf", "lora"])
def test_awkward_texts_go_from_a_run_to_predictions(cli, encoder, family):
    awkward = ["", 'my "card",\r\nrefund 🙂', "invoice " * 20_000, "None"]
    rows = pd.concat([tickets(), pd.DataFrame({"message": awkward, "intent": "billing"})])
    rows.to_csv("tickets.csv", index=False)
    rows[-4:].drop(columns="intent").to_csv("new.csv", index=False)
    result = cli(*RUN, *MAP, f"--network={family}:{encoder}", "--ood=new.csv")
    assert result.status == 0, result
    assert "1 of 124 texts are truncated" in result.err
    assert "1 row(s) are kept with an empty text" in result.err
    assert cli("export", "out", "--method=map", "--out=model").status == 0
    answers = pd.read_csv(io.StringIO(cli("predict", "model", "new.csv").out), na_filter=False)
    assert answers["flags"].tolist() == ["empty text", "", "truncated", ""]
    assert answers["prediction"][2] == "billing"


def test_the_initial_head_is_in_no_methods_costs(cli, encoder, monkeypatch):
    def costly(*arguments, **options):
        return fit_start(*arguments, **options)[0], {"seconds": 1000}

    monkeypatch.setitem(graph._KINDS, costly, "features")
    monkeypatch.setattr("uqbench.runner.jobs.fit_start", costly)
    run = [*RUN, *MAP, "--set=map.steps=1", f"--network=lora:{encoder}", "--benchmarks=calibration"]
    assert cli(*run).status == 0
    assert pd.read_csv("out/costs.csv").filter(like="seconds").max(axis=None) < 1000


def test_attacks_are_skipped_with_the_reason(cli, encoder):
    result = cli(*RUN, *MAP, f"--network=hf:{encoder}", "--benchmarks=calibration,fgsm,pgd")
    assert result.status == 0, result
    skips = {skip["benchmark"]: skip["reason"] for skip in manifest()["skips"]}
    assert skips.keys() == {"fgsm", "pgd"}
    assert "tokens are discrete" in skips["pgd"]


def test_a_classifier_is_scored_and_exported_under_its_own_labels(cli, classifier):
    run = [*RUN, f"--network=hf:{classifier}", "--base=pretrained", "--benchmarks=calibration"]
    result = cli(*run, "--methods=pretrained,knn,map", *MAP[1:])
    assert result.status == 0, result
    assert cli("export", "out", "--method=map", "--out=model").status == 0
    assert cli("export", "out", "--method=pretrained", "--out=model").status == 0
    assert ",p_LOGIN,p_BILLING,p_DELIVERY," in cli("predict", "model", "tickets.csv").out


def test_the_gate_passes_the_same_fit_and_fails_a_broken_one(cli, encoder, in_process):
    options = [*RUN[1:4], *MAP, f"--network=hf:{encoder}", "--benchmarks=calibration"]
    assert cli("gate", "--record", "--baseline=base.json", *options, "--seeds=0-4").status == 0
    assert cli("gate", "--baseline=base.json").status == 0
    assert cli("gate", "--baseline=base.json", "--set=map.learning_rate=1e-9").status == 1


def test_a_data_frame_is_compared_as_its_file_is(encoder):
    options = {"target": "intent", "network": f"hf:{encoder}", "jobs": 1}
    options["settings"] = {"map.steps": 5, "own-data.references": False}
    of_frame, of_file = (
        uqbench.compare(["map"], ["calibration"], data=data, **options).metrics
        for data in (tickets(), Path("tickets.csv"))
    )
    pd.testing.assert_frame_equal(of_frame, of_file)


def test_a_quantity_can_be_predicted_from_text(encoder):
    texts = tickets()["message"]
    y = 100.5 + texts.str.count("invoice|refund|charge|card")
    model = uqbench.fit(
        "map", texts, y, network=f"hf:{encoder}", task="regression", settings={"steps": 100}
    )
    high, low = model.predict(["my invoice refund card charge", "my parcel late late"]).mean[:, 0]
    assert high > 102.5 > low


def test_transformers_is_imported_only_for_a_text_network():
    code = "import sys, uqbench.networks.transformer; sys.exit('transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@documented("text.md")
def test_the_page_on_text(blocks, cli, encoder, classifier):
    tickets(10, seed=1)[["message"]].to_csv("chatter.csv", index=False)
    tickets().rename(columns={"intent": "sentiment"}).to_csv("reviews.csv", index=False)
    for line in "".join(blocks("text.md", "sh")).splitlines():
        line = re.sub(r":sentence-transformers/\S+", f":{encoder}", line.partition(" > ")[0])
        words = shlex.split(re.sub(r":distilbert/\S+", f":{classifier}", line))[1:]
        if "--data" in words:
            words += ["--jobs=1", "--set=own-data.references=false"]
            words += [f"--set={method}.steps=20" for method in ("map", "deep-ensemble")]
        elif words[0] == "run":  # on CLINC150, which has its own tests
            continue
        result = cli(*words)
        assert result.status == 0, result
        assert "skip" not in result.out.lower()
    exec(*blocks("text.md", "python"), names := {})
    assert names["answers"]["prediction"].isin(["billing", "delivery", "login"]).sum() == 2


@pytest.mark.parametrize("family", ["hf", "lora"])
def test_the_defaults_for_text_reach_every_method_on_a_users_text(encoder, family):
    options = {"data": "tickets.csv", "target": "intent", "profile": "text"}
    request = Request.of(options | {"network": f"{family}:{encoder}"})
    planned = Planner(request, Registry(), "cpu").plan().manifest
    assert not planned.failures
    assert planned.methods["map"].settings["own-data"]["batch_size"] in (32, 128)
    assert planned.methods["adversarial-hypernet"].settings["own-data"]["output"] == "gumbel"
