"""The hypernetwork G, from noise [draws, latent] to the main network's weights [draws, K]."""

from torch import Tensor, nn

from uqbench import Network

from .._shared.hypernetwork import calibrate, mlp
from .settings import Config


def build_generator(network: Network, config: Config) -> nn.Module:
    """Build G. One output layer for the flat vector equals the paper's linear head per tensor."""
    generator = mlp([config.latent, *config.hidden, network.size], nn.ReLU)
    if config.init_scale is not None:
        calibrate(generator, network.fixed_start(), config.init_scale * network.fan_in().rsqrt())
    return generator


def outputs_of(network: Network, weights: Tensor, x: Tensor) -> Tensor:
    """Outputs [draws, n, outputs] under `weights` [draws, n or 1, K]."""
    if weights.shape[1] == 1:
        return network(weights[:, 0], x)
    inputs = x.expand(len(weights), *x.shape).flatten(0, 1)[:, None]
    return network.paired(weights.flatten(0, 1), inputs).view(*weights.shape[:2], -1)
