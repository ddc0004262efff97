"""The adversarial hypernetwork with the paper's kind of discriminator on every task.

It has no code of its own: every change from the default recipe is a setting of that method.
"""

from dataclasses import replace

from uqbench import Problem

from .discriminators import WideDynamicBias
from .method import AdversarialHypernet
from .settings import Config


class PaperDiscriminator(AdversarialHypernet):
    """The adversarial hypernetwork, trained against the paper's dynamic-bias discriminator."""

    name = "paper-discriminator"
    revision = 1
    _gives_way = True
    display_name = "Hypernetwork (paper's discriminator)"
    figure_color = "#662200"
    display_order = 6.5
    profiles = ()

    @classmethod
    def _recipe(cls, problem: Problem) -> Config:
        default = super()._recipe(problem)
        if problem.kind == "regression":  # it has the paper's discriminator already
            return default
        config = replace(default, discriminator="paper", instance_noise=0.2)
        if not problem.images or not WideDynamicBias.fits(problem.network):
            return config
        config = replace(config, discriminator="paper-wide", batch_size=192)
        return replace(config, steps=20_000) if problem.budget == "full" else config
