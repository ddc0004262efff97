"""The checks that `verify-method` runs, each with advice on how to fix a failure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from uqbench import attacks
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.factory import Factory
from uqbench.base.fit_spec import FitSpec
from uqbench.base.method import TrainingData, UncertaintyMethod
from uqbench.base.prediction import (
    Classification,
    Predictor,
    Probabilities,
    Regression,
    checked_scores,
    classify,
    regress,
)
from uqbench.base.settings import Range, override
from uqbench.base.task import Rows, Task
from uqbench.errors import Unsupported
from uqbench.model.checkpoints import Monitor, monitored
from uqbench.model.fit import fit, fit_and_save
from uqbench.model.fitted import FittedMethod
from uqbench.model.model_file import SavedModel, from_bytes, to_bytes
from uqbench.model.resolve import Classes, make_problem, resolve
from uqbench.model.seeding import isolated
from uqbench.plugins.catalogue import Catalogue

_DRAWS, _FEW_STEPS, _ENOUGH_STEPS = 4, 6, 300


class Broken(Exception):
    """Raised when a method fails a check. The message is the finding."""


class Inapplicable(Exception):
    """The method lacks the ability that a check is about, or the task does not suit it."""


def _expect(condition: object, finding: str) -> None:
    if not condition:
        raise Broken(finding)


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4)


def _values(predictor: Predictor, x: Tensor) -> Tensor:
    """The prediction's logits, or its means and noise, as one tensor [draws, n, ...]."""
    prediction = predictor(x)
    if isinstance(prediction, Classification):
        return prediction.logits
    noise = prediction.noise_std
    parts = [prediction.means] + ([] if noise is None else [noise.expand_as(prediction.means)])
    return torch.cat(parts, -1)


def _scores(predictor: Predictor, x: Tensor) -> Tensor:
    """The method's own scores, [scores, n]."""
    mix = classify if isinstance(predictor(x), Classification) else regress
    if not (scores := mix(predictor, x).scores):
        raise Inapplicable
    return torch.stack([values for _, values in sorted(scores.items())])


