"""Delete the published figures, tables and reports that need not be committed (`make prune`).

A published folder keeps its manifest, its CSV files and the figures that a page of the docs links
to. `paper` and `quick` also keep their reports. `uqbench plot` redraws the rest.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLISHED = ROOT / "results" / "published"
PAGES = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
KEPT_REPORTS = (PUBLISHED / "paper" / "report.html", PUBLISHED / "quick" / "report.html")


def linked_files(page: Path) -> list[Path]:
    """The files and folders of the repository that a page links to or shows."""
    targets = re.findall(r"\]\((?!https://)([^)#]+)", page.read_text(encoding="utf-8"))
    return [(page.parent / target).resolve() for target in targets]


def redundant_files() -> Iterator[Path]:
    """Only files that a manifest lists are candidates, since uqbench wrote those."""
    kept = {*KEPT_REPORTS, *(target for page in PAGES for target in linked_files(page))}
    for manifest in sorted(PUBLISHED.rglob("manifest.json")):
        for name in json.loads(manifest.read_bytes())["files"]:
            path = manifest.parent / name
            if path.suffix != ".csv" and path not in kept and path.exists():
                yield path


if __name__ == "__main__":
    redundant = list(redundant_files())
    for file in redundant:
        file.unlink()
    print(f"Deleted {len(redundant)} files that `uqbench plot` can redraw.")
