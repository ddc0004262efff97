"""What the benchmarks say about their own numbers: the noise in ECE, and the paper's claims."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from uqbench import metrics
from uqbench._plugins.registry import Registry
from uqbench._report.claims import check_claims
from uqbench._results.folder import Folder
from uqbench._results.tables import typed
from uqbench.benchmarks.calibration import ece_by_chance


def test_the_ece_of_a_calibrated_model_is_what_its_own_outcomes_give():
    random = np.random.RandomState(0)
    sure = 0.5 + 0.5 * random.beta(5, 0.5, 2000)
    probs = np.stack([1 - sure, sure], 1)
    eces = [metrics.ece(probs, random.rand(2000) < sure) for _ in range(500)]
    _, count, confidence, _ = metrics.reliability(probs, np.ones(2000))
    bins = pd.DataFrame({"seed": 0, "count": count, "confidence": confidence})
    assert ece_by_chance(bins).mean() == pytest.approx(np.mean(eces), rel=0.05)


def test_the_claims_do_not_flatter_the_hypernetwork():
    run = Folder(ROOT / "results/published/paper").run
    tables = {name: typed(table) for name, table in run.tables.items()}

    def claims():
        return check_claims(run.manifest, tables, Registry())[0].set_index("claim")["value"]

    before, scores = claims(), tables["metrics"]
    assert any("ensemble stopped at 95% accuracy" in claim for claim in before.index)
    unsure = scores["method"].eq("adversarial-hypernet") & scores["metric"].eq("mean_entropy")
    scores.loc[unsure, "value"] += 0.5  # on letters and digits alike
    entropy = "notMNIST entropy on par with the baselines"
    assert claims()[entropy] == pytest.approx(before[entropy])


def test_each_recipe_is_judged_on_its_own_rows():
    run = Folder(ROOT / "results/published/paper").run
    tables = {name: typed(table) for name, table in run.tables.items()}
    claims = check_claims(run.manifest, tables, Registry())[0].set_index("claim")
    assert (claims["seeds"] >= 3).all()
    rows = tables["fgsm"].query("attack == 'mean-sign' and epsilon == 0.2")
    accuracy = rows.groupby("method")["accuracy"].mean()
    others = accuracy[["bbb", "bbh", "mc-dropout", "mnf"]].mean()
    claim = "very strong robustness: FGSM, mean-sign"
    for method, recipe in [
        ("adversarial-hypernet", ""),
        ("paper-discriminator", ", with the paper's discriminator"),
    ]:
        assert claims["value"][claim + recipe] == pytest.approx(accuracy[method] - others)
