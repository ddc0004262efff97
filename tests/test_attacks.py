import pytest
import torch
from support import problem_and_rows
from torch.nn import functional
from torch.testing import assert_close

from uqbench import Classification, InputError, NetworkPredictor, attacks


@pytest.fixture
def setting():
    problem, rows = problem_and_rows("classification", rows=35)
    weights = 3 * problem.network.initial_weights(6).double()
    return NetworkPredictor(problem.network, weights, Classification), rows.x.double(), rows.y


@pytest.mark.parametrize("kind", ["network", "finite ensemble", "one draw at a time"])
def test_directions_match_autograd(setting, kind):
    predictor, x, y = setting
    singles = predictor._split(1)
    sample = {
        "network": lambda draws: predictor,
        "finite ensemble": lambda draws: predictor.__call__,
        "one draw at a time": lambda draws: next(singles).__call__,
    }[kind]
    found = attacks.directions(sample, 6, x, y)
    singles = predictor._split(1)
    assert_close(attacks._mixture_gradient(sample, 6, x, y), found.mixture)

    logits = predictor(x.requires_grad_()).logits
    p = logits.softmax(-1).mean(0)[range(len(y)), y]

    def gradient(loss):
        return torch.autograd.grad(loss, x, retain_graph=True)[0]

    assert_close(found.mixture, gradient(((1 - p).log() - p.log()).sum()))
    assert_close(found.mixture.sign(), gradient(-p.log().sum()).sign())
    signs = [gradient(functional.cross_entropy(draw, y)).sign() for draw in logits]
    assert_close(found.mean_sign, torch.stack(signs).mean(0))


def test_steps_have_the_right_size_and_range(setting):
    predictor, x, y = setting
    towards = attacks.directions(lambda draws: predictor, 6, x, y)
    mixture, mean_sign = (attacks.fgsm(x, towards, 0.3, name) for name in ("mixture", "mean-sign"))
    assert (mixture.min(), mixture.max()) == (0, 1)
    assert mean_sign.min() < 0
    assert (mixture - x).abs().max() == pytest.approx(0.3)
    assert all(torch.equal(attacks.fgsm(x, towards, 0, a), x) for a in ("mixture", "mean-sign"))


def test_a_very_confident_network_still_has_a_gradient():
    def predictor(x):
        return Classification(torch.stack([500 * x, -500 * x], -1).view(1, -1, 2))

    found = attacks.directions(lambda draws: predictor, 3, torch.ones(1, 1), torch.tensor([0]))
    assert (found.mixture.item(), found.mean_sign.item()) == pytest.approx((-1000, -1), rel=1e-3)


@pytest.mark.parametrize("scale", [torch.ones(1), torch.ones(1, requires_grad=True)])
def test_a_detached_input_is_an_error(scale):
    def predictor(x):
        return Classification(scale * x.detach()[None])

    with pytest.raises(RuntimeError, match="not differentiable"):
        attacks.directions(lambda draws: predictor, 2, torch.rand(3, 2), torch.zeros(3).long())


def test_inputs_outside_the_unit_range_are_refused_rather_than_clipped():
    x, y = torch.tensor([[-3.0, 2]]), torch.tensor([0])
    with pytest.raises(InputError, match="from -3 to 2"):
        attacks.fgsm(x, attacks.Directions(x, x), 0, "mixture")
    with pytest.raises(InputError, match="from -3 to 2"):
        attacks.pgd(None, 1, x, y, 0)
