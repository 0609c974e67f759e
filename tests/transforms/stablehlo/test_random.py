"""Ops with many attributes, drawn at random. The runtime and the reference go different ways."""

import numpy as np
import pytest

from tcomp.dialects.stablehlo import Window
from tests.harness import assert_checks
from tests.transforms.stablehlo.programs import applying, assert_gives, body, program

SEEDS = range(16)

LAST_NONZERO = body(
    "i32",
    "%o = stablehlo.constant dense<0> : T",
    "%p = stablehlo.compare EQ, %b, %o : (T, T) -> <i1>",
    "%z = stablehlo.select %p, %a, %b : <i1>, T",
    "stablehlo.return %z : T",
)
"""Associative, but it shows the order of the terms."""


def array(values):
    return f"array<i64{': ' if len(values) else ''}{', '.join(map(str, values))}>"


def numbers(random, shape):
    return np.array(random.integers(-9, 9, shape), np.int32)


def draw_indexing(random):
    """An operand, indices, dimension numbers, a slice's sizes, and the shape of all slices."""
    shape = random.integers(1, 5, random.integers(1, 4)).tolist()
    roles = random.choice(["window", "collapsed", "batch"], len(shape))
    collapsed, batch = (np.flatnonzero(roles == role).tolist() for role in ("collapsed", "batch"))
    sizes = [
        int(random.integers(1, n + 1)) if role == "window" else 1
        for n, role in zip(shape, roles, strict=True)
    ]
    free = random.permutation(np.flatnonzero(roles != "batch")).tolist()
    indexed = free[: random.integers(len(free) + 1)]
    rank = len(batch) + int(random.integers(3))
    places = random.permutation(rank)[: len(batch)].tolist()
    slices = [
        shape[batch[places.index(i)]] if i in places else int(random.integers(1, 4))
        for i in range(rank)
    ]
    vector = int(random.integers(rank + 1))
    index_shape = (
        slices[:vector] + [len(indexed)] * (vector < rank or len(indexed) != 1) + slices[vector:]
    )
    spanned = [size for size, role in zip(sizes, roles, strict=True) if role == "window"]
    window = sorted(random.permutation(rank + len(spanned))[: len(spanned)].tolist())
    for axis, size in zip(window, spanned, strict=True):
        slices.insert(axis, size)
    fields = window, collapsed, batch, [i + (i >= vector) for i in places], indexed, vector
    return numbers(random, shape), numbers(random, index_shape) % 6 - 1, fields, sizes, slices


