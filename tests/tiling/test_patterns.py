import copy
import random

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tcomp.layout.access import Access
from tcomp.targets.aie import npu
from tcomp.tiling import (
    TensorAccessPattern,
    TensorAccessSequence,
    TensorTile,
    TensorTiler2D,
    TensorTileSequence,
)


def visits(walk):
    return list(walk.access_generator())


def random_pattern(rng, elements):
    while True:
        sizes = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
        strides = [rng.choice([0, 1, 1, 2, 3, 5, 8]) for _ in sizes]
        reach = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        if reach < elements:
            return TensorTile([elements], rng.randrange(elements - reach), sizes, strides)


def random_sequence(rng, elements):
    patterns = [random_pattern(rng, elements) for _ in range(rng.randint(1, 3))]
    return TensorTileSequence.from_tiles(patterns)


def test_a_pattern_is_a_value():
    sizes = [1, 2]
    pattern = TensorAccessPattern((2, 3), np.int64(4), sizes=sizes, strides=[7, 1])
    sizes[1] = pattern.sizes[1] = 9
    assert (pattern.tensor_dims, pattern.offset) == ((2, 3), 4)
    assert (pattern.sizes, pattern.strides) == ([1, 2], [0, 1])
    assert pattern.transformation_dims == [(1, 0), (2, 1)]
    assert len({pattern, copy.deepcopy(pattern), TensorTile([2, 3], 4, (1, 2), (0, 1))}) == 1
    assert pattern == eval(repr(pattern))
    assert pattern != TensorTile((3, 2), 4, [1, 2], [0, 1])
    assert TensorTile((6,), 0, [1], [1]).tensor_dims == [1, 6]


def test_a_sequence_is_a_list():
    sequence = TensorAccessSequence(
        (4, 4), 3, 1, [1], [1], lambda step, last: last + step, lambda _, last: [2 * last[0]]
    )
    assert [(each.offset, each.sizes) for each in sequence] == [(1, [2]), (2, [4]), (4, [8])]
    a, b, c = sequence
    sequence.append(a)
    sequence[0] = c
    del sequence[1]
    assert sequence == TensorAccessSequence.from_taps(taps=[c, c, a]) != [c, c, a]
    assert (a in sequence, b in sequence, sequence.count(c)) == (True, False, 2)
    sequence[:2] = [b]
    assert sequence[::-1] == [a, b]
    assert TensorTileSequence((1, 2), 0).access_order().tolist() == [[-1, -1]]


def test_maps_agree_with_stepping_through_the_visits():
    rng = random.Random(0)
    for _ in range(200):
        sequence = random_sequence(rng, 24)
        order, count = [-1] * 24, [0] * 24
        for time, address in enumerate(visits(sequence)):
            order[address] = time
            count[address] += 1
        assert [each.tolist() for each in sequence.access_tensors()] == [[order], [count]]


def test_overlapping_patterns_number_the_last_visit():
    order, count = TensorTileSequence((4,), 2, 0, [4], [1]).accesses()
    assert (order.tolist(), count.tolist()) == ([[4, 5, 6, 7]], [[2, 2, 2, 2]])
    assert order.dtype == count.dtype == np.int32


def test_repeats_are_counted_and_not_walked():
    pattern = TensorTile((2,), 0, [10**9, 2], [0, 1])
    assert pattern.access_count().tolist() == [[10**9, 10**9]]
    assert pattern.access_order().tolist() == [[2 * 10**9 - 2, 2 * 10**9 - 1]]


def test_orders_compare_by_their_visits():
    rng = random.Random(1)
    patterns = [random_pattern(rng, 4) for _ in range(80)]
    for a in patterns:
        for b in patterns:
            assert a.compare_access_orders(b) == (visits(a) == visits(b))
    rows = TensorTiler2D.simple_tiler((2, 4), (1, 4))
    assert rows.compare_access_orders(TensorTiler2D.group_tiler((2, 4), (1, 2), (1, 2)))
    assert not rows.compare_access_orders(TensorTiler2D.simple_tiler((2, 4)))


def test_chaining_agrees_with_indexing_each_buffer():
    rng = random.Random(2)
    for _ in range(400):
        first = random_sequence(rng, 60)
        stream = np.array(visits(first))
        buffer = rng.choice([n for n in range(1, len(stream) + 1) if len(stream) % n == 0])
        reader = rng.choice([random_pattern, random_sequence])(rng, buffer)
        expected = stream.reshape(-1, buffer)[:, visits(reader)]
        assert visits(first.then(reader)) == expected.ravel().tolist()


