"""Real samples for the extended game: on synthetic inputs, or drawn from a distribution."""

import torch
from torch import Tensor
from torch.nn import functional

from uqbench import Classification, Prediction, Problem, TrainingData

from ..._shared.synthetic import outlying_features, outlying_images
from ..real_samples import RealSamples
from ..settings import Config


class ExtendedSamples(RealSamples):
    def __init__(self, problem: Problem, config: Config, data: TrainingData) -> None:
        super().__init__(problem, config, data)
        self.extent = data.train.x.amin(0), data.train.x.amax(0)

    def inputs(self, x: Tensor) -> Tensor:
        """`outliers`: a batch's inputs, with synthetic ones among them."""
        images, count = self.problem.images, int(self.config.outliers * len(x))
        if count == 0:
            return x
        made = outlying_images(x[:count]) if images else outlying_features(count, *self.extent)
        return torch.cat([made, x[count:]])

    def from_labels(self, y: Tensor) -> Tensor:
        """`output=gumbel`: a generated class is compared with the label itself."""
        if self.config.source == "data" and self.classifies:
            return functional.one_hot(y, self.problem.network.outputs).float()
        return super().from_labels(y)

    def from_teacher(self, prediction: Prediction) -> Tensor:
        """`output`: y is drawn from the teacher's distribution."""
        if isinstance(prediction, Classification):
            if self.config.output == "gumbel":
                return functional.gumbel_softmax(prediction.logits, hard=True)
        elif self.config.output == "gaussian" and prediction.noise_std is not None:
            return prediction.means + prediction.noise_std * torch.randn_like(prediction.means)
        return super().from_teacher(prediction)
