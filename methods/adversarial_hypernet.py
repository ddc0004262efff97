"""The adversarially trained hypernetwork (Henning et al., 2018, Algorithm 1).

A hypernetwork G turns noise z into the main network's weights. A discriminator D compares real
pairs (x, y) with generated ones (x, f(x; G(z))), under the least-squares loss:

    D minimises  (D(x, y) - 1)² / 2 + D(x, f(x; G(z)))² / 2,   n_d times for each step of G
    G minimises  (D(x, f(x; G(z))) - 1)² / 2

G has no other objective. In classification, y and f are vectors of class probabilities.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from uqbench import (
    Classification,
    NetworkPredictor,
    Prediction,
    Predictor,
    Problem,
    Regression,
    Rows,
    TrainingConfig,
    TrainingData,
    UncertaintyMethod,
    Unsupported,
    batches,
)

from ._discriminators import Design, build_discriminator
from ._hypernetwork import calibrate, mlp


@dataclass(frozen=True, kw_only=True)
class Config(TrainingConfig):
    latent: PositiveInt = 8
    hidden: tuple[PositiveInt, ...] = (100,)
    draw_per: Literal["batch", "row"] = "batch"
    n_d: PositiveInt = 1

    source: Literal["data", "noisy-one-hot", "ensemble"] = "noisy-one-hot"
    """Where real samples come from."""
    target_noise: NonNegativeFloat = 0.0075
    """The standard deviation of the noise on one-hot labels, or on standardised targets."""
    fidelity: float | None = None
    """τ*, for the ensemble; None takes the default of `fidelity-ensemble`."""

    discriminator: Design = "projection"
    batch_statistics: bool = True
    spectral_norm: bool = True

    # Stabilisers. The recipe as printed has none of them.
    learning_rate: PositiveFloat = 2e-4
    discriminator_learning_rate: PositiveFloat = 1e-3
    beta1: Annotated[float, Field(ge=0, lt=1)] = 0.5
    decay: bool = True
    """Lower both learning rates linearly to zero over the second half."""
    init_scale: PositiveFloat | None = 1.0
    """Generated weights start with variance init_scale² / fan-in; None keeps torch's default."""
    instance_noise: NonNegativeFloat = 0.0
    """The standard deviation of noise on both real and generated outputs."""


class AdversarialHypernet(UncertaintyMethod):
    """A hypernetwork trained only to fool a discriminator of input-output pairs."""

    name = "adversarial-hypernet"
    config: Config
    noise_std: Tensor

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.classifies = problem.kind == "classification"
        if config.source == ("data" if self.classifies else "noisy-one-hot"):
            raise Unsupported(f"source={config.source} does not apply to {problem.kind}")
        self.network = network = problem.network
        # One output layer over the flat vector is the paper's linear head for each tensor.
        self.generator = mlp([config.latent, *config.hidden, network.size], nn.ReLU)
        if config.init_scale is not None:
            std = config.init_scale * network.fan_in().rsqrt()
            calibrate(self.generator, torch.zeros(network.size), std)
        self.register_buffer("noise_std", torch.zeros(0))  # a teacher's, in regression

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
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

    def requires(self) -> tuple[str, Mapping[str, object]] | None:
        if self.config.source != "ensemble":
            return None
        fidelity = self.config.fidelity
        return "fidelity-ensemble", {} if fidelity is None else {"fidelity": fidelity}

    def fit(self, data: TrainingData) -> None:
        config, real_outputs = self.config, self.real_source(data)
        discriminator = build_discriminator(
            config.discriminator,
            self.network,
            batch_statistics=config.batch_statistics,
            normalize=config.spectral_norm,
        )
        g_optimizer = self._adam(self.generator, config.learning_rate)
        d_optimizer = self._adam(discriminator, config.discriminator_learning_rate)
        # A data set smaller than a batch is repeated, so that each row meets several draws.
        rows = data.train
        if (copies := config.batch_size // len(rows)) > 1:
            rows = rows[torch.arange(len(rows)).repeat(copies)]
        for batch in batches(
            rows,
            steps=config.steps * config.n_d,
            batch_size=config.batch_size,
            state=[self, discriminator, g_optimizer, d_optimizer],
            schedule=lambda progress: min(1, 2 - 2 * progress) if config.decay else 1,
        ):
            generator_turn = (batch.step + 1) % config.n_d == 0
            with torch.set_grad_enabled(generator_turn):
                fake = self.generated_outputs(batch.x)
            pairs = self._blur(torch.stack([real_outputs(batch), fake.detach()]))
            on_real, on_fake = discriminator.requires_grad_(True)(batch.x, pairs)
            _descend(d_optimizer, ((on_real - 1).square() + on_fake.square()).mean() / 2)
            if generator_turn:
                on_fake = discriminator.requires_grad_(False)(batch.x, self._blur(fake[None]))
                _descend(g_optimizer, (on_fake - 1).square().mean() / 2)

    def generated_outputs(self, x: Tensor) -> Tensor:
        """f(x; G(z)) for fresh z, [n, outputs]."""
        if self.config.draw_per == "row":
            outputs = self.network.paired(self.sample_weights(len(x)), x[:, None])[:, 0]
        else:
            outputs = self.network(self.sample_weights(1), x)[0]
        return outputs.softmax(-1) if self.classifies else outputs

    def real_source(self, data: TrainingData) -> Callable[[Rows], Tensor]:
        """A function from a batch to fresh real samples of its outputs, [n, outputs]."""
        noise = self.config.target_noise
        if self.config.source == "data":
            return lambda rows: rows.y + noise * torch.randn_like(rows.y)
        if self.config.source == "noisy-one-hot":
            return lambda rows: noisy_one_hot(rows.y, self.network.outputs, noise)

        assert data.teacher is not None
        members = data.teacher.sample(1)
        assert isinstance(members, NetworkPredictor)
        if isinstance(first := members(data.train.x[:1]), Regression):
            assert first.noise_std is not None
            self.noise_std = first.noise_std

        def from_members(rows: Rows) -> Tensor:
            """Each example goes to a member chosen uniformly."""
            chosen = members.weights[torch.randint(members.draws, [len(rows)])]
            outputs = self.network.paired(chosen, rows.x[:, None])[:, 0]
            return outputs.softmax(-1) if self.classifies else outputs

        return from_members

    def sample_weights(self, draws: int) -> Tensor:
        weights: Tensor = self.generator(torch.randn(draws, self.config.latent))
        return weights

    def sample(self, draws: int) -> Predictor:
        return NetworkPredictor(self.network, self.sample_weights(draws).detach(), self._head)

    def _head(self, outputs: Tensor) -> Prediction:
        if self.classifies:
            return Classification(outputs)
        return Regression(outputs, self.noise_std if len(self.noise_std) else None)

    def _adam(self, module: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        betas = (self.config.beta1, 0.999)
        return torch.optim.Adam(module.parameters(), learning_rate, betas, fused=True)

    def _blur(self, y: Tensor) -> Tensor:
        noise = self.config.instance_noise
        return y + noise * torch.randn_like(y) if noise else y


def noisy_one_hot(labels: Tensor, classes: int, std: float) -> Tensor:
    """One-hot rows with |noise| added to the zeros and taken from the one, renormalised."""
    one_hot = functional.one_hot(labels, classes).float()
    moved = (one_hot - (std * torch.randn_like(one_hot)).abs()).abs()
    return moved / moved.sum(-1, keepdim=True)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    if not loss.isfinite():
        raise FloatingPointError(f"the adversarial game diverged: a loss is {loss.item()}")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
