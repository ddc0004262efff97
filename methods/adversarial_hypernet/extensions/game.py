"""The paper's game with other inputs and outputs. Each docstring names its settings."""

import torch
from torch import Tensor
from torch.nn import functional

from uqbench import Rows

from ..._shared.variance_head import gaussian
from ..algorithm import Game
from .real_samples import ExtendedSamples


class ExtendedGame(Game):
    real_samples: ExtendedSamples

    def inputs(self, batch: Rows) -> Tensor:
        """`outliers`: play on inputs beyond the training set too."""
        return self.real_samples.inputs(batch.x)

    def emit(self, outputs: Tensor) -> Tensor:
        """`output`: the main network gives a distribution, from which y is drawn."""
        if self.config.output == "gumbel":  # one-hot, with the gradient of its relaxation
            return functional.gumbel_softmax(outputs, self.config.gumbel_temperature, hard=True)
        if self.config.output == "gaussian":
            normal = gaussian(outputs)
            assert normal.noise_std is not None
            return normal.means + normal.noise_std * torch.randn_like(normal.means)
        return super().emit(outputs)
