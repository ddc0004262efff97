"""What the user asked for, from options or from a TOML file."""

import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from uqbench.backends.text_model import is_for_text
from uqbench.base.profile import OWN_DATA, OWN_OOD
from uqbench.errors import InputError, as_option, unknown
from uqbench.files import read_text
from uqbench.runner import sweep as sweeps
from uqbench.runner.cache import Cache
from uqbench.runner.options import ABOUT, Options
from uqbench.runner.python_values import as_fields, is_in_memory, keep_frames, with_files
from uqbench.runner.resources import Resources

Names = Annotated[list[str], Field(min_length=1)]
_MOST_SEEDS = 10_000
OF_DATA = ("target", "task", "group", "time")


def _with_ranges(seeds: object) -> object:
    """Spell out items such as "0-4", which includes both ends."""
    if isinstance(seeds, str):
        seeds = seeds.split(",")
    if not isinstance(seeds, Iterable):
        return seeds
    spelled: list[object] = []
    for item in islice(seeds, _MOST_SEEDS + 1):
        if ends := re.fullmatch(r"\s*(\d+)\s*[-\N{EN DASH}]\s*(\d+)\s*", str(item)):
            if int(ends[1]) > int(ends[2]):
                raise ValueError("a range goes upwards, as in 0-4")
            spelled += range(int(ends[1]), int(ends[2]) + 1)[: _MOST_SEEDS + 1]
        elif isinstance(item, str) and not re.fullmatch(r"\s*-?\d+\s*", item):
            raise ValueError("write whole numbers and ranges, as in 0,1,2 or 0-4")
        else:
            spelled.append(item)
        if len(spelled) > _MOST_SEEDS:
            raise ValueError(f"a run takes at most {_MOST_SEEDS:,} seeds")
    return spelled


Seeds = Annotated[
    list[pydantic.NonNegativeInt], Field(min_length=1), pydantic.BeforeValidator(_with_ranges)
]


class Tuned(pydantic.BaseModel, extra="forbid"):
    """What `uqbench tune` chose for one method on one data set."""

    trials: pydantic.PositiveInt
    network: str | None = None
    rows: str | None = None
    """A digest of the training and validation rows that the search used."""
    splits: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """The changes to the settings in each split, since each has validation rows of its own."""


