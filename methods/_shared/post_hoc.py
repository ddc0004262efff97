"""What the methods that start from a fitted `map` share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from uqbench import Prediction, Predictor, Problem, Rows, TrainingData, WeightDistribution, blocks


@dataclass(frozen=True, kw_only=True)
class ModeConfig:
    """Settings of the base `map`. If all are None, the method shares the run's own fit of `map`."""

    steps: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    prior_std: PositiveFloat | None = None


class PostHoc(WeightDistribution):
    """A method that starts from one fitted network: that of `map`, or of the run's `--base`."""

    needs_one_network = True
    later_buffers: ClassVar[tuple[str, ...]] = ()
    """Prefixes of buffers that older saved models lack, which then keep their initial values."""
    weights: Tensor

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for name, buffer in self.named_buffers():
            if name.startswith(self.later_buffers):
                state.setdefault(prefix + name, buffer)
        super()._load_from_state_dict(state, prefix, *args)

    def requires(self) -> tuple[str, Mapping[str, object]]:
        return "map", {}

    def start_from_mode(self, data: TrainingData) -> float:
        """Take the base's weights and noise level, and return its `prior_std`."""
        assert isinstance(data.teacher, WeightDistribution)
        self.weights.data.copy_(data.teacher.sample_weights(1))
        self.likelihood.load_state_dict(data.teacher.likelihood.state_dict())
        return float(getattr(data.teacher.config, "prior_std", 1.0))


class Detector(PostHoc):
    """A method that predicts as its base does, and adds OOD scores from the base's features."""

    stochastic = False

    def __init__(self, problem: Problem, config: Any) -> None:
        super().__init__(problem, config)
        self.register_buffer("weights", torch.zeros(1, self.network.size))

    @abstractmethod
    def scores(self, features: Tensor) -> dict[str, Tensor]:
        """Each row's scores by name, from its `scaled` features."""

    def scaled(self, features: Tensor) -> Tensor:
        return functional.normalize(features) if self.config.normalize else features

    @torch.no_grad()
    def training_features(self, data: TrainingData) -> Rows:
        """Take the base's weights, and return the training rows with features as their inputs."""
        self.start_from_mode(data)
        parts = [(self.network.features(self.weights, b.x)[0], b.y) for b in blocks(data.train)]
        features, y = map(torch.cat, zip(*parts, strict=True))
        return Rows(self.scaled(features), y)

    def sample_weights(self, draws: int) -> Tensor:
        return self.weights

    def sample(self, draws: int) -> Predictor:
        def predict(x: Tensor) -> Prediction:
            outputs, features = self.network.outputs_and_features(self.weights, x)
            scores = self.scores(self.scaled(features[0].detach()))
            return replace(self.likelihood.predict(outputs), scores=scores)

        return predict


class AroundMode(PostHoc):
    """A distribution around the base's weights, with a setting that validation rows choose."""

    config: ModeConfig

    def requires(self) -> tuple[str, Mapping[str, object]]:
        values = {field.name: getattr(self.config, field.name) for field in fields(ModeConfig)}
        return "map", {name: value for name, value in values.items() if value is not None}

    def candidates(self) -> Sequence[Mapping[str, object]]:
        """One empty candidate, which requests a trial fit that receives the validation rows."""
        return [{}]

    def mixture_nll(self, outputs: Tensor, y: Tensor) -> float:
        """The mean NLL of the mixture of `outputs` [draws, n, outputs], less ln(draws)."""
        return -float(self.likelihood.nll(outputs, y).neg().logsumexp(0).mean())
