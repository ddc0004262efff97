"""A checkpoint from TorchScript or `torch.export`, which can be called but not given weights."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from uqbench.backends.factory import Builder, Factory, IncompatibleNetwork, tensors_of
from uqbench.backends.wrapped import PROBE_ROWS, as_rows
from uqbench.base.network import Head, Network
from uqbench.base.task import Task
from uqbench.errors import InputError, Unsupported, explain

_REASON = (
    "the network is scripted, traced or exported, so only the method pretrained can use it; have "
    "its function build the original nn.Module and call load_state_dict"
)


class OpaqueModule(Exception):
    """The module, or some of its weights, lie in a compiled graph."""


def require_transparent(module: nn.Module) -> nn.Module:
    graphs = (m for m in module.modules() if isinstance(m, torch.jit.ScriptModule) or _exported(m))
    if any(graph is module or next(graph.parameters(), None) is not None for graph in graphs):
        raise OpaqueModule
    return module


def _exported(module: nn.Module) -> bool:
    nodes = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ()
    return any(str(node.target).startswith("aten.") for node in nodes)


class OpaqueNetwork(Network):
    """A compiled checkpoint as a network. Its flat weight vector is empty."""

    resizable = False

    def __init__(
        self,
        factory: Factory,
        name: str,
        input_shape: Sequence[int],
        outputs: int,
        classifies: bool,
        trained: bool,
    ) -> None:
        self.name, self.input_shape, self.outputs = name, tuple(input_shape), outputs
        builder = Builder(factory, input_shape, outputs)
        self.factory, self.is_trained, self._classifies = builder.factory, trained, classifies
        self.shapes, self.hidden_shapes = [], []
        self._module = module = builder.build_from(0)
        for weight in module.parameters():
            weight.requires_grad_(False)
        if not any(map(_exported, module.modules())):  # which keeps the mode of its export
            module.eval()
        floats = (t.dtype for t in module.parameters() if t.is_floating_point())
        self._dtype, self._one_logit = next(floats, torch.float32), False
        try:
            shape = list(self._outputs(self._probe).shape[1:])
        except Exception as error:
            raise IncompatibleNetwork(
                f"the network fails on inputs of shape {list(input_shape)}: {explain(error)}"
            ) from error
        self._one_logit = classifies and (shape, outputs) == ([1], 2)
        if shape != [outputs] and not self._one_logit:
            raise IncompatibleNetwork(f"the network returns {shape} per example, not [{outputs}]")

    @property
    def _probe(self) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        return torch.rand(PROBE_ROWS, *self.input_shape, generator=generator, device="cpu")

    @cached_property
    def _batch_size(self) -> int | None:
        """The batch size that `torch.export` fixed, as it does by default, or None."""
        if not isinstance(self._module, torch.fx.GraphModule) or not _exported(self._module):
            return None
        size = self._module.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]
        return size if isinstance(size, int) else None

    def _outputs(self, x: Tensor) -> Tensor:
        module, size = self._module.to(x.device), self._batch_size or len(x)
        padded = torch.cat([x, x.new_zeros(-len(x) % size, *x.shape[1:])]).to(self._dtype)
        outputs = torch.cat([module(part) for part in padded.split(size)])
        return as_rows(outputs[: len(x)].to(x.dtype), self._one_logit)

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        if weights.requires_grad:
            raise Unsupported(_REASON)
        outputs = torch.stack([self._outputs(inputs) for inputs in x])
        return outputs.expand(max(len(weights), len(x)), -1, -1)

    def check(self, task: Task) -> None:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            whole, alone = self._outputs(self._probe), self._outputs(self._probe[-1:])
        if (whole[-1:] - alone).abs().max() > 1e-2 * whole.abs().max():
            raise InputError(
                "the network's answer for a row is random or depends on the rest of its batch; "
                "call eval() on the module before you trace or export it"
            )
        if self._classifies and whole.min() >= 0 and (whole.sum(1) - 1).abs().max() < 1e-2:
            raise InputError("the network returns probabilities; it must return logits")

    def initial_weights(self, draws: int) -> Tensor:
        if not self.is_trained:
            raise Unsupported(_REASON)
        return torch.zeros(draws, 0)

    def with_outputs(self, outputs: int) -> Network:
        raise Unsupported(_REASON)

    def module(self) -> nn.Module:
        raise Unsupported(_REASON)

    def fan_in(self) -> Tensor:
        raise Unsupported(_REASON)

    def outputs_and_features(self, weights: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        raise Unsupported(_REASON)

    @property
    def head(self) -> Head:
        raise Unsupported(_REASON)

    @property
    def frozen(self) -> dict[str, Tensor]:
        """A frozen graph holds its weights as constants, so its outputs must identify it."""
        with torch.no_grad():
            return tensors_of(self._module) or {"outputs": self._outputs(self._probe)}
