"""The predictions of individual draws, and their equally weighted mixture."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from uqbench.base.distribution import (
    Blocks,
    Distribution,
    Stretched,
    mixture_log_density,
    mixture_quantiles,
)
from uqbench.base.names import check_name
from uqbench.errors import BadPrediction

_BLOCK = 12_800  # (draw, example) pairs held at once


@dataclass(frozen=True)
class Classification:
    """A classifier's prediction, as logits for each draw and example."""

    logits: Tensor
    """Logits, [draws, n, classes]."""
    scores: Mapping[str, Tensor] = field(default_factory=dict)
    """The method's own OOD scores by name. Each is [n], and higher for OOD inputs."""

    @property
    def draws(self) -> int:
        return len(self.logits)


@dataclass(frozen=True)
class Regression:
    """A regressor's prediction, as a Gaussian or a point for each draw and example.

    Summaries over the draws, such as `mean` and `total_std`, have the shape [n, outputs].
    """

    means: Tensor
    """The mean of each draw, [draws, n, outputs]."""
    noise_std: Tensor | None
    """Standard deviation of the observation noise, which broadcasts to `means`.

    It is None if the spread of the draws already includes the noise.
    """
    scores: Mapping[str, Tensor] = field(default_factory=dict)
    """The method's own OOD scores by name. Each is [n], and higher for OOD inputs.

    A score named `variance` is converted to the targets' units, as the means are.
    """
    distribution: Distribution | None = None
    """The draws' distribution, if it is not Gaussian. `means` and `noise_std` are its moments."""

    @property
    def draws(self) -> int:
        return len(self.means)

    @property
    def mean(self) -> Tensor:
        """The mean of the mixture."""
        return self.means.mean(0)

    @property
    def spread_std(self) -> Tensor:
        """The standard deviation of the draws' means."""
        return self.means.std(0, correction=0)

    @property
    def mean_noise_std(self) -> Tensor | None:
        """The square root of the noise variance averaged over draws."""
        if self.noise_std is None:
            return None
        return self.noise_std.expand_as(self.means).square().mean(0).sqrt()

    @property
    def total_std(self) -> Tensor:
        """The standard deviation of the mixture."""
        noise = self.mean_noise_std
        return self.spread_std if noise is None else torch.hypot(self.spread_std, noise)

    @property
    def entropy(self) -> Tensor:
        """The differential entropy of the moment-matched Gaussian."""
        return self.total_std.log() + 0.5 * math.log(2 * math.pi * math.e)

    @property
    def mutual_information(self) -> Tensor | None:
        """`entropy` minus the mean entropy of the draws, or None if `noise_std` is None."""
        if self.noise_std is None:
            return None
        return self.total_std.log() - self.noise_std.expand_as(self.means).log().mean(0)

    def log_density(self, y: Tensor) -> Tensor:
        """Return the log-density of `y` under the predictive distribution.

        The predictive distribution is the mixture of `distribution` over draws if that is set, and
        the moment-matched Gaussian otherwise.

        Args:
            y: Targets, [n, outputs].
        """
        return mixture_log_density(self.distribution or self._gaussian(), y.to(self.means))

    def quantiles(self, levels: Sequence[float] | Tensor) -> Tensor:
        """Return quantiles of the distribution that `log_density` uses, [levels, n, outputs]."""
        at = torch.as_tensor(levels, dtype=self.means.dtype, device=self.means.device)
        draws = self.draws if self.distribution else 1
        return mixture_quantiles(self.distribution or self._gaussian(), draws, at)

    def _gaussian(self) -> Distribution:
        std = self.total_std
        return torch.distributions.Normal(self.mean, std.where(std > 0, 1e-12), validate_args=False)

    def _stretched(self, shift: Tensor, scale: Tensor) -> "Regression":
        """The prediction of `shift + scale * y`."""
        noise = None if self.noise_std is None else self.noise_std * scale
        stretched = self.distribution and Stretched(self.distribution, shift, scale)
        return Regression(self.means * scale + shift, noise, self.scores, stretched)

    def _on_cpu(self) -> "Regression":
        noise = None if self.noise_std is None else self.noise_std.cpu()
        distribution = self.distribution and Blocks([(self.distribution, self.means)])
        return Regression(self.means.cpu(), noise, self.scores, distribution)

    def _with_noise_factor(self, factor: float) -> "Regression":
        """A copy with the noise scaled by `factor`, or set to `factor` if there is no noise."""
        if self.distribution:  # scale the whole distribution, to keep its shape
            return self._stretched((1 - factor) * self.mean, self.means.new_tensor(factor))
        noise = self.means.new_ones(()) if self.noise_std is None else self.noise_std
        return Regression(self.means, factor * noise, self.scores)


Prediction = Classification | Regression
"""The outputs of a set of draws for a batch of inputs."""
Predictor = Callable[[Tensor], Prediction]
"""A fixed set of draws, as a function from inputs to a `Prediction`."""


@dataclass(frozen=True)
class Probabilities:
    """Summaries of a classifier's predictive distribution, in float64 on the CPU."""

    mean: Tensor
    """Class probabilities averaged over draws, [n, classes]."""
    variance: Tensor
    """Variance of the class probabilities over draws, [n, classes]."""
    entropy: Tensor
    """The entropy of `mean` in nats, [n]."""
    mutual_information: Tensor
    """`entropy` minus the mean entropy of the draws, [n]."""
    draws: int
    scores: Mapping[str, Tensor] = field(default_factory=dict)
    """The method's own OOD scores by name, each [n]."""
    energy: Tensor | None = None
    """The negative log-sum-exp of the logits, averaged over draws, [n]."""
    max_logit: Tensor | None = None
    """The negative of the largest mean logit, [n]. The sign makes it higher for OOD inputs."""
    classes: tuple[str, ...] | None = None
    """The class names, if the model knows them."""


