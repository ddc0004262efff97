"""Data with validation rows, and a method whose best setting is known."""

from dataclasses import dataclass

import torch

import uqbench


@dataclass(frozen=True)
class CoinConfig:
    flip_test_labels: bool = False


class Coin(uqbench.Dataset):
    """A class whose share is 0.2 in the first split's rows, and 0.8 in the second's."""

    name = "coin"
    splits = 2
    config: CoinConfig

    def load(self, folder, split):
        x = torch.randn(50, 2, generator=torch.Generator().manual_seed(0))
        rows = uqbench.Rows(x, ((torch.arange(50) % 5 == 0) ^ bool(split)).long())
        test = uqbench.Rows(x + 1, rows.y ^ self.config.flip_test_labels)
        return uqbench.Task(train=rows, validation=rows, test=test, classes=2, network="mlp-4")


@dataclass(frozen=True)
class GuessConfig:
    share: float = 0.5
    mood: str | None = "calm"


class Guess(uqbench.UncertaintyMethod):
    name = "guess"
    depends_on = ()
    config: GuessConfig

    def search_space(self):
        return {"share": uqbench.Range(0.01, 0.99), "mood": [None, "angry"]}

    def fit(self, data):
        if self.config.mood == "angry":
            raise RuntimeError("no")

    def sample(self, draws):
        logits = torch.tensor([1 - self.config.share, self.config.share]).log()
        return lambda x: uqbench.Classification(logits.expand(1, len(x), 2))


class OldGuess(Guess):
    name = "old-guess"
    depends_on = ()
    search_space = uqbench.UncertaintyMethod.search_space

    def candidates(self):
        return [{"share": 0.3}, {"share": 0.5}]
