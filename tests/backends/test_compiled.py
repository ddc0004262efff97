"""The C kernels, against torch's own modules in float64."""

import shlex

import hypothesis
import pytest
import torch
from hypothesis import strategies as st
from on_device import check_speed_contests
from support import lenet
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

from uqbench import Conv2d, LayeredNetwork
from uqbench.backends.choice import NetworkChoice
from uqbench.backends.compiled import batch_norm, direct, library, stage, winograd
from uqbench.backends.module import ModuleNetwork
from uqbench.plugins.sources import closure
from uqbench.runner import machine

pytestmark = pytest.mark.skipif(not library.compiler(), reason="no C compiler")


def results(network, weights, x, masks, dtype):
    weights, x = (tensor.to(dtype).requires_grad_() for tensor in (weights.detach(), x.detach()))
    outputs = network.paired(weights, x, [mask.to(dtype) for mask in masks])
    cotangent = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
    return outputs, *torch.autograd.grad(outputs, (weights, x), cotangent.to(dtype))


def assert_near(ours, exact, tolerance=1e-4):
    for one, other in zip(ours, exact, strict=True):
        assert one.shape == other.shape
        assert (one - other).norm() <= tolerance * other.norm()


@pytest.mark.parametrize("name", ["stage", "winograd", "direct", "batch_norm"])
def test_each_file_compiles_and_counts_as_source(name):
    assert library.library(name) is not None
    assert f"uqbench.backends.compiled.{name}.c" in closure("uqbench.runner.jobs")


@pytest.mark.parametrize(("draws", "n"), [(1, 1), (1, 70), (5, 17), (3, 400)])
@pytest.mark.parametrize("mode", ["shared", "paired", "frozen masks", "masks per example"])
def test_lenets_outputs_and_gradients(draws, n, mode):
    shape = (2, 19, 21)  # odd sides, which pooling crops
    fast, plain = LayeredNetwork("lenet", shape, 10), ModuleNetwork(lambda: lenet(2, 40), shape, 10)
    # On this grid float32 is exact, so both sides choose the same maxima.
    weights = (64 * fast.initial_weights(1 if "masks" in mode else draws)).round() / 64
    x = (2 * torch.rand(draws if mode == "paired" else 1, n, *shape)).round() / 2
    x[..., :9, :] = 0  # a flat background makes ties for pooling to break
    rows = 1 if mode == "frozen masks" else n
    masks = [2 * torch.rand(draws, rows, *s).round() for s in fast.hidden_shapes if "masks" in mode]
    last = [tensor.movedim(1, -1) for tensor in (x, *masks)]
    assert stage.serves(fast.unflatten(weights)[:4], last[0], last[1:])
    given = weights, x, masks
    assert_near(results(fast, *given, torch.float32), results(plain, *given, torch.float64))


@pytest.mark.parametrize("shape", [(1, 16, 1, 2), (3, 32, 13, 6), (5, 64, 8, 8)])
@pytest.mark.parametrize(
    "kernel", ["winograd", "batch_norm", "shortcut", "direct", "1x1", "stem", "Conv2d"]
)
def test_a_resnets_kernels_and_their_gradients(kernel, shape):
    ours, theirs, *weights = {
        "winograd": (
            winograd.convolve,
            lambda h, weight: functional.conv2d(h, weight, padding=1),
            torch.randn(48, shape[1], 3, 3),
        ),
        "batch_norm": (
            lambda *given: batch_norm.rectified(*given, None, 0.1),
            lambda h, *affine: functional.batch_norm(h, None, None, *affine, True, eps=0.1).relu(),
            *torch.randn(2, shape[1]),
        ),
        "shortcut": (
            lambda *given: batch_norm.rectified(*given, 0.1),
            lambda h, weight, bias, skip: functional.relu(
                functional.batch_norm(h, None, None, weight, bias, True, eps=0.1) + skip
            ),
            *torch.randn(2, shape[1]),
            torch.randn(shape),
        ),
        "direct": (
            lambda h, weight: direct.convolve(h, weight, None, 2, 1),
            lambda h, weight: functional.conv2d(h, weight, stride=2, padding=1),
            torch.randn(48, shape[1], 3, 3),
        ),
        "1x1": (
            lambda h, weight: direct.convolve(h, weight, None, 2, 0),
            lambda h, weight: functional.conv2d(h, weight, stride=2),
            torch.randn(32, shape[1], 1, 1),
        ),
        "stem": (
            lambda h, weight: direct.convolve(h[:, :3], weight, None, 1, 1),
            lambda h, weight: functional.conv2d(h[:, :3], weight, padding=1),
            torch.randn(16, 3, 3, 3),
        ),
        "Conv2d": (
            lambda h, *given: torch.func.functional_call(
                Conv2d(shape[1], 16, 3, padding=1), {"weight": given[0], "bias": given[1]}, h
            ),
            lambda h, weight, bias: functional.conv2d(h, weight, bias, padding=1),
            torch.randn(16, shape[1], 3, 3),
            torch.randn(16),
        ),
    }[kernel]
    given = [30 + torch.randn(shape), *weights]

    def with_gradients(function, dtype):
        inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in given]
        outputs = function(*inputs)
        cotangent = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
        return outputs, *torch.autograd.grad(outputs, inputs, cotangent.to(dtype))

    assert_near(with_gradients(ours, torch.float), with_gradients(theirs, torch.double))


