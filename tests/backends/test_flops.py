"""Counts of operations and steps, against closed forms and torch's own counter."""

import math
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import PLUGINS
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import uqbench
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.flops import FlopCounter, count_flops
from uqbench.model.cost import counting_steps


@pytest.mark.parametrize(("name", "shape"), [("lenet", (1, 28, 28)), ("resnet-8", (3, 32, 32))])
def test_a_built_in_network_counts_as_its_plain_module_whatever_its_kernels(name, shape):
    network, x = NetworkChoice(name).build(shape, 10, True), torch.rand(16, *shape)
    network.sample_inputs(x)
    weights, module = network.initial_weights(1).requires_grad_(), network.module()
    with FlopCounter() as ours, network.training_mode(True):
        network(weights, x).sum().backward()
    with FlopCounterMode(display=False) as theirs:
        module(x).sum().backward()
    assert ours.flops == pytest.approx(theirs.get_total_flops(), rel=0.05)


def test_a_recurrent_layer_counts_its_gates():
    layer, x = nn.LSTM(5, 7), torch.rand(11, 3, 5)
    assert count_flops(lambda: layer(x)) == 11 * 3 * 2 * 4 * 7 * (5 + 7)


@torch.no_grad()
def test_attention_counts_its_projections_and_its_scores():
    layer, x = nn.MultiheadAttention(8, 2, batch_first=True).eval(), torch.rand(3, 5, 8)
    projections, scores = 4 * 2 * 8 * 8, 2 * 2 * 5 * 8
    flops = count_flops(lambda: layer(x, x, x, need_weights=False))
    assert flops == 3 * 5 * (projections + scores)


def test_each_gradient_of_a_depthwise_convolution_costs_what_the_convolution_does():
    layer, x = nn.Conv2d(6, 6, 3, groups=6), torch.rand(2, 6, 7, 7, requires_grad=True)
    assert count_flops(lambda: layer(x).sum().backward()) == 3 * 2 * (2 * 6 * 5 * 5) * 9


def test_members_count_as_so_many_networks():
    network, x = NetworkChoice("lenet").build((1, 16, 16), 3, True), torch.rand(4, 1, 16, 16)
    one, ten = (network.initial_weights(members).requires_grad_() for members in (1, 10))
    flops = [count_flops(lambda w=w: network(w, x).sum().backward()) for w in (one, ten)]
    assert flops[1] == 10 * flops[0]


def test_an_unknown_operation_leaves_the_count_blank():
    @torch.library.custom_op("tests::product", mutates_args=())
    def product(x: torch.Tensor) -> torch.Tensor:
        return x @ x

    assert math.isnan(count_flops(lambda: product(torch.eye(3))))


def test_inspecting_a_users_network_is_no_part_of_a_count():
    assert (
        count_flops(lambda: NetworkChoice("own", lambda: nn.Linear(2, 2)).build((2,), 2, True)) == 0
    )


def test_the_first_steps_of_a_loop_over_batches_stand_for_the_rest():
    def fit():
        layer, x = nn.Linear(5, 3), torch.rand(8, 5)
        config = uqbench.TrainingConfig(steps=40, batch_size=8)
        uqbench.minimize(layer, lambda batch: layer(batch.x).sum(), uqbench.Rows(x, x), config)
        torch.cdist(x, x)

    with counting_steps() as cost:
        fit()
    assert (cost.steps, cost.flops(fit)) == (40, 2 * 8 * 8 * 5 + 40 * 2 * (2 * 8 * 5 * 3))


class OwnLoop(uqbench.UncertaintyMethod):
    name, stochastic = "own-loop", False

    def __init__(self, problem, config):
        super().__init__(problem, config)
        self.layer, self.likelihood = nn.Linear(2, 2), problem.likelihood()

    def fit(self, data):
        optimizer = torch.optim.RMSprop(self.parameters())
        for _ in range(30):
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.layer(data.train.x), data.train.y).backward()
            optimizer.step()

    def sample(self, draws):
        return lambda x: self.likelihood.predict(self.layer(x)[None])


class FailsWhenCounted(OwnLoop):
    name = "fails-when-counted"

    def fit(self, data):
        assert not torch._C._len_torch_dispatch_stack()
        super().fit(data)


class SavesEachStep(OwnLoop):
    name = "saves-each-step"

    def fit(self, data):
        optimizer = torch.optim.SGD(self.parameters())
        for step in range(30):
            optimizer.step()
            Path("step.txt").write_text(str(step))


def costs_of(method):
    results = uqbench.compare([method], ["hits"], plugins=[PLUGINS / "blobs.py"], jobs=1)
    return results.costs.iloc[0]


def test_a_plain_optimiser_loop_runs_and_is_counted():
    costs = costs_of(OwnLoop)
    assert (costs["training_steps"], costs["training_flops"]) == (30, 30 * 2 * (2 * 150 * 2 * 2))


def test_counting_leaves_the_files_that_a_fit_saved():
    costs_of(SavesEachStep)
    assert Path("step.txt").read_text() == "29"


def test_a_fit_that_cannot_be_counted_runs_and_has_blank_flops():
    costs = costs_of(FailsWhenCounted)
    assert costs["training_steps"] == 30
    assert pd.isna(costs["training_flops"])


def test_a_run_records_them_with_those_of_the_base():
    settings = {"map.steps": 10, "map.batch_size": 20}
    costs = uqbench.compare(
        ["map", "knn"], ["hits"], settings=settings, plugins=[PLUGINS / "blobs.py"], jobs=1
    ).costs.set_index("method")
    layer = 2 * 2 * 8  # each of the two; the first needs no gradient in its inputs
    assert costs["training_steps"].tolist() == [10, 10]
    assert costs["training_flops"]["map"] == 10 * 20 * 5 * layer
    assert costs["training_flops"]["knn"] == 10 * 20 * 5 * layer + 150 * 2 * layer
