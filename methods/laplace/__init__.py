"""The Laplace approximation: `method.py` has the maths, and `curvature.py` the Hessians."""

from .method import Laplace

__all__ = ["Laplace"]
