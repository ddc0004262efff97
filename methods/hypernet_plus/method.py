"""The paper's game against the best discriminator of a kernel class, which has a closed form.

With generated samples g, g' and real ones y, the hypernetwork minimises the energy score

    E |g - y| - E |g - g'| / 2

From the data, y is one row's target, and g a sample of the main network's Gaussian for that row.
From a teacher, y and g are one draw's outputs on a whole batch. The loss then also judges how
predictions vary together, which a game on single inputs cannot.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from uqbench import (
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Regression,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    batches,
)

from .._shared.hypernetwork import MOST_BYTES, too_large
from .._shared.limits import Draws
from .._shared.search import Space, around
from .._shared.variance_head import gaussian, with_variance_head
from ..hmc import declines
from .energy import energy_score
from .generator import Generator

_LEAST_SPREAD = 0.02  # of a regression teacher's draws, in standardised units


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    steps: PositiveInt = 1000
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 0.01
    """The learning rate of the MLP of z. The centres have `centre_learning_rate`."""
    centre_learning_rate: PositiveFloat = 0.05
    modes: PositiveInt = 1
    latent: PositiveInt = 32
    hidden: tuple[PositiveInt, ...] = (32,)
    init_scale: PositiveFloat = 0.3
    draws: Annotated[int, Field(ge=2, le=10_000)] = 16
    """The number of weight vectors that each mode generates in a step."""
    input_noise: NonNegativeFloat = 0.7
    """The standard deviation of the noise on each feature, relative to that of the feature."""
    teacher: str | None = "sgld"
    """The method to learn from. With None, a regression learns directly from its targets."""
    teacher_draws: Draws = 64
    """The number of the teacher's draws in each step."""
    marginal_weight: NonNegativeFloat = 1.0
    """With a teacher: the weight of each single input's score, beside the whole batch's."""
    variance_head: bool = True
    """Without a teacher: predict the noise for each input rather than share one level."""


