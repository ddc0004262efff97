"""Figures and tables for a paper."""

import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from support import ROOT, only_figures, snapshot, tiny

import uqbench
from uqbench import InputError, plotting
from uqbench.plugins.registry import Registry
from uqbench.report.costs import on_main_machine
from uqbench.report.figures import house_style, warn_of_missing_glyphs
from uqbench.report.labels import Style

PAPER, GAME = "published:paper", ROOT / "results/published/studies/cifar-game"
METRICS = pd.read_csv(ROOT / "results/published/paper/metrics.csv", keep_default_na=False)
AWKWARD = "[λ_1] 50% & $5 {x} #2 ~ ^ \\ <a|b> *"


@pytest.fixture(scope="module")
def figures():
    methods, names = ["mnf", "map", "deep-ensemble"], {"map": "Mine, for $5 or $6"}
    drawn = "fgsm", "fgsm-figure-4b", "toy-regression", "turning-mnist", "pgd", "calibration"
    with only_figures(*drawn, "calibration-risk"):
        return uqbench.plot(PAPER, methods=methods, names=names, highlight="map")


def cells(markdown):
    rows = [line for line in markdown.splitlines() if line.startswith("|") and "---" not in line]
    return [[cell.strip() for cell in row.strip("|").split(" | ")] for row in rows]


def test_figures_show_the_chosen_methods_in_order_under_the_papers_names(figures):
    texts = figures["fgsm"].legends[0].get_texts()
    shown = ["MNF", r"Mine, for \$5 or \$6", "Deep Ensemble (adv. training)"]
    assert [text.get_text() for text in texts] == shown
    assert [text.get_fontweight() for text in texts] == ["normal", "bold", "normal"]
    assert [panel.get_title() for panel in figures["toy-regression"].axes][:2] == shown[:2]


@pytest.mark.parametrize("name", ["toy-regression", "calibration", "pgd"])
def test_only_the_highlighted_panel_has_a_bold_title(figures, name):
    weights = [panel.title.get_fontweight() for panel in figures[name].axes[:3]]
    assert weights == ["normal", "bold", "normal"]


def test_a_name_that_the_font_cannot_draw_is_reported(caplog):
    warn_of_missing_glyphs(Style(names={"map": "贝叶斯", "mnf": "Müller Łukasz ε"}))
    assert [message.split()[-1] for message in caplog.messages] == ["map"]


def test_fgsm_has_a_panel_for_each_measure_and_the_papers_figure_beside_it(figures):
    assert [len(panel.lines) for panel in figures["fgsm"].axes] == [3] * 4
    assert [len(panel.lines) for panel in figures["fgsm-figure-4b"].axes] == [6]
    mnf, mine, _ = figures["fgsm"].axes[0].lines
    rows = METRICS.query("benchmark == 'fgsm' and method == 'mnf' and metric == 'accuracy'")
    at_01 = rows.query("condition == 'attack=mixture;epsilon=0.1'")["value"].mean()
    assert dict(mnf.get_xydata())[0.1] == pytest.approx(at_01, abs=1e-5)
    assert mine.get_linewidth() > 2 * mnf.get_linewidth()
    assert to_hex(mnf.get_color()) == Registry().methods["mnf"].cls.figure_color.lower()


def test_the_toys_axis_holds_the_whole_true_curve(figures):
    low, high = figures["toy-regression"].axes[0].get_ylim()
    assert low < -(6**3) < 6**3 < high


def test_no_two_numerals_of_the_turning_3_overlap(figures):
    figure = figures["turning-mnist"]
    for panel in figure.axes[1:]:
        numerals = [line for line in panel.lines if str(line.get_marker()).startswith("$")]
        points = panel.transData.transform(np.concatenate([n.get_xydata() for n in numerals]))
        gaps = [np.abs(a - b).max() * 72 / figure.dpi for a, b in combinations(points, 2)]
        assert min(gaps) >= numerals[0].get_markersize()


def test_the_risk_curves_axis_shows_the_best_methods_rare_errors(figures):
    (panel,) = figures["calibration-risk"].axes
    best = dict(panel.lines[2].get_xydata())[0.98]
    height = panel.transAxes.inverted().transform(panel.transData.transform((0.98, best)))[1]
    assert 0.25 < height < 0.75


