"""A hypernetwork trained by the energy score, which is the paper's game in closed form."""

from .method import HypernetPlus

__all__ = ["HypernetPlus"]
