"""What a user would write in place of each feature, with torch, pandas and scikit-learn.

Each does the feature's arithmetic, but none of its checks, bootstraps or records.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn
import torch
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets, transforms

from .plain import users_lenet

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MEMBERS, STEPS, BATCH = 5, 200, 64
Data = tuple[Tensor, Tensor]


def read_table(path: Path) -> Data:
    frame = pd.read_csv(path)
    x = pd.get_dummies(frame.drop(columns="label")).astype("float32")
    return torch.tensor(((x - x.mean()) / x.std()).to_numpy()), torch.tensor(frame["label"].array)


def read_images(path: Path) -> Data:
    as_tensor = transforms.Compose([transforms.Grayscale(), transforms.ToTensor()])
    folder = datasets.ImageFolder(path, as_tensor)
    x, y = next(iter(DataLoader(folder, len(folder), shuffle=True)))
    return x, y


@torch.no_grad()
def read_texts(path: Path) -> Data:
    from transformers import AutoModel, AutoTokenizer

    frame, features = pd.read_csv(path), []
    model, tokenizer = AutoModel.from_pretrained(ENCODER), AutoTokenizer.from_pretrained(ENCODER)
    for start in range(0, len(frame), 32):
        tokens = tokenizer([*frame["text"][start : start + 32]], padding=True, return_tensors="pt")
        states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        features.append(functional.normalize(states.sum(1)))
    return torch.cat(features), torch.tensor(pd.factorize(frame["label"])[0])


def network_for(x: Tensor) -> nn.Module:
    if x.ndim == 4:
        return users_lenet()
    hidden = 256 if x.shape[1] > 100 else 100
    return nn.Sequential(nn.Linear(x.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, 4))


def fit(x: Tensor, y: Tensor, rate: float = 0.01) -> list[nn.Module]:
    loader = DataLoader(TensorDataset(x, y), BATCH, shuffle=True, drop_last=True)
    members = [network_for(x) for _ in range(MEMBERS)]
    for member in members:
        optimizer = torch.optim.Adam(member.parameters(), rate)
        for inputs, labels in islice(chain.from_iterable(repeat(loader)), STEPS):
            optimizer.zero_grad()
            functional.cross_entropy(member(inputs), labels).backward()
            optimizer.step()
    return members


@torch.no_grad()
def probabilities(members: list[nn.Module], x: Tensor) -> Tensor:
    """Each member's, [members, n, classes]."""
    return torch.stack([torch.cat([m(part) for part in x.split(256)]) for m in members]).softmax(-1)


def scores(probs: np.ndarray, labels: np.ndarray) -> list[float]:
    confidence, correct = probs.max(1), probs.argmax(1) == labels
    gaps = np.bincount((15 * confidence).astype(int), correct - confidence)
    risks = (~correct[np.argsort(-confidence)]).cumsum() / np.arange(1, len(labels) + 1)
    return [
        metrics.accuracy_score(labels, probs.argmax(1)),
        metrics.log_loss(labels, probs, labels=range(probs.shape[1])),
        metrics.mean_squared_error(np.eye(probs.shape[1])[labels], probs),
        np.abs(gaps).sum() / len(labels),
        risks.mean(),
        stats.entropy(probs, axis=1).mean(),
    ]


def fit_file(read: Callable[[Path], Data], path: Path) -> list[nn.Module]:
    return fit(*read(path))


def run(read: Callable[[Path], Data], path: Path, trials: int = 1) -> list[list[float]]:
    """Train on four fifths of the rows, once for each trial, and score the rest."""
    x, y = read(path)
    cut = len(x) // 5
    fits = (fit(x[cut:], y[cut:], 0.01 / trial) for trial in range(1, trials + 1))
    return [scores(probabilities(one, x[:cut]).mean(0).numpy(), y[:cut].numpy()) for one in fits]


def export(path: Path) -> None:
    torch.save([member.state_dict() for member in fit_file(read_table, path)], "members.pt")


def predict(path: Path) -> pd.DataFrame:
    x, _ = read_table(path)
    probs = probabilities([network_for(x) for _ in range(MEMBERS)], x)
    mean, entropy = probs.mean(0), torch.special.entr(probs.mean(0)).sum(-1)
    return pd.DataFrame(mean.numpy()).assign(
        prediction=mean.argmax(1).numpy(),
        set=[" | ".join(map(str, np.flatnonzero(row))) for row in (mean > 0.1).numpy()],
        entropy=entropy.numpy(),
        mutual_information=(entropy - torch.special.entr(probs).sum(-1).mean(0)).numpy(),
    )


def score(path: Path) -> list[float]:
    frame = pd.read_csv(path)
    return scores(frame.drop(columns="label").to_numpy(), frame["label"].to_numpy())


def merge(folder: Path) -> None:
    """Copy the tables, and test each pair of methods on each metric."""
    for file in folder.glob("*.csv"):
        pd.read_csv(file).to_csv(file.name, index=False)
    for _, rows in _headlines(folder):
        values = [own["value"] for _, own in rows.groupby("method")]
        for place, first in enumerate(values):
            for second in values[:place]:
                with warnings.catch_warnings(action="ignore"):  # of seeds that all agree
                    stats.ttest_ind(first, second, equal_var=False)


def plot(folder: Path, figures: int) -> None:
    """As many figures, each of three panels, as PDF and PNG files."""
    panels = chain.from_iterable(repeat([rows for _, rows in _headlines(folder)]))
    draw = partial(seaborn.barplot, x="value", y="method", errorbar="se")
    for number in range(figures):
        figure = Figure((9, 3), layout="constrained")
        for axes in figure.subplots(1, 3):
            draw(next(panels), ax=axes)
        for suffix in ("pdf", "png"):
            figure.savefig(f"{number}.{suffix}", dpi=200)


def _headlines(folder: Path) -> list[tuple[object, pd.DataFrame]]:
    key = ["benchmark", "dataset", "metric", "condition"]
    shown = pd.read_csv(folder / "leaderboard.csv", keep_default_na=False)[key].drop_duplicates()
    rows = pd.read_csv(folder / "metrics.csv", keep_default_na=False).merge(shown)
    return list(rows.groupby(key))
