"""Checks a user's module before any training.

When uqbench runs the module, it must agree with a newly built copy in plain PyTorch. The module
must also be a deterministic function of each row, without a final activation that bounds its
outputs.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.overrides import BaseTorchFunctionMode

from uqbench.backends.factory import frozen_tensors, seeded
from uqbench.backends.modes import prepare, set_mode, spectral_buffers
from uqbench.backends.passes import Pass, Statistics
from uqbench.backends.wrapped import Wrapped
from uqbench.errors import InputError, as_setting, explain

if TYPE_CHECKING:
    from uqbench.backends.module import ModuleNetwork

Tensors = dict[str, Tensor]
Forward = Callable[[Tensor], Tensor]
Constants = dict[str, tuple[Tensor, Tensor]]
"""For each tensor name, a mask of the constant entries, and the tensor's values."""
_USES = ("predict", "attack", "train")
_ROWS, _TOLERANCE = 4, 1e-3


class _Fault(Exception):
    """A fault in the module. The message completes the sentence "the network ..."."""


def check_module(network: "ModuleNetwork", classifies: bool) -> None:
    if network.fault:
        raise InputError(f"the network {network.fault}")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        weights, x = network.try_out(0)
        statistics: Statistics = []

        def outputs(rows: Tensor) -> Tensor:
            return network.wrapped.run(network.by_name(weights), rows, Pass(statistics=statistics))

        outputs(x)  # to measure the statistics
        whole = outputs(x)
        if not torch.equal(whole.nan_to_num(), outputs(x).nan_to_num()):
            raise InputError(
                "the network is random in eval mode, so a draw would be no fixed function; "
                "F.dropout, for one, needs training=self.training"
            )
        advice = "if it calls .squeeze(), name the dimension"
        try:
            alone = outputs(x[-1:])
        except Exception as error:
            raise InputError(f"the network fails on one row: {explain(error)}; {advice}") from error
        if alone.shape != whole[:1].shape:
            raise InputError(
                f"for one row the network returns the shape {list(alone.shape)}, not "
                f"{list(whole[:1].shape)}; {advice}"
            )
        if (alone - whole[-1:]).abs().max() > max(
            1e-2, 8 * network.wrapped.eps
        ) * whole.abs().max():
            raise InputError(
                "the network's answer for a row depends on the rest of its batch; of all that "
                "mixes rows, only BatchNorm is allowed"
            )
        if network.is_trained and not classifies:  # its targets are not standardised
            return
        if _stays_within(network, 0, 1):
            raise InputError(
                "the network's outputs always lie between 0 and 1, as after a softmax or sigmoid; "
                "remove that, since it must return logits, or in regression standardised means"
            )
        if not classifies and any(
            _stays_within(network, *ends) for ends in ((0, math.inf), (-1, 1))
        ):
            raise InputError(
                "the network's outputs are bounded, as after a ReLU, softplus or tanh; remove "
                "that, since its targets are standardised and take any sign and size"
            )


def _stays_within(network: "ModuleNetwork", low: float, high: float) -> bool:
    """Whether the outputs stay within the bounds for both ordinary and huge random weights."""
    for seed in range(24):
        weights, x = network.try_out(seed)
        outputs = network.wrapped.run(network.by_name(weights * (1, 30)[seed % 2]), x, Pass())
        if ((outputs < low) | (outputs > high)).any() or (seed == 0 and outputs.isnan().any()):
            return False
    return True


def check_indices(network: "ModuleNetwork", x: Tensor) -> None:
    """Refuse inputs that are out of range for the network's embedding tables."""
    x = x.cpu().float()
    try:
        with torch.no_grad():
            network.wrapped.run({}, torch.stack([x.amin(0), x.amax(0)]), Pass())
    except (IndexError, RuntimeError) as error:
        centred = (
            f"; for a table, add {as_setting('own-data.centre', 'false')}" if x.min() < 0 else ""
        )
        raise InputError(
            f"the network cannot look up inputs from {x.min():g} to {x.max():g}: "
            f"{explain(error)}{centred}"
        ) from error


