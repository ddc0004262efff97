"""The optimiser of `minimize`: torch's fused Adam kernel, called with little work around it.

`torch.optim.Adam` gives the same weights. However, it checks and groups its tensors anew in every
step, and keeps a tensor for each one's step count. On a small network with many tensors, such as
MNF's, that takes a fifth of the training time.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


class Adam(Optimizer):
    """Adam with betas of 0.9 and 0.99, for pairs of a weight and its learning rate."""

    def __init__(self, rates: Iterable[tuple[Tensor, float]]) -> None:
        alike: dict[tuple[object, ...], dict[str, Any]] = {}
        for weight, rate in rates:  # one call of the kernel takes one rate, dtype and device
            key = rate, weight.dtype, weight.device
            alike.setdefault(key, {"params": [], "lr": rate})["params"].append(weight)
        super().__init__(alike.values(), {})

    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                self._update(weights, group["lr"])

    @torch.no_grad()
    def _update(self, weights: list[Any], rate: float) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state.update(
                    count=0, mean=torch.zeros_like(weight), square=torch.zeros_like(weight)
                )
            state["count"] += 1
        counts = {
            count: torch.full((), count, dtype=torch.float32, device=weights[0].device)
            for count in {state["count"] for state in states}
        }
        torch._fused_adam_(
            weights,
            [weight.grad for weight in weights],
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            [counts[state["count"]] for state in states],
            lr=rate,
            beta1=0.9,
            beta2=0.99,
            weight_decay=0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
