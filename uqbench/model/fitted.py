"""A fitted method, with the preprocessing that it needs to predict in the data's own units."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqbench.base.prediction import (
    Prediction,
    Predictor,
    Probabilities,
    Regression,
    classify,
    regress,
)
from uqbench.base.task import Rows
from uqbench.data.arrays import as_inputs
from uqbench.errors import InputError
from uqbench.model.memory import WithinMemory
from uqbench.model.seeding import plain_torch
from uqbench.model.sharing import save
from uqbench.model.state import ModelState
from uqbench.model.tempering import classify_tempered
from uqbench.model.text import tokens_for

MOST_DRAWS = 100_000


class FittedMethod(ModelState):
    """A trained method that takes inputs, and gives predictions, in the data's own units.

    `fit` and `load` return a `FittedMethod`, and `Benchmark.evaluate` receives one.
    """

    @classmethod
    def _of(cls, state: ModelState) -> "FittedMethod":
        return cls(**vars(state))

    def sample(self, draws: int) -> Predictor:
        """Sample `draws` fixed, differentiable functions, using torch's global generator.

        The returned predictor takes inputs that any `preprocessor` has already encoded.
        """
        if draws < 1:
            raise InputError(f"draws must be at least 1, not {draws}")
        device, network = self.device, self.method.problem.network
        with ExitStack() as stack:
            if device.type != "cpu":
                stack.enter_context(torch.device(device))
            if draws > MOST_DRAWS:  # which only asks an ensemble for all its members
                stack.enter_context(WithinMemory(self.method.name))
            predictor = self.method.sample(draws)
        if not self.scales and not network.has_encoder:
            return predictor

        def in_data_units(x: Tensor) -> Prediction:
            x = network.encode(x)
            prediction = predictor(
                self.scales["x"].apply(x).to(device) if "x" in self.scales else x
            )
            if isinstance(prediction, Regression) and "y" in self.scales:
                return self._in_target_units(prediction)
            return prediction

        return in_data_units

    def predict(
        self, x: Tensor | ArrayLike, draws: int | None = None
    ) -> Probabilities | Regression:
        """Predict from new draws, giving the `mean`, `entropy` and `mutual_information` for `x`.

        The columns of a data frame are matched by name, and the columns of an array by position.
        """
        if preprocessor := self.preprocessor:
            rows, network = preprocessor.read(x).inputs, self.method.problem.network
            x = tokens_for(network, rows)[0] if network.reads_text else preprocessor.encode(rows)
        return self.predict_encoded(as_inputs(x), draws)

    @plain_torch()
    def predict_encoded(self, x: Tensor, draws: int | None = None) -> Probabilities | Regression:
        """Like `predict`, for inputs that the preprocessor has already encoded."""
        problem = self.method.problem
        draws = problem.network.default_draws if draws is None else draws
        if draws > MOST_DRAWS:
            raise InputError(f"draws must be at most {MOST_DRAWS:,}, not {draws:,}")
        is_exact = "x" in self.scales and self.scales["x"].is_exact
        x = x.cpu().double() if is_exact else Rows(x).to(self.device).x
        shape = problem.network.data_shape
        if x.shape[1:] not in (shape, problem.network.input_shape):  # or an encoder's features
            raise InputError(f"x must be [n, {', '.join(map(str, shape))}], not {list(x.shape)}")
        if problem.kind == "regression":
            return regress(self.sample(draws), x)
        if self.temperature is None or not self.applies_temperature:
            result = classify(self.sample(draws), x)
        else:
            result = classify_tempered(self.sample(draws), x, self.temperature)
        return replace(result, classes=self.classes)

    def save(self, path: str | os.PathLike[str], *, include_data: bool = False) -> None:
        """Save the model as a safetensors file, which `uqbench.load` opens.

        An existing file is overwritten only if it is a saved model. A method that stores its
        training rows, such as `knn`, is saved only if `include_data` is true.
        """
        save(self, Path(path), include_data)

    def _in_target_units(self, prediction: Regression) -> Regression:
        if self.noise_factor is not None:
            prediction = prediction._with_noise_factor(self.noise_factor)
        scale = self.scales["y"]
        prediction = prediction._on_cpu() if scale.is_exact else prediction
        place = prediction.means.device
        prediction = prediction._stretched(scale.mean.to(place), scale.std.to(place))
        if (variance := prediction.scores.get("variance")) is None:
            return prediction
        variance = variance.to(place) * scale.std.to(place).square().mean()
        return replace(prediction, scores={**prediction.scores, "variance": variance})
