import torch
from support import problem_and_rows
from torch.testing import assert_close

from uqbench import LayeredNetwork, Problem, Rows, TrainingData, regress
from uqbench.methods.prior_ensemble import PriorEnsemble
from uqbench.model.state import build


def test_a_linear_member_is_ridge_regression_towards_its_own_prior():
    """The closed form of Osband et al. (2018), without their noise on the targets."""
    x, y = torch.randn(6, 2), torch.randn(6, 1)
    problem = Problem("regression", LayeredNetwork("linear", (2,), 1), 6, "quick", 1.0)
    settings = {"members": 3, "steps": 300, "learning_rate": 0.1, "prior_scale": 2, "prior_std": 1}
    method = build(PriorEnsemble, problem, settings)
    method.fit(TrainingData(Rows(x, y), Rows()))
    priors = method.forward(torch.zeros(3, 3), x[None])
    assert_close(priors.mean(1), torch.zeros(3, 1))
    assert_close(priors.square().mean().sqrt(), torch.tensor(2.0))
    design = torch.cat([x, torch.ones(6, 1)], 1)
    ridge = torch.linalg.solve(design.T @ design + torch.eye(3), design.T @ (y - priors))
    assert_close(method.sample(1)(x).means, design @ ridge + priors, atol=5e-3, rtol=0)


def test_members_agree_on_the_data_and_disagree_far_away():
    x = torch.linspace(-1, 1, 30)[:, None]
    problem = Problem("regression", LayeredNetwork("mlp-32", (1,), 1), 30, "quick", 0.1)
    method = build(PriorEnsemble, problem, {"steps": 150, "prior_scale": 1})
    method.fit(TrainingData(Rows(x, x), Rows()))
    near, far = regress(method.sample(1), torch.tensor([[0.0], [6]])).spread_std
    assert far > 10 * near


def test_training_leaves_the_prior_networks_alone():
    problem, rows = problem_and_rows("classification")
    before = (method := build(PriorEnsemble, problem, {"steps": 2})).prior_weights.clone()
    method.fit(TrainingData(rows, Rows()))
    assert torch.equal(method.prior_weights, before)