def test_retiling_a_large_matrix_stays_one_pattern():
    (host,) = TensorTiler2D.group_tiler((4096, 4096), (64, 64), (64, 64))
    (memory_tile,) = TensorTiler2D.group_tiler((64, 64), (4, 8), (16, 8))
    (chained,) = host.then(memory_tile)
    assert chained.sizes == [64, 64, 16, 8, 4, 8]
    assert chained.strides == [64 * 4096, 64, 4 * 4096, 8, 4096, 1]


def test_an_inverse_reorders_as_writing_does():
    rng = random.Random(3)
    for _ in range(50):
        dims = rng.sample([(2, 60), (3, 20), (1, 7), (4, 5), (5, 1)], 5)
        writer = TensorTile((120,), 0, *zip(*dims, strict=True))
        buffer = np.empty(120, int)
        buffer[visits(writer)] = range(120)
        assert visits(writer.inverse()) == buffer.tolist()


MERGED = TensorTiler2D.step_tiler((1024, 512), (64, 32), (16, 4), (1, 4), tile_group_col_major=True)


@pytest.mark.parametrize("tile", ["shim", "mem", "core"])
@pytest.mark.parametrize(
    ("pattern", "dtype", "on_a_shim"),
    [(MERGED[1], "i32", 1), (TensorTile((64, 64), 0, [2, 2, 32, 32], [32, 0, 64, 1]), np.int16, 2)],
)
def test_legalizing_keeps_the_order_within_the_limits(pattern, dtype, on_a_shim, tile):
    def violation(each):
        access = Access.of(each.offset, each.transformation_dims)
        return npu("npu1").tile(tile).limits.violation(access, DType.of(dtype))

    parts = pattern.legalize(target="npu1", tile=tile, dtype=dtype)
    assert violation(pattern) and not any(map(violation, parts))
    assert max(size for part in parts for size in part.sizes) <= 1023
    assert visits(parts) == visits(pattern)
    assert tile != "shim" or len(parts) == on_a_shim


HALVES = TensorTiler2D.simple_tiler((2,), (1,))
COLUMNS = TensorTile((4, 4), 0, [4, 4], [1, 4])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TensorTile((2, 4), 6, [4], [1]), "reaches element 9 and 2x4 ends at 7"),
        (lambda: TensorTile((2, 4), 8, [1], [1]), "size, 8, but is 8"),
        (lambda: TensorTile((2, 4), -1, [1], [1]), "offset must be an integer of at least 0"),
        (lambda: TensorTile((2, 0), 0, [1], [1]), "tensor_dims must"),
        (lambda: TensorTile((2, 4), 0, [], []), "sizes must"),
        (lambda: TensorTile((2, 4), 0, [1.5], [1]), "sizes must"),
        (lambda: TensorTile((2, 4), 0, [1], None), "strides must"),
        (lambda: TensorTile((2, 4), 0, [1], [-1]), "strides must"),
        (lambda: TensorTile((2, 4), 0, [1, 1], [1]), "each size needs a stride"),
        (lambda: TensorTile((2**20, 2**20), 0, [1], [1]).access_order(), "at most .* elements"),
        (lambda: TensorTile((1,), 0, [2**31], [0]).access_order(), "at most .* visits"),
        (lambda: TensorTileSequence((4,), -1), "num_steps must"),
        (lambda: TensorTileSequence((4,), 10**9, 0, [1], [1]), "at most 1,048,576 patterns"),
        (lambda: TensorTileSequence((4,), 0, offset=0), "neither offset nor offset_fn"),
        (lambda: TensorTileSequence((4,), 1, 0, [1]), "needs strides or strides_fn"),
        (lambda: TensorTileSequence.from_tiles([]), "there are none"),
        (lambda: TensorTileSequence.from_tiles([COLUMNS, 3]), "not int"),
        (lambda: TensorTileSequence((2, 8), 0).append(COLUMNS), "over 2x8 .* over 4x4"),
        (lambda: COLUMNS.compare_access_orders([0]), "compared with list"),
        (lambda: COLUMNS.then(TensorTile((5,), 0, [5], [1])), "buffers of 5 elements.* has 16"),
        (lambda: TensorTile((1,), 0, [2**40], [0]).then(HALVES), "at most 1,048,576 patterns"),
        (lambda: TensorTile((4,), 0, [2, 2], [1, 1]).inverse(), "has an inverse"),
        (lambda: COLUMNS.legalize(dtype="bf16"), "innermost stride must be 1"),
        (lambda: COLUMNS.legalize(target="wormhole"), "npu1, npu2"),
        (lambda: COLUMNS.legalize(tile="dram"), "shim, mem, core"),
        (lambda: COLUMNS.legalize(dtype="f128"), "f128 is not supported"),
    ],
)
def test_a_refusal_is_both_kinds_of_error(mistake, message):
    with pytest.raises(ValueError, match=message) as caught:
        mistake()
    assert isinstance(caught.value, tcomp.Error)
