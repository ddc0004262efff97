"""A fitted method with its standardisation, and the file that it is saved as."""

import json
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqbench._backends.architectures import look_up
from uqbench._backends.backbone import OnBackbone
from uqbench._backends.choice import NetworkChoice
from uqbench._backends.factory import Factory, fingerprint, same_fingerprint
from uqbench._backends.module import ModuleNetwork
from uqbench._errors import InputError
from uqbench._files import check_format, require_replaceable, write_atomically
from uqbench._interfaces.journal import Journal
from uqbench._interfaces.method import Problem, UncertaintyMethod
from uqbench._interfaces.network import Network
from uqbench._interfaces.prediction import (
    Prediction,
    Predictor,
    Probabilities,
    Regression,
    classify,
    regress,
)
from uqbench._interfaces.settings import as_json, override
from uqbench._interfaces.task import Rows
from uqbench._training.checkpoints import load_state, snapshot
from uqbench._training.scales import Scale
from uqbench._training.seeding import plain_torch

FORMAT_VERSION = 2
_REFERENCE = "network.reference"


class FittedMethod:
    """A trained method that takes inputs, and gives predictions, in the data's own units."""

    temperature: float | None = None
    """A classifier's, where its fit chose one on validation rows."""
    classes: tuple[str, ...] | None = None
    """The names of its classes, in the order of their probabilities, where they have any."""
    _prepared: Mapping[str, Any] | None = None
    """How users' files become inputs, and outputs their answers, as JSON."""

    def __init__(
        self,
        method: UncertaintyMethod,
        scales: dict[str, Scale],
        journal: Journal,
        noise_factor: float | None = None,
    ) -> None:
        """Wrap a trained method. `fit` and `load` do this for you.

        Args:
            method: The trained method.
            scales: The standardisation of "x" and of "y", where there is one.
            journal: What the fit recorded.
            noise_factor: It multiplies the method's noise or, where it has none, is the noise.
        """
        self.method, self.journal = method.eval(), journal
        self._scales, self._noise_factor = scales, noise_factor

    def sample(self, draws: int) -> Predictor:
        """Draw fixed, differentiable functions, using torch's global random numbers.

        Args:
            draws: The number of draws.
        """
        if draws < 1:
            raise InputError(f"draws must be at least 1, not {draws}")
        device, network = self._device(), self.method.problem.network
        with nullcontext() if device.type == "cpu" else torch.device(device):
            predictor = self.method.sample(draws)
        if not self._scales and not isinstance(network, OnBackbone):
            return predictor

        def in_data_units(x: Tensor) -> Prediction:
            x = network.encode(x) if isinstance(network, OnBackbone) else x
            prediction = predictor(
                self._scales["x"].apply(x).to(device) if "x" in self._scales else x
            )
            if not isinstance(prediction, Regression) or "y" not in self._scales:
                return prediction
            if self._noise_factor is not None:
                prediction = prediction._with_noise_factor(self._noise_factor)
            scale = self._scales["y"]
            prediction = prediction._on_cpu() if scale.is_exact else prediction
            place = prediction.means.device
            prediction = prediction._stretched(scale.mean.to(place), scale.std.to(place))
            if (variance := prediction.scores.get("variance")) is None:
                return prediction
            variance = variance.to(place) * scale.std.to(place).square().mean()
            return replace(prediction, scores={**prediction.scores, "variance": variance})

        return in_data_units

    def _device(self) -> torch.device:
        tensors = chain(self.method.parameters(), self.method.buffers())
        return next(tensors, torch.empty(0)).device

    @plain_torch()
    def predict(self, x: Tensor | ArrayLike, draws: int = 100) -> Probabilities | Regression:
        """The predictive `mean`, `entropy` and `mutual_information` of `x`, from fresh draws.

        Args:
            x: Inputs, [n, ...].
            draws: The number of draws.
        """
        problem, given = self.method.problem, as_inputs(x)
        exact = "x" in self._scales and self._scales["x"].is_exact
        inputs = given.cpu().double() if exact else Rows(given).to(self._device()).x
        if inputs.shape[1:] != (shape := data_shape(problem.network)):
            expected = ", ".join(map(str, shape))
            raise InputError(f"x must be [n, {expected}], not {list(inputs.shape)}")
        mix = classify if problem.kind == "classification" else regress
        return mix(self.sample(draws), inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `uqbench.load` opens. It replaces only a saved model.

        Args:
            path: The file to write.
        """
        require_model_or_free(Path(path))
        write_atomically({Path(path): to_bytes(self)})


@dataclass(frozen=True)
class SavedModel:
    """The bytes of a saved model, with the class that opens them."""

    cls: type[UncertaintyMethod]
    data: bytes
    factory: Factory | str | None = None

    def load(self, device: str) -> FittedMethod:
        return from_bytes(self.data, self.cls, device, self.factory)


def require_model_or_free(path: Path) -> None:
    require_replaceable(path, "saved model", rb'(?s).{8}\{"__metadata__":\{"uqbench":')


def data_shape(network: Network) -> tuple[int, ...]:
    return network.image_shape if isinstance(network, OnBackbone) else network.input_shape


def _frozen(network: Network) -> list[tuple[float, float]]:
    return fingerprint(network.frozen if isinstance(network, ModuleNetwork | OnBackbone) else {})


def as_tensor(values: Tensor | ArrayLike, name: str) -> Tensor:
    """A user's tensor, array, list or data frame as a tensor."""
    try:
        return values.detach() if isinstance(values, Tensor) else torch.tensor(np.array(values))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None


def as_inputs(values: Tensor | ArrayLike) -> Tensor:
    """A user's array as finite inputs [n, ...]; a flat array is one feature."""
    x = as_tensor(values, "x")
    if x.ndim == 0 or len(x) == 0:
        raise InputError("x holds no rows")
    x = x[:, None] if x.ndim == 1 else x
    if x.dtype == torch.uint8 and x.ndim != 4:  # only images are read as pixels
        x = x.float()
    if not (finite := x.isfinite().flatten(1).all(1)).all():
        raise InputError(f"x holds NaN or infinity in row {int((~finite).nonzero()[0])}")
    return x


def build(
    cls: type[UncertaintyMethod], problem: Problem, settings: Mapping[str, object]
) -> UncertaintyMethod:
    """An unfitted method with its defaults for `problem`, overridden by `settings`."""
    return cls(problem, override(cls.defaults(problem), settings, cls.name))


def to_bytes(fitted: FittedMethod) -> bytes:
    """The saved-model format: tensors, and a JSON description in the safetensors metadata."""
    method, problem = fitted.method, fitted.method.problem
    tensors = {f"method.{key}": value for key, value in method.state_dict().items()}
    tensors["journal"] = fitted.journal._text
    for name, scale in fitted._scales.items():
        tensors |= {f"{name}.mean": scale.mean, f"{name}.std": scale.std}
    network, version = problem.network, FORMAT_VERSION
    if isinstance(network, ModuleNetwork):
        version = 1 if network.shared.version_1 else version
        if (rows := network.shared.reference.rows) is not None:
            tensors[_REFERENCE] = rows
    further = {"temperature": fitted.temperature, "prepared": fitted._prepared}
    header = {
        "format": "uqbench-model",
        "format_version": version,
        "method": method.name,
        "settings": as_json(method.config),
        "noise_factor": fitted._noise_factor,
        **{key: value for key, value in further.items() if value is not None},
        "problem": {key: getattr(problem, key) for key in ("kind", "rows", "budget", "noise_std")},
        "network": {
            "name": network.name,
            "input_shape": data_shape(network),
            "outputs": network.outputs,
            "frozen": _frozen(network),
        },
    }
    return safetensors.torch.save(snapshot(tensors), {"uqbench": json.dumps(header)})


def read_header(data: bytes, origin: str) -> dict[str, Any]:
    """The JSON description of a saved model."""
    try:
        safetensors.deserialize(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"]["uqbench"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{origin} is damaged or is not a uqbench model ({error})") from None
    return check_format(description, "uqbench-model", FORMAT_VERSION, origin)


def from_bytes(
    data: bytes, cls: type[UncertaintyMethod], device: str, factory: Factory | str | None = None
) -> FittedMethod:
    """Rebuild a saved model. No code comes from the file, so its class is an argument."""
    header, tensors = read_header(data, "the model"), safetensors.torch.load(data)
    network = _rebuilt_network(header, factory)
    if isinstance(network, ModuleNetwork):
        network.shared.reference.rows = tensors.get(_REFERENCE)
    method = build(cls, Problem(network=network, **header["problem"]), header["settings"])
    state = {k.removeprefix("method."): v for k, v in tensors.items() if k.startswith("method.")}
    load_state(method.to(device), state)
    scaled = [name for name in "xy" if f"{name}.mean" in tensors]
    scales = {name: Scale(tensors[f"{name}.mean"], tensors[f"{name}.std"]) for name in scaled}
    journal = Journal()
    journal._text = tensors.get("journal", journal._text)
    fitted = FittedMethod(method, scales, journal, header.get("noise_factor"))
    fitted.temperature, fitted._prepared = header.get("temperature"), header.get("prepared")
    return fitted


def _rebuilt_network(header: dict[str, Any], factory: Factory | str | None) -> Network:
    name, shape, outputs = (header["network"][key] for key in ("name", "input_shape", "outputs"))
    if (look_up(name) is None) != (factory is not None):
        raise InputError(
            f"the model was fitted with the network {name!r}; "
            "pass network=FACTORY, or --network, for a custom one, and only then"
        )
    classifies = header["problem"]["kind"] == "classification"
    choice = NetworkChoice(name, factory)
    network = choice.build(shape, outputs, classifies, version_1=header["format_version"] == 1)
    saved = header["network"].get("frozen")
    if saved is not None and not same_fingerprint(saved, _frozen(network)):
        raise InputError(
            "the network's frozen weights or buffers are not those that the model was fitted with"
        )
    return network
