"""The planner against numpy's own views."""

import math
import random

import ml_dtypes
import numpy as np
import pytest

from tcomp import Error
from tcomp.layout.access import Access, row_major_strides
from tcomp.layout.execution import execute, view
from tcomp.layout.maps import Digit, IndexMap, Layout
from tcomp.layout.planner import direct_copies, plan_copy, stream


def random_shape(rng, size):
    shape = []
    for _ in range(rng.randint(0, 3)):
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= shape[-1]
    return (*shape, size)


def random_view(rng, *, broadcasts):
    """A buffer's size, a chain of views of it, and the addresses that numpy gives the chain."""
    shape = tuple(rng.randint(2, 9) for _ in range(rng.randint(1, 4)))
    layout, array = Layout(shape), np.arange(math.prod(shape)).reshape(shape)
    for _ in range(rng.randint(0, 8)):
        kind = rng.choice(["reshape", "transpose"] * 2 + ["slice"] + ["broadcast"] * broadcasts)
        if kind == "reshape":
            new = random_shape(rng, array.size)
            layout, array = layout.reshape(new), array.reshape(new)
        elif kind == "transpose":
            axes = rng.sample(range(array.ndim), array.ndim)
            layout, array = layout.transpose(axes), array.transpose(axes)
        elif kind == "slice":
            starts = tuple(rng.randint(0, n // 3) for n in array.shape)
            steps = tuple(rng.choice([1, 1, 2]) for _ in array.shape)
            array = array[tuple(slice(a, None, s) for a, s in zip(starts, steps, strict=True))]
            layout = layout.slice(starts, array.shape, steps)
        elif array.size < 500:
            new = (2, *(3 if n == 1 else n for n in array.shape))
            strides = zip(array.shape, row_major_strides(array.shape), strict=True)
            repeating = Access(0, new, (0, *(0 if n == 1 else stride for n, stride in strides)))
            layout, array = layout.select(repeating), np.broadcast_to(array, new)
    return math.prod(shape), layout, array


def packed(shape, tile):
    """A matrix stored as padded tiles, and the number of elements that takes."""
    rows, columns = (-(-n // t) for n, t in zip(shape, tile, strict=True))
    tiles = Layout((rows, columns, *tile)).transpose((0, 2, 1, 3))
    padded = tiles.reshape((rows * tile[0], columns * tile[1]))
    return padded.slice((0, 0), shape), padded.size


@pytest.mark.parametrize("budget", [1, 4, 10**9])
def test_copies_between_chains_of_views_match_numpy(budget):
    rng, staged = random.Random(budget), 0
    for _ in range(200):
        source_size, source, read = random_view(rng, broadcasts=True)
        target_size, target, written = random_view(rng, broadcasts=False)
        count = min(read.size, written.size)
        source, target = (x.reshape((x.size,)).slice((0,), (count,)) for x in (source, target))
        expected = -1 - np.arange(target_size)
        actual = expected.copy()
        expected[written.ravel()[:count]] = read.ravel()[:count]

        plan = plan_copy(source, target, budget)
        execute(plan, np.arange(source_size), actual)

        np.testing.assert_array_equal(actual, expected)
        staged += bool(plan.temporaries)
    assert (staged > 20) == (budget < 10**9)


def test_a_stream_keeps_the_order_of_its_view():
    rng = random.Random(0)
    for _ in range(300):
        _, layout, array = random_view(rng, broadcasts=True)
        assert [address for part in stream(layout) for address in part] == array.ravel().tolist()


def test_steps_need_not_divide_one_another():
    rng = random.Random(1)
    for _ in range(300):
        size = rng.randint(1, 200)
        digits = tuple(Digit(rng.randint(1, 60), rng.randint(0, 9)) for _ in range(4))
        link = IndexMap(size, digits, rng.randint(0, 5))
        expected = [link(index) for index in range(size)]
        actual = np.empty(size, int)
        plan = plan_copy(Layout((size,), (link,)), Layout((size,)))
        execute(plan, np.arange(max(expected) + 1), actual)
        assert actual.tolist() == expected


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.bfloat16, np.float64])
def test_packing_is_pad_reshape_transpose(dtype):
    rng = random.Random(2)
    for _ in range(40):
        height, width, a, b = (rng.randint(1, n) for n in (40, 40, 9, 9))
        array = (np.arange(height * width) % 100 + 1).astype(dtype).reshape(height, width)
        padded = np.pad(array, [(0, -height % a), (0, -width % b)])
        expected = padded.reshape(-1, a, padded.shape[1] // b, b).transpose(0, 2, 1, 3).ravel()
        layout, size = packed(array.shape, (a, b))
        actual = np.zeros(size, dtype)
        execute(plan_copy(Layout(array.shape), layout), array.ravel(), actual)
        np.testing.assert_array_equal(actual, expected)


def test_a_huge_ragged_tiling_is_a_body_two_edges_and_a_corner():
    shape = (53003, 63001)
    copies = list(direct_copies(Layout(shape), packed(shape, (32, 32))[0]))
    assert len(copies) == 4
    assert sum(copy.source.count for copy in copies) == math.prod(shape)


def test_a_chain_of_thousands_of_views_is_one_copy():
    layout = Layout((4, 6))
    for _ in range(3001):
        layout = layout.transpose((1, 0))
    assert list(stream(layout)) == [Access(0, (6, 4), (1, 6))]


def test_a_buffer_can_be_permuted_onto_itself():
    buffer = np.arange(35)
    source = Layout((5, 7)).transpose((1, 0)).reshape((5, 7))
    execute(plan_copy(source, Layout((7, 5)).transpose((1, 0))), buffer, buffer)
    assert buffer.tolist() == np.arange(35).reshape(5, 7).T.reshape(5, 7).T.ravel().tolist()


def test_an_empty_tensor_needs_no_copy():
    layout = Layout((3, 0)).transpose((1, 0))
    assert list(direct_copies(layout, Layout((0, 3)))) == list(stream(layout)) == []


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Layout((8, 16)).reshape((3, 4, 16)), r"8x16 \(128 elements\) to 3x4x16 \(192\)"),
        (lambda: Layout((8, 16)).slice((0, 9), (2, 8)), "8 from 9 .* leaves axis 1 of 8x16"),
        (lambda: Layout((8, 16)).slice((0,), (2,)), "for each axis"),
        (lambda: Layout((8, 16)).transpose((0, 0)), "does not permute"),
        (lambda: Layout((8,)).select(Access(6, (4,), (1,))), "reaches element 9, but 8 has 8"),
        (lambda: plan_copy(Layout((2, 3)), Layout((3, 2))), "from 2x3 to 3x2"),
        (lambda: Access(0, (2,), (-1,)), "negative"),
        (lambda: Access(0, (2, 2), (1,)), "one stride for each size"),
        (lambda: view(np.zeros(8), Access(5, (4,), (1,))), "element 8, but its buffer has 8"),
        (lambda: view(np.zeros(8)[::2], Access(0, (2,), (1,))), "flat and contiguous"),
        (
            lambda: execute(plan_copy(Layout((2,)), Layout((2,))), np.zeros(2), np.zeros(2, int)),
            "float64 to .* int64",
        ),
    ],
)
def test_refusals(action, message):
    with pytest.raises(Error, match=message):
        action()
