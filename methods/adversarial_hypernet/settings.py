"""The settings of the adversarial hypernetwork. The `paper` profile has its own for MNIST."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from uqbench import TrainingConfig

from .._shared.limits import Draws
from .discriminators import Design


@dataclass(frozen=True, kw_only=True)
class Extensions(TrainingConfig):
    """The settings of `extensions/`. At these defaults, the method is the paper's."""

    rank: PositiveInt | None = None
    """Width of a linear bottleneck before the output layer, which holds most of the parameters."""
    modes: PositiveInt = 1
    """Number of generators, of which z selects one. Their weights can lie in separate basins."""
    chunk: PositiveInt | None = None
    """Number of weights to generate at a time, from z and a learned embedding of each chunk."""
    embedding: PositiveInt = 32
    output: Literal["deterministic", "gaussian", "gumbel"] = "deterministic"
    """Whether the main network outputs the generated y, or a distribution to sample y from."""
    gumbel_temperature: PositiveFloat = 1.0
    outliers: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The fraction of each batch replaced by synthetic outliers, which the teacher labels."""
    warm_start: bool = False
    """Start the generated weights of each mode around one of the teacher's draws."""


@dataclass(frozen=True, kw_only=True)
class Config(Extensions):
    # The generator.
    latent: PositiveInt = 8
    hidden: tuple[PositiveInt, ...] = (100,)
    draws: Draws = 1
    """Number of generated samples for each row in a step."""
    draw_per: Literal["batch", "row"] = "batch"

    # The real samples.
    source: Literal["data", "noisy-one-hot", "teacher"] = "noisy-one-hot"
    target_noise: NonNegativeFloat = 0.0075
    """The standard deviation of the noise on one-hot labels, or on standardised targets."""
    teacher: str = "fidelity-ensemble"
    fidelity: float | None = None
    """The fidelity τ* of a `fidelity-ensemble` teacher. None uses that method's default."""
    teacher_draws: Draws = 1000

    # The discriminator.
    discriminator: Design = "projection"
    batch_statistics: bool = True
    spectral_norm: bool = True
    n_d: PositiveInt = 1

    # Departures that steady or speed up the game. `studies/as-printed.toml` undoes them.
    learning_rate: PositiveFloat = 2e-4
    discriminator_learning_rate: PositiveFloat = 1e-3
    beta1: Annotated[float, Field(ge=0, lt=1)] = 0.5
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.999
    decay: bool = True
    """Lower both learning rates linearly to zero over the second half."""
    init_scale: PositiveFloat | None = 1.0
    """Generated weights start with variance init_scale² / fan-in; None keeps torch's default."""
    instance_noise: NonNegativeFloat = 0.0
    """The standard deviation of noise on both real and generated outputs."""
    noise_fade: Annotated[float, Field(ge=1)] = 1.0
    """The factor by which the instance noise falls, geometrically, from 70% to 80% of the steps."""
    gain: bool = True
    """Whether `paper-lean` and `paper-wide` scale up what spectral norm would leave too small."""
    reuse: Literal["nothing", "batch", "features"] = "batch"
    """What G's step reuses from D's last step: nothing, x and z, or also D's features of x."""

    def __post_init__(self) -> None:
        if self.source != "teacher" and (self.outliers or self.warm_start):
            raise ValueError("outliers and warm_start need source=teacher")
        if self.fidelity is not None and self.teacher != "fidelity-ensemble":
            raise ValueError("fidelity is for teacher=fidelity-ensemble")
        if self.modes > self.latent:
            raise ValueError("modes cannot exceed latent")
