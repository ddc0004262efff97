"""Lays a finished figure out again at the width of a paper's column, in type that can be read."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import GridSpec
from matplotlib.lines import Line2D
from matplotlib.text import Text

from uqbench.report.text_fitting import (
    SMALLEST_POINTS,
    fit_texts,
    has_words,
    inches,
    separate_x_ticks,
    wrapped,
)

_TITLE_POINTS, _LABEL_POINTS = 8, 7
STYLE = {
    **dict.fromkeys(("font.size", "axes.titlesize"), _TITLE_POINTS),
    "axes.labelsize": _LABEL_POINTS,
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), SMALLEST_POINTS),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 0),
    **dict.fromkeys(("axes.labelpad", "axes.titlepad"), 2.5),
    **dict.fromkeys(("axes.linewidth", "grid.linewidth"), 0.6),
}
"""Matplotlib's settings under which a figure is drawn before `fit_to_width`."""
# Lengths are in inches.
_NARROWEST, _NARROWEST_SHARING = 1.55, 0.75  # of a panel with a y axis of its own, and without
_NAMES_WIDTH, _LINE_HEIGHT = 1.4, 0.105  # of the methods' names along a y axis
_LEGEND_HANDLE = 0.34  # with the space on either side

Grid = list[list[Axes]]


def fit_to_width(figure: Figure, width: float) -> None:
    """Panels wrap into further rows, the legend goes below them, and the title goes."""
    for title in [text for text in figure.texts if text.get_text() == figure.get_suptitle()]:
        title.set(text="", in_layout=False)
    _shrink_marks(figure)
    legend_height = _legend_below(figure, width)
    if not (original := _grid_of(figure)):
        height = figure.get_figheight() * width / figure.get_figwidth()
        figure.set_size_inches(width, height + legend_height)
        return
    grid = _rearranged(original, width)
    heights = [max(_panel_height(panel, grid, width) for panel in row) for row in grid]
    layout = GridSpec(len(grid), len(grid[0]), figure, height_ratios=heights)
    _complete_labels(original)
    for number, row in enumerate(grid):
        for place, panel in enumerate(row):
            panel.set_subplotspec(layout[number, place])
    _drop_repeats(grid)
    figure.set_size_inches(width, sum(heights) + len(grid) + legend_height)  # too much, for now
    _fit_text(figure, grid, heights)
    spare = sum(_size(row[0])[1] for row in grid) - sum(heights)
    figure.set_figheight(figure.get_figheight() - spare)


def _grid_of(figure: Figure) -> Grid:
    """The panels by row, or no rows unless they fill the cells of one grid in order."""
    cells = [(panel, cell) for panel in figure.axes if (cell := panel.get_subplotspec())]
    if not cells or any(
        (cell.get_gridspec(), cell.num1, cell.num2) != (cells[0][1].get_gridspec(), place, place)
        for place, (_, cell) in enumerate(cells)
    ):
        return []
    return _in_rows([panel for panel, _ in cells], cells[0][1].get_gridspec().ncols)


def _in_rows(panels: list[Axes], across: int) -> Grid:
    return [panels[start : start + across] for start in range(0, len(panels), across)]


def _rearranged(grid: Grid, width: float) -> Grid:
    """Rows stay whole if they fit, or else become columns if that fits, or else wrap."""
    panels = [panel for row in grid for panel in row]
    is_named = any(map(_names, panels))
    shares_y = all(_shares_y(panels[0], panel) for panel in panels)
    if shares_y and is_named:
        across = int((width - _NAMES_WIDTH) / _NARROWEST_SHARING)
    else:
        across = int(width / (_NARROWEST + _NAMES_WIDTH * is_named))

    def fits(rows: Grid) -> bool:
        has_own_axis = not shares_y and all(_shares_y(row[0], row[-1]) for row in rows)
        most = int(width / _NARROWEST_SHARING) - 1 if has_own_axis and not is_named else across
        return len(rows[0]) <= max(most, across, 1)

    if fits(grid):
        return grid
    # Panels with a title each, such as one for each method, are a list rather than a table.
    is_table = len({panel.get_title() for panel in panels}) < len(panels)
    if is_table and len(grid) > 1 and len(grid[-1]) == len(grid[0]):
        transposed = [list(column) for column in zip(*grid, strict=True)]
        if fits(transposed):
            return transposed
    return _in_rows(panels, max(across, 1))


def _shares_y(one: Axes, other: Axes) -> bool:
    return one is other or one.get_shared_y_axes().joined(one, other)


def _names(panel: Axes) -> list[str]:
    """The tick labels of the panel's y axis, if they are words."""
    labels = panel.yaxis.get_major_formatter().format_ticks(list(panel.get_yticks()))
    return labels if has_words(labels) else []


