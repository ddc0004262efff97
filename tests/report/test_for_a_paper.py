"""Budgets, costs that travel, stored looks, and the layouts that a paper needs."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, copy_plugins, edit, edit_manifest, reported

import uqbench

UCI = ["uci-boston", "uci-yacht"]


def cells(markdown):
    rows = [line for line in markdown.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in row.strip("|").split(" | ")] for row in rows]


def test_a_leaderboard_shows_each_methods_budget(cli, no_figures):
    result = cli(*reported("jitter,map,knn", "--set=map.steps=7"))
    rows = cells(Path("out/tables/leaderboard-blobs.md").read_text())
    expected = {"method": "training steps", "jitter": "40", "knn": "7", "map": "7"}
    assert {row[0]: row[1] for row in rows} == expected
    assert "training steps" in result.out


def test_a_method_from_another_machine_is_drawn_against_flops(
    cli, unrendered, no_report, draw_only
):
    draw_only("quality-vs-cost")
    run = "run", "--profile=paper", "--methods=ivon", "--benchmarks=toy-regression", "--jobs=1"
    assert cli(*run, "--set=ivon.steps=40", "--out=mine").status == 0

    def move(document):
        for environment in document["environments"].values():
            environment["hardware"]["cpu"] = "Abacus"

    edit_manifest("mine", move)
    assert cli("merge", "published:paper", "mine", "--out=both").status == 0
    figure = uqbench.plot("both", methods=["map", "ivon"])["quality-vs-cost"]
    training, prediction, _ = figure.axes[:3]
    assert training.get_ylabel().startswith("the authors' cubic")
    assert [p.get_xlabel() for p in (training, prediction)] == [
        "training FLOPs",
        "prediction FLOPs",
    ]
    drawn = [line.get_xdata()[0] for line in training.lines]
    assert len(drawn) == 2
    assert pd.read_csv("mine/costs.csv")["training_flops"].item() in drawn


def test_a_folder_draws_and_prints_alike_without_its_plug_ins(cli):
    plugins = copy_plugins()
    look = 'display_name, figure_color, figure_marker = "Jitter", "#123456", "P"'
    edit(plugins / "jitter.py", 'name = "jitter"', f'name = "jitter"\n    {look}')
    choices = "--benchmarks=toy-regression", "--set=map.steps=5"
    assert cli(*reported("jitter,map", *choices, plugins=plugins)).status == 0
    files = {path: path.read_bytes() for path in Path("out").glob("*/*.*")}
    shutil.rmtree(plugins)
    assert cli("plot", "out").status == 0
    assert {path: path.read_bytes() for path in Path("out").glob("*/*.*")} == files
    assert "| Jitter |" in cli("table", "out").out
    lines = uqbench.plot("out")["quality-vs-cost"].axes[0].lines
    assert ("#123456", "P") in [(line.get_color(), line.get_marker()) for line in lines]


def test_the_uci_layout_holds_means_and_standard_errors_over_splits():
    choices = {"columns": ["RMSE"], "methods": ["deep-ensemble", "bbb"], "dataset": UCI}
    rows, columns = (
        cells(uqbench.table("published:extended", datasets_as=way, standard_errors=True, **choices))
        for way in ("rows", "columns")
    )
    assert [row[0] for row in rows[1:]] == UCI
    assert [row[1:] for row in rows[1:]] == [[row[i] for row in columns[1:]] for i in (1, 2)]
    metrics = pd.read_csv(ROOT / "results/published/extended/metrics.csv")
    values = metrics.query("dataset == 'uci-yacht' and method == 'bbb' and metric == 'rmse'")
    mean, error = map(float, re.findall(r"\d+\.\d+", rows[2][2]))
    assert (mean, error) == pytest.approx(
        (values["value"].mean(), values["value"].sem()), abs=0.006
    )


def test_costs_are_columns_in_their_place():
    columns = ["parameters", "NLL", "training steps"]
    _, row = cells(uqbench.table("published:paper", columns=columns, methods=["map"]))
    assert (row[1], row[3]) == ("21,840", "8,000")
