"""MkDocs' hooks, which make the README the first page, list the options, and copy linked files.

The pages link to figures and source outside `docs/`, which works in the repository. The site gets
a copy of each under `files/`.
"""

import html
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from uqbench.runner.options import ABOUT, in_python

ROOT = Path(__file__).resolve().parent.parent
DOCS, README = ROOT / "docs", ROOT / "README.md"
LINK = re.compile(r"\[([^\[\]]*)\]\((?!https://)([^)#]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(README)))
    for page in (README, *DOCS.glob("*.md")):
        for link in LINK.finditer(page.read_text(encoding="utf-8")):
            target = _target(page, link[2])
            if target.is_file() and not files.get_file_from_path(place := _place(target)):
                files.append(File.generated(config, place, abs_src_path=str(target)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    source = Path(page.file.abs_src_path or "")

    def relinked(link: re.Match[str]) -> str:
        target = _target(source, link[2])
        return link[1] if target.is_dir() else f"[{link[1]}]({_place(target)}{link[3] or ''})"

    rows = "".join(f"| `{name}` | {html.escape(in_python(name), False)} |\n" for name in ABOUT)
    markdown = markdown.replace("<!-- options -->", f"| Option | Meaning |\n| --- | --- |\n{rows}")
    return LINK.sub(relinked, markdown)


def _target(page: Path, link: str) -> Path:
    """A results folder stands for its report, where that is committed."""
    target = (page.parent / link).resolve()
    return target / "report.html" if (target / "report.html").is_file() else target


def _place(target: Path) -> str:
    if target == README:
        return "index.md"
    if target.is_relative_to(DOCS):
        return target.relative_to(DOCS).as_posix()
    # MkDocs leaves out names that start with a dot.
    return "files/" + target.relative_to(ROOT).as_posix().removeprefix(".")
