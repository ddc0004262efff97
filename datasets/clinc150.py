"""CLINC150 (Larson et al., 2019; CC BY 3.0): queries of 150 intents, and others out of scope.

As in Google's uncertainty-baselines, no out-of-scope query is trained on or validated on.
"""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from uqbench import Dataset, RemoteFile, Rows, Task

COMMIT = "828f8093932c8fe6ca7936c3d2e52903b1c523de"
FILE = RemoteFile(
    "clinc150/data_full.json",
    (
        f"https://raw.githubusercontent.com/clinc/oos-eval/{COMMIT}/data/data_full.json",
        f"https://cdn.jsdelivr.net/gh/clinc/oos-eval@{COMMIT}/data/data_full.json",
    ),
    "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
)
NETWORK = "hf:sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


class CLINC150(Dataset):
    """Queries of 150 intents: 15,000 to train, 3,000 to validate, 4,500 to test."""

    name = "clinc150"
    display_name = "CLINC150"

    def load(self, folder: Path, split: int) -> Task:
        parts = _shuffled(folder, "train", "val", "test")
        texts, intents = zip(*(query for part in parts for query in part), strict=True)
        counts = dict(sorted(Counter(intents).items()))
        labels = torch.from_numpy(np.searchsorted(list(counts), intents))
        places = torch.arange(len(texts)).split([len(part) for part in parts])
        train, validation, test = (Rows(rows, labels[rows]) for rows in places)
        return Task(
            texts=texts,
            train=train,
            validation=validation,
            test=test,
            classes=len(counts),
            class_rows=counts,
            network=NETWORK,
        )


class OutOfScope(Dataset):
    """CLINC150's 1,000 test queries that have none of its intents; only ever scored on."""

    name = "clinc150-oos"
    display_name = "out-of-scope queries"

    def load(self, folder: Path, split: int) -> Task:
        texts = [text for text, _ in _shuffled(folder, "oos_test")[0]]
        test = Rows(torch.arange(len(texts)), torch.zeros(len(texts), 1))
        return Task(texts=texts, test=test, network=NETWORK)


def _shuffled(folder: Path, *parts: str) -> list[list[tuple[str, str]]]:
    """The file is sorted by intent, and benchmarks may take the first so many rows."""
    queries = json.loads(FILE.read(folder))
    orders = (np.random.RandomState(0).permutation(len(queries[part])) for part in parts)
    return [[queries[part][i] for i in order] for part, order in zip(parts, orders, strict=True)]
