"""Made-up files of any size, of the kinds that users bring. Each has its classes under `label`."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = 4


def table(folder: Path, rows: int) -> Path:
    """Thirty columns of numbers and one of categories."""
    random = np.random.RandomState(rows)
    x = random.randn(rows, 30).round(4)
    frame = pd.DataFrame(x).add_prefix("x").assign(site=random.choice([*"abcde"], rows))
    labels = (x[:, :CLASSES] + random.gumbel(size=(rows, CLASSES))).argmax(1)
    frame.assign(label=labels).to_csv(path := folder / f"table-{rows}.csv", index=False)
    return path


def nonlinear_table(folder: Path, rows: int) -> Path:
    """Two classes that depend on fifty columns in linear and other ways, with noise."""
    random = np.random.RandomState(0)
    x = random.randn(rows, 50).round(4)
    logits = x[:, :10].sum(1) / 3 + x[:, 10] * x[:, 11] + np.sin(2 * x[:, 12]) - 1
    frame = pd.DataFrame(x).add_prefix("x").assign(label=random.logistic(size=rows) < logits)
    frame.to_csv(path := folder / f"nonlinear-{rows}.csv", index=False)
    return path


def images(folder: Path, count: int) -> Path:
    """Greyscale PNG files of noise, with a brighter band whose place is the class."""
    random, root = np.random.RandomState(count), folder / f"images-{count}"
    for number in range(count):
        pixels, label = random.randint(200, size=(28, 28), dtype=np.uint8), number % CLASSES
        pixels[7 * label : 7 * label + 7] += 30
        (root / f"class-{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / f"class-{label}" / f"{number}.png")
    return root


def texts(folder: Path, rows: int) -> Path:
    """Strings of common words, in which one word is the class. A few are much longer."""
    random = np.random.RandomState(rows)
    words = "my the order card late please help was not when can you today again why".split()  # noqa: SIM905
    labels = random.choice(["refund", "parcel", "password", "invoice"], rows)
    lengths = 4 + random.geometric(0.1, rows)
    lines = [" ".join([*random.choice(words, n), y]) for n, y in zip(lengths, labels, strict=True)]
    path = folder / f"texts-{rows}.csv"
    pd.DataFrame({"text": lines, "label": labels}).to_csv(path, index=False)
    return path


def predictions(folder: Path, rows: int) -> Path:
    """One model's probabilities of ten classes."""
    labels = np.random.RandomState(rows).randint(10, size=rows)
    odds = np.exp(np.random.RandomState(0).randn(rows, 10) + 3 * np.eye(10)[labels])
    frame = pd.DataFrame(odds / odds.sum(1, keepdims=True)).add_prefix("p_").assign(label=labels)
    frame.to_csv(path := folder / f"predictions-{rows}.csv", index=False)
    return path
