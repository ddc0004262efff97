"""The CPU kernel of `stage.py`, in Numba: a convolution, a mask, 2x2 max pooling and a ReLU.

Each lane of a vector is one example, so a network with few channels still fills the registers.
Activations are [draws or 1, blocks, values], where the values are [channels, height, width, lanes].
Weights are [draws or 1, outputs * taps], and `taps` holds the offset of each of a filter's weights
from the corner of its patch. Every inner loop updates eight sums, which keeps the multipliers busy.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numba
import numpy as np

from uqbench.backends.simd import (
    LANES,
    broadcast,
    full,
    if_equal,
    if_greater,
    if_neither_is_nan,
    load,
    store,
)

Array = Any
Vector = Any
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "_nrt": False}
"""The kernels allocate nothing, so they do without Numba's runtime and its reference counts."""
_inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    forceinline=True, **_OPTIONS
)


class Sizes(NamedTuple):
    outputs: int
    rows: int
    """Height of the pooled result. `columns` is its width."""
    columns: int
    input_row: int
    """The floats in a row of the input."""
    mask_lanes: int
    """`LANES` for a mask of each example's own, 1 for a shared one, and 0 without a mask."""


@_inlined
def _window_products(
    starts: Any, x: Array, corner: int, row: int, offsets: Array, w: Array, filters: Any, step: int
) -> tuple[tuple[Vector, ...], tuple[Vector, ...]]:
    """For two filters and each place of a 2x2 window: a start, plus `x[place + offset] * weight`.

    `filters` says where in `w` the two begin, and `step` how far apart their weights lie.
    """
    a0 = a1 = a2 = a3 = starts[0]
    b0 = b1 = b2 = b3 = starts[1]
    first, second = filters
    for offset in offsets:
        at, a, b = corner + offset, broadcast(w, first), broadcast(w, second)
        x0, x1 = load(x, at), load(x, at + LANES)
        x2, x3 = load(x, at + row), load(x, at + row + LANES)
        a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
        b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
        first, second = first + step, second + step
    return (a0, a1, a2, a3), (b0, b1, b2, b3)


@_inlined
def _masked(s: Sizes, window: Any, mask: Array, start: int, o: int, i: int, j: int) -> Any:
    v0, v1, v2, v3 = window
    row = 2 * s.columns
    top = (o * s.rows + i) * 2 * row + 2 * j
    if s.mask_lanes == 1:
        top += start
        m0, m1 = broadcast(mask, top), broadcast(mask, top + 1)
        m2, m3 = broadcast(mask, top + row), broadcast(mask, top + row + 1)
    else:
        top, row = start + top * LANES, row * LANES
        m0, m1 = load(mask, top), load(mask, top + LANES)
        m2, m3 = load(mask, top + row), load(mask, top + row + LANES)
    return v0 * m0, v1 * m1, v2 * m2, v3 * m3


@_inlined
def _pool(window: Any, result: Array, winners: Array, at: int) -> None:
    """Max-pool and rectify a window. As in torch, the first of a tie wins and NaN propagates.

    `winners` receives the index of the maximum, or -1 where the ReLU gives zero.
    """
    (v0, v1, v2, v3), zero, nan = window, full(0), full(np.nan)
    top, bottom = if_greater(v0, v1, v0, v1), if_greater(v2, v3, v2, v3)
    best = if_greater(top, bottom, top, bottom)
    best = if_greater(best, zero, best, zero)
    store(result, at, if_neither_is_nan(v0, v1, if_neither_is_nan(v2, v3, best, nan), nan))
    if winners.size:
        later = if_equal(v1, best, full(1), if_equal(v2, best, full(2), full(3)))
        store(winners, at, if_greater(best, zero, if_equal(v0, best, zero, later), full(-1)))


@_inlined
def _start(array: Array, draw: int, block: int) -> int:
    """Where a block begins in an array, which may have one draw or one block for all."""
    draws, blocks, values = array.shape
    start: int = (min(draw, draws - 1) * blocks + min(block, blocks - 1)) * values
    return start


