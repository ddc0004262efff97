"""The adversarial hypernetwork as a method: its defaults, its draws, and the game's set-up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from uqbench import (
    Classification,
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Regression,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
)

from .._shared.search import Space, around, in_larger_batches
from .._shared.variance_head import gaussian
from . import extensions
from .algorithm import Game
from .collapse import DRAWS, Watch
from .discriminators import LAYOUTS, build_discriminator
from .generator import build_generator
from .real_samples import RealSamples
from .settings import Config

_NOT_THE_PAPERS = {
    "projection": "projection discriminator",
    "projection-deep": "deep projection discriminator",
}


class AdversarialHypernet(UncertaintyMethod):
    """A hypernetwork trained only to fool a discriminator of input-output pairs."""

    name = "adversarial-hypernet"
    revision = 1
    display_name = "Adversarial Hypernetwork"
    figure_color = "#D55E00"
    display_order = 6.0
    config: Config
    noise_std: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.classifies = problem.kind == "classification"
        if config.source == "noisy-one-hot" and not self.classifies:
            raise Unsupported("source=noisy-one-hot does not apply to regression")
        if config.source == "data" and self.classifies and config.output != "gumbel":
            raise Unsupported("source=data does not apply to classification, unless output=gumbel")
        if problem.images and (design := config.discriminator) in LAYOUTS:
            side = LAYOUTS[design].smallest_side
            if min(problem.network.input_shape[1:]) < side:
                raise Unsupported(f"discriminator={design} needs images of {side}x{side} or more")
        if extensions.in_use(config):
            self.network, self.generator = extensions.build(problem, config)
        else:
            self.network, self.generator = problem.network, build_generator(problem.network, config)
        self.register_buffer("noise_std", torch.zeros(0))  # a teacher's, in regression

    def fit(self, data: TrainingData) -> None:
        if extensions.in_use(self.config):
            samples = extensions.prepare(
                self.problem, self.config, data, self.network, self.generator
            )
            self._play(extensions.ExtendedGame, samples, data)
        else:
            self._play(Game, RealSamples(self.problem, self.config, data), data)

    def _play(self, game: type[Game], samples: RealSamples, data: TrainingData) -> None:
        config = self.config
        if config.source == "teacher" and not self.classifies and config.output == "deterministic":
            self._take_noise(samples.teacher, data.train.x)
        discriminator = build_discriminator(
            config.discriminator,
            self.problem.network,
            batch_statistics=config.batch_statistics,
            normalize=config.spectral_norm,
            gain=config.gain,
        )
        with torch.random.fork_rng(devices=[]):  # watching must not change the game
            watched = torch.randn(DRAWS, config.latent)
        watch = Watch(data, config.steps, lambda: self._predictor(self.generator(watched)))
        # A data set smaller than a batch is repeated, so that each row meets several draws.
        rows = data.train
        if (copies := config.batch_size // len(rows)) > 1:
            rows = rows[torch.arange(len(rows)).repeat(copies)]
        game(config, self.network, self.generator, discriminator, samples).play(rows, watch)
        watch.judge()

    def sample_weights(self, draws: int) -> Tensor:
        weights: Tensor = self.generator(torch.randn(draws, self.config.latent))
        return weights

    def sample(self, draws: int) -> Predictor:
        return self._predictor(self.sample_weights(draws))

    def _predictor(self, weights: Tensor) -> Predictor:
        return NetworkPredictor(self.network, weights.detach(), self._head)

    def _head(self, outputs: Tensor) -> Prediction:
        if self.classifies:
            return Classification(outputs)
        if self.config.output == "gaussian":
            return gaussian(outputs)
        return Regression(outputs, self.noise_std if len(self.noise_std) else None)

    @torch.no_grad()
    def _take_noise(self, teacher: Predictor, x: Tensor) -> None:
        """Store the teacher's mean noise level, since the game imitates only its means."""
        prediction = teacher(x[:256])
        assert isinstance(prediction, Regression)
        if (noise := prediction.mean_noise_std) is not None:
            self.noise_std = noise.square().mean(0).sqrt()

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        config = cls._recipe(problem)
        too_large = extensions.needs_chunks(problem.network, config)
        return replace(config, chunk=extensions.CHUNK) if too_large else config

    @classmethod
    def _recipe(cls, problem: Problem) -> Config:
        if problem.kind == "regression":
            return Config(
                steps=1500,
                hidden=(16, 32, 64),
                draw_per="row",
                source="data",
                target_noise=problem.noise_std or 0.1,
                discriminator="paper",
                batch_statistics=False,
                spectral_norm=False,
                init_scale=2.0,
            )
        if problem.images and problem.budget == "full":
            return Config(steps=16_000)
        return Config(steps=1000, discriminator_learning_rate=1.5e-3)

    @classmethod
    def label_note(cls, settings: Mapping[str, object]) -> str:
        return _NOT_THE_PAPERS.get(str(settings.get("discriminator")), "")

    def candidates(self) -> Sequence[Mapping[str, object]]:
        if self.requires():  # it keeps its teacher's noise level or temperature
            return ()
        if self.classifies:  # a generated class can be as uncertain as a noisy label is
            choices = (40, "batch"), (100, "row"), (250, "row"), (800, "batch")
            changes = [{"steps": s, "output": "gumbel", "draw_per": per} for s, per in choices]
            changes.append({"steps": 1000, "output": self.config.output})
            return in_larger_batches(changes, self.problem, self.config)
        return [{"steps": 1500, "init_scale": scale} for scale in (0.5, 2.0)]

    def search_space(self) -> Space:
        names = ("learning_rate", "discriminator_learning_rate", "init_scale")
        return {name: around(value) for name in names if (value := getattr(self.config, name))}

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        if self.config.source != "teacher":
            return None
        fidelity = self.config.fidelity
        return self.config.teacher, {} if fidelity is None else {"fidelity": fidelity}
