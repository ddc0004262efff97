"""Timing: the process's CPU time on a CPU, and the wall clock until a device has finished."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

Work = Callable[[], Tensor]


def seconds(work: Work) -> float:
    clock = time.process_time if torch.empty(0).is_cpu else time.perf_counter
    start = clock()
    work().flatten()[0].item()
    return clock() - start
