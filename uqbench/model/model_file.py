"""The saved-model format: tensors, and a JSON description in the safetensors metadata."""

import json
import math
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic
import safetensors.torch
from pydantic import Field, FiniteFloat, PositiveInt
from torch import Tensor

from uqbench.backends.architectures import look_up
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.conventions import VERSION
from uqbench.backends.factory import Factory, fingerprint, same_fingerprint
from uqbench.base.journal import Journal
from uqbench.base.method import Budget, Problem, UncertaintyMethod
from uqbench.base.network import Network
from uqbench.base.settings import as_json
from uqbench.base.task import Kind
from uqbench.data.config import DataConfig
from uqbench.data.features import ColumnEncoder
from uqbench.data.preprocessor import Preprocessor
from uqbench.data.schema import Column, Schema
from uqbench.data.spelling import MISSING
from uqbench.data.standardize import Standardizer
from uqbench.errors import InputError
from uqbench.files import check_format, validated
from uqbench.model.checkpoints import load_state, snapshot, state_of, under
from uqbench.model.memory import WithinMemory
from uqbench.model.state import ModelState, build

FORMAT = "uqbench-model"
_MOST_INPUTS, _MOST_OUTPUTS = 20_000_000, 1_000_000
Positive = Annotated[FiniteFloat, Field(gt=0)]


class _Problem(pydantic.BaseModel):
    kind: Kind
    rows: PositiveInt
    budget: Budget
    noise_std: Positive | None


