"""Applies a classifier's temperature to a whole prediction.

The temperature acts on the mean of the draws, since it was fitted to that mean on validation rows.
Tempering the mean multiplies each class's probability by some factor. The same factors are applied
to every draw, and the sum of a draw's rescaled probabilities becomes that draw's weight. The
weighted draws have exactly the tempered mean, so the entropy, the variance and the mutual
information all describe one set of draws.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from uqbench.base.prediction import Classification, Prediction, Predictor, Probabilities, classify


def classify_tempered(predictor: Predictor, x: Tensor, temperature: float) -> Probabilities:
    blocks = []

    def watched(inputs: Tensor) -> Prediction:
        prediction = predictor(inputs)
        if isinstance(prediction, Classification) and prediction.logits.ndim == 3:
            blocks.append(_summary(prediction.logits.detach().cpu().double(), temperature))
        return prediction

    plain = classify(watched, x)
    mean, variance, information = (torch.cat(parts) for parts in zip(*blocks, strict=True))
    entropy = torch.special.entr(mean).sum(1)
    # Identical draws must score exactly zero, or rounding noise would rank the examples.
    information = information.clamp(min=0).minimum(entropy) * (plain.mutual_information > 0)
    return replace(
        plain, mean=mean, entropy=entropy, variance=variance, mutual_information=information
    )


def _summary(logits: Tensor, temperature: float) -> tuple[Tensor, Tensor, Tensor]:
    """The tempered mean, variance and mutual information of logits [draws, n, classes]."""
    log_probs = logits.log_softmax(-1)
    log_total = log_probs.logsumexp(0)
    log_mean = (log_total - math.log(len(logits))).clamp(min=math.log(1e-300))
    log_tempered = (log_mean / temperature).log_softmax(-1)
    joint = log_probs - log_total + log_tempered
    weights, draws, mean = joint.logsumexp(-1).exp(), joint.softmax(-1), log_tempered.exp()
    within = (weights * torch.special.entr(draws).sum(-1)).sum(0)
    variance = (weights[..., None] * (draws - mean).square()).sum(0)
    return mean, variance, torch.special.entr(mean).sum(-1) - within
