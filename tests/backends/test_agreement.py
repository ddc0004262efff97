"""Modules with state, modes or parameters of their own: each agrees with PyTorch or is refused."""

import random

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.nn.utils import parametrizations, vector_to_parameters
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import uqbench
from uqbench import InputError
from uqbench.backends.agreement import check_module
from uqbench.backends.module import ModuleNetwork


class Memo(nn.Linear):
    """In eval mode it computes its weights once."""

    kept = None

    def forward(self, x):
        if self.training or self.kept is None:
            self.kept = 2 * self.weight
        outputs = x @ self.kept.T + self.bias
        self.kept = None if self.training else self.kept
        return outputs


class Adapter(nn.Linear):
    """It merges a low-rank update into its frozen weights on `eval()`."""

    merged = False

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.requires_grad_(False)
        self.a, self.b = nn.Parameter(torch.randn(3, inputs)), nn.Parameter(torch.zeros(outputs, 3))

    def train(self, mode=True):
        if mode == self.merged:
            self.merged = not mode
            with torch.no_grad():
                self.weight += (-1 if mode else 1) * self.b @ self.a
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.a.T @ self.b.T)


class Listed(nn.Linear):
    """It reads its weights through a plain list, and clips them in place."""

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.both = [self.weight, self.bias]

    def forward(self, x):
        self.both[0].data.clamp_(-2, 2)
        return nn.functional.linear(x, *self.both)


class Detached(nn.Linear):
    """No gradient reaches its gain, which a prior would shrink to nothing."""

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.gain = nn.Parameter(torch.full([1], 0.01))

    def forward(self, x):
        return super().forward(x) * (self.gain.detach() == 0.01)


class Shuffled(nn.Linear):
    def __init__(self, inputs, outputs, shuffle=np.random.shuffle):
        super().__init__(inputs, outputs)
        self.order = list(range(inputs))
        shuffle(self.order)

    def forward(self, x):
        return super().forward(x[:, self.order])


class Centring(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("centre", torch.zeros(sizes[0]))

    def forward(self, x):
        if self.training:
            self.centre.lerp_(x.detach().mean(0), 0.1)
        return super().forward(x - self.centre)


class Counting(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("calls", torch.zeros(()))

    def get_extra_state(self):
        return {"note": "no tensor"}

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


class Annealed(nn.Linear):
    steps = 0

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) * (1 if self.steps < 500 else 0.5)


class SetByFirstBatch(nn.Linear):
    first = None

    def forward(self, x):
        self.first = x[0].detach().clone() if self.first is None else self.first
        return super().forward(x - self.first)


class Routed(nn.Linear):
    def forward(self, x):
        outputs, chosen = super().forward(x), x[:, 0] >= 0
        outputs[chosen] = outputs[chosen].relu() - 1
        return outputs


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


class Paired(nn.Linear):
    def forward(self, x):
        return (super().forward(x), x) if self.training else super().forward(x)


def orthogonal(*sizes):
    return parametrizations.orthogonal(nn.Linear(*sizes))


def with_head(layer):
    return lambda: nn.Sequential(layer(6, 12), nn.ReLU(), nn.Linear(12, 2))


@pytest.fixture
def rows():
    x = torch.randn(300, 6)
    return x, (x[:, 4] > 0).long()


@pytest.mark.parametrize("layer", [Memo, Adapter, Listed, Detached, Shuffled, Counting, orthogonal])
def test_an_unusual_layer_learns_and_predicts_alike_when_loaded(rows, layer):
    x, y = rows
    settings = {"steps": 150, "own-data.select": False}
    model = uqbench.fit("map", x[:200], y[:200], network=with_head(layer), settings=settings)
    assert uqbench.metrics.accuracy(model.predict(x[200:]).mean, y[200:]) > 0.9
    model.save("model")
    loaded = uqbench.load("model", network=with_head(layer))
    assert_close(loaded.predict(x).mean, model.predict(x).mean)


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        (with_head(Centring), "keeps state"),
        (with_head(Annealed), "keeps state"),
        (with_head(SetByFirstBatch), "rest of its batch"),
        (lambda: Paired(6, 2), "returns a tuple in training"),
        (lambda: Shuffled(6, 2, random.SystemRandom().shuffle), "builds another"),
    ],
)
def test_one_that_cannot_be_followed_is_refused(rows, factory, cause):
    with pytest.raises(InputError, match=cause):
        uqbench.fit("map", *rows, network=factory)


@pytest.mark.parametrize("options", [{"max_norm": 1}, {"sparse": True}])
def test_embeddings_with_options_train(options):
    def factory():
        return nn.Sequential(nn.Embedding(5, 4, **options), nn.Flatten(), nn.Linear(4, 2))

    tokens = torch.arange(50)[:, None] % 5
    model = uqbench.fit("map", tokens, tokens[:, 0] % 2, network=factory, settings={"steps": 200})
    assert uqbench.metrics.accuracy(model.predict(tokens).mean, tokens[:, 0] % 2) == 1


