"""A method that requires another, and learns the size of its buffer only in `fit`."""

import torch

from uqbench import WeightDistribution


class Pupil(WeightDistribution):
    name = "pupil"
    depends_on = ()

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.register_buffer("copies", torch.empty(0))

    def requires(self):
        return "jitter", {}

    def fit(self, data):
        self.copies = data.teacher.sample_weights(3).detach()

    def sample_weights(self, draws):
        return self.copies