def test_the_calibration_figures_suit_methods_that_often_err(draw_only):
    draw_only("calibration", "calibration-risk")
    figures = uqbench.plot(GAME, methods=["paper-wide", "deep-noise", "gumbel"])
    (panel,) = figures["calibration-risk"].axes
    assert panel.get_ylim()[0] > min(line.get_ydata().min() for line in panel.lines) / 2
    for panel in figures["calibration"].axes[:3]:
        notes = [text.get_window_extent() for text in panel.texts]
        intervals = map(panel.transData.transform, panel.collections[0].get_segments())
        assert not any(Bbox(ends).count_overlaps(notes) for ends in intervals)


@pytest.mark.parametrize(
    ("machines", "main"), [("aabb", "b"), ("bbaa", "a"), ("aaab", "a"), ("", "")]
)
def test_times_are_those_of_the_machine_with_most_methods_and_then_of_the_fastest(machines, main):
    seconds = [9.0, 8.0, 2.0, 1.0][: len(machines)]
    fits = pd.DataFrame({"machine": list(machines), "training_seconds": seconds})
    assert set(on_main_machine(fits)["machine"]) == set(main)


def many(count, name="method {}"):
    colors = {name.format(number): to_hex((number / count, 0.2, 0.5)) for number in range(count)}
    return plotting.PlotData("", pd.DataFrame(), pd.DataFrame(), {}, colors)


@pytest.mark.parametrize("name", ["method {}", "a method with a name as long as a sentence, {}"])
def test_a_legend_of_25_methods_fits_and_leaves_the_panel_its_room(name):
    with house_style():
        figure = Figure(figsize=(8, 3))
        panel = figure.subplots()
        plotting.legend(figure, many(25, name), {"dashed": "--"})
        figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.min)
    assert figure.bbox.contains(*box.max)
    assert panel.get_window_extent().width / figure.dpi > 4.5


def test_26_methods_differ_in_grey():
    marks = [(data := many(26)).mark(method) for method in many(26).colors]
    assert len({(mark["marker"], mark["mfc"] == "white") for mark in marks}) == len(data.colors)


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.052]],
    "deutan": [[0.3673, 0.8606, -0.228], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def cielab(color, vision):
    rgb = np.array(to_rgb(color))
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = XYZ @ (VISION[vision] @ linear).clip(0, 1) / XYZ.sum(1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION)
def test_the_built_in_colours_stay_apart_under_colour_blindness(vision):
    declared = (vars(plugin.cls).get("figure_color") for plugin in Registry().methods.values())
    colors = [cielab(color, vision) for color in declared if color]
    assert len(colors) > 20
    assert min(np.linalg.norm(a - b) for a, b in combinations(colors, 2)) > 12


def test_a_weak_score_does_not_squeeze_the_good_ones():
    from uqbench.benchmarks._ranking import plot_ranking

    values = {"weak": 0.5, "good": 0.98, "best": 0.995}
    rows = pd.DataFrame({"method": [*values], "value": [*values.values()]})
    data = plotting.PlotData("", rows, rows, {}, dict.fromkeys(values, "#000000"))
    panel = Figure().subplots()
    plot_ranking(panel, data, rows.assign(metric="auroc", condition="score=entropy"))
    to_share = panel.transData + panel.transAxes.inverted()
    weak, good, best = (to_share.transform((value, 0))[0] for value in values.values())
    assert 0 < weak < good < best - 0.2 < 0.8


def test_a_table_has_the_chosen_columns_and_rows_in_order(cli):
    columns = "--columns=nll,calibration:brier,fgsm:accuracy:attack=mean-sign;epsilon=0.2"
    result = cli("table", PAPER, columns, "--methods=mnf,map", "--no-intervals", "--name=nll=Loss")
    headings, *rows = cells(result.out)
    assert headings[:3] == ["method", "Loss ↓", "brier ↓"]
    assert [row[0] for row in rows] == ["MNF", "MAP"]
    briers = METRICS.query("metric == 'brier' and condition == ''").groupby("method")["value"]
    assert [float(row[2].strip("*†")) for row in rows] == pytest.approx(
        briers.mean()[["mnf", "map"]].tolist(), abs=5e-5
    )
    assert rows[1][2].startswith("**")  # the best of these two, though not of the folder
    assert "interval" not in result.out


def test_a_column_with_a_condition_can_be_renamed(cli):
    column = "fgsm:accuracy:attack=mean-sign;epsilon=0.2"
    result = cli("table", PAPER, f"--columns={column}", f"--name={column}=At $ε=0.2$")
    assert cells(result.out)[0] == ["method", r"At \$ε=0.2\$ ↑"]


@pytest.mark.parametrize(
    ("methods", "marks"),
    [
        (["map"], ""),
        (["deep-ensemble", "adversarial-hypernet"], "*"),
        (["deep-ensemble", "plain-ensemble"], "*†"),
    ],
)
def test_a_tables_note_explains_only_the_marks_that_it_has(methods, marks):
    rows, note = uqbench.table(PAPER, columns="accuracy", methods=methods).split("\n\n")
    assert ("*" in rows, "†" in rows) == ("*" in marks, "†" in marks)
    assert ("bold" in note, "†" in note) == ("*" in marks, "†" in marks)


def test_a_table_says_when_it_scores_validation_rows():
    assert "validation rows" in uqbench.table(GAME)
    assert "validation rows" not in uqbench.table(PAPER, columns="accuracy")


def test_a_table_without_intervals_does_not_speak_of_them():
    columns = ["accuracy", "NLL at 60°", "worst class at 90%"]
    table = uqbench.table(ROOT / "results/published/extended", columns=columns, intervals=False)
    assert "interval" not in table
    assert "it allows for" not in table


def test_a_table_finds_its_training_set():
    assert cells(uqbench.table(PAPER, columns="RMSE inside"))[0] == ["method", "RMSE inside ↓"]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--columns=acuracy", ["did you mean accuracy"]),
        ("--columns=AUROC", ["did you mean AUROC MI or AUROC energy or AUROC entropy"]),
        ("--columns=NLLL", ["did you mean NLL"]),
        ("--columns=fgsm:accuracy", ["condition", "attack=mixture;epsilon=0.1"]),
        ("--columns=notmnist-cdf:mean_entropy", ["several sets", ":notmnist"]),
        ("--columns=NLL,nll", ["same heading"]),
        ("--methods=mfn", ["mnf"]),
        ("--methods=", ["empty"]),
        ("--name=mnf", ["LABEL=TEXT"]),
        ("--name=mine=Mine", ["unknown method"]),
        ("--dataset=cifar10", ["cubic-paper, mnist"]),
        ("--format=html", ["latex"]),
    ],
)
def test_a_mistake_in_a_table_is_named(cli, option, words):
    assert cli("table", PAPER, option).refused(*words)


