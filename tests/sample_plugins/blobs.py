"""A data set and a benchmark, both tiny."""

from dataclasses import dataclass

import pandas as pd
import torch

import uqbench


@dataclass(frozen=True)
class BlobsConfig:
    permute_test_labels: bool = False


class Blobs(uqbench.Dataset):
    name = "blobs"
    config: BlobsConfig

    def load(self, folder, split):
        generator = torch.Generator().manual_seed(split)
        y = torch.arange(200) % 2
        x = torch.randn(200, 2, generator=generator) + y[:, None]
        test = uqbench.Rows(x[150:], y[150:].roll(int(self.config.permute_test_labels)))
        train = uqbench.Rows(x[:150], y[:150])
        return uqbench.Task(train=train, test=test, classes=2, network="mlp-8")


class TwoSplits(Blobs):
    name = "two-splits"
    splits = 2


class Hits(uqbench.Benchmark):
    name = "hits"
    depends_on = ()

    @classmethod
    def defaults(cls, profile):
        return uqbench.BenchmarkConfig(datasets=("blobs",), draws=5)

    def evaluate(self, model, task, others):
        result = model.predict(task.test.x, self.config.draws)
        scores = [
            uqbench.Score("accuracy", uqbench.metrics.accuracy(result.mean, task.test.y)),
            uqbench.Score("nll", uqbench.metrics.nll(result.mean, task.test.y)),
        ]
        return uqbench.Evaluation(pd.DataFrame({"p": result.mean[:5, 0]}), scores, result.draws)

    @classmethod
    def plot(cls, data):
        return None  # drawing would take longer than the rest of the run
