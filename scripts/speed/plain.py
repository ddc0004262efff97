"""The yardsticks: the same work with ordinary modules, in a loop over draws or members."""

from collections.abc import Callable, Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, parametrize

from uqbench import NetworkPredictor, Rows, TrainingConfig, batches
from uqbench.methods.adversarial_hypernet.discriminators import DynamicBias
from uqbench.methods.adversarial_hypernet.real_samples import noisy_one_hot
from uqbench.methods.adversarial_hypernet.settings import Config
from uqbench.methods.mnf import MNF
from uqbench.networks.resnet import ResNet

Model = Callable[[Tensor], Tensor]


class Mask(nn.Module):
    """Dropout with one frozen mask; the identity until it is given one."""

    def __init__(self) -> None:
        super().__init__()
        self.mask: Tensor | None
        self.register_buffer("mask", None)

    def forward(self, h: Tensor) -> Tensor:
        return h if self.mask is None else h * self.mask


def with_weights(module: nn.Module, weights: Tensor) -> nn.Module:
    own = list(module.parameters())
    for tensor, values in zip(own, weights.split([tensor.numel() for tensor in own]), strict=True):
        tensor.detach().copy_(values.view_as(tensor))
    return module


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 10, 5), nn.ReLU(), Mask(), nn.MaxPool2d(2)),
        *(nn.Conv2d(10, 20, 5), nn.ReLU(), Mask(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(320, 50), nn.ReLU(), Mask(), nn.Linear(50, 10)),
    )


def users_lenet() -> nn.Module:
    return nn.Sequential(*(layer for layer in lenet().children() if not isinstance(layer, Mask)))


def resnet() -> nn.Module:
    module: nn.Module = ResNet((16, 32, 64), (3, 32, 32), 10)
    return module


def users_module() -> nn.Module:
    """A convolutional network with BatchNorm, of the kind that tutorials teach."""
    blocks = (
        (
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        )
        for inputs, outputs in ((3, 16), (16, 32), (32, 64))
    )
    return nn.Sequential(*chain(*blocks), nn.Flatten(), nn.Linear(1024, 10))


def lenets(predictor: NetworkPredictor) -> list[nn.Module]:
    networks = [with_weights(lenet(), w) for w in predictor.weights.expand(predictor.draws, -1)]
    for draw, network in enumerate(networks):
        layers = [layer for layer in network.modules() if isinstance(layer, Mask)]
        for layer, mask in zip(layers, predictor.masks, strict=False):
            layer.mask = mask[draw].contiguous()
    return [network.requires_grad_(False) for network in networks]


def with_statistics(
    build: Callable[[], nn.Module], predictor: NetworkPredictor, reference: Tensor
) -> list[nn.Module]:
    """Each with the BatchNorm statistics of the `reference` inputs."""
    networks = [with_weights(build(), w).requires_grad_(False) for w in predictor.weights]
    for network in networks:
        torch.optim.swa_utils.update_bn([reference], network)
    return [network.eval() for network in networks]


def predict(networks: Sequence[Model], rows: Rows, batch_size: int) -> Tensor:
    with torch.no_grad():
        parts = [sum(net(x).softmax(-1) for net in networks) for x in rows.x.split(batch_size)]
        return torch.cat([torch.as_tensor(part) for part in parts]) / len(networks)


def attack(networks: Sequence[Model], rows: Rows, batch_size: int) -> Tensor:
    """The gradient of ln(1 - p) - ln p for the mixture's p, one draw's graph at a time."""
    gradients = []
    for x, y in zip(rows.x.split(batch_size), rows.y.split(batch_size), strict=True):
        x, total = x.clone().requires_grad_(), torch.zeros(len(x))
        for network in networks:
            p = network(x).softmax(-1).gather(1, y[:, None])[:, 0] / len(networks)
            p.sum().backward()
            total += p.detach()
        assert x.grad is not None
        gradients.append(-x.grad / (total * (1 - total))[:, None, None, None])
    return torch.cat(gradients)


