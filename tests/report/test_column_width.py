"""Figures at the width of a paper's column."""

from itertools import combinations

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

import uqbench
from uqbench.report.column_width import fit_to_width
from uqbench.report.figures import house_style

WIDTH = 3.25
METHODS = ["deep-ensemble", "mnf", "adversarial-hypernet"]


@pytest.fixture(scope="module")
def figures():
    return uqbench.plot("published:paper", methods=METHODS, highlight="mnf", width=WIDTH)


def shown_ticks(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = axis.get_major_ticks()
    return [label for t in ticks if low <= t.get_loc() <= high for label in (t.label1, t.label2)]


def words(figure):
    """The titles, labels, notes and legends that a reader sees."""
    found = [text for legend in figure.legends for text in legend.get_texts()]
    for panel in (one for outer in figure.axes for one in (outer, *outer.child_axes) if one.axison):
        found += [panel.title, panel.xaxis.label, panel.yaxis.label, *panel.texts]
        found += [*shown_ticks(panel.xaxis), *shown_ticks(panel.yaxis)]
    return [text for text in found if text.get_visible() and text.get_text()]


def inside(inner, outer):
    return outer.padded(1).contains(*inner.min) and outer.padded(1).contains(*inner.max)


def test_every_figure_has_the_width_and_no_title(figures):
    assert {(one.get_figwidth(), one.get_suptitle()) for one in figures.values()} == {(WIDTH, "")}


def test_no_type_is_smaller_than_6_points(figures):
    texts = (text for one in figures.values() for text in one.findobj(Text) if text.get_text())
    assert min(text.get_fontsize() for text in texts) >= 6


def test_no_text_runs_off_the_edge(figures):
    for name, figure in figures.items():
        cut = [text for text in words(figure) if not inside(text.get_window_extent(), figure.bbox)]
        assert cut == [], name


def test_no_two_texts_overlap(figures):
    for name, figure in figures.items():
        boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in words(figure)]
        pairs = combinations(boxes, 2)
        assert [(a, b) for (a, one), (b, other) in pairs if one.overlaps(other)] == [], name


def test_no_title_takes_more_than_two_lines(figures):
    titles = [panel.get_title() for one in figures.values() for panel in one.axes]
    assert [title for title in titles if title.count("\n") > 1] == []


def test_the_highlighted_method_keeps_its_bold_title(figures):
    weights = [panel.title.get_fontweight() for panel in figures["calibration"].axes]
    assert weights == ["normal", "bold", "normal"]


def test_the_toys_insets_and_their_labels_lie_inside_the_panels(figures):
    for panel in figures["toy-regression"].axes:
        assert inside(panel.child_axes[0].get_tightbbox(), panel.bbox)


def test_the_cost_figure_clips_no_marker(figures):
    figure = figures["quality-vs-cost"]
    for line in (line for panel in figure.axes for line in panel.lines):
        centre = Bbox(line.axes.transData.transform([line.get_xydata()[0]] * 2))
        assert inside(centre.padded(line.get_markersize() * figure.dpi / 144), line.axes.bbox)


def test_tick_labels_that_would_collide_are_thinned_around_zero():
    with house_style(WIDTH):
        panel = Figure().subplots()
        panel.set_xticks(range(-30, 31))
        fit_to_width(panel.figure, WIDTH)
    assert 0 in panel.get_xticks()
    assert 5 < len(panel.get_xticks()) < 16


def test_a_plug_ins_figure_with_an_irregular_grid_is_scaled_as_a_whole():
    with house_style(WIDTH):
        figure = Figure(figsize=(13, 8))
        figure.subplot_mosaic("ab;cc")
        fit_to_width(figure, WIDTH)
    assert figure.get_size_inches().tolist() == [WIDTH, 2]
