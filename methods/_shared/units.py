"""Scales that make a post-hoc method independent of the units of a regression checkpoint.

uqbench standardises the data for every network that it trains. A checkpoint comes with its own
units, in which a default learning rate or prior may be wrong by any factor.
"""

import math
from contextlib import suppress

import torch
from torch import Tensor

from uqbench import Network, Problem, Rows, Unsupported

_ROWS, _PROJECTIONS = 256, 8


def is_in_own_units(problem: Problem) -> bool:
    return problem.kind == "regression" and problem.network.is_trained


def spread(values: Tensor) -> Tensor:
    """The standard deviation of each column, or 1 for a constant column."""
    std = values.std(0, correction=0)
    return std.where(std > 0, 1)


@torch.enable_grad()
def weight_units(network: Network, weights: Tensor, rows: Rows) -> Tensor:
    """For each weight, the step in its tensor that moves the outputs by the targets' spread, [K].

    The step is along the gradient, and the result is a root mean square over rows.
    """
    x, own = rows.x[torch.randperm(len(rows))[:_ROWS]], weights.detach().requires_grad_()
    outputs, squares = network(own, x)[0] / spread(rows.y), torch.zeros_like(own[0])
    for signs in torch.randn(_PROJECTIONS, *outputs.shape).sign():
        (gradient,) = torch.autograd.grad(outputs, own, signs, retain_graph=True)
        squares += gradient[0].square() / (_PROJECTIONS * len(x))
    sizes = torch.tensor([math.prod(shape) for shape in network.shapes], device="cpu")
    groups = torch.arange(len(sizes), device="cpu").repeat_interleave(sizes)
    with suppress(Unsupported):  # each target has its own unit, and so has its row of the head
        for number, row in enumerate(network.head.positions):
            row = row[row >= 0]
            groups[row] += (number + 1) * len(sizes)
    groups = groups.to(squares.device)
    sums = squares.new_zeros(int(groups.max()) + 1).index_add(0, groups, squares)[groups]
    return sums.where(sums > 0, 1).rsqrt()
