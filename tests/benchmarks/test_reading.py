"""What the benchmarks say about their own numbers: the noise in ECE, and the paper's claims."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from uqbench import metrics
from uqbench.benchmarks.calibration import ece_by_chance
from uqbench.plugins.registry import Registry
from uqbench.report.claims import check_claims
from uqbench.results.folder import Folder
from uqbench.results.tables import typed


def test_the_ece_of_a_calibrated_model_is_what_its_own_outcomes_give():
    random = np.random.RandomState(0)
    sure = 0.5 + 0.5 * random.beta(5, 0.5, 2000)
    probs = np.stack([1 - sure, sure], 1)
    eces = [metrics.ece(probs, random.rand(2000) < sure) for _ in range(500)]
    _, count, confidence, _ = metrics.reliability(probs, np.ones(2000))
    bins = pd.DataFrame({"seed": 0, "count": count, "confidence": confidence})
    assert ece_by_chance(bins).mean() == pytest.approx(np.mean(eces), rel=0.05)


def published(folder):
    run = Folder(ROOT / "results/published" / folder).run
    return run.manifest, {name: typed(table) for name, table in run.tables.items()}


def claims(manifest, tables):
    rows, failures = check_claims(manifest, tables, Registry().benchmark_classes)
    assert not failures
    return rows.set_index("claim")


def test_the_claims_do_not_flatter_the_hypernetwork():
    manifest, tables = published("paper")
    before, scores = claims(manifest, tables)["value"], tables["metrics"]
    unsure = scores["method"].eq("adversarial-hypernet") & scores["metric"].eq("mean_entropy")
    scores.loc[unsure, "value"] += 0.5  # on letters and digits alike
    entropy = "notMNIST entropy on par with the baselines"
    assert claims(manifest, tables)["value"][entropy] == pytest.approx(before[entropy])


def test_the_published_claims_are_those_of_the_papers_discriminator():
    manifest, tables = published("paper")
    judged = claims(manifest, tables)
    assert (judged["seeds"] >= 3).all()
    assert not judged.index.str.contains("projection").any()
    rows = tables["fgsm"].query("attack == 'mean-sign' and epsilon == 0.2")
    accuracy = rows.groupby("method")["accuracy"].mean()
    lead = accuracy["adversarial-hypernet"] - accuracy[["bbb", "bbh", "mc-dropout", "mnf"]].mean()
    assert judged["value"]["very strong robustness: FGSM, mean-sign"] == pytest.approx(lead)


def test_claims_about_another_discriminator_say_so():
    judged = claims(*published("studies/projection")).index
    on_digits = judged[~judged.str.contains("toy")]
    assert on_digits.str.endswith("with a projection discriminator").all()
    assert on_digits.str.contains("ensemble stopped at 95% accuracy").any()


@pytest.mark.parametrize(("growth", "verdict"), [(3, "not reproduced"), (32, "reproduced")])
def test_the_growth_of_uncertainty_on_the_toy_is_judged_against_the_baselines(growth, verdict):
    manifest, tables = published("paper")
    rows = tables["toy-regression"]
    far = np.where(rows["method"] == "adversarial-hypernet", growth, 16)
    rows["total_std"] = np.where(rows["x"].abs() < 4, 1, far)
    (claim,) = claims(manifest, tables).filter(like="toy", axis=0).itertuples()
    assert (claim.value, claim.verdict) == (pytest.approx(growth / 16), verdict)