@hypothesis.given(
    *(st.integers(low, high) for low, high in ((1, 17), (1, 7), (1, 4), (0, 3), (7, 20), (7, 20)))
)
def test_conv2d_is_torchs_for_any_kernel_stride_and_padding(
    inputs, kernel, stride, padding, height, width
):
    ours = Conv2d(inputs, 32, kernel, stride, padding)
    x = torch.randn(3, inputs, height, width, requires_grad=True)
    given = x, ours.weight, ours.bias
    outputs, exact = ours(x), functional.conv2d(*(t.double() for t in given), stride, padding)
    cotangent = torch.randn_like(outputs)
    assert_near(
        [outputs, *torch.autograd.grad(outputs, given, cotangent)],
        [exact, *torch.autograd.grad(exact, given, cotangent.double())],
    )


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 13, 22), (2, 3, 1)])
@pytest.mark.parametrize("rows_of_masks", [0, 1, 9])
def test_resnets_outputs_and_gradients(shape, rows_of_masks):
    network = NetworkChoice("resnet-8").build(shape, 4, classifies=True)
    network.shared.sample.take_from(torch.rand(32, *shape))
    weights = network.initial_weights(2) + 0.05 * torch.randn(2, network.size)
    masks = [torch.rand(2, rows_of_masks, *s) for s in network.hidden_shapes if rows_of_masks]
    x = torch.rand(1, 9, *shape)
    for training in (True, False):
        with network.training_mode(training):
            ours, exact = (
                results(network, weights, x, masks, t) for t in (torch.float, torch.double)
            )
        assert_near(ours[:1], exact[:1])
        assert_near(ours[1:], exact[1:], 0.05)  # a ReLU near zero may switch
    assert_near([network.paired(weights, x, masks)], exact[:1])  # with BatchNorm folded in


@pytest.mark.parametrize("name", ["lenet", "resnet-8"])
def test_a_nan_is_not_hidden_and_misfits_are_refused(name):
    network, x = NetworkChoice(name).build((1, 16, 16), 3, True), torch.rand(40, 1, 16, 16)
    if network.has_batch_norm:
        network.shared.sample.take_from(x.clone())
    weights = network.initial_weights(2)
    with pytest.raises((ValueError, RuntimeError)):
        network(weights, x.repeat(1, 2, 1, 1))
    with pytest.raises((ValueError, RuntimeError)):
        network(weights, x, [torch.ones(2, 1, 3, 3, 3) for _ in network.hidden_shapes])
    x[1, 0, 8, 8] = torch.nan
    assert network(weights, x).isnan().any(-1).nonzero().tolist() == [[0, 1], [1, 1]]


def test_a_resnets_second_derivatives_and_torch_func():
    network, x = NetworkChoice("resnet-8").build((1, 8, 8), 3, True), torch.rand(6, 1, 8, 8)
    start, direction = network.initial_weights(1), torch.randn(1, network.size)

    def loss(weights):
        return network(weights, x.to(weights.dtype)).log_softmax(-1)[..., 0].sum()

    with network.training_mode(True):
        ours, exact = (
            torch.autograd.functional.hvp(loss, start.to(dtype), direction.to(dtype))
            for dtype in (torch.float, torch.double)
        )
        assert_near(ours, exact, 0.01)
        gradient = torch.autograd.functional.jacobian(loss, start.double())
        assert_near([torch.func.grad(loss)(start)], [gradient], 0.01)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_lenet_refuses_second_derivatives(compiled, monkeypatch):
    monkeypatch.setattr(stage, "serves", lambda *_: compiled)
    network, x = LayeredNetwork("lenet", (1, 16, 16), 3), torch.rand(5, 1, 16, 16)
    weights = network.initial_weights(1).requires_grad_()
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.autograd.grad(network(weights, x).sum(), weights, create_graph=True)


