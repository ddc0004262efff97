"""The energy score (Gneiting and Raftery, 2007)."""

import torch
from torch import Tensor


def energy_score(generated: Tensor, real: Tensor) -> Tensor:
    """mean |g - y| - mean |g - g'| / 2, for `generated` [..., M, D] and `real` [..., R, D].

    The second mean is over distinct pairs. So the estimate is unbiased, and its expectation is
    least where both sides have one distribution.
    """
    draws = generated.shape[-2]
    apart = _summed_distances(generated, generated) / (draws * (draws - 1))
    return (_summed_distances(generated, real) / (draws * real.shape[-2]) - apart / 2).mean()


def _summed_distances(first: Tensor, second: Tensor) -> Tensor:
    if first.shape[-1] == 1:
        return (first - second.mT).abs().sum((-2, -1))
    if first.is_mps:  # where cdist has no gradient
        distances: Tensor = (first[..., None, :] - second[..., None, :, :]).norm(dim=-1)
        return distances.sum((-2, -1))
    return torch.cdist(first, second, compute_mode="donot_use_mm_for_euclid_dist").sum((-2, -1))
