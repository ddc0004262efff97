"""A network that is already trained, exactly as its function returns it.

It runs in eval mode, with its own BatchNorm statistics, on inputs and targets that are not
standardised. In regression the noise is Gaussian, with the size of its errors on validation rows.
"""

from dataclasses import dataclass, replace

import scipy
import torch
from pydantic import PositiveFloat
from torch import Tensor

from uqbench import InputError, Problem, Rows, TrainingData, WeightDistribution


@dataclass(frozen=True)
class Config:
    noise_std: tuple[PositiveFloat, ...] = ()
    """The noise of each output of a regression. By default it is estimated from the errors."""


class Pretrained(WeightDistribution):
    """Your own trained network, as it is."""

    name = "pretrained"
    revision = 1
    display_name = "Pretrained"
    figure_color = "#9900FF"
    display_order = 7.5
    stochastic = False
    takes_checkpoint = True
    profiles = ()
    config: Config
    weights: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.register_buffer("weights", self.network.initial_weights(1))

    @torch.no_grad()
    def fit(self, data: TrainingData) -> None:
        if self.problem.kind == "classification":
            self._require_class_order(data.train[:2000])
            return
        if not self.config.noise_std and self.problem.noise_std is None:
            rows = data.validation if len(data.validation) else data.train
            errors = (rows.y - self._outputs(rows)).square().mean(0).sqrt().clamp(min=1e-12)
            self.config = replace(self.config, noise_std=tuple(errors.tolist()))
        if self.config.noise_std:
            self.likelihood.log_noise.copy_(torch.tensor(self.config.noise_std).log())

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights

    def _outputs(self, rows: Rows) -> Tensor:
        return torch.cat([self.network(self.weights, x)[0] for x in rows.x.split(256)])

    def _require_class_order(self, rows: Rows) -> None:
        """Refuse a network that would be far more accurate with its outputs in another order."""
        if len(rows) < 10 * (classes := self.network.outputs) + 20:
            return
        cells = rows.y.cpu() * classes + self._outputs(rows).argmax(1).cpu()
        shares = cells.bincount(minlength=classes**2).view(classes, -1).numpy() / len(rows)
        labels, order = scipy.optimize.linear_sum_assignment(shares, maximize=True)
        if (best := shares[labels, order].sum()) > max(shares.trace() + 0.25, 0.7):
            raise InputError(
                f"the network's accuracy is {shares.trace():.0%}, and would be {best:.0%} with its "
                "outputs in another order; the classes are in sorted order, so have it return "
                f"logits[:, {order.tolist()}]"
            )