def _panel_height(panel: Axes, grid: Grid, width: float) -> float:
    """The height of the plotting area. Any names along the y axis are wrapped to find it."""
    cell = panel.get_subplotspec()
    assert cell
    before, (rows, columns) = _size(panel)[1], cell.get_gridspec().get_geometry()
    if labels := _names(panel):
        font = FontProperties(size=SMALLEST_POINTS)
        names = [wrapped(label.replace("\n", " "), font, _NAMES_WIDTH) for label in labels]
        panel.set_yticks(panel.get_yticks(), names)
        lines = [name.count("\n") + 1 for name in names]
        pitch = _LINE_HEIGHT * max(((a + b) / 2 for a, b in pairwise(lines)), default=lines[0])
        return max(pitch * len(names), min(0.6 * before, 2 * _LINE_HEIGHT * len(names)), 0.5)
    if columns == 1 and rows > 1:  # strips, which keep their proportions
        return before * min(0.22 * width / max(_size(row[0])[1] for row in grid), 1)
    share = 0.6 if len(grid) == 1 or len(grid[0]) > 1 else 0.35
    return float(np.clip(share * width / len(grid[0]), 0.85, 2.1))


def _complete_labels(grid: Grid) -> None:
    """Label every panel, including those that relied on a neighbour with the same axis."""
    panels = [panel for row in grid for panel in row]
    for panel in panels:
        for name, group in (("x", panel.get_shared_x_axes()), ("y", panel.get_shared_y_axes())):
            sharing = [panel, *(other for other in panels if group.joined(panel, other))]
            own, *others = (getattr(one, f"{name}axis").label for one in sharing)
            texts = (label.get_text() for label in (own, *others))
            own.set(text=next(filter(None, texts), ""), visible=True)
        if len(grid[0]) > 1:
            panel.tick_params(labelleft=True, labelbottom=True)


def _drop_repeats(grid: Grid) -> None:
    """Remove each title and label that the next panel towards the figure's edge also has."""
    if len(grid) == len(grid[0]) == 1:
        grid[0][0].set_title("")
    for upper, lower in pairwise(grid):
        for above, below in zip(upper, lower, strict=False):
            if above.get_xlabel() == below.get_xlabel():
                above.xaxis.label.set_text("")
    for lower, upper in pairwise(grid[::-1]):
        if [panel.get_title() for panel in lower] == [panel.get_title() for panel in upper]:
            for panel in lower:
                panel.title.set_text("")
    for row in grid:
        for right, left in pairwise(row[::-1]):
            if left.get_ylabel() == right.get_ylabel():
                right.yaxis.label.set_text("")
                if (
                    len({(one.get_ylim(), one.get_yscale(), *_names(one)) for one in (left, right)})
                    == 1
                ):
                    right.tick_params(which="both", labelleft=False)


def _fit_text(figure: Figure, grid: Grid, heights: list[float]) -> None:
    panels = [panel for row in grid for panel in row]
    along_y = zip(grid, heights, strict=True)
    fit_texts(
        [(p.yaxis.label, height + 0.05) for row, height in along_y for p in row], _LABEL_POINTS
    )
    _lay_out(figure)
    rooms = {panel: _size(panel)[0] + 0.02 for panel in panels}
    fit_texts([(panel.title, room) for panel, room in rooms.items()], _TITLE_POINTS)
    fit_texts([(panel.xaxis.label, room) for panel, room in rooms.items()], _LABEL_POINTS)
    for panel in panels:
        separate_x_ticks(panel)
    _lay_out(figure)


def _lay_out(figure: Figure) -> None:
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def _size(panel: Axes) -> tuple[float, float]:
    """The width and height of the plotting area."""
    box, dpi = panel.get_window_extent(), panel.figure.dpi
    return box.width / dpi, box.height / dpi


def _shrink_marks(figure: Figure) -> None:
    for text in figure.findobj(Text):
        text.set_fontsize(min(float(text.get_fontsize()), _TITLE_POINTS))
    for panel in figure.axes:
        for text in panel.texts:
            text.set_fontsize(SMALLEST_POINTS)
        for inset in panel.child_axes:
            inset.tick_params(labelsize=SMALLEST_POINTS)
    for line in figure.findobj(Line2D):
        line.set(markersize=0.7 * line.get_markersize(), linewidth=0.75 * line.get_linewidth())
    for bars in figure.findobj(LineCollection):
        bars.set_linewidth(list(0.75 * np.asarray(bars.get_linewidth())))


def _legend_below(figure: Figure, width: float) -> float:
    """Join the figure's legends into one below the panels, and return its height."""
    handles = [one for legend in figure.legends for one in legend.legend_handles if one]
    texts = [text for legend in figure.legends for text in legend.get_texts()]
    figure.legends.clear()
    if not handles:
        return 0
    font, room = FontProperties(size=_LABEL_POINTS), width - 0.05

    def most_columns(labels: list[str]) -> int:
        widths = np.array([inches(label, font) + _LEGEND_HANDLE for label in labels])
        splits = (np.array_split(widths, count) for count in range(1, len(labels) + 1))
        return max((len(split) for split in splits if sum(map(max, split)) <= room), default=1)

    labels = [wrapped(text.get_text(), font, room - _LEGEND_HANDLE) for text in texts]
    if len(labels) > 4 and most_columns(labels) == 1:
        labels = [wrapped(label, font, room / 2 - _LEGEND_HANDLE) for label in labels]
    legend = figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=most_columns(labels),
        frameon=False,
        prop=font,
        borderpad=0,
        columnspacing=1,
        handlelength=1.8,
        handletextpad=0.6,
        labelspacing=0.35,
    )
    for new, old in zip(legend.get_texts(), texts, strict=True):
        new.set_fontweight(old.get_fontweight())
    return float(legend.get_window_extent().height / figure.dpi) + 0.1
