"""The Laplace approximation (MacKay, 1992; Daxberger et al., 2021).

It starts from the fit of `map`. The covered weights, which are the last layer's or all that train,
are Gaussian around that mode w*. With H the Gauss-Newton matrix of the summed NLL,

    precision = H + prior_precision · I

A draw w predicts with the network linearised at the mode (Immer, Korzepa and Bauer, 2021):

    f(x) = network(x, w*) + J(x) (w - w*)

Where the outputs are linear in the covered weights, that is the network itself under w.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from uqbench import Predictor, Problem, Range, Rows, TrainingData, Unsupported, blocks

from .._shared.post_hoc import AroundMode, ModeConfig
from .._shared.units import is_in_own_units, weight_units
from .curvature import MOST_WEIGHTS, Factors, OfAnyWeights, OfLinearHead
from .eigenbasis import Eigenbasis, Rotations, rotated

Weights = Literal["last-layer", "all"]
_JUDGED_DRAWS, _JUDGED_ROWS = 10, 500  # where each draw costs a pass through the network
_MOST_EXCESS_NLL = 0.25  # in nats for each training row


@dataclass(frozen=True, kw_only=True)
class Config(ModeConfig):
    weights: Weights = "last-layer"
    """Which weights are uncertain. The default is `all` if the last layer is frozen."""
    hessian: Literal["full", "kronecker", "diagonal"] | None = None
    """The Hessian's structure. The default is full for a last layer of up to 6,000 weights.

    In all other cases, the default is Kronecker-factored.
    """
    prior_precision: PositiveFloat | None = None
    """The precision of the Gaussian prior. By default `tune_prior` decides."""
    tune_prior: bool = True
    """Whether to choose an unset `prior_precision`, rather than take that of `map`.

    A classifier with validation rows chooses by their NLL, and any other fit by the marginal
    likelihood. A classifier then tightens that prior if its draws misfit the training rows.
    """
    linearize: bool = True
    """Whether draws predict with the linearised network, rather than with the network itself."""
    curvature_rows: PositiveInt = 2000
    """The number of training rows sampled for the curvature. A linear last layer uses them all."""


class Laplace(AroundMode):
    """A Gaussian over the last layer or over all weights, from the curvature at the mode."""

    name = "laplace"
    revision = 3
    display_name = "Laplace"
    figure_color = "#AA5533"
    display_order = 12
    profiles = ("extended", "cifar", "decisions", "text")
    later_buffers = ("left", "right")
    config: Config
    root: Tensor
    """The covariance is root @ root.T. A vector holds standard deviations in the eigenbasis."""

    def __init__(self, problem: Problem, config: Config) -> None:
        network, is_last = problem.network, config.weights == "last-layer"
        self.linear = is_last and network.head.linear
        self.positions = network.head.positions.flatten() if is_last else _places(problem)
        """The place of each covered weight in the flat vector, or -1 for a missing bias."""
        if (self.positions < 0).all():
            raise Unsupported("the last layer has no weights to train; set laplace.weights=all")
        super().__init__(problem, config)
        size = len(self.positions)
        self.hessian = config.hessian or (
            "full" if is_last and size <= MOST_WEIGHTS else "kronecker"
        )
        if self.hessian == "full" and size > MOST_WEIGHTS:
            raise Unsupported(
                f"a full Hessian can cover {MOST_WEIGHTS:,} weights, and there are {size:,}; set "
                "laplace.hessian=kronecker"
            )
        self.register_buffer("weights", torch.zeros(1, network.size))
        self.register_buffer("root", torch.zeros(0))
        for number in range(len(self.matrices) if self.hessian == "kronecker" else 0):
            self.register_buffer(f"left{number}", torch.zeros(0))
            self.register_buffer(f"right{number}", torch.zeros(0))

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        return Config(weights=_choices(problem)[-1])

    def search_space(self) -> dict[str, Range | tuple[str, ...]]:
        return {"weights": _choices(self.problem), "prior_precision": Range(0.1, 1e4, log=True)}

    @cached_property
    def matrices(self) -> dict[int, Tensor]:
        """Each covered tensor's places among `positions`, [outputs, fan-in], by its first place."""
        places, order = self.positions.sort()
        sizes, found = [math.prod(shape) for shape in self.network.shapes], {}
        starts = accumulate(sizes, initial=0)
        for start, size, shape in zip(starts, sizes, self.network.shapes, strict=False):
            first = int(torch.searchsorted(places, start))
            if places[first : first + 1].tolist() == [start]:
                found[start] = order[first : first + size].view(*shape[:1] or [1], -1)
        return found

    @torch.no_grad()
    def fit(self, data: TrainingData) -> None:
        config, base_prior = self.config, self.start_from_mode(data) ** -2
        tunes = config.tune_prior and not config.prior_precision
        classifies = self.problem.kind == "classification"
        units, mode = torch.ones_like(self.positions).double(), self._covered(self.weights)[0].cpu()
        with self.network.training_mode(False):
            if rescales := tunes and is_in_own_units(self.problem):
                units = weight_units(self.network, self.weights, data.train).cpu().double()
                units = units[self.positions]
                mode[self._is_output_bias()] = 0  # which holds the offset of the targets
            basis = self._eigenbasis(data.train, units)
            root = self._adopt(basis, units)
            if not tunes:
                prior = config.prior_precision or base_prior
            elif classifies and len(data.validation):
                priors = [base_prior * 10 ** (power / 2) for power in range(-2, 9)]
                prior = priors[int(self._nlls(map(root, priors), data.validation).argmin())]
            else:
                prior = basis.best_prior(float((mode / units).square().sum()))
                prior = self._tightened(prior, root, data.train) if classifies else prior
        self.root = root(prior)
        if tunes and not rescales:
            self.config = replace(config, prior_precision=prior)

    def _adopt(self, basis: Eigenbasis, units: Tensor) -> Callable[[float], Tensor]:
        """Store the rotations, and return the function from a prior precision to `root`."""
        scale = units * (self.positions >= 0)
        for number, (left, right) in enumerate(basis.rotations):
            if len(left):  # a row's unit applies after the rotation
                places = list(self.matrices.values())[number]
                left, scale[places] = scale[places[:, :1]] * left, 1
            setattr(self, f"left{number}", left.to(self.weights))
            setattr(self, f"right{number}", right.to(self.weights))
        scale = scale if basis.vectors is None else scale[:, None]
        return lambda prior: (scale * basis.root(prior)).to(self.weights)

    def sample(self, draws: int) -> Predictor:
        offsets = self._offsets(self.root, torch.randn(draws, len(self.root)))
        return lambda x: self.likelihood.predict(self._outputs(offsets, self._inputs(x)))

    def sample_weights(self, draws: int) -> Tensor:
        offsets = self._offsets(self.root, torch.randn(draws, len(self.root)))
        return self.weights + self._scattered(offsets)

    def _offsets(self, root: Tensor, noise: Tensor) -> Tensor:
        """Draws of the covered weights less the mode, from standard normal `noise`."""
        if root.ndim == 2:
            return noise @ root.T
        if self.hessian != "kronecker":
            return noise * root
        rotations: Rotations = [
            (self.get_buffer(f"left{number}"), self.get_buffer(f"right{number}"))
            for number in range(len(self.matrices))
        ]
        return rotated(noise * root, list(self.matrices.values()), rotations)

    def _inputs(self, x: Tensor) -> Tensor:
        """What the covered weights act on. A linear head reads the features and a 1."""
        if not self.linear:
            return x
        parts = [self.network.features(self.weights, part)[0] for part in x.split(1024)]
        return functional.pad(torch.cat(parts), (0, 1), value=1)

    def _outputs(self, offsets: Tensor, inputs: Tensor) -> Tensor:
        """[draws, n, outputs]"""
        if self.linear:
            heads: Tensor = self._covered(self.weights) + offsets
            return inputs @ heads.view(len(heads), self.network.outputs, -1).mT
        parts = offsets.split(max(2**24 // self.network.size, 1))
        return torch.cat([self._through_network(self._scattered(part), inputs) for part in parts])

    def _through_network(self, offsets: Tensor, x: Tensor) -> Tensor:
        if not self.config.linearize:
            return self.network(self.weights + offsets, x)
        mode = self.weights.expand_as(offsets).contiguous()
        # Fused attention has no forward derivative, and torch warns about its own scripted ones.
        with sdpa_kernel(SDPBackend.MATH), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`torch.jit.script`")
            at_mode, change, *_ = torch.func.jvp(partial(self.network, x=x), (mode,), (offsets,))
        outputs: Tensor = at_mode + change
        return outputs

    def _covered(self, weights: Tensor) -> Tensor:
        positions = self.positions.to(weights.device)
        return weights[:, positions] * (positions >= 0)

    def _scattered(self, offsets: Tensor) -> Tensor:
        """From [draws, covered weights] to [draws, K]. The offset of a missing weight is 0."""
        positions = self.positions.clamp(min=0).to(offsets.device)
        return offsets.new_zeros(len(offsets), self.network.size).index_add(1, positions, offsets)

    def _is_output_bias(self) -> Tensor:
        try:
            return torch.isin(self.positions, self.network.head.positions[:, -1])
        except Unsupported:
            return self.positions < 0

    def _eigenbasis(self, train: Rows, units: Tensor) -> Eigenbasis:
        """The eigenbasis of the curvature, with each weight measured in its entry of `units`."""
        free, diagonal = units * (self.positions >= 0), self.hessian != "full"
        if self.linear:
            head = self._covered(self.weights).view(self.network.outputs, -1).cpu().double()
            of_head = OfLinearHead(self.likelihood, head, self._inputs, train)
            dense, kronecker = of_head.dense, partial(self._head_factors, of_head)
        else:
            rows = train[torch.randperm(len(train))[: self.config.curvature_rows]]
            weight = len(train) / len(rows)
            of_any = OfAnyWeights(self.likelihood, self.network, self.weights[0], rows, weight)
            dense = partial(of_any.dense, self.positions)
            kronecker = partial(of_any.kronecker, list(self.matrices))
        if self.hessian != "kronecker":
            return Eigenbasis.of_dense(
                dense(diagonal) * free * (free if diagonal else free[:, None])
            )
        found = kronecker()
        factors = [_in_units(found.get(k), units[places]) for k, places in self.matrices.items()]
        rest = dense(diagonal) * free.square() if None in factors else 0 * free
        return Eigenbasis.of_kronecker(rest, list(self.matrices.values()), factors)

    def _head_factors(self, curvature: OfLinearHead) -> dict[int, Factors]:
        (outputs, inputs), found = curvature.kronecker(), {}
        for start, places in self.matrices.items():
            rows, is_bias = places[:, 0] // (len(inputs) + 1), places[0, 0] % (len(inputs) + 1) > 0
            found[start] = Factors(
                outputs[rows][:, rows], inputs.new_ones(1) if is_bias else inputs
            )
        return found

    def _tightened(self, prior: float, root: Callable[[float], Tensor], train: Rows) -> float:
        """The least precision from `prior` upwards whose draws still explain the training rows.

        A softmax has almost no curvature at rows that it fits well, so the Gaussian can reach far
        into weights that misclassify them. The true posterior does not.
        """
        rows = train[torch.randperm(len(train))[:_JUDGED_ROWS]]
        priors = [float(f"{prior * 10 ** (power / 2):.4g}") for power in range(9)]
        nlls = self._nlls(map(root, priors), rows)
        return priors[int((nlls <= nlls.min() + _MOST_EXCESS_NLL).nonzero()[0])]

    def _nlls(self, roots: Iterable[Tensor], rows: Rows) -> Tensor:
        """The mixture's mean NLL, up to a constant, under each root and from the same noise."""
        noise = torch.randn(100 if self.linear else _JUDGED_DRAWS, len(self.positions))
        draws, sums = [self._offsets(root, noise) for root in roots], []
        for block in blocks(rows := rows if self.linear else rows[:_JUDGED_ROWS]):
            inputs = self._inputs(block.x)
            nlls = [self.mixture_nll(self._outputs(one, inputs), block.y) for one in draws]
            sums.append(len(block) * torch.tensor(nlls, dtype=torch.float64, device="cpu"))
        return torch.stack(sums).sum(0).nan_to_num(math.inf) / len(rows)


def _choices(problem: Problem) -> tuple[Weights, ...]:
    with suppress(Unsupported):
        if (problem.network.head.positions >= 0).any():
            return "all", "last-layer"
    return ("all",)


def _places(problem: Problem) -> Tensor:
    if not problem.network.size:
        _ = problem.network.head  # a network that hides its weights says so
    return torch.arange(problem.network.size, device="cpu")


def _in_units(factors: Factors | None, units: Tensor) -> Factors | None:
    """`units` [outputs, fan-in] is constant along each row. None unless the factors fit it."""
    if factors is None or tuple(map(len, factors)) != units.shape:
        return None
    scale = units[:, 0]
    outputs = factors.outputs * scale * (scale if factors.outputs.ndim == 1 else scale[:, None])
    return Factors(outputs, factors.inputs)
