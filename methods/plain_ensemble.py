"""The deep ensemble without its adversarial training, to tell the two effects apart."""

from dataclasses import replace

from uqbench import Problem

from .deep_ensemble import Config, DeepEnsemble


class PlainEnsemble(DeepEnsemble):
    """Independently trained networks that see only clean inputs."""

    name = "plain-ensemble"
    revision = 1
    display_name = "Plain Ensemble"
    figure_color = "#4422AA"
    display_order = 1.5
    profiles = ("paper", "extended", "text")
    config: Config

    @classmethod
    def defaults(cls, problem: Problem) -> Config:
        return replace(super().defaults(problem), epsilon=0.0)
