"""Further generators: with a bottleneck (`rank`), several `modes`, or emitting by `chunk`."""

import math

import torch
from torch import Tensor, nn

from uqbench import Network

from ..._shared.hypernetwork import calibrate, mlp, too_large
from ..settings import Config

CHUNK = 4096


def needs_chunks(network: Network, config: Config) -> bool:
    width = config.rank or (config.latent, *config.hidden)[-1]
    return too_large(network.size * config.modes, width)


def build_generator(network: Network, config: Config) -> nn.Module:
    modes = [_one_mode(network, config) for _ in range(config.modes)]
    return Mixture(modes) if len(modes) > 1 else modes[0]


@torch.no_grad()
def start_around(generator: nn.Module, weights: Tensor) -> None:
    """Centre each mode of a generator on one of `weights` [draws, K]."""
    for index, mode in enumerate(generator if isinstance(generator, Mixture) else [generator]):
        centre = mode[-1].bias if isinstance(mode, nn.Sequential) else mode.start
        assert isinstance(centre, Tensor)
        centre.copy_(weights[index % len(weights)])


def _one_mode(network: Network, config: Config) -> nn.Module:
    std = None if config.init_scale is None else config.init_scale * network.fan_in().rsqrt()
    if config.chunk:
        return Chunked(network.fixed_start(), config.chunk, std, config)
    generator = _layers(config.latent, network.size, config)
    if std is not None:
        calibrate(generator, network.fixed_start(), std)
    return generator


class Mixture(nn.ModuleList):
    """A mixture of generators, selected by the index of z's largest element modulo their number."""

    def forward(self, z: Tensor) -> Tensor:
        if not z.is_cpu:  # to ask which are needed would make the host wait, so all of them run
            every = torch.stack([mode(z) for mode in self])
            return every.take_along_dim((z.argmax(1) % len(self))[None, :, None], 0)[0]
        chosen, order = (z.argmax(1) % len(self)).sort(stable=True)
        parts = [self[mode](z[order[chosen == mode]]) for mode in chosen.unique().tolist()]
        return torch.cat(parts)[order.argsort()]


class Chunked(nn.Module):
    """One small network emits every chunk of the weights, told apart by a learned embedding."""

    start: Tensor
    scale: Tensor

    def __init__(self, start: Tensor, chunk: int, std: Tensor | None, config: Config) -> None:
        super().__init__()
        size = len(start)
        if config.warm_start:  # the chunks share their output layer, whose bias cannot hold a draw
            self.start = nn.Parameter(start.clone())
        else:
            self.register_buffer("start", start, persistent=False)
        self.embeddings = nn.Parameter(torch.randn(math.ceil(size / chunk), config.embedding))
        self.layers = _layers(config.latent + config.embedding, chunk, config)
        # A chunk may serve any layer, so each layer's scale is applied afterwards.
        self.register_buffer("scale", torch.ones(size) if std is None else std, persistent=False)
        if std is not None:
            calibrate(self.layers, torch.zeros(chunk), torch.ones(chunk))

    def forward(self, z: Tensor) -> Tensor:
        shape = (len(z), len(self.embeddings), -1)
        chunks: Tensor = self.layers(
            torch.cat([z[:, None].expand(shape), self.embeddings.expand(shape)], -1)
        )
        return self.start + chunks.flatten(1)[:, : len(self.scale)] * self.scale


def _layers(inputs: int, outputs: int, config: Config) -> nn.Sequential:
    if config.rank is None:
        return mlp([inputs, *config.hidden, outputs], nn.ReLU)
    layers = mlp([inputs, *config.hidden, config.rank], nn.ReLU)
    return layers.append(nn.Linear(config.rank, outputs))