@torch.enable_grad()
def disagreement(wrapped: Wrapped, build: Callable[[], nn.Module]) -> str:
    """Describe any difference from plain PyTorch in outputs or gradients, or return "".

    The comparison covers training mode and eval mode, for two draws of the weights.
    """
    x, draws = _inputs(wrapped), [_moved(wrapped.trainable, seed) for seed in (1, 2)]
    # A stale table may matter little before training, so without copies any difference counts.
    tolerance = _TOLERANCE if wrapped.copies else 0
    try:
        expected = [_alone(wrapped, build(), draw, x) for draw in draws]
    except _Fault as fault:
        return str(fault)
    except Exception as error:
        return f"fails in plain PyTorch, with no running statistics in BatchNorm: {explain(error)}"
    frozen = _lengths(frozen_tensors(wrapped.module))
    for use in _USES:
        training = use == "train"
        mode = "training mode" if training else "eval mode"
        for draw, alone in zip(draws, expected, strict=True):
            own = {name: tensor.clone().requires_grad_(training) for name, tensor in draw.items()}
            try:
                found = _observe(partial(_run, wrapped, own, training), own, x, use)
            except Exception as error:
                return f"fails in {mode} when it is given other weights: {explain(error)}"
            for what in found:
                if not _close(found[what], alone[use][what], tolerance):
                    return (
                        f"gives other {what} in {mode} through uqbench than alone; it may have a "
                        "hook on a weight, reach its weights through a closure, or come from a "
                        "function that builds another module on each call"
                    )
            if _lengths(own | frozen_tensors(wrapped.module)) != _lengths(draw) | frozen:
                return f"changes its weights or buffers in {mode}"
    return ""


@torch.enable_grad()
def constants(wrapped: Wrapped) -> Constants:
    """The weights that affect the outputs but get no gradient, as an orthogonal layer's signs do.

    An optimiser leaves them alone, and so must a prior and a draw's noise.
    """
    x, start = _inputs(wrapped), _moved(wrapped.trainable, seed=0, zeros_only=True)
    own = {name: tensor.clone().requires_grad_() for name, tensor in start.items()}
    with seeded(0):
        outputs = _run(wrapped, own, True, x)
        gradients = _gradients(outputs, own)
    # A slight change shows only a jump, and does not wake a unit that is merely inactive.
    unreached = {
        name: (torch.ones_like(start[name]).bool(), 0.5) if grad is None else (grad == 0, 1 - 1e-5)
        for name, grad in gradients.items()
        if grad is None or not grad.all()
    }

    def matter(names: list[str]) -> bool:
        shrunk = {n: start[n].where(~unreached[n][0], start[n] * unreached[n][1]) for n in names}
        with seeded(0), torch.no_grad():
            return not _close(_run(wrapped, start | shrunk, True, x), outputs)

    found = [name for name in unreached if matter([name])] if matter([*unreached]) else []
    return {name: (unreached[name][0], wrapped.trainable[name].detach()) for name in found}


def _alone(wrapped: Wrapped, module: nn.Module, draw: Tensors, x: Tensor) -> dict[str, Tensors]:
    """The plain module's outputs and gradients in each use, checked to be repeatable."""
    prepare(module, wrapped.conventions)
    own: Tensors = {name: module.get_parameter(name) for name in draw}
    starts = {name: module.get_buffer(name).clone() for name in spectral_buffers(module)}
    for name, tensor in draw.items():
        own[name].detach().copy_(tensor)

    def forward(inputs: Tensor) -> Tensor:
        for name, start in starts.items():
            module.get_buffer(name).copy_(start)
        with BaseTorchFunctionMode():  # it changes nothing, but keeps attention from fusing
            outputs: Tensor = module(inputs.to(wrapped.input_dtype or inputs.dtype, copy=True))
        if not isinstance(outputs, Tensor):
            raise _Fault(
                f"returns a {type(outputs).__name__} in training mode; it must return one tensor, "
                "so turn off any auxiliary head"
            )
        return outputs.float()

    found: dict[str, Tensors] = {}
    for use in _USES:
        set_mode(module, use == "train", wrapped.conventions)
        before = _counters(module)
        found[use] = _observe(forward, own, x, use)
    # Advance any counters as a long training would, to reveal a schedule that depends on them.
    for (part, name), now in _counters(module).items():
        if step := now - before.get((part, name), now):
            value, later = getattr(part, name), now + 100_000 * step
            setattr(
                part, name, torch.full_like(value, later) if isinstance(value, Tensor) else later
            )
    for use in ("train", "predict"):
        set_mode(module, use == "train", wrapped.conventions)
        if not _close(_observe(forward, own, x, use)["outputs"], found[use]["outputs"]):
            raise _Fault(
                "keeps state from one training pass to the next, which draws cannot share; "
                "only BatchNorm and spectral norms may"
            )
    return found


