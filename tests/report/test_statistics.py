"""Intervals, comparisons and verdicts, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats
from support import ROOT, describe_benchmarks

from uqbench import Claim, Resampling
from uqbench.metrics import METRICS
from uqbench.report.claims import judge
from uqbench.report.estimates import Estimate, difference_interval
from uqbench.report.headlines import headlines
from uqbench.report.statistics import analyse, holm_divisors
from uqbench.results.folder import Folder
from uqbench.results.manifest import Manifest
from uqbench.results.scales import Scale
from uqbench.results.tables import typed
from uqbench.runner.bootstrap import bootstrap


def analysed(values, unit="seed", metric="nll", rows=None, benchmark="regression", resamples=None):
    """`resamples` are by method, with a row for each seed."""
    manifest = Manifest(profile="quick", budget="quick", seeds=[], metrics=METRICS)
    manifest.datasets = {"d": {"rows": rows or {}}}
    describe_benchmarks(manifest, benchmark)
    fixed = {"benchmark": benchmark, "dataset": "d", "eval_dataset": "d", "condition": ""}
    fixed |= {"metric": metric, "seed": 0, "split": 0, "draws": 9}
    metrics = pd.DataFrame(
        fixed | {"method": method, unit: index, "value": value}
        for method, repeats in values.items()
        for index, value in enumerate(repeats)
    )
    table = pd.DataFrame(
        fixed | {"method": method, "seed": seed} | resampled
        for method, seeds in (resamples or {}).items()
        for seed, resampled in enumerate(seeds)
    )
    tables = {f"{benchmark}-resamples": table} if resamples else {}
    leaders, comparisons = analyse(list(headlines(metrics, manifest)), manifest, tables)
    return leaders.set_index("method"), comparisons.set_index(["method_a", "method_b"])


def accuracies(hits):
    """Analyse methods that were right on the rows in `hits`, each [seeds, rows]."""
    values = {method: np.mean(seeds, axis=1) for method, seeds in hits.items()}
    resamples = {m: [bootstrap(Resampling(np.mean, [h])) for h in hits[m]] for m in hits}
    sizes = {"test": len(hits["a"][0])}
    return analysed(values, "seed", "accuracy", sizes, "calibration", resamples)


def test_the_best_is_compared_by_holms_procedure_and_other_pairs_by_bonferronis():
    random = np.random.RandomState(0)
    values = {"a": random.normal(0, 1, 5), "b": random.normal(2, 2, 8), "c": random.normal(9, 1, 5)}
    leaders, comparisons = analysed(values)
    for (a, b), divisor in {("a", "c"): 2, ("a", "b"): 1, ("b", "c"): 3}.items():
        row, expected = (
            comparisons.loc[a, b],
            stats.ttest_ind(values[a], values[b], equal_var=False),
        )
        assert (row["comparisons"], row["p_value"]) == (divisor, approx(expected.pvalue))
        assert [row["low"], row["high"]] == approx(expected.confidence_interval(1 - 0.05 / divisor))
    assert comparisons["verdict"].tolist() == ["not separable", "a is better", "b is better"]
    assert leaders["standing"].tolist() == ["best", "tied", ""]
    expected = stats.ttest_1samp(values["a"], 0).confidence_interval()
    assert leaders.loc["a", ["low", "high"]].tolist() == approx(expected)


def test_a_method_that_cannot_be_tested_changes_no_other_verdict():
    values = {"a": [1, 1.1, 1.2], "b": [2, 2.2, 2.1], "c": [3, 3.5, 4]}
    alone, joined = analysed(values)[1], analysed(values | {"newcomer": [9]})[1]
    assert joined.loc[alone.index].equals(alone)


def test_holms_procedure_stops_at_its_first_failure():
    divisors = holm_divisors({"w": 0.03, "x": 0.001, "y": 0.02, "z": 0.04, "untested": np.nan})
    assert [divisors[name] for name in "xywz"] == [4, 3, 3, 3]


@pytest.mark.parametrize(
    ("metric", "forward", "backward"),
    [("nll", np.log, np.exp), ("accuracy", lambda v: np.arcsin(v**0.5), lambda v: np.sin(v) ** 2)],
)
def test_intervals_and_tests_are_on_the_metrics_scale(metric, forward, backward):
    a, b = np.array([0.2, 0.3, 0.5]), np.array([0.6, 0.62, 0.7])
    leaders, comparisons = analysed({"a": a, "b": b}, metric=metric, benchmark="calibration")
    ends = np.array(stats.ttest_1samp(forward(a), 0).confidence_interval())
    assert leaders.loc["a", ["low", "high"]].tolist() == approx(backward(ends))
    expected = stats.ttest_ind(forward(a), forward(b), equal_var=False).pvalue
    assert comparisons["p_value"].item() == approx(expected)


@given(
    st.sampled_from(["accuracy", "nll", "ece", "aurc"]),
    st.lists(st.lists(st.floats(0, 1, width=32), min_size=2, max_size=4), min_size=2, max_size=2),
)
def test_an_interval_holds_its_mean_and_stays_in_range(metric, values):
    named = dict(zip("ab", values, strict=True))
    leaders, pairs = analysed(named, "seed", metric, {"test": 100}, "calibration")
    top = np.inf if metric == "nll" else 1
    assert all(0 <= row.low <= row.mean <= row.high <= top for row in leaders.itertuples())
    assert all(-top <= r.low <= r.difference <= r.high <= top for r in pairs.itertuples())


def test_one_seed_gets_a_labelled_answer_from_the_paired_rows():
    a = np.arange(1000) % 10 > 0
    b = a & (np.arange(1000) % 50 != 1)  # worse on 20 rows, which unpaired would be noise
    leaders, pairs = accuracies({"a": [a], "b": [b], "c": [np.roll(b, 5)]})
    assert pairs.loc[("a", "b"), "verdict"] == "a is better in these fits"
    assert pairs.loc[("a", "c"), "verdict"] == "not separable"
    assert set(pairs["covers"]) == set(leaders["covers"]) == {"test rows"}
    exact = stats.binomtest(900, 1000).proportion_ci(method="wilson")
    assert leaders.loc["a", ["low", "high"]].tolist() == approx(exact, abs=0.003)


def test_seeds_that_share_their_luck_on_few_rows_are_not_told_apart():
    rows = np.arange(100)
    hits = {"a": [rows >= 10 + seed % 2 for seed in range(6)], "b": [rows < 85] * 6}
    values = {method: np.mean(seeds, axis=1) for method, seeds in hits.items()}
    alone = analysed(values, "seed", "accuracy", {"test": 100}, "calibration")[1]
    assert alone[["verdict", "covers"]].to_numpy().tolist() == [["a is better", "seeds"]]
    both = accuracies(hits)[1][["verdict", "covers"]].to_numpy().tolist()
    assert both == [["not separable", "seeds and test rows"]]


def test_a_perfect_score_on_few_rows_is_not_certain():
    assert accuracies({"a": [np.ones(20)]})[0]["low"].item() < 0.96


def test_resamples_count_only_where_every_method_has_them():
    values = {"a": [0.5], "b": [0.9]}
    resamples = {"a": [bootstrap(Resampling(np.mean, [np.arange(50) % 2]))]}
    pairs = analysed(values, "seed", "accuracy", None, "calibration", resamples)[1]
    assert pairs["verdict"].tolist() == ["cannot tell"]


def test_seeds_without_resamples_borrow_those_of_the_others():
    values = {"a": [0.5, 0.5, 0.5]}
    resampled = bootstrap(Resampling(np.mean, [np.arange(50) % 2]))
    some, every = (
        analysed(values, "seed", "accuracy", None, "calibration", {"a": [resampled] * count})[0]
        for count in (1, 3)
    )
    assert some["covers"].item() == "seeds and test rows"
    assert some["low"].item() == approx(every["low"].item())
    assert some["low"].item() == approx(0.5 - 1.96 * (0.25 / 50) ** 0.5, abs=0.03)


def test_separate_sets_are_resampled_independently():
    x = np.random.RandomState(0).randn(400)
    spreads = [
        np.std(list(bootstrap(Resampling(lambda a, b: np.mean(a - b), (x, x), aligned)).values()))
        for aligned in (True, False)
    ]
    assert spreads == approx([0, x.std() * (2 / 400) ** 0.5], rel=0.15)


def test_the_published_table_tells_methods_apart_and_leaves_absent_scores_blank():
    run = Folder(ROOT / "results/published/paper").run
    tables = {name: typed(table) for name, table in run.tables.items()}
    leaders, _ = analyse(list(headlines(tables["metrics"], run.manifest)), run.manifest, tables)
    others = leaders.query("dataset == 'mnist' and standing != 'best'")
    assert (others["standing"] == "tied").mean() <= 0.25
    assert set(leaders.query("heading == 'AUROC MI'")["method"]) & {"map", "mnf"} == {"mnf"}


def test_splits_are_paired_and_their_overlap_widens_the_interval():
    random = np.random.RandomState(0)
    first = random.normal(0, 10, 20)
    values = {"a": first, "b": first + random.normal(1, 0.5, 20)}
    sizes = {"train": 70, "validation": 20, "test": 10}
    (row,) = analysed(values, "split", rows=sizes)[1].itertuples()
    low, high = stats.ttest_rel(values["a"], values["b"]).confidence_interval()
    assert row.high - row.low == approx((high - low) * np.sqrt(1 + 20 / 9))
    assert row.verdict == "a is better"


def test_a_classifier_that_is_far_ahead_in_every_fold_is_separable():
    values = {"a": [0.003, 0.05, 0.1, 0.2, 0.3], "b": [1.1] * 5}
    sizes = {"train": 96, "validation": 24, "test": 30}
    (row,) = analysed(values, "split", rows=sizes, benchmark="calibration")[1].itertuples()
    low, high = stats.ttest_rel(values["a"], values["b"]).confidence_interval()
    assert (row.verdict, row.high - row.low) == ("a is better", approx((high - low) * 1.5))


def test_equal_methods_with_unequal_variances_are_marked_apart_in_about_5_percent_of_tables():
    random, spreads, errors = np.random.RandomState(0), np.geomspace(1, 10, 8), []
    for _ in range(4000):
        estimates = [Estimate.mean_of(spread * random.randn(3)) for spread in spreads]
        best = max(estimates, key=lambda estimate: estimate.value)
        p = {i: (best - other).p_value for i, other in enumerate(estimates) if other is not best}
        errors.append(any(p[i] < 0.05 / divisor for i, divisor in holm_divisors(p).items()))
    assert 0.03 < np.mean(errors) < 0.07


def test_counts_that_agree_by_chance_are_not_taken_as_certain():
    values, sizes = {"a": [0.9, 0.9], "b": [0.92, 0.92]}, {"test": 50}
    assert (
        analysed(values, "seed", "accuracy", sizes, "calibration")[1]["verdict"].item()
        == "not separable"
    )


def test_one_seed_cannot_tell_and_constants_do_not_break():
    leaders, comparisons = analysed({"a": [1.0], "b": [100.0, 101.0]})
    assert comparisons["verdict"].tolist() == ["cannot tell"]
    assert np.isnan([*comparisons["low"], leaders["low"]["a"]]).all()
    assert analysed({"a": [1.0, 1.0], "b": [1.0, 1.0]})[1]["verdict"].tolist() == ["not separable"]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0.990, 0.991, 0.992], "reproduced"),
        ([0.90, 0.91, 0.92], "not reproduced"),
        ([0.984, 0.990, 0.996], "inconclusive"),
        ([0.999], "inconclusive"),
        ([], "inconclusive"),
    ],
)
def test_a_claim_needs_its_whole_interval_on_one_side(values, verdict):
    assert judge(Claim("", "", 0.983, pd.Series(values, dtype=float)))["verdict"] == verdict


@pytest.mark.parametrize("stds", [(0.003, 0.003), (0.001, 0.02), (0.003, 0.001), (0.003, 0.015)])
def test_the_interval_of_a_difference_covers_it_whichever_method_comes_first(stds):
    random, scale = np.random.RandomState(0), Scale("fraction", 0, 1)
    centres, hits = scale.forward([0.9999, 0.9927]), []
    truth = np.subtract(*scale.backward_all(random.normal(centres, stds, (100_000, 2))).mean(0))
    for _ in range(1000):
        a, b = (Estimate.mean_of(seeds) for seeds in random.normal(centres, stds, (3, 2)).T)
        low, high = difference_interval(a, b, a - b, scale, 0.05)
        assert difference_interval(b, a, b - a, scale, 0.05) == approx((-high, -low))
        hits.append(low <= truth <= high)
    assert np.mean(hits) >= 0.92


def test_an_entry_that_only_its_noise_ties_with_the_best_has_a_mark_of_its_own():
    values = {"best": [1, 1.01, 1.02], "close": [1, 1.02, 1.04], "beaten": [2, 2.01, 2.02]}
    leaders, _ = analysed(values | {"erratic": [1, 3, 8]})
    assert leaders["standing"].to_dict() == {
        "beaten": "",
        "best": "best",
        "close": "tied",
        "erratic": "noisy",
    }
