"""Draws every benchmark's figure from a folder's tables."""

import io
import logging
from pathlib import Path

import matplotlib
import seaborn as sns

from uqbench._files import write_atomically
from uqbench._registry import Registry
from uqbench._results import Folder, typed
from uqbench.plotting import PlotData, _colors

logger = logging.getLogger("uqbench")
_STYLE = {"pdf.fonttype": 42, "figure.constrained_layout.use": True, "grid.color": "0.92"}


def draw_figures(out: Path, folder: Folder, registry: Registry) -> tuple[list[Path], list[str]]:
    """Returns the paths written, and a reason for each figure that could not be drawn."""
    written: list[Path] = []
    failures = []
    tables = {name: typed(table) for name, table in folder.tables.items()}
    colors = _colors(folder.manifest.methods)
    for name, record in folder.manifest.benchmarks.items():
        if name not in registry.benchmarks:
            logger.warning("the figure of %s needs its file: add --plugin FILE", name)
            continue
        datasets = record.protocol.networks
        for dataset in datasets:
            own = {key: table[table["dataset"] == dataset] for key, table in tables.items()}
            metrics = own["metrics"][own["metrics"]["benchmark"] == name]
            present = {*own[name]["method"], *metrics["method"]}
            data = PlotData(
                dataset=dataset,
                rows=own[name],
                metrics=metrics,
                tables={table.removeprefix(f"{name}-"): own[table] for table in record.tables},
                colors={label: color for label, color in colors.items() if label in present},
            )
            stem = name if len(datasets) == 1 else f"{name}-{dataset}"
            paths = [out / "figures" / f"{stem}.{suffix}" for suffix in ("png", "pdf")]
            files = {}
            try:
                files = _render(registry, name, data, paths) if present else {}
            except Exception as error:
                failures.append(f"the figure of {name}: {type(error).__name__}: {error}")
            write_atomically(files)
            written += files
            for stale in set(paths) - files.keys():  # it would show results that are gone
                stale.unlink(missing_ok=True)
    return written, failures


def _render(registry: Registry, name: str, data: PlotData, paths: list[Path]) -> dict[Path, bytes]:
    style = {**sns.axes_style("whitegrid"), **sns.plotting_context("paper", 1.1), **_STYLE}
    with matplotlib.rc_context(style):
        figure = registry.benchmarks[name].cls.plot(data)
        if figure is None:
            return {}
        files = {}
        for path in paths:
            stream = io.BytesIO()
            undated = {"CreationDate": None} if path.suffix == ".pdf" else None
            figure.savefig(stream, format=path.suffix[1:], dpi=150, metadata=undated)
            files[path] = stream.getvalue()
    return files
