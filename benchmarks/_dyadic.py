"""Joint log-losses under dyadic sampling (Osband et al., 2022), with no sampling noise.

A batch is `size` inputs drawn with replacement from a pair of anchors. Its likelihood under a draw
depends only on how often each outcome occurs, so the expectation is a sum over those counts.
"""

import math
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uqbench import Classification, Predictor, UncertaintyMethod, Unsupported

_VALUES = 500_000  # held at once, so that they stay in the cache


def require_joint_draws(method: type[UncertaintyMethod]) -> None:
    if not method.has_joint_draws:
        raise Unsupported("it predicts each input by itself, and so has no joint distribution")


def pairs(rows: int) -> Tensor:
    """Disjoint pairs of rows, [pairs, 2], the same for every method.

    If the number of rows is odd, the last row is paired with the first.
    """
    order = np.random.RandomState(0).permutation(rows)
    return torch.tensor(np.resize(order, rows + rows % 2), device="cpu").view(-1, 2)


@torch.no_grad()
def log_probabilities(predictor: Predictor, x: Tensor) -> Tensor:
    """Each draw's class log-probabilities, [draws, n, classes]."""
    prediction = predictor(x)
    if not isinstance(prediction, Classification):
        raise TypeError("a classifier's predictor must return a Classification")
    return prediction.logits.cpu().double().log_softmax(-1).clamp(min=-700)


def joint_losses(log_probs: Tensor, chances: Tensor, size: int) -> Tensor:
    """The expected joint NLL of a batch under the mixture of the draws, for each pair.

    Args:
        log_probs: Each draw's log-probability of each outcome, [draws, pairs, outcomes].
        chances: The true probability of each outcome, [pairs, outcomes].
    """
    draws, _, outcomes = log_probs.shape
    batches = list(combinations_with_replacement(range(outcomes), size))
    counts = functional.one_hot(torch.tensor(batches, device="cpu"), outcomes).sum(1).double()
    orders = math.lgamma(size + 1) - (counts + 1).lgamma().sum(1)
    weights = (orders + chances.clamp(min=1e-300).log() @ counts.T).exp()
    blocks = log_probs.split(max(_VALUES // (draws * len(counts)), 1), 1)
    mixed = torch.cat([(block @ counts.T).logsumexp(0) for block in blocks]) - math.log(draws)
    return -(weights * mixed).sum(1)
