"""The predictor of a method whose draws are weight vectors or masks of the main network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uqbench.base.network import Network
from uqbench.base.prediction import Prediction

_MAX_DRAWS = 100  # in one pass through the network, to bound the memory of its activations


@dataclass(frozen=True)
class NetworkPredictor:
    """A predictor that runs the main network with fixed draws of its weights or masks.

    Attacks can compute the input gradient of every draw in a single backward pass.
    """

    network: Network
    weights: Tensor
    """Flat weight vectors, [draws, K]. If there are masks, [1, K] is also accepted."""
    head: Callable[[Tensor], Prediction]
    """A function that converts the network's outputs to a prediction, like `Likelihood.predict`."""
    masks: Sequence[Tensor] = ()
    """One mask [draws, 1, *shape] for each hidden activation."""

    def __call__(self, x: Tensor) -> Prediction:
        """Return the prediction of every draw for the inputs `x`."""
        parts = self._split(_MAX_DRAWS)
        return self.head(torch.cat([self.network(part.weights, x, part.masks) for part in parts]))

    @property
    def draws(self) -> int:
        return len(self.masks[0] if self.masks else self.weights)

    def _split(self, size: int) -> Iterator["NetworkPredictor"]:
        for start in range(0, self.draws, size):
            part = slice(start, start + size)
            weights = self.weights if len(self.weights) == 1 else self.weights[part]
            yield replace(self, weights=weights, masks=[mask[part] for mask in self.masks])
