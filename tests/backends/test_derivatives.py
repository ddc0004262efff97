"""Every kind of derivative, on every kind of network, against the plain module's."""

from functools import cache

import pytest
import torch
from support import NETWORKS
from torch import nn
from torch.autograd import forward_ad
from torch.func import functional_call, grad, jacrev, jvp, vmap
from torch.testing import assert_close

import uqbench
from uqbench.backends.choice import NetworkChoice

SHAPE = (1, 16, 16)


def loss(outputs):
    return outputs.sin().sum()


def by_autograd(f, w, x):
    leaves = w.clone().requires_grad_(), x.clone().requires_grad_()
    return torch.autograd.grad(loss(f(*leaves)), leaves)


def hessian_vector_product(f, w, x):
    w = w.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(f(w, x)), w, create_graph=True)
    return torch.autograd.grad(gradient, w, w.detach().cos())


def gradient_penalty(f, w, x):
    w, x = w.clone().requires_grad_(), x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(value := loss(f(w, x)), x, create_graph=True)
    return torch.autograd.grad(value + 100 * gradient.square().sum(), w)


def dual_numbers(f, w, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(w, w.cos()), x)).tangent


DERIVATIVES = {
    "autograd": by_autograd,
    "grad": lambda f, w, x: grad(lambda *given: loss(f(*given)), (0, 1))(w, x),
    "jacrev": lambda f, w, x: vmap(lambda row: jacrev(f)(w, row[None]))(x),
    "jvp": lambda f, w, x: jvp(f, (w, x), (w.cos(), x.cos())),
    "vmap over weights": lambda f, w, x: vmap(f, (0, None))(w[None].expand(2, -1), x),
    "forward over reverse": lambda f, w, x: jvp(grad(lambda v: loss(f(v, x))), (w,), (w.cos(),)),
    "vectorized": lambda f, w, x: torch.autograd.functional.jacobian(f, (w, x), vectorize=True),
    "hvp": hessian_vector_product,
    "gradient penalty": gradient_penalty,
    "dual numbers": dual_numbers,
}


@cache
def network_named(name):
    return NetworkChoice(name, NETWORKS.get(name)).build(SHAPE, 3, classifies=True)


def plain_function(network, weights, sample):
    """The module in eval mode, with the BatchNorm statistics of these weights on `sample`."""
    module = network.module()
    nn.utils.vector_to_parameters(weights.clone(), module.parameters())
    torch.optim.swa_utils.update_bn([sample], module)
    for name, variance in module.eval().named_buffers():
        if name.endswith("running_var"):  # torch keeps the unbiased one
            norm = module.get_submodule(name.rpartition(".")[0])
            sizes = []
            with norm.register_forward_hook(
                lambda _, h, __, to=sizes: to.append(h[0][:, 0].numel())
            ):
                module(sample)
            variance *= 1 - 1 / sizes[0]
    names = [name for name, _ in module.named_parameters()]
    return lambda w, x: functional_call(
        module, dict(zip(names, network.unflatten(w), strict=True)), x
    )


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("name", ["lenet", "mlp-8", "resnet-8", "convolutional", "Residual"])
def test_a_derivative_equals_that_of_the_plain_module(name, derivative):
    network, x, sample = network_named(name), torch.rand(2, *SHAPE), torch.rand(8, *SHAPE)
    weights = network.initial_weights(1)[0]
    network.sample_inputs(sample)
    found = DERIVATIVES[derivative](lambda w, x: network(w[None], x)[0], weights, x)
    expected = DERIVATIVES[derivative](plain_function(network, weights, sample), weights, x)
    assert_close(found, expected, atol=2e-4, rtol=2e-3)


def test_a_saved_batchnorm_network_takes_a_batch_of_weights():
    x, y = torch.rand(12, *SHAPE), torch.arange(12) % 3
    model = uqbench.fit("map", x, y, network=NETWORKS["convolutional"], settings={"steps": 2})
    network, weights = model.method.network, model.method.network.initial_weights(2)
    assert_close(vmap(lambda w: network(w[None], x)[0])(weights), network(weights, x))


def test_forward_and_reverse_mode_agree_on_a_training_pass():
    network, x = network_named("convolutional"), torch.rand(4, *SHAPE)
    weights = network.initial_weights(1)
    network.sample_inputs(torch.rand(8, *SHAPE))
    with network.training_mode(True):
        _, forward = jvp(lambda w: loss(network(w, x)), (weights,), (weights.cos(),))
        reverse = grad(lambda ws: loss(vmap(lambda w: network(w[None], x))(ws)))(weights)
    assert_close(forward, (reverse * weights.cos()).sum(), atol=1e-3, rtol=1e-3)
