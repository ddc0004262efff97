"""The adversarially trained hypernetwork.

`fit` in `method.py` sets up the game that `algorithm.py` plays, between `generator.py` and
`discriminators.py`, on `real_samples.py`. All that is not in the paper lies in `extensions/`.
"""

from .method import AdversarialHypernet

__all__ = ["AdversarialHypernet"]