def train(
    build: Callable[[], nn.Module], start: Tensor, rows: Rows, config: TrainingConfig
) -> Tensor:
    """Member by member, on the batches and schedule that uqbench uses."""
    members = []
    for index, weights in enumerate(start):
        network = with_weights(build(), weights)
        torch.manual_seed(0)
        optimizer = torch.optim.Adam(network.parameters(), config.learning_rate, (0.9, 0.99))
        steps, size = config.steps, config.batch_size
        for batch in batches(
            rows, steps=steps, batch_size=size, state=[optimizer], members=len(start)
        ):
            optimizer.zero_grad()
            x = batch.x[index].contiguous()
            functional.cross_entropy(network(x), batch.y[index]).backward()
            optimizer.step()
        members.append(parameters_to_vector(network.parameters()).detach())
    return torch.stack(members)


def play(generator: nn.Module, discriminator: DynamicBias, rows: Rows, config: Config) -> None:
    """Algorithm 1 line by line. For the outputs to agree, its two halves share x and z."""
    main, betas = lenet(), (config.beta1, config.beta2)
    shapes = {name: weight.shape for name, weight in main.named_parameters()}
    g_optimizer = torch.optim.Adam(generator.parameters(), config.learning_rate, betas)
    d_optimizer = torch.optim.Adam(
        discriminator.parameters(), config.discriminator_learning_rate, betas
    )

    def generate(x: Tensor, z: Tensor) -> Tensor:
        parts = generator(z)[0].split([shape.numel() for shape in shapes.values()])
        weights = {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        outputs: Tensor = functional_call(main, weights, (x,))
        return outputs.softmax(-1)

    def judge(x: Tensor, y: Tensor) -> Tensor:
        bias = discriminator.bias(torch.cat([y, y.mean(0).expand_as(y)], 1))
        return through(discriminator.head, through(discriminator.stem, x) + bias[..., None, None])

    def through(layers: nn.Sequential, h: Tensor) -> Tensor:
        for layer in layers:  # with torch's convolution in the place of uqbench's subclass
            h = nn.Conv2d.forward(layer, h) if isinstance(layer, nn.Conv2d) else layer(h)
        return h

    torch.manual_seed(0)
    steps, size = config.steps, config.batch_size
    for batch in batches(rows, steps=steps, batch_size=size, state=[]):
        z = torch.randn(1, config.latent)
        with torch.no_grad():
            fake = generate(batch.x, z)
        real = noisy_one_hot(batch.y, 10, config.target_noise)
        d_optimizer.zero_grad()
        discriminator.requires_grad_(True)
        with parametrize.cached():
            errors = (judge(batch.x, real) - 1).square() + judge(batch.x, fake).square()
        (errors.mean() / 2).backward()
        d_optimizer.step()

        g_optimizer.zero_grad()
        discriminator.requires_grad_(False)
        ((judge(batch.x, generate(batch.x, z)) - 1).square().mean() / 2).backward()
        g_optimizer.step()


def train_mnf(method: MNF, rows: Rows, same_noise: bool) -> None:
    """With torch's convolutions. Both sides share the flows and the bound, which are plain torch.

    With `same_noise` it draws uqbench's numbers, which costs time and so serves only the check.
    """
    config = method.config
    optimizer = torch.optim.Adam(method.parameters(), config.learning_rate, (0.9, 0.99))
    for batch in batches(rows, steps=config.steps, batch_size=config.batch_size, state=[optimizer]):
        h, kl = batch.x, torch.zeros(())
        for layer in method.layers:
            z, log_q = layer.sample_z(len(batch) + 1)
            weight_variance, bias_variance = (std.square() for std in layer._capped_stds())
            if layer.convolutional:
                shape = (len(layer.bias), -1, 5, 5)
                mean = functional.conv2d(h, layer.weight.view(shape), layer.bias)
                mean = mean * z[1:, :, None, None]
                variance = functional.conv2d(h.square(), weight_variance.view(shape), bias_variance)
            else:
                mean = functional.linear(h.flatten(1) * z[1:], layer.weight, layer.bias)
                variance = functional.linear(h.flatten(1).square(), weight_variance, bias_variance)
            last = (*mean.shape[1:], len(mean))
            noise = torch.randn(last).movedim(-1, 0) if same_noise else torch.randn_like(mean)
            h = mean + variance.sqrt() * noise
            h = functional.max_pool2d(h, 2) if layer.convolutional else h
            h = h if layer is method.layers[-1] else h.relu()
            kl = kl + layer.kl_bound(z[0], log_q[0])
        optimizer.zero_grad()
        (functional.cross_entropy(h, batch.y) + kl / method.problem.rows).backward()
        optimizer.step()