class Request(pydantic.BaseModel):
    """What `run`, `gate` or `tune` is asked for. Its fields are the keys of a config file."""

    profile: str = "quick"
    methods: Names | None = None
    benchmarks: Names | None = None
    seeds: Seeds = [0]
    network: str | None = None
    base: str | None = None
    sweep: dict[str, list[Any]] = {}
    plugins: list[Path] = []
    settings: dict[str, dict[str, Any]] = {}
    """Changes to the settings, by method, label, benchmark or data set."""
    labels: dict[str, str] = {}
    """Additional names for a method or an earlier label, each of which has its own settings."""
    tuned: dict[str, dict[str, Tuned]] = {}
    """Tuned settings by data set, and then by method or label."""
    data: Path | None = None
    target: str | None = None
    task: Literal["classification", "regression"] | None = None
    group: str | None = None
    time: str | None = None
    ood: Path | None = None
    _resources: Resources = pydantic.PrivateAttr(default_factory=Resources.of)
    _swept: dict[str, sweeps.Point] = {}
    _parents: dict[str, str] = {}
    _options: list[str] = []
    _command: list[str] = ["run"]
    _pairs: frozenset[tuple[str, str]] | None = None

    @classmethod
    def of(
        cls,
        options: Options,
        defaults: Mapping[str, Any] | None = None,
        command: Sequence[str] = (),
    ) -> "Request":
        """The options override the config file, and that overrides the keys of `defaults`.

        `command` holds the words that come before the options, if they are not `run`.
        """
        if mistyped := options.keys() - ABOUT.keys():
            raise TypeError(f"unexpected keyword argument {min(mistyped)!r}")
        given: dict[str, Any] = {k: v for k, v in with_files(options).items() if v is not None}
        resources = Resources.of(
            **{k: given.pop(k) for k in given.keys() & Resources.__annotations__}
        )
        config = Path(given.pop("config")) if "config" in given else None
        settings = dict(given.pop("settings", {}))
        values, given = given, as_fields(given)

        fields = {**(defaults or {}), **(_read_config(config) if config else {})}
        request = _validated(fields, f"{config}: " if config else "")
        if config:
            fields |= _relative_to(config.parent, request, fields.keys())
            plugins = [*fields.get("plugins", ()), *given.get("plugins", ())]
            request = _validated(fields | given | {"plugins": plugins}, "")
        else:
            request = _validated(fields | given, "")
        request.seeds = sorted(set(request.seeds))
        request._resources, request._command = resources, list(command or ["run"])
        if any(is_in_memory(values.get(key)) for key in ("data", "ood")):
            (resolved := request.model_copy(deep=True))._apply(settings)
            own: dict[str, object] = {"text": ""} if is_for_text(request.network) else {}
            own |= resolved.settings.get(OWN_DATA, {})
            request = request.model_copy(
                update=keep_frames(values, own, Cache(resources.cache_dir))
            )
        request._options = ["--config", str(config)] if config else []
        request._options += _as_options(request, given, settings)
        request._apply(settings)
        return request

    @property
    def resources(self) -> Resources:
        """Where the run computes, reads and writes. None of these choices changes a result."""
        return self._resources

    def using(self, **resources: Any) -> "Request":
        copy = self.model_copy()
        copy._resources = replace(self._resources, **resources)
        return copy

    def command(self) -> str:
        """A command line that makes the same request."""
        return shlex.join(["uqbench", *self._command, *self._options])

    def method_of(self, label: str) -> str:
        return self.labels.get(label, label)

    def lineage(self, label: str) -> list[str]:
        """The label, the labels that it starts from, the nearest first, and then its method."""
        names = [label]
        while (parent := self._parents.get(names[-1], label)) not in names:
            names.append(parent)
        return names

    def given(self, label: str) -> dict[str, Any]:
        """The user's own settings of a method or label."""
        return self.settings.get(self.method_of(label), {}) | self.settings.get(label, {})

    def part(self, seeds: list[int], pairs: frozenset[tuple[str, str]]) -> "Request":
        """A copy of the request with other seeds, restricted to these (benchmark, method) pairs."""
        benchmarks, methods = (sorted(set(names)) for names in zip(*pairs, strict=True))
        changes = {"seeds": sorted(seeds), "benchmarks": benchmarks, "methods": methods}
        part = self.model_copy(update=changes)
        part._pairs = pairs
        return part

    @property
    def is_part(self) -> bool:
        return self._pairs is not None

    def includes(self, benchmark: str, method: str) -> bool:
        return self._pairs is None or (benchmark, method) in self._pairs

    def sweep_point(self, label: str) -> sweeps.Point | None:
        return self._swept.get(label)

    def _add_sweep(self) -> None:
        """Replace each swept method with its labels. Without `methods`, only those labels run."""
        self._swept = {point.label: point for point in sweeps.points(self.sweep)}
        for label, owner, settings in self._swept.values():
            self.labels[label], self.settings[label] = owner, dict(settings)
        if owners := {point.owner for point in self._swept.values()}:
            self.methods = [*(m for m in self.methods or () if m not in owners), *self._swept]

    def _apply(self, settings: Mapping[str, object]) -> None:
        """File each setting under its owner, including inherited settings and those of `--data`."""
        for path, value in settings.items():
            owner, _, name = path.rpartition(".")
            if not owner or not name:
                raise InputError(f"the setting {path!r} must be NAME.SETTING, as mc-dropout.rate")
            self.settings.setdefault(owner, {})[name] = value
        self._add_sweep()
        order, self._parents = list(self.labels), dict(self.labels)
        for label, parent in self.labels.items():
            if parent != label and parent in self.labels:
                if order.index(parent) > order.index(label):
                    raise InputError(f"the label {parent!r} must be defined before {label!r}")
                self.labels[label] = self.labels[parent]
                self.settings[label] = self.settings.get(parent, {}) | self.settings.get(label, {})
        of_data = {key: value for key in OF_DATA if (value := getattr(self, key))}
        if self.data:
            self.settings.setdefault(OWN_DATA, {}).update(of_data, path=str(self.data))
        elif of_data:
            raise InputError(f"{as_option(next(iter(of_data)))} needs {as_option('data')}")
        if self.ood:
            self.settings[OWN_OOD] = self.settings.get(OWN_DATA, {}) | {"ood": str(self.ood)}


def _relative_to(folder: Path, request: Request, keys: Set[str]) -> dict[str, Any]:
    """Resolve the paths in a config file relative to the file's folder."""
    moved: dict[str, Any] = {"plugins": [folder / file for file in request.plugins]}
    moved |= {key: folder / getattr(request, key).expanduser() for key in keys & {"data", "ood"}}
    return moved | {"network": moved_network(request.network, folder.joinpath)}


def moved_network(name: str | None, move: Callable[[Path], object]) -> str | None:
    """`FILE.py:function` with `move` applied to its file. Any other name stays as it is."""
    file, _, function = (name or "").rpartition(":")
    return f"{move(Path(file).expanduser())}:{function}" if file.endswith(".py") else name


def _as_options(
    request: Request, given: Mapping[str, Any], settings: Mapping[str, object]
) -> Iterator[str]:
    def text(value: object) -> str:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    for name in given:
        if name == "plugins":
            yield from (word for file in given[name] for word in ("--plugin", str(file)))
        elif name == "sweep":
            for path, values in given[name].items():
                yield from ("--sweep", f"{path}={','.join(map(sweeps.as_text, values))}")
        else:
            yield from (f"--{name}", text(getattr(request, name)))
    for path, value in settings.items():
        yield from ("--set", f"{path}={text(value)}")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if mistyped := fields.keys() - Request.model_fields.keys():
        raise unknown(f"key in {path.name}", min(mistyped), Request.model_fields)
    return fields


def _validated(fields: Mapping[str, object], origin: str) -> Request:
    try:
        return Request.model_validate(fields)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"] if isinstance(part, str))
        if first["type"] == "missing":
            raise InputError(f"{origin}{place} is missing") from None
        reason = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{origin}{place} cannot be {first['input']!r}: {reason}") from None
