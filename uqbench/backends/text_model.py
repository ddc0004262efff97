"""The interface of a pretrained text model, and how rows of tokens are passed through it."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from uqbench.backends.architectures import look_up
from uqbench.backends.transforms import outside_transforms

PAD = -1
"""The token that pads each row of tokens to the rows' common width."""
_MOST_TOKENS, _FEWEST_TOKENS, _PADDING = 1024, 128, 1.15
_TEXTS_AT_ONCE = 1000


class TextModel(nn.Module):
    """A frozen module from tokens and their mask, [n, length] each, to features [n, width].

    Any parameters that need a gradient are adapters. This class only describes the interface.
    """

    width: int
    most_tokens: int
    checksum: bytes
    """A checksum of the frozen weights and the vocabulary."""
    head: nn.Linear | None
    """A trained classifier's last layer, which reads the features."""
    labels: Sequence[str]
    """The names of that layer's outputs."""
    tokenize: Callable[[Sequence[str], int], list[list[int]]]
    """A function from texts and a length limit to each text's truncated tokens."""


def is_for_text(network: object) -> bool:
    """Whether `network` names one that reads text."""
    return isinstance(network, str) and bool((found := look_up(network)) and found.form == "text")


def text_model(network: str, trained: bool = False) -> TextModel:
    found = look_up(network)
    assert found
    return cast(TextModel, found.build(trained))


def on_device(model: TextModel, device: torch.device) -> TextModel:
    if next(model.parameters()).device != device:
        with outside_transforms():  # or the weights would belong to the transform
            model.to(device)
    return model


def identity_of(model: TextModel) -> dict[str, Tensor]:
    """A checksum that identifies the frozen weights, which are too large to reread per job."""
    return {"checksum": torch.tensor(list(model.checksum), device="cpu")}


def tokens_of(model: TextModel, texts: Sequence[str]) -> tuple[Tensor, NDArray[np.bool_]]:
    """A row of tokens for each text, and whether the text was truncated."""
    limit = model.most_tokens
    # Tokens are told from features by their width.
    rows = np.full((len(texts), limit + (limit == model.width)), PAD, np.int32)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        block = model.tokenize(texts[start : start + _TEXTS_AT_ONCE], limit)
        for row, tokens in zip(rows[start:], block, strict=False):
            row[: len(tokens)] = tokens
    truncated = rows[:, limit - 1] != PAD
    for place in np.flatnonzero(truncated).tolist():  # it may also have fitted exactly
        truncated[place] = len(model.tokenize([texts[place]], limit + 1)[0]) > limit
    return torch.from_numpy(rows), truncated


def by_length(function: Callable[[Tensor, Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(tokens, mask, rows)` on blocks of `x`, each padded only to its longest row.

    `rows` are the block's places in `x`. The results return to the order of `x`.
    """
    lengths, order = (x != PAD).sum(1).sort(stable=True)
    results = []
    # Under `torch.func.jvp`, torch 2.6 has no `tolist`.
    for block, length in _blocks([*map(int, lengths.cpu())]):
        tokens = x[order[block], :length].long()
        results.append(function(tokens, tokens != PAD, order[block]))
    return torch.cat(results)[order.argsort()]


def _blocks(lengths: list[int]) -> Iterator[tuple[slice, int]]:
    """Runs of the sorted `lengths`: small enough for the cache, and with little padding."""
    start = tokens = 0
    for end, length in enumerate(lengths):
        padded = (end - start + 1) * length
        is_wasteful = tokens >= _FEWEST_TOKENS and padded > _PADDING * (tokens + length)
        if tokens and (padded > _MOST_TOKENS or is_wasteful):
            yield slice(start, end), lengths[end - 1]
            start, tokens = end, 0
        tokens += length
    yield slice(start, None), lengths[-1]
