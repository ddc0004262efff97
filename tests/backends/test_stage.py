"""The stage's kernel, against its definition in torch."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from uqbench.backends import stage_kernel
from uqbench.backends.stage import Stage, apply_stages, definition


@given(
    sizes=st.tuples(*[st.integers(1, 5)] * 4),
    rows=st.integers(1, 19),
    draws=st.tuples(*[st.sampled_from([1, 3])] * 3),
    masks=st.sampled_from(["none", "frozen", "by example"]),
)
def test_the_kernel_gives_the_outputs_and_gradients_of_the_definition(sizes, rows, draws, masks):
    inputs, outputs, height, width = sizes
    # Small whole numbers make every sum exact, and leave many ties for pooling to break.
    h = torch.randint(-1, 2, (draws[0], rows, inputs, 8, 7)).float().requires_grad_()
    weight = torch.randint(-2, 3, (draws[1], outputs, inputs, height, width)).float()
    bias = torch.randint(-2, 3, weight.shape[:2]).float().requires_grad_()
    shape = draws[2], 1 if masks == "frozen" else rows, outputs, 9 - height, 8 - width
    mask = None if masks == "none" else torch.randint(3, shape).float()
    stage = Stage(weight.requires_grad_(), bias, mask)
    found, expected = apply_stages(h, [stage]), definition(h, stage)
    assert torch.equal(found, expected)
    cotangent = torch.randint(-2, 3, found.shape).float()
    assert_close(*(torch.autograd.grad(y, (h, weight, bias), cotangent) for y in (found, expected)))


def test_a_nan_is_passed_on_as_in_torch():
    h, stage = torch.rand(1, 16, 1, 4, 4), Stage(-torch.ones(1, 1, 1, 1, 1), torch.zeros(1, 1))
    h.view(16, 16).diagonal().fill_(math.nan)
    assert_close(apply_stages(h, [stage]), definition(h, stage), equal_nan=True)


@pytest.mark.parametrize("shape", [(1, 4, 2, 6, 6), (1, 4, 1, 3, 6), (3, 4, 1, 6, 6)])
def test_inputs_that_do_not_fit_never_reach_the_kernel(shape):
    with pytest.raises(RuntimeError, match="do not fit"):
        apply_stages(torch.rand(shape), [Stage(torch.rand(2, 1, 1, 3, 3), torch.rand(2, 1))])


@pytest.fixture
def run_afresh(tmp_path, monkeypatch):
    """Calls a small kernel as a new process would, with Numba's cache in `kernels/`."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "kernels"))

    def fill(array):
        array[0] = 7

    def run():
        monkeypatch.setattr(stage_kernel, "_COMPILED", {})
        stage_kernel.run(fill, array := torch.zeros(1).numpy())
        return array[0]

    return run


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_damaged_cache_is_mended(run_afresh, tmp_path, suffix):
    run_afresh()
    (file,) = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damaged := file.read_bytes()[:40])
    assert run_afresh() == 7
    assert file.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_done_without(run_afresh, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)  # by which Numba tries each folder
    assert run_afresh() == 7
