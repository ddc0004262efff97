"""Finds the network that `--network` names, and the source files that it depends on."""

import inspect
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from uqbench.backends.architectures import look_up, pinned, unknown_network
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.factory import Factory, digest
from uqbench.base.network import Network
from uqbench.errors import InputError, unknown
from uqbench.plugins.classes import network_of
from uqbench.plugins.code import Code
from uqbench.plugins.hashes import source_hash
from uqbench.plugins.modules import import_tracked, module_of_file
from uqbench.plugins.probe import probe_digest
from uqbench.plugins.sources import Source, closure


@dataclass(frozen=True)
class NetworkPlugin:
    choice: NetworkChoice
    sources: Mapping[str, Source]
    declared: int | None
    """The `revision` that the network's file declares, if any."""

    def revision(self, built: Network) -> int | str:
        """The declared revision or source hash, plus a digest of any loaded weights."""
        code = source_hash(self.sources) if self.declared is None else self.declared
        return f"{code}+{digest(loaded)}" if (loaded := built.loaded) else code

    def code(self, built: Network, x: Tensor) -> Code:
        """The network's code. A user's network is also identified by its outputs on a probe.

        The outputs reflect any files or global state that the network has read.

        Args:
            x: Training inputs, some of which are used in the probe.
        """
        facts = [self.choice.name, self.choice.trained, digest(built.frozen | built.loaded)]
        if self.choice.factory:
            facts.append(probe_digest(built, x))
        return Code.of(str(self.choice.factory or ""), self.sources, facts)


def find_network(name: str, session: str | None = None) -> NetworkPlugin:
    """Find a network by its built-in name, or by `FILE.py:function`."""
    if file_and_function := split_network(name):
        return _from_file(*file_and_function, session or uuid.uuid4().hex)
    if name.endswith(".py"):
        raise InputError(f"name the function that builds the network, as in {name}:my_network")
    if not (found := look_up(name)):
        raise unknown_network(name)
    family = found.family
    return NetworkPlugin(
        NetworkChoice(pinned(name)), closure(family.__name__), vars(family).get("revision")
    )


def split_network(name: str) -> tuple[Path, str] | None:
    """The two parts of `FILE.py:function`, or None for any other name."""
    file, _, function = name.rpartition(":")
    return (Path(file), function) if file.endswith(".py") else None


def name_of(factory: Factory) -> str:
    """`FILE.py:function` by which workers can import a factory."""
    name, file = getattr(factory, "__qualname__", ""), None
    if name.isidentifier() and factory.__module__ != "__main__":
        file = inspect.getsourcefile(factory)
    return f"{file}:{name}" if file and Path(file).is_file() else network_of(factory)


def _from_file(file: Path, function: str, session: str) -> NetworkPlugin:
    name, roots = module_of_file(file)
    module, sources = import_tracked(name, roots, str(file), session)
    values = vars(module)
    if not callable(values.get(function)):
        defined = [
            n for n, v in values.items() if callable(v) and getattr(v, "__module__", "") == name
        ]
        raise unknown(f"function in {file.name}", function, defined)
    choice = NetworkChoice(f"{file.name}:{function}", f"{name}:{function}")
    declared = values.get("revision")
    return NetworkPlugin(choice, sources, declared if isinstance(declared, int) else None)
