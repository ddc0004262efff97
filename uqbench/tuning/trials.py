"""The settings that a search tries."""

import json
from collections.abc import Collection, Sequence

from scipy.stats import qmc

from uqbench.base.fit_spec import Changes
from uqbench.base.method import UncertaintyMethod
from uqbench.base.settings import Range, as_json
from uqbench.errors import InputError

_PATIENCE = 20  # points to draw for each trial, before a small space counts as used up


def trials(
    method: UncertaintyMethod, count: int, given: Collection[str], effort: float = 1
) -> list[Changes]:
    """The defaults, then distinct points of a Halton sequence, without the settings in `given`.

    A larger `count` extends the list, so that it reuses the earlier fits. `effort` is the task's
    factor on the length of training.
    """
    space, steps = dict(method.search_space()), getattr(method.config, "steps", None)
    if type(steps) is int and (space or not method.candidates()):
        # It comes first, so that the n-th trial of every method has the same share of its default.
        space = {"steps": Range.of_steps(round(effort * steps))} | space
    space = {name: values for name, values in space.items() if name not in given}
    for name, values in space.items():
        if not isinstance(values, Range) and (
            isinstance(values, str) or not isinstance(values, Sequence) or not values
        ):
            raise InputError(f"{method.name}'s search_space must give {name} a Range or a list")
    proposed = [{k: v for k, v in one.items() if k not in given} for one in method.candidates()]
    if space:
        points = qmc.Halton(len(space), seed=0).random(_PATIENCE * count).tolist()
        proposed = [
            dict(zip(space, map(_at, space.values(), point), strict=True)) for point in points
        ]
    defaults = as_json(method.config)
    distinct: dict[str, Changes] = {}
    for changes in [{}, *proposed]:
        distinct.setdefault(json.dumps(defaults | changes), changes)
    return list(distinct.values())[:count]


def _at(values: Range | Sequence[object], share: float) -> object:
    return values.at(share) if isinstance(values, Range) else values[int(share * len(values))]
