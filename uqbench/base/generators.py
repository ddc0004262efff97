"""The global random generators that users' code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def seeded_beside_torch(seed: int) -> Iterator[None]:
    """Seed NumPy's and Python's global generators, and restore their states afterwards."""
    of_numpy, of_python = np.random.get_state(), random.getstate()
    try:
        np.random.seed(seed)
        random.seed(seed)
        yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
