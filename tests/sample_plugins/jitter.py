"""A quick method. While a file named by JITTER_TRAP exists, it stalls late in its fit."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import torch

import uqbench
from uqbench.model.cost import Replay, current_observer

from ._amount import NOISE


@dataclass(frozen=True, kw_only=True)
class Config(uqbench.TrainingConfig):
    steps: int = 20
    fault: str = ""


class Jitter(uqbench.WeightDistribution):
    name = "jitter"
    depends_on = ()
    config: Config

    def __init__(self, problem, config):
        super().__init__(problem, config)
        if config.fault == "decline":
            raise uqbench.Unsupported("it is too proud")
        if config.fault == "build":
            raise KeyError("no such part")
        self.mean = torch.nn.Parameter(self.network.initial_weights(1))

    def fit(self, data):
        if self.config.fault == "raise":
            raise RuntimeError("out of ideas")
        if self.config.fault == "die":
            os._exit(7)
        if self.config.fault == "hang":
            time.sleep(600)
        for loop in range(2):
            uqbench.minimize(self, lambda b, loop=loop: self.loss(b, loop), data.train, self.config)
        if self.config.fault == "nan":
            self.mean.data[0, 0] = torch.nan

    def loss(self, batch, loop):
        is_counting_flops = isinstance(current_observer(), Replay)
        if (trap := os.environ.get("JITTER_TRAP")) and not is_counting_flops:
            with Path(f"{trap}.log").open("a") as log:
                print(loop, batch.step, file=log)
            if (loop, batch.step) == (1, 10) and Path(trap).exists():
                Path(trap).write_text(str(os.getpid()))
                while Path(trap).exists():
                    time.sleep(0.05)
        return self.nll(self.sample_weights(1), batch)

    def sample_weights(self, draws):
        return self.mean + NOISE * torch.randn(draws, self.network.size)
