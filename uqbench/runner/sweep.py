"""Turns a sweep into labels: one for each combination of a method's swept values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from uqbench.errors import InputError

MOST_POINTS = 1000


class Point(NamedTuple):
    label: str
    owner: str
    """The method or label that is swept."""
    settings: dict[str, Any]


def as_list(values: Any) -> list[Any]:
    """Convert to a list. Text is split at commas outside brackets, as in `[16,32],[64]`."""
    if isinstance(values, str):
        return [one.strip() for one in re.findall(r"\s*\[[^\]]*\]|[^,]+", values) if one.strip()]
    return list(values.tolist() if hasattr(values, "tolist") else values)


def as_text(value: object) -> str:
    return f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def points(sweep: Mapping[str, Sequence[object]]) -> Iterator[Point]:
    grids: dict[str, dict[str, Sequence[object]]] = {}
    for path, values in sweep.items():
        owner, _, name = path.rpartition(".")
        if not owner or not name or not values:
            raise InputError("a sweep must be NAME.SETTING=A,B,C, as mc-dropout.rate=0.1,0.3")
        grids.setdefault(owner, {})[name] = list({as_text(v): v for v in values}.values())
    if (count := sum(prod(map(len, grid.values())) for grid in grids.values())) > MOST_POINTS:
        raise InputError(f"the sweep has {count:,} combinations; the limit is {MOST_POINTS:,}")
    for owner, grid in grids.items():
        taken = set()
        for number, values in enumerate(product(*grid.values()), 1):
            settings = dict(zip(grid, values, strict=True))
            words = (f"{name}-{as_text(value).strip('[]')}" for name, value in settings.items())
            label = re.sub(r"[^\w.+-]", "+", "-".join([owner, *words]), flags=re.ASCII)
            if len(label) > 80 or label in taken:
                label = f"{label[:70]}-{number}"
            taken.add(label)
            yield Point(label, owner, settings)
