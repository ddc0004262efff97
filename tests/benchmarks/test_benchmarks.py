"""All five benchmarks on the offline data, with a new method beside two built-in ones."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx  # noqa: PT013
from sklearn.metrics import roc_auc_score
from support import PLUGINS

import uqbench
from uqbench.benchmarks import fgsm, turning_mnist

COLUMNS = {
    "toy-regression": "x,mean,spread_std,noise_std,total_std",
    "turning-mnist": "angle,class,mean,variance,entropy",
    "notmnist-cdf": "image,entropy",
    "fgsm": "attack,epsilon,accuracy,normalized_entropy",
    "calibration": "bin,count,confidence,accuracy",
    "joint": "joint_nll,independent_nll",
}
METHODS = ["jitter", "map", "adversarial-hypernet"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    settings = {f"{name}.draws": 2 for name in COLUMNS} | {f"{m}.steps": 3 for m in METHODS}
    results = uqbench.compare(
        METHODS,
        seeds=[0, 1],
        settings=settings | {"map.steps": 60, "fgsm.epsilons": (0, 0.3)},
        plugins=[PLUGINS / "jitter.py"],
        out=folder / "out",
        cache_dir=folder / "cache",
        jobs=1,
    )
    assert results.failures.empty
    stored = pd.read_csv(folder / "out/metrics.csv").fillna("")
    pd.testing.assert_frame_equal(results.metrics[stored.columns], stored, check_dtype=False)
    return folder / "out"


def value(out, **key):
    table = pd.read_csv(out / "metrics.csv").fillna("")
    key = {"method": "map", "seed": 0} | key
    return table[(table[list(key)] == list(key.values())).all(axis=1)]["value"].item()


def rows(out, benchmark, method="map"):
    table = pd.read_csv(out / f"{benchmark}.csv")
    return table[(table["method"] == method) & (table["seed"] == 0)]


@pytest.mark.parametrize("benchmark", COLUMNS)
def test_each_benchmark_writes_its_table_and_figures_for_every_method(out, benchmark):
    table = pd.read_csv(out / f"{benchmark}.csv")
    assert ",".join(table.columns) == "dataset,eval_dataset,method,seed," + COLUMNS[benchmark]
    assert set(table["method"]) == set(METHODS)
    assert (out / f"figures/{benchmark}.png").read_bytes().startswith(b"\x89PNG")
    assert (out / f"figures/{benchmark}.pdf").read_bytes().startswith(b"%PDF")


def test_metrics_have_a_unique_key_and_the_real_number_of_draws(out):
    table = pd.read_csv(out / "metrics.csv")
    header = "benchmark,dataset,split,eval_dataset,method,seed,draws,condition,metric,value"
    assert ",".join(table.columns) == header
    assert not table.drop(columns=["draws", "value"]).duplicated().any()
    assert dict(table.groupby("method")["draws"].max()) == dict.fromkeys(METHODS, 2) | {"map": 1}
    datasets = json.loads((out / "manifest.json").read_text())["datasets"]
    assert list(datasets) == ["cubic", "font-letters", "mnist-5k"]


def test_metrics_follow_from_the_tidy_rows(out):
    toy = rows(out, "toy-regression").query("abs(x) <= 3")
    rmse = np.sqrt(np.mean((toy["mean"] - toy["x"] ** 3) ** 2))
    assert value(out, metric="rmse", condition="region=inside") == approx(rmse, rel=1e-4)
    assert toy["noise_std"].to_numpy() == approx(3)
    assert rows(out, "toy-regression", "adversarial-hypernet")["noise_std"].isna().all()

    cdf = rows(out, "notmnist-cdf")
    auroc = roc_auc_score(cdf["eval_dataset"] == "font-letters", cdf["entropy"])
    assert value(out, metric="auroc", condition="score=entropy") == approx(auroc, abs=1e-4)

    bins = rows(out, "calibration")
    gap = (bins["confidence"] - bins["accuracy"]).abs()
    assert value(out, metric="ece", condition="") == approx(bins["count"] @ gap / 1000, abs=1e-5)
    assert rows(out, "turning-mnist").groupby("angle")["mean"].sum().to_numpy() == approx(1, 1e-4)


def test_fgsm_starts_at_the_clean_scores_and_hurts(out):
    attacked = rows(out, "fgsm").set_index(["epsilon", "attack"])
    clean = value(out, benchmark="calibration", metric="accuracy")
    entropy = value(out, benchmark="calibration", metric="mean_entropy") / math.log(10)
    assert attacked.loc[0, "accuracy"].tolist() == [clean, clean]
    assert attacked.loc[0, "normalized_entropy"].to_numpy() == approx(entropy, rel=1e-4)
    assert attacked.loc[0.3, "accuracy"].max() < clean / 2


def test_fgsm_is_scored_on_draws_that_the_attack_did_not_see():
    attacked, scored = set(), set()

    class Model:
        method = uqbench.UncertaintyMethod

        def sample(self, draws):
            def predictor(x):
                (attacked if torch.is_grad_enabled() else scored).add(predictor)
                return uqbench.Classification(x.expand(draws, -1, -1))

            return predictor

    task = uqbench.Task(test=uqbench.Rows(torch.rand(4, 2), torch.zeros(4).long()), classes=2)
    fgsm.FGSM(fgsm.Config(datasets=("x",), draws=3)).evaluate(Model(), task, {})
    assert (len(attacked), len(scored), attacked & scored) == (3, 1, set())


def test_positive_angles_turn_counter_clockwise():
    image = torch.rand(1, 1, 28, 28)
    benchmark = turning_mnist.TurningMNIST(turning_mnist.Config(datasets=("x",), angles=(90,)))
    turned = benchmark._turned(uqbench.Task(test=uqbench.Rows(image, torch.zeros(1))))
    torch.testing.assert_close(turned, image.rot90(1, (2, 3)))


def test_the_turning_figure_does_not_show_seeds_as_draws(out):
    first = rows(out, "turning-mnist")
    both = pd.concat([first, first.assign(seed=first["seed"] + 1, mean=0.1)])
    images = {"images": pd.read_csv(out / "turning-mnist-images.csv")}
    colors = dict.fromkeys(first["method"], "black")
    data = uqbench.plotting.PlotData("mnist-5k", both, both.assign(split=0), images, colors)
    *classes, _separators = turning_mnist.TurningMNIST.plot(data).axes[1].collections
    bars = sorted(tuple(bar[1]) for one in classes for bar in one.get_segments())
    ranks = first.groupby("angle")["mean"].rank(method="first", ascending=False)
    shown = first[(ranks <= turning_mnist.NUMERALS) & (first["mean"] >= 0.05)]
    assert len(shown) >= 19
    shown, angles = shown.sort_values(["angle", "class"]), sorted(set(first["angle"]))
    assert [angles[round(x)] for x, _ in bars] == shown["angle"].tolist()
    tops = (shown["mean"] + shown["variance"] ** 0.5).clip(0, 1)
    assert [top for _, top in bars] == approx(tops.tolist())


def test_plot_redraws_the_same_figures_from_the_tables_alone(cli, out):
    shutil.copytree(out, "copy", ignore=shutil.ignore_patterns("figures"))
    assert cli("plot", "copy").status == 0
    for figure in out.glob("figures/*.png"):
        assert Path("copy/figures", figure.name).read_bytes() == figure.read_bytes()
    assert not Path("cache").exists()
    Path("copy/fgsm.csv").unlink()
    assert cli("plot", "copy").refused("fgsm.csv")
    assert cli("plot", "nowhere").refused("manifest.json")
