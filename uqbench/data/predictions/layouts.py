"""The layouts of `docs/scoring.md`: which columns or arrays hold predictions, by their names."""

from collections.abc import Sequence
from typing import NamedTuple

from uqbench.data.predictions.names import affixes, listed, named, positions, role, spread_named
from uqbench.data.predictions.records import ScoreOptions, Values
from uqbench.errors import InputError, as_option

LAYOUTS: dict[Values, tuple[str, ...]] = {
    "probabilities": ("probabilities",),
    "logits": ("logits",),
    "mean-std": ("mean", "std"),
    "mean-variance": ("mean", "variance"),
    "draws": ("draws",),
    "interval": ("low", "high"),
}
"""For each kind of values, the roles of its parts. The first layout that a file has is read."""
REGRESSIONS: tuple[Values, ...] = ("mean-std", "mean-variance", "draws", "interval")


class Layout(NamedTuple):
    values: Values | None
    """The kind of the values, or None if it must be inferred from the numbers."""
    parts: list[list[str]]
    """For each role, its columns or arrays: one for each class or draw. Logits may follow
    probabilities."""
    classes: list[str] | None = None


def by_names(names: list[str], kinds: Sequence[Values], options: ScoreOptions) -> Layout | None:
    """The first of these layouts that `names` have, and that `options` allow."""
    if options.columns and options.values == "draws":
        return Layout("draws", [names])
    allowed = (kind for kind in kinds if options.values in (None, kind))
    found = [layout for kind in allowed if (layout := _layout(names, kind))]
    if options.level is not None and len(found) > 1 and found[-1].values == "interval":
        raise InputError(
            f"the predictions have both bounds and a spread, and the bounds may be of another "
            f"level; choose with {as_option('values', 'interval')} or "
            f"{as_option('values', str(found[0].values))}"
        )
    return found[0] if found else None


def _layout(names: list[str], values: Values) -> Layout | None:
    series = [_numbered(names, one) for one in LAYOUTS[values]]
    if series[0] and all(one.keys() == series[0].keys() for one in series):
        return Layout(values, [[one[number] for number in series[0]] for one in series])
    parts = [named(names, one, one.replace("mean", "prediction")) for one in LAYOUTS[values]]
    return Layout(values, parts) if all(len(part) == 1 for part in parts) else None


def as_asked(names: list[str], values: Values, origin: str) -> Layout:
    """The layout that reads all of `names` as the kind of regression that `--values` gives."""
    if values == "draws":
        return Layout(values, [names])
    if len(names) != 2 and (values, len(names)) != ("interval", 3):
        raise InputError(
            f"{as_option('values', values)} needs two columns, and {origin} has {listed(names)}; "
            f"name them with {as_option('columns')}"
        )
    names = sorted(names, key=lambda name: bool(spread_named(name)))
    if (said := spread_named(names[-1])) and f"mean-{said}" != values:
        raise InputError(
            f"{names[-1]!r} in {origin} is named as a {said.replace('std', 'standard deviation')}; "
            f"read it with {as_option('values', f'mean-{said}')}, or rename it"
        )
    return Layout(values, [[name] for name in names])


def one_probability(
    names: list[str], labels: Sequence[str], values: Values | None
) -> Layout | None:
    """The one column like `p1`, `p_cat`, `prob`, `score` or `logit`, for two classes."""
    found: list[Layout] = []
    for name in names:
        ways = [(name, None), *affixes(name)]
        for affix, own in ways:
            kind = role(affix) if own or role(affix) != "score" else "probabilities"
            is_class = own is None or positions([own], [*labels, "0", "1"]) != [-1]
            if is_class and kind in ("probabilities", "logits"):
                called: Values = "logits" if kind == "logits" else "probabilities"
                found.append(Layout(values or called, [[name]], [own] if own else None))
                break
    if len(found) > 1:
        found = [layout for layout in found if layout.values == "probabilities"]
    return found[0] if len(found) == 1 else None


def no_layout(origin: str, names: list[str]) -> InputError:
    return InputError(
        f"{origin} has none of the usual layouts of predictions among [{listed(names)}]; name "
        f"them with {as_option('columns')}, and say with {as_option('values')} which they are: "
        f"{', '.join(LAYOUTS)}"
    )


def _numbered(names: list[str], wanted: str) -> dict[str, str]:
    """The names like `mean_0` and `mean_1`, by their numbers."""
    ways = ((name, *way) for name in names for way in affixes(name))
    return {rest: name for name, affix, rest in ways if rest.isdecimal() and role(affix) == wanted}
