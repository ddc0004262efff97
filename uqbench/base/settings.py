"""Parsing and validation of settings, which are the fields of frozen dataclasses."""

import dataclasses
import inspect
import json
import math
import sys
from collections.abc import Mapping
from typing import Any, TypeVar, get_origin, get_type_hints

import pydantic

from uqbench.errors import InputError, unknown

C = TypeVar("C")


@dataclasses.dataclass(frozen=True)
class NoConfig:
    """The settings of a plug-in that has none."""


@dataclasses.dataclass(frozen=True)
class Range:
    """A range of values that `uqbench tune` searches for one setting.

    If both bounds are integers, only integers are tried.
    """

    low: float
    high: float
    log: bool = False
    """Whether to spread the trials evenly over the logarithm."""

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf or (self.log and self.low <= 0):
            raise ValueError(
                f"{self} needs finite bounds with low <= high, and low above 0 if log=True"
            )

    @classmethod
    def of_steps(cls, default: int) -> "Range":
        """The lengths of training that `tune` searches: from a quarter of the default to twice."""
        return cls(max(default // 4, 1), 2 * default, log=True)

    def at(self, share: float) -> float:
        """Return the value at the fraction `share` of the range, to three significant digits."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        value = low * (high / low) ** share if self.log else low + share * (high - low)
        value = math.floor(value) if whole else float(f"{value:.3g}")
        return min(max(value, self.low), self.high)


def config_class(plugin: type) -> type | None:
    """The dataclass that the plug-in's nearest `config` annotation names."""
    for owner in plugin.__mro__:
        annotation = inspect.get_annotations(owner).get("config")
        if isinstance(annotation, str):  # under `from __future__ import annotations`
            annotation = getattr(sys.modules[owner.__module__], annotation, None)
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return annotation
    return None


def parse(config_type: type | None, values: Mapping[str, object], owner: str) -> dict[str, Any]:
    """Convert `values`, which may be command-line text, to the types of the settings."""
    config_type = config_type or NoConfig
    hints, bare = get_type_hints(config_type, include_extras=True), get_type_hints(config_type)
    names = [field.name for field in dataclasses.fields(config_type)]
    parsed = {}
    for name, value in values.items():
        if name not in names:
            raise unknown(f"setting of {owner}", name, names)
        given = value
        if isinstance(value, str) and get_origin(bare[name]) is tuple:
            given = [item.strip() for item in value.strip("[]()").split(",") if item.strip()]
        elif isinstance(value, str) and value.lower() == "none" and bare[name] is not str:
            given = None
        finite = pydantic.ConfigDict(allow_inf_nan=False)
        try:
            parsed[name] = pydantic.TypeAdapter(hints[name], config=finite).validate_python(given)
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should")
            raise InputError(f"{owner}.{name} cannot be {value!r}: {reason}") from None
    return parsed


def override(config: C, values: Mapping[str, object], owner: str) -> C:
    """A copy of `config` with `values` checked and applied."""
    parsed = parse(type(config), values, owner)
    try:
        return dataclasses.replace(config, **parsed)  # type: ignore[type-var]
    except ValueError as error:  # from the dataclass's own __post_init__
        raise InputError(f"{owner}: {error}") from None


def as_json(config: Any) -> dict[str, Any]:
    """The settings as they read back from a JSON file."""
    try:
        settings: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(config)))
    except TypeError as error:
        raise InputError(
            f"settings must be a dataclass of numbers, text, booleans and tuples: {error}"
        ) from None
    return settings