class HypernetPlus(UncertaintyMethod):
    """A hypernetwork trained by the energy score, from the data or from a teacher."""

    name = "adversarial-hypernet-plus"
    revision = 2
    display_name = "Hypernetwork Plus"
    figure_color = "#550066"
    display_order = 8
    profiles = ("extended", "decisions", "text")
    config: Config

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        if problem.images:
            raise Unsupported("on images it does no better than the weights that it starts from")
        if problem.kind == "classification" and not config.teacher:
            raise Unsupported("a classifier needs a teacher")
        self.has_variance_head = config.variance_head and not config.teacher
        self.network, self.likelihood = problem.network, problem.likelihood()
        if self.has_variance_head:
            self.network = with_variance_head(self.network)
        widths = [config.latent, *config.hidden]
        if too_large(config.modes * self.network.size, widths[-1]):
            raise Unsupported(f"its output layer would exceed {MOST_BYTES >> 20} MB; lower hidden")
        self.generator = Generator(self.network, config.modes, widths, config.init_scale)

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        noise = 0.0 if problem.network.takes_indices else 1.0
        if problem.kind == "classification":
            return Config(input_noise=0.7 * noise)
        if declines(problem):
            return Config(
                teacher=None,
                steps=2000,
                batch_size=64,
                learning_rate=0.005,
                modes=4,
                latent=16,
                draws=6,
                input_noise=0.07 * noise,
                variance_head=problem.network.resizable,
            )
        return Config(
            teacher="hmc",
            steps=6000,
            batch_size=20,
            learning_rate=0.0005,
            centre_learning_rate=0.005,
            hidden=(128, 128),
            init_scale=1.0,
            draws=128,
            teacher_draws=128,
            input_noise=0.8 * noise,
            marginal_weight=4.0,
        )

    def candidates(self) -> Sequence[Mapping[str, object]]:
        if self.config.teacher:  # it keeps its teacher's noise level or temperature
            return ()
        choices = (500, 3), (2000, 1), (3000, 0)
        return [
            {"steps": s, "input_noise": round(k * self.config.input_noise, 6)} for s, k in choices
        ]

    def search_space(self) -> Space:
        names = ("learning_rate", "centre_learning_rate", "input_noise")
        return {name: around(value) for name in names if (value := getattr(self.config, name))}

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        return (self.config.teacher, {}) if self.config.teacher else None

    def fit(self, data: TrainingData) -> None:
        config, rows, teacher = self.config, data.train, data.teacher
        noise = config.input_noise * rows.x.std(0, correction=0)
        if teacher:
            self._start_from(teacher.sample(config.modes), rows.x)
            # The teacher labels any input, so noisy copies of a few rows can fill a batch.
            rows = rows[torch.arange(len(rows)).repeat(math.ceil(config.batch_size / len(rows)))]
        centre = self.generator.centre
        groups: list[dict[str, object]] = [
            {"params": [centre], "lr": config.centre_learning_rate},
            {"params": [other for other in self.parameters() if other is not centre]},
        ]
        optimizer = torch.optim.Adam(groups, config.learning_rate, (0.9, 0.99), fused=True)
        for batch in batches(
            rows,
            steps=config.steps,
            batch_size=config.batch_size,
            state=[self, optimizer],
            schedule=lambda progress: min(1, 2 - 2 * progress),
        ):
            x = batch.x + noise * torch.randn_like(batch.x)
            outputs = self.network(self.generator(config.draws).flatten(0, 1), x)
            if teacher:
                with torch.no_grad():
                    real = teacher.sample(config.teacher_draws)(x)
                loss = self._against_teacher(outputs, real)
            else:
                loss = self._against_targets(outputs, batch.y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    def _against_targets(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The energy score of each mode on each row separately, so the modes form an ensemble."""
        if self.has_variance_head:
            normal = gaussian(outputs)
        else:
            normal = Regression(outputs, self.likelihood.log_noise.exp())
        assert normal.noise_std is not None
        samples = normal.means + normal.noise_std * torch.randn_like(normal.means)
        by_row = samples.unflatten(0, (self.config.modes, -1)).transpose(1, 2)
        return energy_score(by_row, y[:, None])

    def _against_teacher(self, outputs: Tensor, real: Prediction) -> Tensor:
        if isinstance(real, Regression):  # rescale, or inputs far from the data would dominate
            scale = real.spread_std + _LEAST_SPREAD
            pair = outputs / scale, real.means / scale
        else:
            pair = _compressed(outputs), _compressed(real.logits)
        joint = energy_score(*(one.flatten(1) for one in pair)) / math.sqrt(outputs.shape[1])
        marginal = energy_score(*(one.transpose(0, 1) for one in pair))
        return joint + self.config.marginal_weight * marginal

    @torch.no_grad()
    def _start_from(self, teacher: Predictor, x: Tensor) -> None:
        """Take the teacher's weights as the centres, if it has such, and its mean noise level."""
        if isinstance(teacher, NetworkPredictor) and teacher.network.shapes == self.network.shapes:
            self.generator.start_at(teacher.weights)
        if isinstance(prediction := teacher(x[:256]), Regression):
            if (noise := prediction.mean_noise_std) is None:
                raise ValueError("the teacher must give a noise level apart from its draws")
            self.likelihood.log_noise.copy_(noise.square().mean(0).log() / 2)

    @torch.no_grad()
    def sample(self, draws: int) -> Predictor:
        """Sample draws from each of the modes in turn."""
        modes = self.config.modes
        weights = self.generator(math.ceil(draws / modes))[torch.randperm(modes)]
        head = gaussian if self.has_variance_head else self.likelihood.predict
        return NetworkPredictor(self.network, weights.transpose(0, 1).flatten(0, 1)[:draws], head)


def _compressed(logits: Tensor) -> Tensor:
    """The asinh of the centred logits. It damps large ones, but never loses its gradient."""
    return (logits - logits.mean(-1, keepdim=True)).asinh()
