"""MC dropout on a network that is already trained (Gal and Ghahramani, 2016).

Nothing is trained. Each draw freezes one mask for each of the base network's own dropout layers.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from uqbench import NetworkPredictor, Predictor, Problem, Range, TrainingData, Unsupported

from ._shared.dropout import dropout_masks
from ._shared.post_hoc import PostHoc


@dataclass(frozen=True)
class Config:
    rate: Annotated[float, Field(gt=0, lt=1)]
    """The largest dropout rate.

    Other layers keep their ratios to it. The default is the network's.
    """


class TestTimeDropout(PostHoc):
    """A trained network with its own dropout layers kept on."""

    name = "test-time-dropout"
    revision = 1
    display_name = "Test-time Dropout"
    display_order = 2.5
    profiles = ()
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        if not problem.network.dropout_rates:
            raise Unsupported(
                "the network has no dropout layers to keep on; mc-dropout adds some, and trains "
                "with them"
            )
        super().__init__(problem, config)
        self.register_buffer("weights", torch.zeros(1, self.network.size))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        return Config(rate=max(problem.network.dropout_rates, default=0.5))

    def search_space(self) -> dict[str, Range]:
        return {"rate": Range(0.01, 0.6, log=True)}

    def fit(self, data: TrainingData) -> None:
        self.start_from_mode(data)

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights

    def sample(self, draws: int) -> Predictor:
        masks = dropout_masks(self.network, self.config.rate, draws, 1)
        return NetworkPredictor(self.network, self.weights, self.likelihood.predict, masks)
