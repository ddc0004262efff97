"""How `uqbench list` prints a plug-in and its settings."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from uqbench.backends.architectures import default_network
from uqbench.backends.layered import LayeredNetwork
from uqbench.base.method import Problem, UncertaintyMethod
from uqbench.base.profile import Profile, is_built_in, preset
from uqbench.base.settings import Range, as_json, override
from uqbench.errors import Unsupported


def show(cls: Any, config: object = None) -> None:
    print(f"  {cls.name}: {(cls.__doc__ or '').strip().partition(chr(10))[0]}")
    if config is not None:
        _line("settings", _assignments(as_json(config)))


def show_methods(classes: Iterable[type[UncertaintyMethod]], profile: Profile) -> None:
    """Print each method's defaults for three typical problems, since defaults depend on them."""
    budget, dense = profile.budget, default_network(images=False)
    lenet = LayeredNetwork(default_network(images=True), (1, 28, 28), 10)
    problems = {
        "images": Problem("classification", lenet, 3500 if budget == "quick" else 55_000, budget),
        "toy": Problem("regression", LayeredNetwork(dense, (1,), 1), 20, budget, 0.15),
        "table": Problem("classification", LayeredNetwork(dense, (10,), 2), 1000, budget),
    }
    print(
        f"Methods, with their defaults for {problems['images'].rows:,} images on {lenet.name}, "
        f"the toy, and a table of {problems['table'].rows:,} rows in two classes"
    )
    for cls in classes:
        show(cls)
        built = {}
        for heading, problem in problems.items():
            changes = preset(profile, cls) if problem.images else {}
            config = override(cls.defaults(problem), changes, cls.name)
            try:
                if is_built_in(cls):  # a user's method may be slow to build, or faulty
                    built[heading] = cls(problem, config)
                _line(heading, _assignments(as_json(config)))
            except Unsupported as reason:
                _line(heading, f"declined, since {reason}")
        for dataset in profile.settings_on:
            _line(f"changed on {dataset}", _assignments(preset(profile, cls, dataset)))
        if built:
            heading, method = built.popitem()
            _line(f"candidates ({heading})", "; ".join(map(_assignments, method.candidates())))
            _line(f"search space ({heading})", _assignments(method.search_space()))


def _assignments(values: Mapping[str, object]) -> str:
    def text(value: object) -> str:
        if isinstance(value, Range):
            return f"{value.low:g}..{value.high:g}"
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return " ".join(f"{name}={text(value)}" for name, value in values.items())


def _line(heading: str, text: str) -> None:
    if text:
        first, rest = f"      {heading}: ", " " * 8
        print(
            textwrap.fill(
                text, 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
            )
        )
