"""The adversarially trained hypernetwork. Start with `algorithm.py`, the paper's training loop."""

from .method import AdversarialHypernet
from .plus import AdversarialHypernetPlus

__all__ = ["AdversarialHypernet", "AdversarialHypernetPlus"]