def _counters(module: nn.Module) -> dict[tuple[nn.Module, str], float]:
    """The scalar attributes and buffers of every submodule."""
    found = {}
    for part in module.modules():
        for name, value in (vars(type(part)) | vars(part) | part._buffers).items():
            number = value.item() if isinstance(value, Tensor) and value.numel() == 1 else value
            is_flag = isinstance(number, bool)
            if isinstance(number, int | float) and not is_flag and math.isfinite(number):
                found[part, name] = number
    return found


def _run(wrapped: Wrapped, tensors: Tensors, training: bool, x: Tensor) -> Tensor:
    own = {name: tensor.clone() for name, tensor in tensors.items()} if wrapped.copies else tensors
    return wrapped.run(own, x, Pass(), training)


def _observe(forward: Forward, weights: Tensors, x: Tensor, use: str) -> Tensors:
    """The outputs, and the gradient that the use needs: none, the inputs' or the weights'."""
    leaves = {"x": x.clone().requires_grad_()} if use == "attack" else weights
    with seeded(0), torch.set_grad_enabled(use != "predict"):
        outputs = forward(leaves["x"] if use == "attack" else x)
    if use == "predict":
        return {"outputs": outputs}
    gradients = _gradients(outputs, leaves)
    dense = (torch.zeros_like(leaves[n]) if g is None else g for n, g in gradients.items())
    return {
        "outputs": outputs.detach(),
        "gradients": torch.cat([g.flatten().float() for g in dense]),
    }


def _gradients(outputs: Tensor, leaves: Tensors) -> dict[str, Tensor | None]:
    if not outputs.requires_grad:
        return dict.fromkeys(leaves)
    direction = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
    found = torch.autograd.grad(outputs, [*leaves.values()], direction, allow_unused=True)
    return {n: g if g is None else g.to_dense() for n, g in zip(leaves, found, strict=True)}


def _inputs(wrapped: Wrapped) -> Tensor:
    x = torch.rand(_ROWS, *wrapped.input_shape, generator=torch.Generator().manual_seed(0))
    return x.round() if wrapped.takes_indices else x


def _moved(tensors: dict[str, nn.Parameter], seed: int, zeros_only: bool = False) -> Tensors:
    """Perturb the weights, so that a layer that starts at zero, such as an adapter, is tested."""
    generator, moved = torch.Generator().manual_seed(seed), {}
    for name, tensor in tensors.items():
        std = 0.3 * tensor[:1].numel() ** -0.5 if tensor.ndim > 1 else 0.1
        noise = std * torch.randn(tensor.shape, generator=generator)
        moved[name] = tensor.detach() + (noise * (tensor == 0) if zeros_only else noise)
    return moved


def _lengths(tensors: Tensors) -> dict[str, float]:
    return {k: float(v.detach().float().nan_to_num(0, 0, 0).norm()) for k, v in tensors.items()}


def _close(a: Tensor, b: Tensor, tolerance: float = _TOLERANCE) -> bool:
    a, b = (tensor.detach().nan_to_num(0, 0, 0) for tensor in (a, b))
    return a.shape == b.shape and bool((a - b).abs().max() <= tolerance * b.abs().max())