def forward(
    s: Sizes, taps: Array, x: Array, w: Array, bias: Array, mask: Array, out: Array, winners: Array
) -> None:
    """Fill `out`, and `winners` unless it is empty, with the place of each maximum."""
    # Draws that differ only in their masks share one convolution.
    sharing = len(out) if len(x) == len(w) == 1 else 1
    out_step, mask_step = _start(out, 1, 0), _start(mask, 1, 0)
    count, channel = len(taps), s.rows * s.columns * LANES
    for draw in range(len(out) // sharing):
        own = min(draw, len(w) - 1) * s.outputs
        for block in range(out.shape[1]):
            image, factors = _start(x, draw, block), _start(mask, draw, block)
            for i in range(s.rows):
                for j in range(s.columns):
                    corner = image + 2 * (i * s.input_row + j * LANES)
                    at = _start(out, draw, block) + (i * s.columns + j) * LANES
                    for o in range(0, s.outputs, 2):
                        p = min(o + 1, s.outputs - 1)
                        starts = broadcast(bias, own + o), broadcast(bias, own + p)
                        filters = (own + o) * count, (own + p) * count
                        a, b = _window_products(starts, x, corner, s.input_row, taps, w, filters, 1)
                        if not s.mask_lanes:
                            _pool(a, out, winners, at + o * channel)
                            _pool(b, out, winners, at + p * channel)
                            continue
                        for other in range(sharing):
                            m, to = factors + other * mask_step, at + other * out_step
                            _pool(_masked(s, a, mask, m, o, i, j), out, winners, to + o * channel)
                            _pool(_masked(s, b, mask, m, p, i, j), out, winners, to + p * channel)


@_inlined
def _unpool(
    s: Sizes, grad: Array, winners: Array, at: int, mask: Array, mask_start: int, unpooled: Array
) -> None:
    """One block's gradient before pooling, as [rows, columns, outputs, window, lanes]."""
    zero = full(0)
    for o in range(s.outputs):
        for i in range(s.rows):
            for j in range(s.columns):
                g, k = load(grad, at), load(winners, at)
                window = (
                    if_equal(k, zero, g, zero),
                    if_equal(k, full(1), g, zero),
                    if_equal(k, full(2), g, zero),
                    if_equal(k, full(3), g, zero),
                )
                if s.mask_lanes:
                    window = _masked(s, window, mask, mask_start, o, i, j)
                to = ((i * s.columns + j) * s.outputs + o) * 4 * LANES
                for place in range(4):
                    store(unpooled, to + place * LANES, window[place])
                at += LANES


@_inlined
def _add(array: Array, at: int, value: Vector) -> None:
    store(array, at, load(array, at) + value)


@_inlined
def _add_window(array: Array, at: int, row: int, window: Any) -> None:
    _add(array, at, window[0])
    _add(array, at + LANES, window[1])
    _add(array, at + row, window[2])
    _add(array, at + row + LANES, window[3])


@_inlined
def _add_input_grad(
    s: Sizes, taps: Array, channels: Array, g: Array, w: Array, own: int, total: Array, image: int
) -> None:
    count, zeros = len(taps), (full(0), full(0))
    for i in range(s.rows):
        for j in range(s.columns):
            window = (i * s.columns + j) * s.outputs * 4 * LANES
            corner = image + 2 * (i * s.input_row + j * LANES)
            for t in range(0, count, 2):
                u = min(t + 1, count - 1)
                filters = own + t, own + u
                sums = _window_products(zeros, g, window, 2 * LANES, channels, w, filters, count)
                _add_window(total, corner + taps[t], s.input_row, sums[0])
                if u > t:
                    _add_window(total, corner + taps[u], s.input_row, sums[1])


@_inlined
def _add_weight_grad(s: Sizes, taps: Array, g: Array, x: Array, image: int, total: Array) -> None:
    """`total` is [outputs, taps, lanes]. It has spare outputs and taps, to fill whole tiles."""
    last = len(taps) - 1
    for t in range(0, len(taps), 4):
        t0, t1 = taps[t], taps[min(t + 1, last)]
        t2, t3 = taps[min(t + 2, last)], taps[min(t + 3, last)]
        for o in range(0, s.outputs, 2):
            second = (min(o + 1, s.outputs - 1) - o) * 4 * LANES
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = full(0)
            window = o * 4 * LANES
            for i in range(s.rows):
                for j in range(s.columns):
                    corner = image + 2 * (i * s.input_row + j * LANES)
                    for place in range(4):
                        at = corner + place // 2 * s.input_row + place % 2 * LANES
                        a = load(g, window + place * LANES)
                        b = load(g, window + place * LANES + second)
                        x0, x1 = load(x, at + t0), load(x, at + t1)
                        x2, x3 = load(x, at + t2), load(x, at + t3)
                        a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                        b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                    window += s.outputs * 4 * LANES
            to = (o * total.shape[1] + t) * LANES
            _add_window(total, to, 2 * LANES, (a0, a1, a2, a3))
            _add_window(total, to + total.shape[1] * LANES, 2 * LANES, (b0, b1, b2, b3))


def backward(
    s: Sizes,
    taps: Array,
    channels: Array,
    x: Array,
    w: Array,
    mask: Array,
    winners: Array,
    grad: Array,
    unpooled: Array,
    x_grad: Array,
    w_grad: Array,
    bias_grad: Array,
) -> None:
    """Add to `x_grad`, and lane by lane to `w_grad` and `bias_grad`; empty ones are skipped.

    `unpooled` is scratch space, and `channels` holds the offset of each output in its windows.
    """
    for draw in range(len(grad)):
        own = min(draw, len(w) - 1)
        for block in range(grad.shape[1]):
            at, image = _start(grad, draw, block), _start(x, draw, block)
            _unpool(s, grad, winners, at, mask, _start(mask, draw, block), unpooled)
            if x_grad.size:
                _add_input_grad(s, taps, channels, unpooled, w, own * w.shape[1], x_grad, image)
            if w_grad.size:
                _add_weight_grad(s, taps, unpooled, x, image, w_grad[own])
                for window in range(s.rows * s.columns):
                    for o in range(s.outputs):
                        g = (window * s.outputs + o) * 4 * LANES
                        top = load(unpooled, g) + load(unpooled, g + LANES)
                        bottom = load(unpooled, g + 2 * LANES) + load(unpooled, g + 3 * LANES)
                        _add(bias_grad, (own * s.outputs + o) * LANES, top + bottom)


def run(kernel: Callable[..., None], *arguments: Any) -> None:
    """Call `forward` or `backward`. The first call compiles it, or reads it from Numba's cache."""
    if kernel not in _COMPILED:
        _COMPILED[kernel] = _compile(kernel, tuple(map(numba.typeof, arguments)))
    _COMPILED[kernel](*arguments)


_COMPILED: dict[Callable[..., None], Callable[..., None]] = {}


def _compile(kernel: Callable[..., None], signature: tuple[Any, ...]) -> Any:
    kernel.__qualname__ = f"{kernel.__name__}_{LANES}"  # which names its files in the cache
    with suppress(Exception):  # a cache that cannot be written
        try:
            return numba.njit(signature, cache=True, **_OPTIONS)(kernel)
        except Exception:  # a damaged cache, which `recompile` empties
            numba.njit(cache=True, **_OPTIONS)(kernel).recompile()
            return numba.njit(signature, cache=True, **_OPTIONS)(kernel)
    return numba.njit(signature, **_OPTIONS)(kernel)
