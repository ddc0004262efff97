"""Training loops as PyTorch's tutorials write them."""

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

import uqbench
from uqbench.model.checkpoints import Monitor, monitored
from uqbench.model.seeding import isolated

ROWS = uqbench.Rows(torch.linspace(-1, 1, 24).view(12, 2), torch.linspace(0, 1, 12)[:, None] ** 2)
LOOPS = {
    "L-BFGS": (lambda weights: torch.optim.LBFGS(weights, 0.1, max_iter=2), None),
    "StepLR": (torch.optim.AdamW, lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.5)),
    "OneCycleLR": (torch.optim.SGD, lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 1, 8)),
}


def train(kind):
    torch.manual_seed(0)
    layer, (make_optimizer, make_scheduler) = nn.Linear(2, 1), LOOPS[kind]
    optimizer = make_optimizer(layer.parameters())
    schedulers = [make_scheduler(optimizer)] if make_scheduler else []
    for batch in uqbench.batches(
        ROWS, steps=8, batch_size=4, state=[layer, optimizer, *schedulers]
    ):

        def closure(batch=batch):
            optimizer.zero_grad()
            (loss := (layer(batch.x) - batch.y).square().mean()).backward()
            return loss

        optimizer.step(closure)
        for scheduler in schedulers:
            scheduler.step()
    return layer.weight, optimizer.param_groups[0]["lr"]


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_resumes_exactly_with_any_optimiser_and_scheduler(kind):
    saved = []
    with monitored(Monitor(lambda *_: None, saved.append, interval=0), None):
        whole, _ = train(kind)
    with monitored(Monitor(lambda *_: None, saved.append, interval=99), saved[2]):
        assert train(kind)[0].equal(whole)


def test_a_scheduler_alone_sets_its_optimisers_rate():
    assert train("StepLR")[1] == 0.001 * 0.5**4


def test_a_nested_job_leaves_denormals_flushed_as_it_found_them():
    def flushes():
        return (torch.tensor(1e-38) / 100).item() == 0

    with isolated(0):
        outer = flushes()
        with isolated(1):
            pass
        assert flushes() == outer
    assert not flushes()
