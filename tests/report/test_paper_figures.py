"""The four figures in the paper's layout."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT, only_figures

import uqbench

SIX = [
    *("Deep Ensemble (adv. training)", "MC Dropout", "MNF", "BbB", "BbH"),
    "Adversarial Hypernetwork",
]


@pytest.fixture(scope="module")
def figures():
    drawn = [f"toy-regression{suffix}" for suffix in ("", "-figure-2", "-against-paper")]
    drawn += ["turning-mnist-figure-3", "notmnist-cdf-figure-4a", "notmnist-cdf-against-paper"]
    with only_figures(*drawn, "fgsm-figure-4b", "fgsm-against-paper"):
        return uqbench.plot("published:paper")


def titles(panels, place="center"):
    return [" ".join(panel.get_title(place).split()) for panel in panels]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_figure_2_has_the_six_methods_in_two_rows(figures):
    panels = figures["toy-regression-figure-2"].axes
    assert titles(panels) == SIX
    assert [panel.get_subplotspec().rowspan.start for panel in panels] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("place", "method"), [(1, "mc-dropout"), (5, "adversarial-hypernet")])
def test_figure_2_shows_the_spread_alone_in_the_authors_range(figures, place, method):
    rows = pd.read_csv(ROOT / "results/published/paper/toy-regression.csv")
    mean, std = rows.query("method == @method and x == 6")[["mean", "spread_std"]].mean()
    panel = figures["toy-regression-figure-2"].axes[place]
    corners = panel.collections[0].get_paths()[0].vertices
    assert set(corners[corners[:, 0] == 6, 1].round(3)) == {
        round(mean + s * std, 3) for s in (-1, 1)
    }
    assert panel.get_ylim() == (-100, 100)


@pytest.mark.parametrize(("place", "method"), [(2, "mc-dropout"), (6, "adversarial-hypernet")])
def test_the_full_toy_figure_includes_the_noise_and_enlarges_it(figures, place, method):
    rows = pd.read_csv(ROOT / "results/published/paper/toy-regression.csv")
    rows = rows[(rows["method"] == method) & (rows["x"] == rows["x"][rows["x"] > 1].min())]
    std = np.hypot(rows["spread_std"], rows["noise_std"].fillna(0)).mean()
    x, panel = rows["x"].iloc[0], figures["toy-regression"].axes[place]
    (inset,) = panel.child_axes
    for axes, centre in ((panel, rows["mean"].mean()), (inset, rows["mean"].mean() - x**3)):
        corners = axes.collections[0].get_paths()[0].vertices
        ends = sorted(corners[corners[:, 0] == x, 1])
        assert ends == pytest.approx([centre - std, centre + std], abs=0.01)
    assert 3 * std < inset.get_ylim()[1] < panel.get_ylim()[1]


def test_figure_3_has_the_papers_three_methods(figures):
    panels = figures["turning-mnist-figure-3"].axes[1:]
    assert titles(panels, "left") == ["(a) BbB", "(b) MNF", "(c) Adversarial Hypernetwork"]


@pytest.mark.parametrize(("name", "lines"), [("notmnist-cdf-figure-4a", 6), ("fgsm-figure-4b", 12)])
def test_figure_4_has_the_six_methods_in_one_panel_without_bands(figures, name, lines):
    (panel,) = figures[name].axes
    assert (len(panel.lines), len(panel.collections)) == (lines, 0)
    assert legend(figures[name])[:6] == [*SIX[:4], "MAP", SIX[5]]


def test_figure_4a_is_the_empirical_cdf_on_letters(figures):
    rows = pd.read_csv(ROOT / "results/published/paper/notmnist-cdf.csv")
    entropy = rows.query("method == 'mnf' and eval_dataset == 'notmnist'")["entropy"]
    x, share = figures["notmnist-cdf-figure-4a"].axes[0].lines[2].get_xydata()[80]
    assert share == pytest.approx((entropy <= x).mean())


def test_a_comparison_lays_our_curve_over_the_authors(figures):
    panel = figures["notmnist-cdf-against-paper"].axes[3]
    ours, theirs = (dict(line.get_xydata()) for line in panel.lines)
    rows = pd.read_csv(ROOT / "results/published/paper/notmnist-cdf.csv")
    entropy = rows.query("method == 'mnf' and eval_dataset == 'notmnist'")["entropy"]
    assert titles([panel]) == ["MNF"]
    assert (ours[1], theirs[1]) == (pytest.approx((entropy <= 1).mean()), 0.41)


def test_the_papers_figures_come_first_and_then_the_comparisons(figures):
    assert [name.split("-", 1)[0] for name in figures][:7] == [
        *("toy", "turning", "notmnist", "fgsm"),
        *("toy", "notmnist", "fgsm"),
    ]
    assert all("-figure-" in name for name in list(figures)[:4])


def test_a_highlighted_method_joins_them(draw_only, unrendered):
    draw_only("toy-regression-figure-2", "turning-mnist-figure-3", "fgsm-against-paper")
    figures = uqbench.plot(ROOT / "results/published/quick", highlight="map")
    assert titles(figures["toy-regression-figure-2"].axes) == [*SIX, "MAP"]
    assert titles(figures["turning-mnist-figure-3"].axes[1:], "left")[3] == "(d) MAP"
    assert not [name for name in figures if "against-paper" in name]  # quick has other data
