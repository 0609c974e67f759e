"""Merging dimensions, folding loops, and splitting to the hardware's limits."""

import math
import random

import numpy as np
import pytest

import tcomp
from tcomp.pipelines.dma import ToDma
from tcomp.transforms.dma.canonicalize import CanonicalizeDma
from tcomp.transforms.dma.subsume_loops import SubsumeLoops
from tests.harness import assert_checks, refusal
from tests.transforms.dma.sources import Function, after, assert_gives, dmas, packed

FIFO = "!amdaie.logicalobjectfifo<memref<256xi32>>"


def program(*lines):
    """On three buffers, where `dma(...)` is short for the whole op."""
    head = ["func.func @f(%x: memref<256xi32>, %y: memref<256xi32>, %z: memref<256xi32>) {"]
    head[0] += " ".join(
        f"%{fifo} = amdaie.logicalobjectfifo.from_memref %{memref}, {{}}"
        f" : memref<256xi32> -> {FIFO}"
        for fifo, memref in zip("abc", "xyz", strict=True)
    )
    head[0] += " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 9))
    body = (
        f"%d{n} = amdaie.dma_cpy_nd{line[3:]} : ({FIFO}, {FIFO})"
        if line.startswith("dma")
        else line
        for n, line in enumerate(lines)
    )
    return "\n".join([*head, *body, "return }"])


def assert_same_results(source, changed):
    arguments = np.arange(768, dtype=np.int32).reshape(3, 256)
    expected = tcomp.interpret(tcomp.parse(source), *arguments)
    assert (expected != arguments).any()
    assert_gives(changed, arguments, expected)


def transfers(binary):
    return binary.summary()["programs"][0]["transfers"]["descriptors"]


def test_unit_dimensions_go_and_contiguous_ones_merge():
    source = program("dma(%a[0, 1, 0, 0] [2, 1, 4, 8] [64, 32, 8, 1], %b[1, 0] [8, 8] [8, 1])")
    merged = after(source, CanonicalizeDma())
    assert dmas(merged) == [("[0, 32] [2, 32] [64, 1]", "[8] [64] [1]")]
    assert_same_results(source, merged)


def test_a_whole_buffer_needs_no_lists():
    source = program("dma(%a[0, 0] [16, 16] [16, 1], %b[0, 0] [16, 16] [1, 16])")
    folded = after(source, CanonicalizeDma(fold_single_dims=True))
    assert dmas(folded) == [("[] [] []", "[0, 0] [16, 16] [1, 16]")]
    assert_same_results(source, folded)


