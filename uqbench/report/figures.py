"""Draws every benchmark's figure from a folder's tables."""

import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import matplotlib
import pandas as pd
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from uqbench.base.benchmark import Benchmark
from uqbench.plotting import PlotData
from uqbench.report import column_width
from uqbench.report.labels import (
    PLAIN,
    Style,
    dataset_names,
    display_names,
    users_methods,
)
from uqbench.report.palette import method_colors, method_markers
from uqbench.report.problems import recording_failure
from uqbench.results.manifest import Manifest
from uqbench.results.tables import meaningful

logger = logging.getLogger("uqbench")
FORMATS = ("png", "pdf")
_LARGEST_WEBP_SIDE = 16_383
View = tuple[str, type[Benchmark], PlotData]
"""The name of a figure, its benchmark, and the rows that it shows."""
_STYLE = {
    "axes.titley": 1.0,  # searching for each title's place takes a seventh of the drawing time
    "figure.constrained_layout.use": True,
    "grid.color": "0.92",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    draw: Callable[[], Figure | None]
    in_report: bool = True
    width: float | None = None
    place: float = math.inf
    """The report shows the figures in the order of their places."""

    def figure(self) -> Figure | None:
        """Draw the figure at its final width. Call this within `house_style(width)`."""
        if figure := self.draw():
            FigureCanvasAgg(figure)  # which measures text for the layout
            if self.width:
                column_width.fit_to_width(figure, self.width)
        return figure


@dataclass(frozen=True)
class Picture:
    drawing: Drawing
    files: dict[str, bytes]
    """The file's content for each format. Empty if there is nothing to show."""
    failure: str | None = None

    def webp(self) -> bytes:
        """The PNG's pixels in 70% of the space, for the page."""
        image, webp = Image.open(io.BytesIO(self.files["png"])), io.BytesIO()
        image.thumbnail((_LARGEST_WEBP_SIDE, _LARGEST_WEBP_SIDE))
        image.save(webp, "webp", lossless=True, quality=50, method=3)
        return webp.getvalue()


def figure_files(name: str, datasets: list[str], further: Iterable[str] = ()) -> set[str]:
    """The file names that a benchmark's figures on these training sets may have."""
    stems = [name, *(f"{name}-{dataset}" for dataset in datasets if len(datasets) > 1)]
    stems += [f"{stem}-{suffix}" for suffix in further for stem in stems]
    return {f"figures/{stem}.{suffix}" for stem in stems for suffix in FORMATS}


def styled(manifest: Manifest, style: Style) -> PlotData:
    """A `PlotData` with the methods' names, colours and markers, but no results yet."""
    return PlotData(
        dataset="",
        rows=pd.DataFrame(),
        metrics=pd.DataFrame(),
        tables={},
        colors=method_colors(manifest, style),
        names=dataset_names(manifest) | display_names(manifest, style),
        highlighted=tuple(style.highlight),
        width=style.width,
        _markers=method_markers(manifest),
        _joining=None if style.methods else (*users_methods(manifest), *style.highlight),
    )


def benchmark_views(
    manifest: Manifest,
    tables: Mapping[str, pd.DataFrame],
    benchmarks: Mapping[str, type[Benchmark]],
    style: Style = PLAIN,
) -> Iterator[View]:
    looks = styled(manifest, style)
    for name, record in manifest.benchmarks.items():
        if name not in benchmarks:
            logger.warning(
                "the figure of %s needs its file, and is left out: add --plugin FILE", name
            )
            continue
        cls, datasets = benchmarks[name], list(record.protocol.networks)
        groups = [datasets] if cls.one_figure else [[dataset] for dataset in datasets]
        for group in groups:
            shown = {
                key: tables[key][tables[key]["dataset"].isin(group)]
                for key in ("metrics", name, *record.tables)
            }
            metrics = shown["metrics"][shown["metrics"]["benchmark"] == name]
            present = {*shown[name]["method"], *metrics["method"]}
            data = replace(
                looks,
                dataset=", ".join(group),
                names={**looks.names, **display_names(manifest, style, group)},
                rows=shown[name],
                metrics=meaningful(metrics),
                tables={table.removeprefix(f"{name}-"): shown[table] for table in record.tables},
                colors={label: color for label, color in looks.colors.items() if label in present},
            )
            if data.colors:
                yield name if len(groups) == 1 else f"{name}-{group[0]}", cls, data


def benchmark_drawings(views: Iterable[View]) -> Iterator[Drawing]:
    for name, cls, data in views:
        yield Drawing(name, _caption(cls.plot.__doc__ or cls.__doc__), partial(cls.plot, data))
        for suffix, in_report in cls.further_figures.items():
            plot = getattr(cls, f"plot_{suffix.replace('-', '_')}")
            caption, place = _caption(plot.__doc__), cls.opening_figures.get(suffix, math.inf)
            yield Drawing(f"{name}-{suffix}", caption, partial(plot, data), in_report, place=place)


def _caption(docstring: str | None) -> str:
    return " ".join((docstring or "").split())


@contextmanager
def house_style(width: float | None = None) -> Iterator[None]:
    import seaborn as sns

    style = {**sns.axes_style("whitegrid"), **sns.plotting_context("paper", 1.1), **_STYLE}
    style |= column_width.STYLE if width else {}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in a user's name for a class
        yield


def warn_of_missing_glyphs(style: Style) -> None:
    with house_style():
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    for label, name in style.names.items():
        if not all(font.get_char_index(ord(letter)) for letter in "".join(name.split())):
            logger.warning("the figures' font lacks some characters of the name for %s", label)


def render(drawing: Drawing) -> Picture:
    files, failures = {}, list[str]()
    with recording_failure(f"the figure of {drawing.name}", failures), house_style(drawing.width):
        if figure := drawing.figure():
            files = _files(figure, dpi=300 if drawing.width else 150)
    return Picture(drawing, files, *failures)


def _files(figure: Figure, dpi: int) -> dict[str, bytes]:
    """Encode the figure in each format, with one layout for all of them."""
    figure.set_dpi(dpi)  # on which the width of text depends
    if figure.axes and (engine := figure.get_layout_engine()):
        engine.execute(figure)
    # With any engine, even the one called "none", `savefig` would draw the figure twice.
    with matplotlib.rc_context(
        {"figure.constrained_layout.use": False, "figure.autolayout": False}
    ):
        figure.set_layout_engine(None)
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", dpi=dpi, metadata={"CreationDate": None})
    return {"png": _png(figure), "pdf": pdf.getvalue()}


def _png(figure: Figure) -> bytes:
    """Encode with a palette of 128 colours, which takes a third of the space of full colour."""
    canvas, png = FigureCanvasAgg(figure), io.BytesIO()
    pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image.quantize(128, dither=Image.Dither.NONE).save(png, "png", dpi=(figure.dpi, figure.dpi))
    return png.getvalue()
