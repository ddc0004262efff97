"""Saves and loads shareable models, which hold no training rows and predict as when fitted."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from uqbench.backends.architectures import look_up
from uqbench.backends.factory import Factory, seeded
from uqbench.backends.text_model import PAD
from uqbench.base.method import TrainingData, UncertaintyMethod
from uqbench.base.prediction import Classification
from uqbench.base.profile import is_built_in
from uqbench.errors import InputError, explain
from uqbench.files import require_replaceable, write_atomically
from uqbench.model.model_file import Header, from_bytes, to_bytes
from uqbench.model.seeding import isolated
from uqbench.model.state import ModelState

_ANCHORS, _PROBE_DRAWS, _PROBE_ROWS, _PROBE_TOKENS = 32, 2, 4, 4


def save(fitted: ModelState, path: Path, include_data: bool) -> None:
    require_model_or_free(path)
    method = fitted.method
    require_consent(method.name, method.keeps_data or fitted.holds_rows, include_data)
    forget_rows(fitted)
    probe = require_same_when_loaded(fitted, data := to_bytes(fitted))
    if fitted.device.type != "cpu" and _has_outside_code(method):  # loading probes on a CPU
        probe = _probe(_reloaded(fitted, data, "cpu"))
    write_atomically({path: data if probe is None else to_bytes(fitted, probe.tolist())})


def open_model(
    data: bytes,
    header: Header,
    cls: type[UncertaintyMethod],
    device: str,
    factory: Factory | str | None,
    origin: str,
) -> ModelState:
    try:
        with isolated(0):  # building a method draws weights, which the file then replaces
            fitted = from_bytes(data, cls, "cpu" if header.probe else device, factory, header)
            probe = _probe(fitted) if header.probe else None
            if header.probe and device != "cpu":
                fitted = from_bytes(data, cls, device, factory, header)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{origin} does not fit this method and network: {explain(error)}"
        ) from None
    if header.probe and not (probe is not None and _same(probe, torch.tensor(header.probe))):
        raise InputError(
            f"{origin} does not predict what it did when it was saved, so the code of its network "
            "or its method has changed; load it with the code that it was fitted with"
        )
    return fitted


def require_model_or_free(path: Path) -> None:
    require_replaceable(path, "saved model", rb'(?s).{8}\{"__metadata__":\{"uqbench":')


def require_consent(name: str, keeps_data: bool, include_data: bool) -> None:
    if keeps_data and not include_data:
        raise InputError(
            f"{name} keeps its training rows or their features, so its file would disclose them; "
            "to write it all the same, give --include-data or include_data=True"
        )


def require_same_when_loaded(fitted: ModelState, data: bytes) -> Tensor | None:
    """Refuse a model that saving would change. Return its probe, if it needs and has one."""
    if not _has_outside_code(fitted.method) or (before := _probe(fitted)) is None:
        return None
    advice = (
        "a method must keep all that it learns in parameters or buffers, and a network in "
        "parameters"
    )
    reloaded, name = _reloaded(fitted, data, fitted.device.type), fitted.method.name
    try:
        after = _probe(reloaded)
    except Exception as error:
        raise InputError(f"{name} fails once it is saved and loaded ({error}); {advice}") from None
    if after is None or not _same(after, before):
        raise InputError(f"{name} predicts differently once it is saved and loaded; {advice}")
    return before


def forget_rows(fitted: ModelState) -> None:
    """Replace the training inputs behind the model's BatchNorm statistics with a summary."""
    device = fitted.device
    with isolated(0, device.type), torch.no_grad():
        network = fitted.method.problem.network
        network.forget_inputs(lambda x: fitted.method.sample(_ANCHORS)(x.to(device)))


def holds_rows(method: UncertaintyMethod, data: TrainingData) -> bool:
    """Whether a user's method has copied training inputs into its state."""
    if is_built_in(type(method)):
        return False
    rows = data.train.x.flatten(1).cpu().numpy()
    known, found = {hash(row.tobytes()) for row in rows}, set()
    for tensor in method.state_dict().values():
        if tensor.is_floating_point() and tensor.numel() % rows.shape[1] == 0:
            own = tensor.detach().cpu().float().reshape(-1, rows.shape[1]).numpy()
            found |= known.intersection(hash(row.tobytes()) for row in own)
    return len(found) > 2  # a row of zeros or of ones may be chance


def _has_outside_code(method: UncertaintyMethod) -> bool:
    return not (method.problem.network.built_in and is_built_in(type(method)))


def _reloaded(fitted: ModelState, data: bytes, device: str) -> ModelState:
    network = fitted.method.problem.network
    factory = None if look_up(network.name) else network.factory
    with isolated(1, device):
        return from_bytes(data, type(fitted.method), device, factory)


def _probe(fitted: ModelState) -> Tensor | None:
    """The mean outputs for synthetic inputs, or None if they are NaN or not reproducible."""
    network, device = fitted.method.problem.network, fitted.device
    shape = _PROBE_ROWS, *network.data_shape
    x = torch.from_numpy(np.random.RandomState(0).rand(*shape)).float().to(device)
    if network.reads_text:
        x = (4 * x).round().index_fill(1, torch.arange(_PROBE_TOKENS, shape[1]).to(device), PAD)
    elif network.takes_indices:
        x = x.round()
    elif len(shape) < 4:  # standardised features
        x = 4 * x - 2

    def outputs() -> Tensor:
        with isolated(0, device.type), seeded(0), torch.no_grad():
            one = fitted.method.sample(_PROBE_DRAWS)(network.encode(x.clone()))
        return (one.logits if isinstance(one, Classification) else one.means).mean(0).flatten()

    first = outputs().cpu().float()
    return first if _same(outputs().cpu().float(), first) else None


def _same(a: Tensor, b: Tensor) -> bool:
    """Whether two outputs agree, with a tolerance because processors round differently."""
    return a.shape == b.shape and bool((a - b).abs().max() <= 1e-3 * b.abs().max() + 1e-6)