@pytest.mark.parametrize("seed", SEEDS)
def test_gather(seed):
    x, indices, fields, sizes, shape = draw_indexing(np.random.default_rng(seed))
    op = (
        '"stablehlo.gather"(%0, %1) {{dimension_numbers = #stablehlo.gather<offset_dims = {}, '
        "collapsed_slice_dims = {}, operand_batching_dims = {}, start_indices_batching_dims = {}, "
        "start_index_map = {}, index_vector_dim = {}>, slice_sizes = {}}} : TYPE"
    ).format(*fields, array(sizes))
    inputs = [x, np.array(indices, np.int32)]
    assert_checks(program(op, inputs, [np.zeros(shape, np.int32)]), *inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_scatter(seed):
    random = np.random.default_rng(seed)
    x, indices, fields, _, shape = draw_indexing(random)
    op = (
        '"stablehlo.scatter"(%0, %1, %2) ({}) {{scatter_dimension_numbers = #stablehlo.scatter<'
        "update_window_dims = {}, inserted_window_dims = {}, input_batching_dims = {}, "
        "scatter_indices_batching_dims = {}, scatter_dims_to_operand_dims = {}, "
        "index_vector_dim = {}>}} : TYPE"
    ).format(
        [
            applying("add", "i32"),
            body(
                "i32",
                "%s = stablehlo.subtract %a, %b : T",
                "%z = stablehlo.subtract %s, %b : T",
                "stablehlo.return %z : T",
            ),
        ][seed % 2],
        *fields,
    )
    inputs = [x, np.array(indices, np.int32), numbers(random, shape)]
    assert_checks(program(op, inputs, [x]), *inputs)


def window_attributes(windows):
    sizes, strides, *_, low, high = zip(*windows, strict=True)
    padding = f"dense<{list(map(list, zip(low, high, strict=True)))}> : <{len(low)}x2xi64>"
    steps = f"window_dimensions = {array(sizes)}, window_strides = {array(strides)}"
    return f"{steps}, padding = {padding}"


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce_window(seed):
    """Against numpy, since most of these become TTIR before the reference sees them."""
    random, top = np.random.default_rng(seed), 14 if seed % 4 < 2 else 4
    x = numbers(random, (19, 23)) // 4
    windows = [
        Window(int(random.integers(top // 2, top)), *random.integers((1, 1, 1, -2, -2), 3).tolist())
        for _ in x.shape
    ]
    spread = np.zeros(
        [(n - 1) * w.base_dilation + 5 for n, w in zip(x.shape, windows, strict=True)], np.int32
    )
    spread[tuple(slice(2, -2, w.base_dilation) for w in windows)] = x
    spread = spread[tuple(slice(2 - w.low, w.high - 2 or None) for w in windows)]
    expected = np.zeros(list(map(Window.positions, windows, x.shape)), np.int32)
    for at in np.ndindex(expected.shape):
        seen = spread[
            tuple(slice(i * w.stride, None, w.dilation) for i, w in zip(at, windows, strict=True))
        ]
        seen = seen[: windows[0].size, : windows[1].size]
        expected[at] = seen.sum() if seed % 2 else [0, *seen[seen != 0]][-1]
    combine = applying("add", "i32") if seed % 2 else LAST_NONZERO
    op = (
        f'"stablehlo.reduce_window"(%0, %1) ({combine}) {{{window_attributes(windows)}, '
        f"window_dilations = {array([w.dilation for w in windows])}, "
        f"base_dilations = {array([w.base_dilation for w in windows])}}} : TYPE"
    )
    inputs = [x, np.array(0, np.int32)]
    assert_gives(program(op, inputs, [expected]), inputs, [expected])


def comparing(direction):
    compare = f"%z = stablehlo.compare {direction}, %p, %q : (T, T) -> <i1>"
    sizes = "%p = stablehlo.abs %a : T %q = stablehlo.abs %b : T"
    return body("i32", sizes, compare, "stablehlo.return %z : <i1>")


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_select_and_scatter(seed):
    random = np.random.default_rng(seed)
    x = numbers(random, (6, 7))
    windows = [
        Window(*random.integers(1, 4, 2).tolist(), 1, 1, *random.integers(-1, 3, 2).tolist())
        for _ in x.shape
    ]
    op = (
        f'"stablehlo.select_and_scatter"(%0, %1, %2) ({comparing("GE")}, {LAST_NONZERO}) '
        f"{{{window_attributes(windows)}}} : TYPE"
    )
    inputs = [
        x,
        numbers(random, list(map(Window.positions, windows, x.shape))),
        np.array(1, np.int32),
    ]
    assert_checks(program(op, inputs, [x]), *inputs)


@pytest.mark.parametrize("length", [1, 2, 7, 65, 301])
def test_a_long_reduction_keeps_its_order(length):
    x = (
        numbers(np.random.default_rng(length), (length, 30))
        // 8
        * np.arange(length, dtype=np.int32)[:, None]
    )
    expected = np.array([[0, *column[column != 0]][-1] for column in x.T], np.int32)
    op = f'"stablehlo.reduce"(%0, %1) ({LAST_NONZERO}) {{dimensions = array<i64: 0>}} : TYPE'
    inputs = [x, np.array(0, np.int32)]
    assert_gives(program(op, inputs, [expected]), inputs, [expected])


@pytest.mark.parametrize("direction", ["LT", "LE"])
@pytest.mark.parametrize("length", [1, 2, 3, 16, 45])
def test_a_sort_by_any_comparator_is_stable(length, direction):
    x = numbers(np.random.default_rng(length), (length, 3))
    expected = np.take_along_axis(x, np.argsort(abs(x), 0, kind="stable"), 0)
    op = f'"stablehlo.sort"(%0) ({comparing(direction)}) {{dimension = -2 : i64}} : TYPE'
    assert_gives(program(op, [x], [x]), [x], [expected])