@dataclass
class ContractCheck:
    """One method on one task. Each check raises an exception if it fails."""

    cls: type[UncertaintyMethod]
    task: Task
    settings: Mapping[str, object]
    classes: Classes
    """The method classes among which teachers are looked up."""
    steps: int | None = _FEW_STEPS
    network: NetworkChoice | None = None
    teacher: SavedModel | None = field(default=None, init=False)

    def fit(self, steps: int | None, cls: type[UncertaintyMethod] | None = None) -> FittedMethod:
        """Fit with at most `steps` steps, if the method has a setting of that name."""
        problem = make_problem(self.task, self.network, "quick")
        default = getattr(self.cls.defaults(problem), "steps", None)
        short = {"steps": min(steps, default)} if steps and default else {}
        classes = Catalogue("method", {**self.classes, self.cls.name: cls or self.cls})
        asked = FitSpec(self.cls.name, {**short, **self.settings})
        spec = resolve(asked, classes, self.task, problem)
        if spec.teacher and not self.teacher:  # the teacher is not under test, so fit it once
            fitted = fit(spec.teacher, classes, self.task, problem, lambda _: 1)
            self.teacher = SavedModel(type(fitted.method), to_bytes(fitted), self._factory)
        return fit(spec, classes, self.task, problem, lambda _: 0, saved_teacher=self.teacher)

    @property
    def _factory(self) -> Factory | str | None:
        return self.network.factory if self.network else None

    @cached_property
    def model(self) -> FittedMethod:
        try:
            return self.fit(self.steps)
        except RuntimeError:  # a method may insist on training to some standard
            self.steps = None
            return self.fit(self.steps)

    @cached_property
    def trained(self) -> FittedMethod:
        return self.fit(_ENOUGH_STEPS) if self.steps else self.model

    @cached_property
    def loaded(self) -> FittedMethod:
        with isolated(2):
            return FittedMethod._of(
                from_bytes(to_bytes(self.model), self.cls, "cpu", self._factory)
            )

    @property
    def x(self) -> Tensor:
        return self.task.test.x.clone()

    def outputs(self, model: FittedMethod) -> Tensor:
        with isolated(1):
            return _values(model.method.sample(_DRAWS), self.x).detach()

    def shapes(self) -> None:
        classes, counts = self.task.classes, []
        for draws in (1, _DRAWS):
            prediction = self.model.method.sample(draws)(self.x)
            kind = Classification if classes else Regression
            _expect(isinstance(prediction, kind), f"got a {type(prediction).__name__}")
            shape = getattr(prediction, "logits" if classes else "means").shape
            _expect(shape[1:] == (len(self.x), classes or 1), f"got the shape {list(shape)}")
            checked_scores(prediction.scores, len(self.x))
            counts.append(shape[0])
        _expect(
            counts in ([1, _DRAWS], counts[:1] * 2),
            f"asking for 1 and {_DRAWS} draws gave {counts}",
        )
        self.outputs(self.model)

    def finite_outputs(self) -> None:
        _expect(self.outputs(self.model).isfinite().all(), "the outputs hold NaN or infinity")

    def draws_differ(self) -> None:
        outputs = self.outputs(self.model)
        identical = torch.allclose(outputs, outputs[:1], rtol=1e-5, atol=1e-6)
        _expect(not identical or not self.cls.stochastic, "all draws are the same")
        _expect(identical or self.cls.stochastic, "draws differ, though `stochastic` is False")

    def same_in_any_batch(self) -> None:
        predictor = self.model.method.sample(_DRAWS)
        whole = _values(predictor, self.x)
        for index in ([5], [7, 7, 0], list(reversed(range(len(self.x))))):
            _expect(
                _same(_values(predictor, self.x[index]), whole[:, index]),
                "the output for an input depends on the rest of its batch",
            )

    def input_gradients(self) -> None:
        x = self.x.requires_grad_()
        outputs = _values(self.model.method.sample(_DRAWS), x)
        _expect(outputs.requires_grad, "the outputs are not connected to x in the autograd graph")
        (gradient,) = torch.autograd.grad(outputs[..., 0].sum(), x, allow_unused=True)
        _expect(gradient is not None and gradient.any(), "no gradient reaches x")
        _expect(gradient.isfinite().all(), "the gradient holds NaN or infinity")

    def same_from_same_seed(self) -> None:
        again = self.outputs(self.fit(self.steps))
        _expect(
            torch.equal(again, self.outputs(self.model)),
            "a second fit with the same seed gave different outputs",
        )

    def save_and_load(self) -> None:
        _expect(
            _same(self.outputs(self.loaded), self.outputs(self.model)),
            "the outputs changed after saving and loading",
        )

    def resumes(self) -> None:
        saved: list[bytes] = []
        with monitored(Monitor(lambda *_: None, saved.append, interval=0), None):
            whole = self.fit(self.steps)
        if saved:
            with monitored(Monitor(lambda *_: None, saved.append, 1e9), saved[len(saved) * 2 // 3]):
                resumed = self.fit(self.steps)
            _expect(
                torch.equal(self.outputs(resumed), self.outputs(whole)),
                "the outputs changed after resuming from a checkpoint",
            )

    def data_unmodified(self) -> None:
        original = self.cls.fit

        def watched_fit(method: UncertaintyMethod, data: TrainingData) -> None:
            tensors = [t for rows in (data.train, data.validation) for t in (rows.x, rows.y)]
            before = [tensor.clone() for tensor in tensors]
            original(method, data)
            _expect(all(map(torch.equal, before, tensors)), "fit() changed its data")

        self.fit(self.steps, type(self.cls.__name__, (self.cls,), {"fit": watched_fit}))
        self.model.method.sample(_DRAWS)(x := self.x)
        _expect(torch.equal(x, self.x), "the predictor changed its input")

    def as_in_a_run(self) -> None:
        """Fit, save, predict and attack as a run does, on a task without validation rows."""
        case = replace(self, task=replace(self.task, validation=Rows()))
        case.teacher = self.teacher
        try:
            with monitored(Monitor(lambda *_: None, lambda _: None, interval=math.inf), None):
                _, data, _ = fit_and_save(lambda: case.fit(self.steps), case.task.train)
        except Unsupported:
            raise Inapplicable from None
        model = FittedMethod._of(from_bytes(data, self.cls, "cpu", self._factory))
        model.predict(self.x, _DRAWS)
        if self.task.images:
            attacks.directions(model.sample, _DRAWS, self.x[:2], self.task.test.y[:2])

    def own_scores(self) -> None:
        with isolated(1):
            whole = _scores(predictor := self.model.method.sample(_DRAWS), self.x)
        index = [7, 7, 0]
        alike = _same(_scores(predictor, self.x[index]), whole[:, index])
        _expect(alike, "a score depends on the rest of its batch")
        with isolated(1):
            reloaded = _scores(self.loaded.method.sample(_DRAWS), self.x)
        _expect(_same(reloaded, whole), "a score changed after saving and loading")

    def direction_of_scores(self) -> None:
        """Fail a score only if it is lower on both of two kinds of OOD input.

        Valid scores disagree on which kind is OOD, so one kind alone would be too strict.
        """
        _scores(self.model.sample(_DRAWS), self.x)
        if self.task.kind != "classification" or self.task.images:
            raise Inapplicable
        predictor, x = self.trained.sample(30), self.x
        between = (x + x.roll(1, 0)) / 2  # neighbouring rows are of different classes
        ring = 8 * torch.nn.functional.normalize(torch.randn(2000, x.shape[1]))
        far_and_uncertain = ring[classify(predictor, ring).entropy.topk(10).indices]
        inliers = _scores(predictor, x)[:, None]
        lower = [
            (_scores(predictor, shifted)[..., None] < inliers).double().mean((1, 2))
            for shifted in (between, far_and_uncertain)
        ]
        _expect(torch.minimum(*lower).max() < 0.8, "a score is lower on OOD inputs")

    def own_distribution(self) -> None:
        predictor = self.model.method.sample(1)
        if self.task.classes or not (one := regress(predictor, self.x)).distribution:
            raise Inapplicable
        _expect(one.noise_std is not None, "noise_std is None")
        levels = torch.linspace(0.1, 0.9, 81, dtype=torch.float64)
        quantiles = one.distribution.icdf(levels[:, None, None, None])
        _expect(
            quantiles.isfinite().all() and (quantiles.diff(dim=0) > 0).all(),
            "icdf is not finite and strictly increasing",
        )
        masses = []
        for draw, own in enumerate(quantiles.unbind(1)):
            density = torch.stack([one.distribution.log_prob(y[None])[draw].exp() for y in own])
            masses.append(torch.trapezoid(density, own, dim=0))
        worst = max(torch.cat(masses).flatten().tolist(), key=lambda mass: abs(mass - 0.8))
        _expect(abs(worst - 0.8) < 0.02, f"log_prob puts {worst:.2f} in icdf's central 80%")
        if one.noise_std is None or quantiles.shape[1] != one.draws:
            return
        coarse, fine = (
            one.distribution.icdf((torch.arange(count).double().view(-1, 1, 1, 1) + 0.5) / count)
            for count in (200, 2000)
        )
        spread = fine.std(0)
        _expect(
            ((fine.mean(0) - one.means).abs() < 0.1 * spread).all(),
            "the distribution's mean is not `means`",
        )
        # Quantiles underestimate the variance of a heavy tail, so there they give only a lower
        # bound.
        ratio, heavy = one.noise_std / spread, spread > 1.04 * coarse.std(0)
        agrees = (ratio > 0.9) & ((ratio < 1.1) | heavy)
        _expect(agrees.all(), "the distribution's standard deviation is not `noise_std`")

    def search_space(self) -> None:
        method = self.model.method
        if not (space := method.search_space()) or self.task.images:
            raise Inapplicable
        for name, values in space.items():
            for value in (values.at(0), values.at(1)) if isinstance(values, Range) else values:
                override(method.config, {name: value}, self.cls.name)

    def learns(self) -> None:
        if self.task.images:
            raise Inapplicable
        # Train for the full budget only if a short fit fails.
        for steps in (_ENOUGH_STEPS, None) if self.steps else (None,):
            model = self.trained if steps or not self.steps else self.fit(None)
            prediction, y = model.predict(self.x, 30), self.task.test.y
            if isinstance(prediction, Probabilities):
                name, score = "accuracy", (prediction.mean.argmax(1) == y).float().mean()
            else:
                name, score = "R²", 1 - (prediction.mean - y).square().mean() / y.var()
            if score >= 0.85:
                return
        raise Broken(f"{name} is {score:.2f} on an easy task, and should be at least 0.85")


BASIC = (ContractCheck.shapes, ContractCheck.finite_outputs)
ADVICE = {
    ContractCheck.shapes: (
        "Return Classification(logits [draws, n, classes]) or Regression(means [draws, n, "
        "outputs], noise_std), with the draws asked for or all of an ensemble's members. "
        "A score has one finite value for each input."
    ),
    ContractCheck.finite_outputs: (
        "Look for a logarithm, root or division at zero, or lower the learning rate."
    ),
    ContractCheck.draws_differ: (
        "Draw fresh noise in sample(), in eval mode too; or declare `stochastic = False`."
    ),
    ContractCheck.same_in_any_batch: (
        "Draw all noise in sample(), not in the predictor, and use no statistics of the batch."
    ),
    ContractCheck.input_gradients: (
        "Attacks need input gradients: in the predictor, avoid torch.no_grad(), .detach() and "
        "NumPy."
    ),
    ContractCheck.same_from_same_seed: (
        "Take all randomness from torch's global generator, not from NumPy, random or the time."
    ),
    ContractCheck.save_and_load: (
        "Keep all that fit() learns in parameters or buffers (register_buffer in __init__)."
    ),
    ContractCheck.resumes: (
        "Pass every module, optimiser and scheduler that the loop changes to batches(state=...)."
    ),
    ContractCheck.data_unmodified: ("Clone a tensor before changing it in place."),
    ContractCheck.as_in_a_run: (
        "In a run, fit() may receive no validation rows, and the saved model is used to predict "
        "without gradients and is then attacked."
    ),
    ContractCheck.own_scores: (
        "Give each score as a finite tensor [n] that depends only on its own input, and on "
        "parameters or buffers."
    ),
    ContractCheck.direction_of_scores: (
        "A higher score must mean more likely OOD, so negate a confidence."
    ),
    ContractCheck.own_distribution: (
        "log_prob and icdf must describe one distribution, whose mean and standard deviation are "
        "`means` and `noise_std`."
    ),
    ContractCheck.search_space: (
        "List only the method's own settings, with values that those settings allow."
    ),
    ContractCheck.learns: (
        "Train for enough steps on a small task, and check the loss's sign and scale, and that the "
        "optimiser holds the parameters."
    ),
}
"""Every check, in order, with advice on how to fix a failure."""
