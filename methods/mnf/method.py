"""Multiplicative normalizing flows (Louizos and Welling, 2017).

Given z, a layer's weights are Gaussian with their means scaled by z: one factor for each input
of a dense layer, or each output channel of a convolution. z is a Gaussian passed through a flow,
and an auxiliary distribution r(z | W), with a flow of its own, bounds the KL of each layer:

    KL <= KL(q(W | z) || prior) + ln q(z) - ln r(z | W)
    loss = mean NLL + beta * (sum of the layers' bounds) / N

Training draws z and the pre-activations for each example; a prediction draw is explicit weights.
That needs a plain stack of layers, so any other network trains on one explicit draw a batch.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from uqbench import Batch, LayeredNetwork, Problem, TrainingData, WeightDistribution, minimize

from .._shared.search import Space
from .layers import Config, GaussianTensor, MNFLayer


class MNF(WeightDistribution):
    """Variational inference with flow-distributed multiplicative noise."""

    name = "mnf"
    revision = 1
    display_name = "MNF"
    figure_color = "#009E73"
    display_order = 3
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        tensors = self.network.unflatten(self.network.initial_weights(1)[0])
        self.layers: list[MNFLayer | GaussianTensor] = []
        while tensors:
            weight = tensors.pop(0)
            if weight.ndim < 2:
                self.layers.append(GaussianTensor(weight, config))
                continue
            has_bias = tensors and tensors[0].shape == weight.shape[:1]
            bias = tensors.pop(0) if has_bias else torch.zeros(0)
            self.layers.append(MNFLayer(weight, bias, config))
        self.posteriors = nn.ModuleList(self.layers)

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if not problem.images:
            return Config(steps=800)
        return Config(steps=450 if problem.budget == "quick" else 6000, learning_rate=0.004)

    def candidates(self) -> Sequence[Mapping[str, object]]:
        return self.config.candidates(self.problem)

    def search_space(self) -> Space:
        return self.config.search_space()

    def fit(self, data: TrainingData) -> None:
        minimize(self, self.loss, data.train, self.config)

    def loss(self, batch: Batch) -> Tensor:
        if isinstance(self.network, LayeredNetwork):
            nll, kl = self._by_example(self.network, batch)
        else:
            nll = self.nll(self.sample_weights(1), batch)
            kl = torch.stack([posterior.fresh_bound() for posterior in self.layers]).sum()
        return nll + self.config.beta(batch.progress) * kl / self.problem.rows

    def _by_example(self, network: LayeredNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        h, kl, posteriors = batch.x, torch.zeros(()), iter(self.layers)
        for layer in network.layers:
            if isinstance(layer, nn.Linear | nn.Conv2d):
                posterior = next(posteriors)
                assert isinstance(posterior, MNFLayer)
                z, log_q = posterior.sample_z(len(batch) + 1)  # the first is for the bound
                h = posterior(layer, h, z[1:])
                kl = kl + posterior.kl_bound(z[0], log_q[0])
            elif isinstance(layer, nn.MaxPool2d):  # it is fastest with channels last, as rows lie
                h = layer(h.transpose(0, 1)).transpose(0, 1)
            else:
                h = layer(h)
        return self.likelihood.nll(h[None], batch.y).mean(), kl

    def sample_weights(self, draws: int) -> Tensor:
        return torch.cat([posterior.sample_weights(draws) for posterior in self.layers], 1)
