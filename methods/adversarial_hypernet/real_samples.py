"""The real side of the adversarial game: samples of y from the data or from a teacher."""

import torch
from torch import Tensor
from torch.nn import functional

from uqbench import (
    Classification,
    NetworkPredictor,
    Prediction,
    Problem,
    Regression,
    Rows,
    TrainingData,
)

from .generator import outputs_of
from .settings import Config


class RealSamples:
    def __init__(self, problem: Problem, config: Config, data: TrainingData) -> None:
        self.problem, self.config = problem, config
        self.classifies = problem.kind == "classification"
        if config.source == "teacher":
            assert data.teacher is not None
            self.teacher = data.teacher.sample(config.teacher_draws)
            self.members = self.teacher(data.train.x[:1]).draws

    @torch.no_grad()
    def __call__(self, rows: Rows) -> Tensor:
        """A real y [draws, n, outputs] for each generated one."""
        draws = self.config.draws
        if self.config.source == "teacher":  # each example meets one of its draws at random
            members = torch.randint(self.members, [draws, len(rows)])
            return self.from_teacher(self._ask_teacher(rows.x, members))
        return self.from_labels(rows.y.expand(draws, *rows.y.shape))

    def from_labels(self, y: Tensor) -> Tensor:
        if self.classifies:
            return noisy_one_hot(y, self.problem.network.outputs, self.config.target_noise)
        return y + self.config.target_noise * torch.randn_like(y)

    def from_teacher(self, prediction: Prediction) -> Tensor:
        if isinstance(prediction, Classification):
            return prediction.logits.softmax(-1)
        return prediction.means

    def _ask_teacher(self, x: Tensor, members: Tensor) -> Prediction:
        teacher = self.teacher
        if not isinstance(teacher, NetworkPredictor) or teacher.masks:
            return _picked(teacher(x), members)
        weights = teacher.weights[members]  # only the chosen draws are computed
        return teacher.head(outputs_of(teacher.network, weights, x))


def noisy_one_hot(labels: Tensor, classes: int, std: float) -> Tensor:
    """One-hot rows with |noise| added to the zeros and taken from the one, renormalised."""
    one_hot = functional.one_hot(labels, classes).float()
    moved = (one_hot - (std * torch.randn_like(one_hot)).abs()).abs()
    return moved / moved.sum(-1, keepdim=True)


def _picked(prediction: Prediction, members: Tensor) -> Prediction:
    def pick(values: Tensor) -> Tensor:
        return values.take_along_dim(members[..., None], 0)

    if isinstance(prediction, Classification):
        return Classification(pick(prediction.logits))
    means, noise = prediction.means, prediction.noise_std
    return Regression(pick(means), None if noise is None else pick(noise.expand_as(means)))