def test_a_compiler_that_fails_is_named_and_cached_apart(monkeypatch, caplog):
    compiled = machine.arithmetic("cpu")
    monkeypatch.setenv("CC", shlex.join([*library.compiler(), "--no-such-option"]))
    monkeypatch.setattr(library, "library", library.library.__wrapped__)
    monkeypatch.setattr(library, "failures", set())
    monkeypatch.setattr(machine, "_working_compiler", machine._working_compiler.__wrapped__)
    assert machine.arithmetic("cpu") == compiled | {"compiler": ""} != compiled
    assert "cannot build the CPU kernels" in caplog.text
    assert machine.describe_environment("cpu").hardware["kernels"] == "torch alone"


@pytest.mark.parametrize("option", ["-Dforward=renamed", "-Dforward=1"])
def test_a_compiler_that_fails_on_one_file_is_recorded_so(monkeypatch, caplog, option):
    monkeypatch.setenv("CC", shlex.join([*library.compiler(), option]))
    monkeypatch.setattr(library, "failures", failures := set())
    monkeypatch.setattr(machine, "failures", failures)
    assert library.library.__wrapped__("direct") is None
    assert "kernels in direct.c" in caplog.text
    assert "direct" in machine.describe_environment("cpu").hardware["kernels"]


def test_a_tangent_passes_through_a_resnet():
    network, x = NetworkChoice("resnet-8").build((1, 8, 8), 3, True), torch.rand(6, 1, 8, 8)
    network.shared.sample.take_from(x)
    weights, direction = network.initial_weights(1), torch.randn_like(x)
    expected = torch.autograd.functional.jvp(lambda v: network(weights, v), x, direction)[1]
    with forward_ad.dual_level():
        outputs = network(weights, forward_ad.make_dual(x, direction))
        assert_near([forward_ad.unpack_dual(outputs).tangent], [expected], 0.01)


def test_without_a_compiler_torch_gives_the_same(monkeypatch):
    network, x = LayeredNetwork("lenet", (1, 16, 16), 3), torch.rand(5, 1, 16, 16)
    compiled = network(weights := network.initial_weights(2), x)
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(stage, "library", library.library.__wrapped__)
    assert not stage.serves(network.unflatten(weights)[:4], x, [])
    assert_close(network(weights, x), compiled)


def test_the_speed_benchmarks_two_sides_agree():
    assert len(check_speed_contests("cpu")) == 10


@pytest.mark.parametrize("n", [1, 19])
def test_a_sampled_convolution_and_its_gradients(n):
    layer = LayeredNetwork("lenet", (2, 19, 21), 10).layers[0]
    shape = layer.weight_shape
    given = (
        torch.randn(1, 2, 19, 21, n),
        torch.rand(2, *shape),
        torch.rand(2, 10),
        torch.randn(n, 10),
    )

    def plain(h, weights, biases, factors):
        noise = torch.randn(1, *layer.output_shape, n)[0].movedim(-1, 0)
        x = h[0].movedim(-1, 0)
        mean = functional.conv2d(x, weights[0], biases[0]) * factors[..., None, None]
        std = functional.conv2d(x.square(), weights[1], biases[1]).sqrt()
        return functional.max_pool2d(mean + std * noise, 2).relu().movedim(0, -1)[None]

    def with_gradients(function, dtype):
        torch.manual_seed(0)
        inputs = [tensor.detach().to(dtype).requires_grad_() for tensor in given]
        result = function(*inputs)
        return result, *torch.autograd.grad(result.square().sum(), inputs)

    assert_near(with_gradients(layer.sample, torch.float32), with_gradients(plain, torch.float64))


def test_a_kernel_is_compiled_once_for_all_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(library.platformdirs, "user_cache_path", lambda _: tmp_path)
    assert library.library.__wrapped__("batch_norm")
    (kept,) = tmp_path.glob("kernels/*.so")
    monkeypatch.setattr(library.subprocess, "run", lambda *_, **__: pytest.fail("compiled again"))
    assert library.library.__wrapped__("batch_norm")._name == str(kept)
