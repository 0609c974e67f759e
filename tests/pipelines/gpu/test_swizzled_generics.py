"""Parallel generics on packed tensors give what they give on plain ones."""

import math

import numpy as np
import pytest

import tcomp
from tests.harness import assert_checks, ops_of
from tests.pipelines.gpu.sources import MATERIALIZE, Layout, generic, opt, run, tensor, whole

BROADCAST = ("(i, j) -> (i)", "(i, j) -> (i, j)")
SEEDS = 12


def identity(rank):
    loops = ", ".join(f"d{i}" for i in range(rank))
    return f"affine_map<({loops}) -> ({loops})>"


def test_a_vector_is_broadcast_across_tiles_in_another_order(tmp_path):
    vector = Layout([0], [16], [0], [[2, 8]], [1, 0])
    matrix = Layout([0, 1], [16, 64], [1, 0], [[2, 8], [4, 16]], [1, 3, 0, 2])
    types = [tensor([64], "i8", vector)], [tensor([64, 128], "i8", matrix)]
    source = generic(*types, BROADCAST, "linalg.yield %x0")
    text = opt(tmp_path, source, MATERIALIZE)
    assert "(%arg0: tensor<4x8x2xi8>) -> tensor<2x4x8x16x2x4xi8>" in text
    assert "-> (d1, d2, d4)>" in text
    assert identity(6) in text
    x = np.arange(64, dtype=np.int8)
    expected = matrix.pack(np.broadcast_to(x[:, None], (64, 128)))
    np.testing.assert_array_equal(run(source, vector.pack(x))[0], expected)
    np.testing.assert_array_equal(run(text, vector.pack(x))[0], expected)


def test_scales_follow_the_digits_of_k_and_not_just_its_sizes(tmp_path):
    """The forward permutation in place of its inverse gives (d0, d2, d6, d5), of equal sizes."""
    scales = Layout([1], [16], [0, 1], [[4, 4]], [1, 0])
    lhs = Layout([1, 2], [128, 16], [0, 1, 2], [[4, 8, 4], [4, 4]], [1, 4, 0, 2, 3])
    inputs = [tensor([2, 128, 64], "f32", lhs), tensor([2, 64], "f32", scales)]
    indexing = ("(b, m, k) -> (b, m, k)", "(b, m, k) -> (b, k)", "(b, m, k) -> (b, m, k)")
    source = generic(
        inputs, inputs[:1], indexing, "%y = arith.mulf %x0, %x1 : f32\nlinalg.yield %y"
    )
    text = opt(tmp_path, source, MATERIALIZE)
    assert "tensor<2x1x4x8x4x4x4x4xf32>, %arg1: tensor<2x4x4x4xf32>" in text
    assert "-> (d0, d2, d4, d7)>" in text
    x, scale = (
        whole(np.random.default_rng(0), (2, 128, 64)),
        np.arange(128, dtype="f").reshape(2, 64),
    )
    (result,) = run(source, lhs.pack(x), scales.pack(scale))
    np.testing.assert_array_equal(result, lhs.pack(x * scale[:, None]))


def test_a_scalar_operand_passes_through(tmp_path):
    matrix = Layout([0, 1], [4, 8], [0, 1], [[2, 2], [8]], [1, 2, 0])
    packed, indexing = tensor([5, 9], "f32", matrix), ["(i, j) -> (i, j)"] * 3
    indexing[1] = "(i, j) -> ()"
    body = "%y = arith.subf %x0, %x1 : f32\nlinalg.yield %y"
    source = generic([packed, "tensor<f32>"], [packed], indexing, body)
    assert "affine_map<(d0, d1, d2, d3, d4) -> ()>" in opt(tmp_path, source, MATERIALIZE)
    x = whole(np.random.default_rng(0), (5, 9))
    (result,) = run(source, matrix.pack(x), np.float32(3))
    np.testing.assert_array_equal(result, matrix.pack(x - 3))


def test_swizzles_that_split_a_loop_unalike_are_repacked():
    """Both are stored as 1x4x4x2, so nothing but the values would show a mistake."""
    one, other = (Layout([0], [32], [0], [sizes], order) for sizes, order in (
        ([4, 4, 2], [0, 1, 2]), ([2, 4, 4], [1, 2, 0]),
    ))  # fmt: skip
    types = [tensor([32], "f32", one)], [tensor([32], "f32", other)]
    source = generic(*types, ["(i) -> (i)"] * 2, "linalg.yield %x0")
    assert ops_of(tcomp.parse(source))["tcomp.repack"] == 1
    x = np.arange(32, dtype=np.float32)
    np.testing.assert_array_equal(run(source, one.pack(x))[0], other.pack(x))


def random_layout(random, splits):
    """`splits` has the factors of each axis's tile, or None."""
    axes = [int(a) for a in random.permutation(len(splits)) if splits[a] is not None]
    split = [splits[axis] for axis in axes]
    orders = (random.permutation(n).tolist() for n in (len(splits), sum(map(len, split))))
    return Layout(axes, list(map(math.prod, split)), next(orders), split, next(orders))


def random_split(random):
    return random.integers(1, 5, random.integers(1, 3)).tolist() if random.random() < 0.8 else None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_generics_under_random_swizzles(seed):
    random = np.random.default_rng(seed)
    rank, agree = int(random.integers(1, 4)), seed % 2
    sizes, splits = random.integers(1, 12, rank), [random_split(random) for _ in range(rank)]
    loops = [random.permutation(rank)[: random.integers(rank + 1)].tolist() for _ in range(3)]
    loops += [random.permutation(rank).tolist() for _ in range(2)]
    layouts = [
        random_layout(random, [splits[i] if agree else random_split(random) for i in axes])
        for axes in loops
    ]
    types = [tensor(sizes[axes], "f32", each) for axes, each in zip(loops, layouts, strict=True)]
    names = "ijk"[:rank]
    indexing = [f"({', '.join(names)}) -> ({', '.join(names[i] for i in axes)})" for axes in loops]
    body = f"""
        %i = linalg.index {seed % rank} : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %p = arith.mulf %x0, %x1 : f32
        %a = arith.subf %p, %x2 : f32
        %b = arith.addf %a, %f : f32
        linalg.yield %a, %b"""
    source = generic(types[:3], types[3:], indexing, body)

    arrays = [whole(random, sizes[axes]) for axes in loops[:3]]
    counters = np.indices(sizes)
    x, y, z = (a[tuple(counters[axes])] for a, axes in zip(arrays, loops, strict=False))
    first = np.broadcast_to(x * y - z, sizes)
    expected = [first, first + counters[seed % rank]]
    stored = [each.pack(a, np.nan) for each, a in zip(layouts, arrays, strict=False)]
    results = run(source, *stored, strict=seed % 4 > 1)
    for result, value, axes, layout in zip(results, expected, loops[3:], layouts[3:], strict=True):
        np.testing.assert_array_equal(result, layout.pack(value.transpose(axes)))
    if seed % 5 == 0:
        assert_checks(tcomp.parse(source), *stored)