class _Network(pydantic.BaseModel):
    name: str
    input_shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=8)]
    outputs: Annotated[PositiveInt, Field(le=_MOST_OUTPUTS)]
    trained: bool = False
    frozen: list[tuple[float, float]] | None = None
    version: Annotated[int, Field(ge=1, le=VERSION)] | None = None
    """The format version in which the model was first saved, if that is not the file's version."""

    @pydantic.field_validator("input_shape")
    @classmethod
    def _within_limit(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        if math.prod(shape) > _MOST_INPUTS:
            raise ValueError(f"an input has more than the limit of {_MOST_INPUTS:,} values")
        return shape


class _ColumnV3(ColumnEncoder):
    unit: str = ""


class _PreprocessorV3(pydantic.BaseModel):
    """Formats 2 and 3 store the settings of `own-data` in place of a schema."""

    columns: list[_ColumnV3] = []
    given: tuple[str, ...] = ()
    reading: DataConfig

    def upgraded(self) -> dict[str, Any]:
        config = self.reading
        columns = tuple(
            Column(
                name=column.name,
                kind=column.kind,
                unit=column.unit,
                decimal=config.decimal,
                has_thousands=config.decimal is not None,
                dayfirst=config.dayfirst,
                not_missing=tuple(sorted(MISSING & {"none", *column.categories}))
                if column.kind == "category"
                else (),
                is_partial=True,
            )
            for column in self.columns
        )
        schema = Schema(
            columns, self.given, config.header, None, config.missing, config.not_missing
        )
        return {"table": schema if columns else None, "centre": config.centre}


class _Prepared(pydantic.BaseModel):
    """The fields that a model from `fit` or `export` has, and a model in the cache lacks."""

    preprocessor: Preprocessor | None = None
    classes: list[str] = []
    thresholds: dict[float, float | None] = {}
    """The conformal threshold for each coverage level. None stands for infinity."""
    network_revision: int | str | None = None
    """The revision of the user's network file, for a model without a `probe`."""

    @pydantic.field_validator("preprocessor", mode="before")
    @classmethod
    def _with_schema(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "reading" not in stored:
            return stored
        return stored | _PreprocessorV3.model_validate(stored).upgraded()


class Header(pydantic.BaseModel):
    format: str = FORMAT
    format_version: int = VERSION
    method: str
    settings: dict[str, Any]
    noise_factor: Positive | None = None
    temperature: Positive | None = None
    prepared: _Prepared | None = None
    holds_rows: bool = False
    probe: list[FiniteFloat] | None = None
    """The model's outputs for synthetic inputs at the time of saving."""
    problem: _Problem
    network: _Network


@dataclass(frozen=True)
class SavedModel:
    """The bytes of a saved model, with the class that opens them."""

    cls: type[UncertaintyMethod]
    data: bytes
    factory: Factory | str | None = None

    def load(self, device: str) -> ModelState:
        return from_bytes(self.data, self.cls, device, self.factory)


def to_bytes(fitted: ModelState, probe: list[float] | None = None) -> bytes:
    method, problem = fitted.method, fitted.method.problem
    tensors = {f"method.{key}": value for key, value in state_of(method).items()}
    tensors["journal"] = fitted.journal._text
    for name, scale in fitted.scales.items():
        tensors |= {f"{name}.mean": scale.mean, f"{name}.std": scale.std}
    network = problem.network
    tensors |= {f"network.{key}": value for key, value in network.state().items()}
    prepared = _Prepared(
        preprocessor=fitted.preprocessor,
        classes=list(fitted.classes or ()),
        thresholds={k: v if math.isfinite(v) else None for k, v in fitted.thresholds.items()},
    )
    header = Header(
        method=method.name,
        settings=as_json(method.config),
        noise_factor=fitted.noise_factor,
        temperature=fitted.temperature,
        prepared=prepared if fitted.applies_temperature else None,
        holds_rows=fitted.holds_rows,
        probe=probe,
        problem=_Problem.model_validate(problem, from_attributes=True),
        network=_Network(
            name=network.name,
            input_shape=network.data_shape,
            outputs=network.outputs,
            trained=network.is_trained,
            frozen=fingerprint(network.frozen),
            version=network.version,
        ),
    )
    description = json.dumps(header.model_dump(mode="json"))
    return safetensors.torch.save(snapshot(tensors), {"uqbench": description})


def read_header(data: bytes, origin: str) -> Header:
    try:
        safetensors.deserialize(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"]["uqbench"])
    except (safetensors.SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is damaged or is not a uqbench model ({error})") from None
    return validated(Header, check_format(description, FORMAT, VERSION, origin), origin)


def from_bytes(
    data: bytes,
    cls: type[UncertaintyMethod],
    device: str,
    factory: Factory | str | None = None,
    header: Header | None = None,
) -> ModelState:
    """Rebuild a saved model. No code comes from the file, so its class is an argument."""
    header, tensors = header or read_header(data, "the model"), safetensors.torch.load(data)
    network = _rebuilt_network(header, factory)
    network.load_state(under("network.", tensors))
    # Bound the memory that a header can make us allocate, in proportion to the file's size.
    most_values = math.inf if network.factory else 5e7 + 100 * len(data)
    with WithinMemory(cls.name, most_values, copies=1):
        method = build(cls, Problem(network=network, **vars(header.problem)), header.settings)
    load_state(method.to(device), under("method.", tensors))
    journal, prepared = Journal(), header.prepared or _Prepared()
    journal._text = tensors.get("journal", journal._text)
    return ModelState(
        method=method,
        journal=journal,
        scales=_scales(tensors),
        noise_factor=header.noise_factor,
        temperature=header.temperature,
        applies_temperature=header.prepared is not None,
        preprocessor=prepared.preprocessor,
        classes=tuple(prepared.classes) or None,
        thresholds={k: math.inf if v is None else v for k, v in prepared.thresholds.items()},
        holds_rows=header.holds_rows,
    )


def _scales(tensors: dict[str, Tensor]) -> dict[str, Standardizer]:
    scaled = [name for name in "xy" if under(f"{name}.", tensors)]
    return {name: Standardizer(tensors[f"{name}.mean"], tensors[f"{name}.std"]) for name in scaled}


def _rebuilt_network(header: Header, factory: Factory | str | None) -> Network:
    saved, classifies = header.network, header.problem.kind == "classification"
    if (look_up(saved.name) is None) != (factory is not None):
        raise InputError(
            f"the model was fitted with the network {saved.name[:80]!r}; "
            "pass network=FACTORY, or --network, for a custom one, and only then"
        )
    version = saved.version or header.format_version
    choice = NetworkChoice(saved.name, factory, saved.trained)
    network = choice.build(saved.input_shape, saved.outputs, classifies, version)
    if saved.frozen is not None and not same_fingerprint(saved.frozen, fingerprint(network.frozen)):
        raise InputError(
            "the network's frozen weights or buffers are not those that the model was fitted with"
        )
    return network
