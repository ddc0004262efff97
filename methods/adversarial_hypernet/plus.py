"""The adversarial hypernetwork with the best recipe that we found for it.

It learns from a teacher, on training inputs and on synthetic ones beyond them, and G minimises

    (D(x, f(x; G(z))) - 1)² / 2 + matching * distance(f(x; G(z)), the teacher's sample)

It has no code of its own: every change from the paper's method is a setting of that method.
"""

from dataclasses import replace

from uqbench import Problem

from ..hmc import declines
from .method import AdversarialHypernet
from .settings import Config

_TAUGHT = Config(source="teacher", warm_start=True, matching=10, learning_rate=1e-3, beta1=0.9)
_IMAGES = replace(
    _TAUGHT,
    teacher="deep-ensemble-outliers",
    teacher_temperature=0.7,
    steps=8000,
    batch_size=72,
    latent=10,
    hidden=(64,),
    modes=3,
    rank=2,
    init_scale=0.1,
    outliers=0.1,
    jitter=0.04,
)
_SMALL_REGRESSION = replace(
    _TAUGHT,
    teacher="hmc",
    teacher_draws=4000,
    steps=8000,
    batch_size=20,
    draws=128,
    latent=32,
    hidden=(128, 128),
    init_scale=0.3,
    outliers=0.7,
    learning_rate=2e-3,
    discriminator="paper",
    batch_statistics=False,
    spectral_norm=False,
)
_REGRESSION = replace(
    _SMALL_REGRESSION,
    teacher="deep-ensemble",
    output="gaussian",
    steps=500,
    batch_size=64,
    draws=24,
    latent=10,
    hidden=(32,),
    modes=3,
    rank=2,
    init_scale=0.1,
    outliers=0.1,
)


class AdversarialHypernetPlus(AdversarialHypernet):
    """A small adversarial hypernetwork that learns from a teacher, beyond the data too."""

    name = "adversarial-hypernet-plus"
    revision = 1
    display_name = "Hypernetwork Plus"
    figure_color = "#550066"
    display_order = 8
    profiles = ("extended", "cifar")

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        if problem.kind == "regression":
            return _REGRESSION if declines(problem) else _SMALL_REGRESSION
        if not problem.images:
            return replace(_IMAGES, steps=1000, teacher="deep-ensemble", outliers=0, jitter=0)
        return _IMAGES if problem.budget == "full" else replace(_IMAGES, steps=600)
