"""The source hash that serves as a plug-in's revision if its class declares none.

The hash ignores comments, docstrings, layout and the version of Python. Stored results contain it,
so its definition must never change. The cache does not use it.
"""

import ast
import hashlib
from collections.abc import Mapping
from functools import cache

from uqbench.layout import PLUGIN_FOLDERS
from uqbench.plugins.sources import Source

_CHANGE_NO_NUMBER = (
    "figure_color",
    "figure_marker",
    "display_name",
    "display_order",
    "label_note",
    "headlines",
    "also_gated",
    "search_space",
    "further_figures",
)
_LEAD_TO_NETWORKS = {
    *("*", "Benchmark", "BenchmarkConfig", "Evaluation", "FittedMethod", "Layer", "LayeredNetwork"),
    *("Options", "PredictionBenchmark", "Predictions", "Resampling", "Round", "Score"),
    *("SequentialBenchmark", "api", "check", "cli", "compare", "fit", "gate", "load", "plot"),
    *("predict", "presentation", "score", "table", "tune"),
}
_DRAWING = ("plot", "claims", "footnote")


def source_hash(sources: Mapping[str, Source], *, drawing: bool = True) -> str:
    """Hash the sources. If `drawing` is false, a benchmark's figures and claims are ignored."""
    texts = [_meaning(source.text, drawing) for source in sources.values()]
    packages = {name for source in sources.values() for name in _named_packages(source.text)}
    texts += ["Module(body=[])"] * len(packages - sources.keys())
    return hashlib.sha256("\0".join(sorted(texts)).encode()).hexdigest()[:16]


@cache
def _named_packages(text: str) -> set[str]:
    """The plug-in folders whose empty `__init__.py` the hash has always counted for this text."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return set()
    names = set()
    for node in nodes:
        match node:
            case ast.ImportFrom("uqbench", aliases, 0):
                names |= {alias.name for alias in aliases}
            case ast.Import(aliases) if any(a.name.split(".")[0] == "uqbench" for a in aliases):
                names |= {one.attr for one in nodes if isinstance(one, ast.Attribute)}
    folders = names & {*PLUGIN_FOLDERS} | ({"networks"} if names & _LEAD_TO_NETWORKS else set())
    return {f"uqbench.{folder}" for folder in folders}


@cache
def _meaning(text: str, drawing: bool) -> str:
    try:
        module = ast.parse(text)
    except SyntaxError:
        return text
    for node in [node for node in module.body if isinstance(node, ast.ClassDef)]:
        if "name" in map(_defined, node.body):  # a plug-in
            ignored = _CHANGE_NO_NUMBER if drawing else (*_CHANGE_NO_NUMBER, *_DRAWING)
            for scope, names in ((node, ignored), (module, ())):
                scope.body = [
                    statement
                    for statement in scope.body
                    if _defined(statement) not in names
                    and (drawing or not _defined(statement).startswith(("plot_", "_plot_")))
                ]
    return _dump(module)


def _defined(statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return ""


def _dump(node: object) -> str:
    """Like `ast.dump`, without the empty fields and parts that differ between Pythons."""
    match node:
        case ast.Expr(ast.Constant()):
            return ""
        case ast.JoinedStr(parts):
            return f"f{_dump([part for part in parts if getattr(part, 'value', None) != ''])}"
        case ast.Constant(value):
            return ascii(value)
        case ast.AST():
            fields = (f"{k}={_dump(v)}" for k, v in ast.iter_fields(node) if v not in (None, []))
            return f"{type(node).__name__}({','.join(fields)})"
        case list():
            return f"[{','.join(filter(None, map(_dump, node)))}]"
    return ascii(node)
