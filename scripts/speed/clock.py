"""Timing that waits for a device to finish."""

import time
from collections.abc import Callable

from torch import Tensor

Work = Callable[[], Tensor]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work().flatten()[0].item()
    return time.perf_counter() - start
