"""Other ways to predict with many networks, or to train them."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state
from torch.nn import functional

from uqbench import Rows, TrainingConfig, batches

from . import plain
from .clock import Work

NAMES = ("vmap", "torch_uncertainty", "torch_compile", "bfloat16")


def predicting(networks: Sequence[nn.Module], rows: Rows, batch_size: int) -> dict[str, Work]:
    ways = (_vmap, _torch_uncertainty, _torch_compile, _bfloat16)
    pairs = zip(NAMES, ways, strict=True)
    return {name: partial(way, networks, rows, batch_size) for name, way in pairs}


def train_by_vmap(start: Tensor, rows: Rows, config: TrainingConfig) -> Tensor:
    networks = [plain.with_weights(plain.lenet(), weights) for weights in start]
    weights, _ = stack_module_state(networks)
    optimizer = torch.optim.Adam(weights.values(), config.learning_rate, (0.9, 0.99))
    torch.manual_seed(0)
    steps, size = config.steps, config.batch_size
    for batch in batches(rows, steps=steps, batch_size=size, state=[optimizer], members=len(start)):
        optimizer.zero_grad()
        logits = torch.vmap(partial(functional_call, networks[0]))(weights, batch.x)
        functional.cross_entropy(logits.mT, batch.y, reduction="none").mean(1).sum().backward()
        optimizer.step()
    return torch.cat([tensor.detach().flatten(1) for tensor in weights.values()], 1)


@torch.no_grad()
def _vmap(networks: Sequence[nn.Module], rows: Rows, batch_size: int) -> Tensor:
    state = stack_module_state(list(networks))
    every = torch.vmap(partial(functional_call, networks[0]), (0, None), chunk_size=10)
    return torch.cat([every(state, x).softmax(-1).mean(0) for x in rows.x.split(batch_size)])


@torch.no_grad()
def _torch_uncertainty(networks: Sequence[nn.Module], rows: Rows, batch_size: int) -> Tensor:
    from torch_uncertainty.methods import deep_ensembles

    model = deep_ensembles(list(networks), reset_model_parameters=False)
    logits = (model(x).unflatten(0, (len(networks), -1)) for x in rows.x.split(batch_size))
    return torch.cat([part.softmax(-1).mean(0) for part in logits])


def _torch_compile(networks: Sequence[nn.Module], rows: Rows, batch_size: int) -> Tensor:
    """The networks share one compiled graph."""
    return plain.predict([torch.compile(net, dynamic=False) for net in networks], rows, batch_size)


def _bfloat16(networks: Sequence[nn.Module], rows: Rows, batch_size: int) -> Tensor:
    def rounded(network: nn.Module, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16):
            logits: Tensor = network(x.to(memory_format=torch.channels_last))
        return logits.float()

    return plain.predict([partial(rounded, net) for net in networks], rows, batch_size)
