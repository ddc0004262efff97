"""MNF's settings, and the posterior of one layer."""

import math
from dataclasses import dataclass

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from .._shared.variational import VariationalConfig, gaussian_kl
from .flows import Flow


@dataclass(frozen=True, kw_only=True)
class Config(VariationalConfig):
    flow_steps: NonNegativeInt = 2
    q_hidden: PositiveInt = 50
    r_hidden: PositiveInt = 100
    max_std: PositiveFloat = 0.5
    """Caps the weights' standard deviations in the forward pass, not in the KL."""
    initial_std: PositiveFloat = 0.01
    initial_z_mean: float = 1.0
    initial_z_std: PositiveFloat = 0.1


class MNFLayer(nn.Module):
    """The posterior of one dense or convolutional layer."""

    def __init__(self, weight: Tensor, bias: Tensor, config: Config) -> None:
        """`bias` is empty for a layer that has none."""
        super().__init__()
        self.convolutional, self.config = weight.ndim > 2, config
        self.weight = nn.Parameter(weight.flatten(1).clone())  # [outputs, inputs]
        self.bias = nn.Parameter(bias.clone())
        log_std = math.log(config.initial_std)
        self.weight_log_std = nn.Parameter(torch.full_like(self.weight, log_std))
        self.bias_log_std = nn.Parameter(torch.full_like(self.bias, log_std))
        size = self.weight.shape[0 if self.convolutional else 1]
        self.z_mean = nn.Parameter(config.initial_z_mean + 0.05 * torch.randn(size))
        self.z_log_std = nn.Parameter(torch.full([size], math.log(config.initial_z_std)))
        self.q_flow = Flow(size, config.q_hidden, config.flow_steps)
        self.r_flow = Flow(size, config.r_hidden, config.flow_steps)
        self.c, self.b1, self.b2 = (nn.Parameter(0.05 * torch.randn(size)) for _ in range(3))

    def sample_z(self, draws: int) -> tuple[Tensor, Tensor]:
        """z [draws, D] and ln q(z) [draws], with the Gaussian's entropy taken exactly."""
        base = self.z_mean + self.z_log_std.exp() * torch.randn(draws, len(self.z_mean))
        z, log_determinant = self.q_flow(base)
        entropy = (self.z_log_std + 0.5 * math.log(2 * math.pi * math.e)).sum()
        return z, -entropy - log_determinant

    def forward(self, layer: nn.Module, h: Tensor, z: Tensor) -> Tensor:
        """Sample `layer(h)` by local reparameterisation, given each example's `z` [n, D].

        Inside, examples come last. A convolution is then one wide product with its patches.
        """
        h, z = h.movedim(0, -1), z.T.contiguous()
        inputs, squares, sides = h, h.square(), tuple[int, ...]()
        if isinstance(layer, nn.Conv2d):
            (inputs, sides), (squares, _) = _patches(inputs, layer), _patches(squares, layer)
        weight_variance, bias_variance = (std.square() for std in self._capped_stds())
        variance = torch.addmm(bias_variance[:, None], weight_variance, squares)
        mean = torch.addmm(self.bias[:, None], self.weight, inputs if sides else inputs * z)
        shape = len(mean), *sides, h.shape[-1]
        mean = mean.view(shape) * z[:, None, None] if sides else mean
        return torch.addcmul(mean, variance.sqrt().view(shape), torch.randn(shape)).movedim(-1, 0)

    def kl_bound(self, z: Tensor, log_q: Tensor) -> Tensor:
        """The layer's bound at one draw `z` [D]."""
        weight, bias = self._means(z)
        kl = gaussian_kl(weight, self.weight_log_std, self.config.prior_std)
        kl = kl + gaussian_kl(bias, self.bias_log_std, self.config.prior_std)
        return kl + log_q - self.log_r(z)

    def fresh_bound(self) -> Tensor:
        """The bound at a new draw of z."""
        z, log_q = self.sample_z(1)
        return self.kl_bound(z[0], log_q[0])

    def log_r(self, z: Tensor) -> Tensor:
        """ln r(z | W), which sees W through one random projection c."""
        weight, bias = self._means(z)
        variance = (2 * self.weight_log_std).exp()
        if self.convolutional:  # no tanh here, as in the authors' code
            summary = _normal(self.c @ weight, self.c.square() @ variance)
            if len(bias):
                bias_variance = (2 * self.bias_log_std).exp()
                summary = summary + _normal(self.c @ bias, self.c.square() @ bias_variance)
        else:
            summary = _normal(weight @ self.c, variance @ self.c.square()).tanh()
        mean, log_precision = self.b1 * summary.mean(), self.b2 * summary.mean()
        u, log_determinant = self.r_flow(z[None])
        terms = log_precision - math.log(2 * math.pi) - log_precision.exp() * (u - mean).square()
        log_density: Tensor = log_determinant[0] + 0.5 * terms.sum()
        return log_density

    def sample_weights(self, draws: int) -> Tensor:
        means, stds = self._means(self.sample_z(draws)[0]), self._capped_stds()
        parts = [m + s * torch.randn_like(m) for m, s in zip(means, stds, strict=True)]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def _means(self, z: Tensor) -> tuple[Tensor, Tensor]:
        if self.convolutional:
            return self.weight * z[..., None], self.bias * z[..., : len(self.bias)]
        return self.weight * z[..., None, :], self.bias.expand(*z.shape[:-1], -1)

    def _capped_stds(self) -> tuple[Tensor, Tensor]:
        cap = self.config.max_std
        return self.weight_log_std.exp().clamp(max=cap), self.bias_log_std.exp().clamp(max=cap)


class GaussianTensor(nn.Module):
    """Independent Gaussians, for a tensor that is no layer's weight or bias, as a norm's shift."""

    def __init__(self, start: Tensor, config: Config) -> None:
        super().__init__()
        self.mean, self.config = nn.Parameter(start.flatten().clone()), config
        self.log_std = nn.Parameter(torch.full_like(self.mean, math.log(config.initial_std)))

    def fresh_bound(self) -> Tensor:
        return gaussian_kl(self.mean, self.log_std, self.config.prior_std)

    def sample_weights(self, draws: int) -> Tensor:
        std = self.log_std.exp().clamp(max=self.config.max_std)
        return self.mean + std * torch.randn(draws, len(self.mean))


def _patches(h: Tensor, layer: nn.Conv2d) -> tuple[Tensor, tuple[int, ...]]:
    """From [channels, height, width, n]: a column for each patch, and the output's two sides."""
    places = torch.arange(h[..., 0].numel(), device=h.device).view(h.shape[:-1])
    windows = places.unfold(1, layer.kernel_size[0], 1).unfold(2, layer.kernel_size[1], 1)
    patches = h.flatten(0, 2).contiguous().index_select(0, windows.permute(0, 3, 4, 1, 2).flatten())
    return patches.view(math.prod(layer.weight.shape[1:]), -1), windows.shape[1:3]


def _normal(mean: Tensor, variance: Tensor) -> Tensor:
    return mean + (variance + 1e-20).sqrt() * torch.randn_like(mean)