class _Joined:
    """Concatenates blocks of rows by copying each into a preallocated tensor.

    Keeping the blocks until the end would fragment the heap, and memory use would then grow with
    the number of rows.
    """

    def __init__(self, rows: int, dim: int = 0) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._rows, self._dim, self._filled = rows, dim, 0

    def add(self, block: Mapping[str, Tensor]) -> None:
        start, dim = self._filled, self._dim
        for name, values in block.items():
            if name not in self.tensors:
                shape = (*values.shape[:dim], self._rows, *values.shape[dim + 1 :])
                self.tensors[name] = values.new_empty(shape)
            self.tensors[name].narrow(dim, start, values.shape[dim]).copy_(values)
            self._filled = start + values.shape[dim]


def classify(predictor: Predictor, x: Tensor) -> Probabilities:
    """Run a classifier's draws on `x` and summarise their mixture.

    The inputs are processed in blocks, so that the per-draw outputs of only one block are in memory
    at a time.
    """
    parts, scores = _Joined(len(x)), _Joined(len(x))
    for prediction in _blocks(predictor, x):
        if not isinstance(prediction, Classification):
            raise TypeError("a classifier's predictor must return a Classification")
        log_probs = (logits := _checked(prediction.logits)).log_softmax(-1)
        mean = (log_probs.logsumexp(0) - math.log(len(log_probs))).exp().clamp(max=1)
        parts.add(summarize(log_probs.exp(), mean) | logit_scores(logits))
        scores.add(checked_scores(prediction.scores, len(mean)))
    return Probabilities(
        **parts.tensors, draws=prediction.draws, scores=scores.tensors, classes=None
    )


def summarize(probs: Tensor, mean: Tensor) -> dict[str, Tensor]:
    """The tensors of `Probabilities`, from the draws' `probs` and their `mean`."""
    entropy = torch.special.entr(mean).sum(-1)
    information = entropy - torch.special.entr(probs).sum(-1).mean(0)
    # Identical draws must score exactly zero, or rounding noise would rank the examples.
    information[(probs == probs[0]).all(-1).all(0)] = 0
    return {
        "mean": mean,
        "entropy": entropy,
        "variance": probs.var(0, correction=0),
        "mutual_information": information.clamp(min=0),
    }


def logit_scores(logits: Tensor) -> dict[str, Tensor]:
    return {"energy": -logits.logsumexp(-1).mean(0), "max_logit": -logits.mean(0).amax(-1)}


def regress(predictor: Predictor, x: Tensor) -> Regression:
    """Run a regressor's draws on `x`, and return their outputs in float64 on the CPU."""
    parts, scores, distributions = _Joined(len(x), dim=1), _Joined(len(x)), []
    for prediction in _blocks(predictor, x):
        if not isinstance(prediction, Regression):
            raise TypeError("a regressor's predictor must return a Regression")
        block = {"means": _checked(prediction.means)}
        if prediction.noise_std is not None:
            block["noise_std"] = _checked(prediction.noise_std.expand_as(prediction.means))
        parts.add(block)
        scores.add(checked_scores(prediction.scores, prediction.means.shape[1]))
        if prediction.distribution:
            distributions.append((prediction.distribution, prediction.means))
    means, noise = parts.tensors["means"], parts.tensors.get("noise_std")
    return Regression(
        means, noise, scores.tensors, Blocks(distributions) if distributions else None
    )


def _blocks(predictor: Predictor, x: Tensor) -> Iterator[Prediction]:
    if len(x) == 0:
        raise ValueError("there are no inputs to predict")
    start, size = 0, 32  # a small first block tells how many draws there are
    while start < len(x):
        with torch.no_grad():
            prediction = predictor(x[start : start + size])
        outputs = getattr(prediction, "logits", getattr(prediction, "means", None))
        rows = min(size, len(x) - start)
        if isinstance(outputs, Tensor) and outputs.ndim == 3 and outputs.shape[1] != rows:
            raise BadPrediction(f"a prediction for {rows} rows has the shape {list(outputs.shape)}")
        yield prediction
        start, size = start + size, 32 * min(max(_BLOCK // (32 * prediction.draws), 1), 32)


def _checked(values: Tensor) -> Tensor:
    if values.ndim != 3:
        raise BadPrediction(f"a prediction must be [draws, n, outputs], not {list(values.shape)}")
    if not values.isfinite().all():
        raise FloatingPointError("the predictions hold NaN or infinity")
    return values.detach().cpu().double().contiguous()


def checked_scores(scores: Mapping[str, Tensor], rows: int) -> dict[str, Tensor]:
    for name, values in scores.items():
        check_name(name, "the name of a score", BadPrediction)
        if name in ("entropy", "mutual_information"):
            raise BadPrediction(f"uqbench computes the score {name!r} itself; rename yours")
        if not isinstance(values, Tensor) or values.shape != (rows,):
            got = list(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise BadPrediction(f"the score {name!r} must be a tensor of shape [{rows}], not {got}")
        if not values.isfinite().all():
            raise BadPrediction(f"the score {name!r} holds NaN or infinity")
    return {name: values.detach().cpu().double() for name, values in scores.items()}