def test_the_head_is_the_layer_that_the_outputs_come_from(rows):
    class Spare(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head, self.spare = nn.Linear(6, 9), nn.Linear(9, 2), nn.Linear(2, 4)

        def forward(self, x):
            self.aside = self.spare(outputs := self.head(self.body(x).relu())).detach()
            return outputs

    model = uqbench.fit("laplace", *rows, network=Spare, settings={"steps": 30})
    head = model.method.network.head
    assert (head.width, head.linear) == (9, True)
    assert model.predict(rows[0]).mutual_information.min() > 0


def test_mc_dropout_reaches_dropout_whose_rows_come_second(rows):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.head = nn.TransformerEncoderLayer(2, 1, 5), nn.Linear(2, 2)

        def forward(self, x):
            return self.head(self.layer(x.view(-1, 3, 2).transpose(0, 1)).mean(0))

    model = uqbench.fit("mc-dropout", *rows, network=Encoder, settings={"steps": 3})
    assert model.method.network.hidden_shapes == [(3, 2), (3, 5), (3, 2)]
    predictor = model.sample(8)
    assert predictor(rows[0]).logits.std(0).mean() > 0
    assert_close(predictor(rows[0][5:6]).logits, predictor(rows[0]).logits[:, 5:6])


@pytest.mark.parametrize(
    "factory", [lambda: Routed(6, 2), lambda: Checkpointed(*with_head(nn.Linear)())]
)
def test_mc_dropout_declines_where_masks_cannot_stand_and_laplace_fits(rows, factory):
    with pytest.raises(uqbench.Unsupported, match="every row"):
        uqbench.fit("mc-dropout", *rows, network=factory)
    model = uqbench.fit(
        "laplace", rows[0][:20], rows[1][:20], network=factory, settings={"steps": 3}
    )
    assert model.predict(rows[0]).mutual_information.max() > 0


def test_a_batchnorm_that_the_module_holds_in_eval_mode_keeps_its_statistics():
    class Held(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    network, x = ModuleNetwork(lambda: Held(2), (2,), 2), 5 + torch.randn(4, 2)
    with network.training_mode(True):
        outputs = network(network.initial_weights(1).requires_grad_(), x)
    assert_close(outputs[0], x, atol=1e-3, rtol=0)


def from_timm(name, **options):
    return lambda: timm.create_model(name, num_classes=3, **options)


def from_torchvision(name, **options):
    return lambda: getattr(torchvision.models, name)(num_classes=3, **options)


SIDE = {"img_size": 32}
VIT = {"image_size": 32, "patch_size": 8, "num_layers": 2, "num_heads": 2, "hidden_dim": 16}
SWIN = {"patch_size": [4, 4], "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2]}
ZOO = {
    **{
        name: from_timm(name)
        for name in (
            *("test_resnet", "test_byobnet", "test_convnext", "test_efficientnet", "test_nfnet"),
            *("test_efficientnet_gn", "test_efficientnet_evos", "test_mambaout", "lcnet_035"),
        )
    },
    "vit": from_timm("test_vit", **SIDE, depth=2, drop_path_rate=0.2),
    "distilled deit": from_timm("deit_tiny_distilled_patch16_224", **SIDE, depth=1, embed_dim=12),
    "beit": from_timm("beit_base_patch16_224", **SIDE, depth=1, embed_dim=24),
    "swin v2": from_timm(
        "swinv2_tiny_window8_256", **SIDE, embed_dim=6, depths=(1, 1), num_heads=(1, 2)
    ),
    "levit": from_timm("levit_128s", **SIDE, embed_dim=(16, 32, 48), depth=(1, 1, 1)),
    "efficientvit": from_timm("efficientvit_m0", **SIDE, depth=[1, 1, 1], embed_dim=[64, 64, 64]),
    "tiny vit": from_timm("tiny_vit_5m_224", embed_dims=[8, 16, 20, 20], depths=[1, 1, 1, 1]),
    "xcit": from_timm("xcit_nano_12_p16_224", **SIDE, depth=1, embed_dim=16),
    "mixer": lambda: timm.models.MlpMixer(3, **SIDE, num_blocks=1, embed_dim=16),
    "shufflenet": from_torchvision("shufflenet_v2_x0_5"),
    "mobilenet v3": from_torchvision("mobilenet_v3_small", width_mult=0.25),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "densenet": from_torchvision("DenseNet", growth_rate=4, block_config=(2, 2)),
    "torchvision vit": from_torchvision("VisionTransformer", **VIT, mlp_dim=16, dropout=0.1),
    "torchvision swin": from_torchvision("SwinTransformer", **SWIN, window_size=[4, 4]),
    "googlenet": from_torchvision("googlenet", init_weights=False),
}
REFUSED = {"googlenet": "auxiliary head"}


@pytest.mark.parametrize("name", ZOO)
def test_a_published_architecture_agrees_with_plain_pytorch_or_is_refused(name):
    x = torch.rand(16, 3, 32, 32)
    network = ModuleNetwork(ZOO[name], (3, 32, 32), 3, classifies=True)
    if cause := REFUSED.get(name):
        with pytest.raises(InputError, match=cause):
            check_module(network, classifies=True)
        return
    assert not network.fault
    network.shared.sample.take_from(x)
    draws = network.initial_weights(2) + 0.02 * torch.randn(2, network.size)
    for draw, predicted in zip(draws, network(draws, x), strict=True):
        vector_to_parameters(draw, (module := ZOO[name]()).parameters())
        torch.manual_seed(1)
        (expected := module(x)).square().sum().backward()
        torch.manual_seed(1)
        with network.training_mode(True):
            outputs = network(own := draw[None].clone().requires_grad_(), x)[0]
        outputs.square().sum().backward()
        gradient = torch.cat([weight.grad.flatten() for weight in module.parameters()])
        assert_close(outputs, expected, atol=1e-4, rtol=1e-3)
        assert (own.grad[0] - gradient).norm() < 1e-2 * gradient.norm()
        for part in module.eval().modules():  # with the statistics of x, as uqbench measures them
            if isinstance(part, nn.modules.batchnorm._BatchNorm):
                part.train()
        assert_close(predicted, module(x), atol=2e-3, rtol=1e-2)
