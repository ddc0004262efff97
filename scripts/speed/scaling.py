"""Time and memory at ten times the draws, and at ten times the images."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import torch

from uqbench import Rows
from uqbench.memory import keep_freed_memory, peak_memory
from uqbench.model.seeding import isolated

from .clock import seconds
from .contests import LENET, attack, network_for, predict, weight_draws

_SMALLEST = {
    "predict": (100, 500),
    "attack": (100, 128),
    "predict-resnet": (4, 1000),
    "attack-resnet": (12, 32),
}


def scaling(device: str) -> pd.DataFrame:
    sizes = [
        (work, d * draws, i * images)
        for work, (draws, images) in _SMALLEST.items()
        for d, i in ((1, 1), (10, 1), (1, 10))
    ]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        results = [(*size, *pool.submit(_measure, *size, device).result()) for size in sizes]
    return pd.DataFrame(results, columns=["work", "draws", "images", "seconds", "peak_memory_mb"])


def _measure(work: str, draws: int, images: int, device: str) -> tuple[float, float]:
    """In a fresh process: seconds, and memory above what the inputs and weights already take."""
    keep_freed_memory()
    with isolated(0, device):
        network = network_for(torch.rand(512, 3, 32, 32), "resnet-8") if "resnet" in work else LENET
        x, y = torch.rand(images, *network.input_shape), torch.zeros(images, dtype=torch.int64)
        run, predictor = attack if "attack" in work else predict, weight_draws(network, draws)
        run(weight_draws(network, 1), Rows(x, y)[:1])
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
            taken = seconds(lambda: run(predictor, Rows(x, y)))
            return taken, (torch.cuda.max_memory_allocated() - held) / 1e6
        with peak_memory() as peak:
            before = peak()
            return seconds(lambda: run(predictor, Rows(x, y))), peak() - before
