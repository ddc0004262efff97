"""What the user asked for, from options or from a TOML file."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import pydantic
from pydantic import Field

from uqbench._errors import InputError, unknown
from uqbench._files import read_text

Names = Annotated[list[str], Field(min_length=1)]


class Request(pydantic.BaseModel):
    """The part of a run that decides its numbers. Its fields are the keys of a config file."""

    profile: str = "quick"
    methods: Names | None = None
    benchmarks: Names | None = None
    seeds: Annotated[list[pydantic.NonNegativeInt], Field(min_length=1)] = [0]
    network: str | None = None
    plugins: list[Path] = []
    settings: dict[str, dict[str, Any]] = {}
    """By method, label, benchmark or data set."""
    labels: dict[str, str] = {}
    """Further names under which a method runs, each with settings of its own."""


def make_request(
    config: Path | None, settings: Mapping[str, object], **options: object | None
) -> Request:
    """The config file's request, overridden by `options` and by `OWNER.SETTING` values."""
    fields = _read_config(config) if config else {}
    request = _validated(fields, f"{config}: ")
    given = {name: value for name, value in options.items() if value is not None}
    from_file = request.plugins
    request = _validated(fields | given, "")
    if config:
        request.plugins = [config.parent / file for file in from_file] + (
            request.plugins if "plugins" in given else []
        )
    for path, value in settings.items():
        owner, _, name = path.rpartition(".")
        if not owner or not name:
            raise InputError(f"the setting {path!r} must be NAME.SETTING, as in mc-dropout.rate")
        request.settings.setdefault(owner, {})[name] = value
    request.seeds = sorted(set(request.seeds))
    return request


def split_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """`NAME=VALUE` options as a dictionary."""
    values: dict[str, object] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{assignment!r} must be NAME=VALUE")
        values[name.strip()] = value.strip()
    return values


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    return _folder(given, "UQBENCH_DATA", "data")


def cache_folder(given: str | os.PathLike[str] | None) -> Path:
    return _folder(given, "UQBENCH_CACHE", "runs")


def _folder(given: str | os.PathLike[str] | None, variable: str, name: str) -> Path:
    default = platformdirs.user_cache_path("uqbench") / name
    return Path(given or os.environ.get(variable) or default).expanduser()


def _read_config(path: Path) -> dict[str, Any]:
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    for key in fields.keys() - Request.model_fields.keys():
        raise unknown(f"key in {path.name}", key, Request.model_fields)
    return fields


def _validated(fields: Mapping[str, object], origin: str) -> Request:
    try:
        return Request.model_validate(fields)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise InputError(f"{origin}{place} cannot be {first['input']!r}: {first['msg']}") from None