def test_users_text_stays_text_in_latex():
    latex = uqbench.table(PAPER, methods=["mnf", "map"], names={"map": AWKWARD}, format="latex")
    assert r"{[}$\lambda$\_1] 50\% \& \$5 \{x\} \#2" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_kind_of_exported_table_compiles(cli, no_figures):
    assert cli("plot", PAPER, "--methods=mnf,map", f"--name=map={AWKWARD}", "--out=out").status == 0
    files = sorted(Path("out/tables").glob("*.tex"))
    assert {"claims", "against-paper", "costs-mnist", "tuning"} <= {file.stem for file in files}
    tables = "".join(file.read_text() for file in files)
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}"
        r"\end{document}"
    )
    compiled = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True)
    assert compiled.returncode == 0, compiled.stdout[-600:]


def test_choosing_methods_in_place_keeps_every_result(cli, unrendered):
    assert cli(*tiny("jitter,map", "--set=map.steps=3")).status == 0
    before = {path: data for path, data in snapshot("out").items() if path.suffix == ".csv"}
    plugins = [word for word in tiny() if word.startswith("--plugin")]
    assert cli("plot", "out", *plugins, "--methods=map", "--name=map=<Mine>").status == 0
    assert before.items() <= snapshot("out").items()
    (table,) = Path("out/tables").glob("leaderboard-*.md")
    assert [row[0] for row in cells(table.read_text())] == ["method", r"\<Mine\>"]
    assert "<Mine>" not in Path("out/report.html").read_text()
    assert cli("plot", "out", "--methods=map", "--highlight=jitter").refused("not among")


def test_python_draws_what_compare_returned():
    results = uqbench.compare(["map"], ["toy-regression"], settings={"map.steps": 3}, jobs=1)
    assert uqbench.plot(results)["toy-regression"].axes[0].get_title() == "MAP"
    assert cells(uqbench.table(results))[1][0] == "MAP"
    with pytest.raises(InputError, match="unknown published run"):
        uqbench.plot("published:papers")


def test_a_line_is_the_plain_mean_on_a_logarithmic_axis_too():
    rows = pd.DataFrame({"method": "a", "seed": [0, 1], "split": 0, "x": 1, "y": [1.0, 100.0]})
    panel = Figure().subplots(subplot_kw={"yscale": "log"})
    plotting.lines(panel, plotting.PlotData("", rows, rows, {}, {"a": "red"}), rows, "x", "y")
    assert (panel.get_yscale(), *panel.lines[0].get_ydata()) == ("log", 50.5)
