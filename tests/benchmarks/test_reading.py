"""What the benchmarks say about their own numbers: the noise in ECE, and the paper's claims."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT

from uqbench import metrics
from uqbench.benchmarks.calibration import ece_by_chance
from uqbench.benchmarks.fgsm import FGSM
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


def test_the_claims_ask_for_what_the_authors_curves_show():
    rules = claims(*published("paper"))["at_least"]
    assert rules["high entropy on notMNIST"] == 1.34
    assert rules["very strong robustness to FGSM at ε = 0.2"] == 0.63
    assert rules.filter(like="drastically").tolist() == [52, 39]
    assert rules.filter(like="more robust").item() == pytest.approx(0.63 - (0.41 + 0.36 + 0.05) / 3)


def test_the_published_claims_are_those_of_the_papers_discriminator():
    manifest, tables = published("paper")
    judged = claims(manifest, tables)
    assert (judged["seeds"] >= 3).all()
    assert not judged.index.str.contains("projection").any()
    rows = tables["fgsm"].query("attack == 'mean-sign' and epsilon == 0.2")
    accuracy = rows.groupby("method")["accuracy"].mean()
    lead = accuracy["adversarial-hypernet"] - accuracy[["bbb", "mc-dropout", "mnf"]].mean()
    assert judged["value"].filter(like="more robust").item() == pytest.approx(lead)


def test_claims_about_another_discriminator_say_so():
    judged = claims(*published("studies/projection")).index
    assert judged.str.endswith("with a projection discriminator").all()
    assert judged.str.contains("ensemble stopped at 95% accuracy").any()


@pytest.mark.parametrize(("spread", "verdict"), [(24, "not reproduced"), (32, "reproduced")])
def test_the_spread_on_the_toy_is_judged_against_the_baselines(spread, verdict):
    manifest, tables = published("paper")
    rows = tables["toy-regression"]
    rows["spread_std"] = np.where(rows["method"] == "adversarial-hypernet", spread, 16.0)
    (claim,) = claims(manifest, tables).filter(like="toy", axis=0).itertuples()
    assert (claim.value, claim.verdict) == (pytest.approx(spread / 16), verdict)


def test_the_largest_gap_is_that_of_the_mean_over_seeds():
    accuracies = {0.1: (0.9, 0.6), 0.2: (0.1, 0.3), 0.3: (0.2, 0.2)}  # theirs: 76%, 36% and 10%
    rows = pd.DataFrame(
        {"epsilon": epsilon, "seed": seed, "accuracy": accuracy}
        for epsilon, by_seed in accuracies.items()
        for seed, accuracy in enumerate(by_seed)
    ).assign(dataset="mnist", attack="mean-sign", method="mnf")
    (gap,) = FGSM.gaps(rows)
    assert (gap.method, gap.at, gap.ours, gap.theirs) == ("mnf", "ε = 0.2", 0.2, 0.36)
    assert not list(FGSM.gaps(rows.assign(dataset="mnist-5k")))
