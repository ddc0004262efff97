"""Calls a user's network factory, and identifies the fixed tensors of its module."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from uqbench.base.generators import seeded_beside_torch
from uqbench.errors import InputError, explain

Factory = Callable[..., nn.Module]


def as_factory(network: Factory) -> Factory:
    """Wrap a module instance in a function that returns it. Each fit then works on a copy."""
    return (lambda: network) if isinstance(network, nn.Module) else network


class Builder:
    """Calls `factory()`, with `outputs` and `input_shape` if it has arguments of those names."""

    def __init__(self, factory: Factory, input_shape: Sequence[int], outputs: int) -> None:
        if not callable(factory):
            raise InputError("network must be a name, an nn.Module, or a function that builds one")
        factory = as_factory(factory)
        offered = {"outputs": outputs, "input_shape": tuple(input_shape)}
        wanted = inspect.signature(factory).parameters
        self.factory, self.arguments = factory, {k: v for k, v in offered.items() if k in wanted}
        self._input_shape = input_shape

    def build(self) -> nn.Module:
        """A new module on the default device, from torch's global random numbers."""
        is_shared, module = self._hands_out_one_module, self._call()
        with torch.no_grad():  # or a scripted module's copy would send it gradients
            module = copy.deepcopy(module) if is_shared else module
        return module.to(torch.empty(0).device)

    @cached_property
    def _hands_out_one_module(self) -> bool:
        """Whether the factory always returns the same module, which then must not be modified."""
        with seeded(0), torch.device("cpu"):
            first, second = self._call(), self._call()
        return not {*map(id, first.parameters())}.isdisjoint(map(id, second.parameters()))

    def _call(self) -> nn.Module:
        seed, restore_generators = torch.initial_seed(), _saved_generators()
        try:
            module = self.factory(**self.arguments)
            if isinstance(module, torch.export.ExportedProgram):
                module = module.module()
            if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
                module = module.module
            if isinstance(module, nn.Module) and any(map(is_lazy, module.state_dict().values())):
                module.to(torch.empty(0).device).eval()(torch.zeros(2, *self._input_shape))
        except Exception as error:
            hint = "; it may take only outputs and input_shape" if "required" in str(error) else ""
            raise IncompatibleNetwork(
                f"the network cannot be built: {explain(error)}{hint}"
            ) from error
        if torch.initial_seed() != seed:  # the factory seeded torch, which would equate all seeds
            restore_generators()
        if not isinstance(module, nn.Module):
            raise InputError(f"the network's function returns {module!r:.40}, not an nn.Module")
        return module

    def build_from(self, seed: int) -> nn.Module:
        with seeded(seed), torch.device("cpu"):
            return self.build()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of torch's CPU, NumPy and Python, and put them back afterwards."""
    restore_generators = _saved_generators()
    try:
        torch.default_generator.manual_seed(seed)
        with seeded_beside_torch(seed):
            yield
    finally:
        restore_generators()


def _saved_generators() -> Callable[[], None]:
    """A function that restores torch's generators, including those of any device in use."""
    names = "mps", torch._C._get_privateuse1_backend_name()
    owners: list[Any] = [torch, *[torch.cuda] * torch.cuda.is_initialized()]
    owners += [owner for n in names if (owner := getattr(torch, n, None)) and owner.is_available()]
    states = [owner.get_rng_state() for owner in owners]

    def restore() -> None:
        for owner, state in zip(owners, states, strict=True):
            owner.set_rng_state(state)

    return restore


class IncompatibleNetwork(InputError):
    """The network does not suit this task, though it may suit another."""


def frozen_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The module's frozen tensors, which a saved model needs but does not store."""
    return {name: tensor for name, tensor in tensors_of(module).items() if not tensor.requires_grad}


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return {k: v for k, v in module.state_dict(keep_vars=True).items() if isinstance(v, Tensor)}


def digest(tensors: Mapping[str, Tensor]) -> str:
    total = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        total.update(name.encode())
        total.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
    return total.hexdigest()[:16]


def fingerprint(tensors: Mapping[str, Tensor]) -> list[tuple[float, float]]:
    """Each tensor's norm, and its inner product with a fixed wave.

    Unlike a digest, the fingerprint can be compared with a tolerance. That is needed because CPUs
    round random weights differently.
    """
    flat = (
        tensor.detach().cpu().double().flatten().nan_to_num(0, 0, 0) for tensor in tensors.values()
    )
    return [(float(v.norm()), float(v @ torch.arange(len(v)).to(v).square().cos())) for v in flat]


def same_fingerprint(a: Sequence[Sequence[float]], b: Sequence[Sequence[float]]) -> bool:
    if len(a) != len(b):
        return False
    pairs = zip(a, b, strict=True)
    return all(
        abs(x - y) <= 1e-5 * one[0] for one, two in pairs for x, y in zip(one, two, strict=True)
    )