@pytest.mark.parametrize(
    "lines, lists",
    [
        (
            ["scf.for %i = %c1 to %c9 step %c2 {", "dma(%a[%i] [4] [8], %b[%i] [4] [1])", "}"],
            None,
        ),
        (
            [
                "scf.for %i = %c1 to %c9 step %c2 {",
                "dma(%a[%i, 0] [1, 4] [8, 1], %b[%i] [4] [1])",
                "}",
            ],
            [("[0, 8] [4, 4] [16, 1]", "[0, 1] [4, 4] [2, 1]")],
        ),
        (
            [
                "scf.forall (%i, %j) in (2, 4) {",
                "%k = affine.apply affine_map<(d0)[s0] -> (d0 * 32 + s0 * 8)>(%i)[%j]",
                "dma(%a[%k] [8] [1], %b[0] [8] [1])",
                "} {mapping = [#gpu.thread<y>, #gpu.thread<x>]}",
            ],
            [("[0] [64] [1]", "[0, 0] [8, 8] [0, 1]")],
        ),
        (
            [
                "scf.parallel (%i) = (%c0) to (%c2) step (%c1) {",
                "scf.for %j = %c0 to %c4 step %c1 {",
                "%k = arith.muli %j, %c2 : index",
                "dma(%a[%i, %k] [1, 2] [8, 1], %c[%i, %j, 0] [1, 1, 2] [2, 16, 1])",
                "dma(%b[%i, %j] [1, 1] [4, 1], %c[%k] [1] [1])",
                "} }",
            ],
            [
                ("[0] [16] [1]", "[0, 0, 0] [2, 4, 2] [2, 16, 1]"),
                ("[0] [8] [1]", "[0, 0] [2, 4] [0, 2]"),
            ],
        ),
        # Each iteration overwrites the last, reads what it wrote, or is not linear.
        (["scf.forall (%i) in (4) {", "dma(%a[0] [4] [1], %b[%i] [4] [1])", "}"], None),
        (
            [
                "scf.forall (%i) in (4) {",
                "dma(%a[%i, 4] [1, 4] [4, 1], %a[%i, 0] [1, 4] [4, 1])",
                "}",
            ],
            None,
        ),
        (
            [
                "scf.forall (%i) in (4) {",
                "dma(%a[%i] [1] [1], %b[%i, 0] [1, 1] [2, 1])",
                "dma(%b[%i, 2] [1, 1] [2, 1], %c[%i] [1] [1])",
                "}",
            ],
            None,
        ),
        *(
            (
                [
                    "scf.forall (%i) in (7) {",
                    f"%k = {index}",
                    "dma(%a[%i] [1] [1], %b[%k] [1] [3])",
                    "}",
                ],
                None,
            )
            for index in (
                "affine.apply affine_map<(d0) -> (d0 floordiv 2 + d0 mod 3 + d0 ceildiv 4)>(%i)",
                "affine.apply affine_map<(d0) -> (9 - d0)>(%i)",
                *(f"arith.{op} %i, %c4 : index" for op in ("divsi", "remui", "minsi", "ceildivsi")),
                "arith.muli %i, %i : index",
            )
        ),
    ],
)
def test_a_loop_folds_only_if_that_changes_no_result(lines, lists):
    source = program(*lines)
    folded = after(source, SubsumeLoops())
    assert ("scf." in folded) == (lists is None)
    assert lists is None or dmas(folded) == lists
    assert_same_results(source, folded)


def test_a_triangular_loop():
    source = program(
        "scf.for %i = %c0 to %c9 step %c1 { scf.for %j = %c0 to %i step %c1 {",
        "dma(%a[%i, %j] [1, 1] [9, 1], %b[%j, %i] [1, 1] [9, 1])",
        "} }",
    )
    assert_same_results(source, source)
    assert transfers(tcomp.compile(tcomp.parse(source))) == 36


def test_walks_that_share_no_dimensions():
    source = program(
        "dma(%a[0, 0, 0, 0, 0] [2, 2, 3, 2, 5] [1, 2, 4, 12, 25], %b[0, 0] [15, 8] [1, 17])"
    )
    assert_same_results(source, source)


def cut(shape, sizes, spaces, dtype="i32", starts=None):
    """A corner of one buffer, copied to the whole of another."""
    function, starts = Function(dtype), starts or [0] * len(shape)
    corner = function.subview(function.buffer(shape, spaces[0]), starts, sizes)
    function.copy(corner, function.buffer(sizes, spaces[1]))
    whole = function.values[0]
    return str(function), function.values, [whole, whole.flat[corner.places]]


@pytest.mark.parametrize("target", ["npu1", "npu2"])
@pytest.mark.parametrize(
    "shape, sizes, spaces, dtype, count",
    [
        ([16384], [16384], (0, 2), "i32", 2),  # A core moves 16,383 words at most.
        ([16384], [16384], (0, 1), "i32", 1),
        ([300, 9], [300, 8], (2, 0), "i32", 1),  # 300 is 2 x 150.
        ([257, 9], [257, 8], (2, 0), "i32", 2),
        ([257, 9], [257, 8], (1, 0), "i32", 1),
        ([1031, 9], [1031, 8], (1, 0), "i32", 2),
        ([1031, 9], [1031, 8], (0, 1), "i32", 1),  # A shim's outermost size has no limit.
        ([2, 8000], [2, 4], (2, 1), "i32", 1),
        ([3, 3, 3, 3], [2, 2, 2, 2], (1, 2), "i32", 1),
        ([3, 3, 3, 3], [2, 2, 2, 2], (2, 1), "i32", 2),
        ([4, 2048], [4, 2046], (1, 0), "bf16", 1),  # Sizes count words.
        ([3, 2**20 + 1], [3, 4], (0, 1), "i32", 3),
    ],
)
def test_a_copy_is_split_to_the_limits_of_its_tiles(target, shape, sizes, spaces, dtype, count):
    assert transfers(assert_gives(*cut(shape, sizes, spaces, dtype), target=target)) == count


