"""Builds the main network that a name or a factory stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

from uqbench.backends.architectures import look_up, unknown_network
from uqbench.backends.backbone import OnBackbone, OnTextEncoder
from uqbench.backends.conventions import VERSION, Conventions
from uqbench.backends.factory import Factory
from uqbench.backends.layered import LayeredNetwork
from uqbench.backends.module import ModuleNetwork, Shared
from uqbench.backends.opaque import OpaqueModule, OpaqueNetwork
from uqbench.backends.text_model import is_for_text, text_model
from uqbench.backends.transformer import TransformerNetwork
from uqbench.base.network import Network


@dataclass(frozen=True)
class NetworkChoice:
    name: str
    factory: Factory | str | None = None
    """The function that builds a user's network. A job holds it as `module:function`."""
    trained: bool = False
    """Whether to treat the network as a trained checkpoint."""

    @property
    def may_be_trained(self) -> bool:
        """Whether the network can be treated as a trained checkpoint."""
        return bool(self.factory) or is_for_text(self.name)

    @property
    def runs_transformer(self) -> bool:
        """Whether draws pass through a transformer, rather than share its cached features."""
        if not is_for_text(self.name):
            return False
        return self.trained or any(w.requires_grad for w in text_model(self.name).parameters())

    def build(
        self, shape: Sequence[int], outputs: int, classifies: bool, version: int = VERSION
    ) -> Network:
        factory = resolve_name(self.factory) if isinstance(self.factory, str) else self.factory
        built_in = factory is None
        if factory is None:
            if not (found := look_up(self.name)):
                raise unknown_network(self.name)
            if found.form == "layers":
                return LayeredNetwork(self.name, shape, outputs)
            if found.form == "backbone":
                return OnBackbone(self.name, found.build(version), shape, outputs, version)
            if found.form == "text":
                kind = TransformerNetwork if self.runs_transformer else OnTextEncoder
                return kind(self.name, text_model(self.name, self.trained), shape, outputs)
            factory = found.build
        shared = Shared(conventions=Conventions(version, self.trained), built_in=built_in)
        try:
            return ModuleNetwork(
                factory, shape, outputs, name=self.name, classifies=classifies, shared=shared
            )
        except OpaqueModule:
            return OpaqueNetwork(factory, self.name, shape, outputs, classifies, self.trained)
