"""Recomputes a score on resampled test rows (Efron's bootstrap).

The resamples depend only on the number of rows. Every method, seed and machine thus uses the same
resamples, so any two results allow a paired comparison, even after a merge.
"""

import numpy as np

from uqbench.base.benchmark import Resampling
from uqbench.results.tables import RESAMPLE_COLUMNS


def bootstrap(resampling: Resampling) -> dict[str, float]:
    """The score on each resample, keyed by `RESAMPLE_COLUMNS`."""
    arrays = [np.asarray(array) for array in resampling.arrays]
    # RandomState, since NumPy promises never to change its stream.
    groups = [arrays] if resampling.aligned else [[array] for array in arrays]
    randoms = [np.random.RandomState(seed) for seed in range(len(groups))]
    values = {}
    for column in RESAMPLE_COLUMNS:
        picked = []
        for group, random in zip(groups, randoms, strict=True):
            rows = random.randint(len(group[0]), size=len(group[0]))
            picked += [array.take(rows, 0) for array in group]
        values[column] = float(resampling.function(*picked))
    return values