@pytest.mark.parametrize("seed", range(40))
def test_random_packs_fit_and_agree_with_numpy(seed):
    rng = random.Random(seed)
    dtype, per_word = rng.choice([("i32", 1), ("f32", 1), ("i16", 2), ("i8", 4)])
    outer = rng.sample(
        [rng.choice([2, 3, 257, 300, 1031]), rng.randint(1, 2), rng.randint(1, 2)], 3
    )
    tiles, order = [1, rng.randint(1, 2), rng.randint(1, 2) * per_word], rng.sample(range(3), 3)
    function, shape = Function(dtype), [a * b for a, b in zip(outer, tiles, strict=True)]
    spaces = [rng.randint(0, 2 if math.prod(shape) < 8000 else 1) for _ in range(2)]
    plain = function.buffer(shape, spaces[0])
    tiled = function.buffer([outer[axis] for axis in order] + tiles, spaces[1])
    function.tile("pack", plain, tiled, [0, 1, 2], tiles, order)
    expected = [function.values[0], packed(function.values[0], [0, 1, 2], tiles, order)]
    assert_gives(after(str(function), ToDma()), function.values, expected)


def test_half_a_word_is_refused_and_not_rounded_down():
    source, _, _ = cut([16], [8], (0, 1), "i8", starts=[1])
    message = refusal(tcomp.compile, tcomp.parse(source))
    assert message.startswith("<text>:3:1: error: no descriptor can express the source")
    assert "word alignment" in message and "the offset is 1" in message
    assert_gives(*cut([16], [8], (0, 1), "i8", starts=[4]))


@pytest.mark.parametrize(
    "dtype, rule",
    [
        ("i8", "the innermost stride must be 1"),
        ("bf16", "the innermost stride must be 1"),
        ("i64", "elements of at most 4 bytes"),
    ],
)
def test_a_transpose_that_no_descriptor_can_express(dtype, rule):
    function = Function(dtype)
    function.tile("pack", function.buffer([8, 4]), function.buffer([4, 8], 1), [], [], [1, 0])
    assert rule in refusal(tcomp.compile, tcomp.parse(str(function)))


@pytest.mark.parametrize(
    "line, rule",
    [
        ("dma(%a[1] [8] [1], %a[0] [8] [1])", "must not overlap"),
        ("dma(%a[0, 0] [4, 4] [4, 1], %a[0, 0] [4, 4] [1, 4])", "must not overlap"),
        ("dma(%a[0, 0] [4, 4] [0, 1], %b[0] [16] [1])", "must not cross its own path"),
        ("dma(%a[250] [8] [1], %b[0] [8] [1])", "element 250 to 257 is out of bounds"),
        ("dma(%a[0] [8] [1], %b[0] [9] [1])", "reads 9 elements, but writes 8"),
        ("dma(%a[0] [8, 1] [1], %b[0] [8] [1])", "got 1, 2 and 1"),
        ("dma(%a[8] [8] [-1], %b[0] [8] [1])", "constants from 0 up"),
        ("%t = arith.constant true scf.if %t { }", "only in an aie.core"),
    ],
)
def test_what_compiling_refuses(line, rule):
    message = refusal(lambda: tcomp.compile(tcomp.parse(program(line))))
    assert message.startswith("<text>:2:") and rule in message


def test_one_buffer_may_be_both_ends_if_they_do_not_meet():
    source = program(
        "scf.forall (%i) in (15) {",
        "dma(%a[0, %i] [16, 1] [16, 1], %a[0, 15] [16, 1] [16, 1])",
        "}",
    )
    assert_same_results(source, source)
    assert "overlap" in refusal(tcomp.compile, tcomp.parse(source.replace("in (15)", "in (16)")))


def test_without_optimization_loops_stay():
    source = tcomp.parse(
        program("scf.forall (%i) in (8) {", "dma(%a[%i] [1] [1], %b[%i] [1] [2])", "}")
    )
    assert [transfers(tcomp.compile(source, optimize=on)) for on in (False, True)] == [8, 1]
    assert_checks(source, optimize=False)
