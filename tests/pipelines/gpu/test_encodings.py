"""Sources that have encodings already, and the layouts that follow from each instruction."""

import numpy as np
import pytest

import tcomp
from tcomp.runtime.devices.gpu.strict import loads
from tcomp.targets.gpu import GPUS
from tcomp.targets.mma import TiledMMA
from tests.harness import assert_checks, ops_of, refusal
from tests.pipelines.gpu.sources import (
    MATERIALIZE,
    Layout,
    encoding,
    function,
    generic,
    matmul,
    opt,
    run,
    set_encoding,
    tensor,
    whole,
)

LHS = Layout([0, 1], [128, 16], [0, 1], [[2, 4, 16], [4, 4]], [0, 1, 4, 2, 3])
RHS = LHS._replace(axes=[1, 0], order=[1, 0])
ACC = Layout([0, 1], [128, 128], [0, 1], [[2, 4, 4, 4], [2, 4, 16]], [0, 4, 1, 5, 2, 6, 3])
"""For f32 on gfx942."""

SHAPES = (21, 35), (35, 9), (21, 9)
ENCODED = [tensor(shape, "f32", encoding(operand)) for operand, shape in enumerate(SHAPES)]


@pytest.mark.parametrize("name", sorted({n for gpu in GPUS.values() for n in gpu.intrinsics}))
def test_each_swizzle_puts_an_element_where_its_lane_loads_it(name):
    mma = TiledMMA.of(
        name, intrinsics_m=2, subgroups_m=3, intrinsics_n=3, subgroups_n=2, intrinsics_k=2
    )
    for operand in range(3):
        offsets, packing = loads(mma, operand), mma.packing(operand)
        stored = Layout(*map(list, packing.fields().values())).pack(offsets)
        np.testing.assert_array_equal(stored.ravel(), np.arange(offsets.size))


@pytest.mark.parametrize("strict", [False, True])
def test_arguments_are_passed_as_stored_and_their_padding_is_ignored(strict):
    a, b, c = (whole(np.random.default_rng(shape), shape) for shape in SHAPES)
    stored = LHS.pack(a, np.nan), RHS.pack(b, np.inf), ACC.pack(c, 7)
    source = matmul(*ENCODED)
    np.testing.assert_array_equal(run(source, *stored, strict=strict)[0], ACC.pack(a @ b + c))
    np.testing.assert_array_equal(
        tcomp.interpret(tcomp.parse(source), *stored)[0], ACC.pack(a @ b + c)
    )


@pytest.mark.parametrize("target", ["gfx908", "gfx1100"])
def test_the_check_follows_the_target(target):
    assert_checks(tcomp.parse(matmul(*ENCODED)), target=target)


def test_a_product_of_arguments_is_one_op_as_in_iree(tmp_path):
    text = opt(tmp_path, matmul(*ENCODED), MATERIALIZE)
    assert "%0 = iree_codegen.inner_tiled ins(%arg0, %arg1) outs(%arg2)" in text
    assert "return %0" in text


def test_materializing_alone_clears_what_a_generic_left_along_k(tmp_path):
    lhs, rhs, acc = ENCODED
    body = f"""
        %0 = linalg.reciprocal ins(%arg0 : {lhs}) outs(%arg0 : {lhs}) -> {lhs}
        %1 = linalg.matmul ins(%0, %arg1 : {lhs}, {rhs}) outs(%arg2 : {acc}) -> {acc}
        %r0 = iree_encoding.unset_encoding %1 : {acc} -> tensor<21x9xf32>"""
    text = opt(tmp_path, function(ENCODED, body, ["tensor<21x9xf32>"]), MATERIALIZE)
    a, b, c = (np.ones(shape, np.float32) for shape in SHAPES)
    np.testing.assert_array_equal(run(text, LHS.pack(a), RHS.pack(b), ACC.pack(c))[0], 36)


def test_a_product_repacks_operands_that_are_not_in_its_layout():
    odd = Layout([1], [4], [1, 0], [[2, 2]], [1, 0])
    source = matmul(tensor(SHAPES[0], "f32", odd), ENCODED[1], tensor(SHAPES[2]))
    a, b, c = (whole(np.random.default_rng(shape), shape) for shape in SHAPES)
    np.testing.assert_array_equal(run(source, odd.pack(a), RHS.pack(b), c)[0], a @ b + c)
    assert ops_of(tcomp.parse(source))["iree_codegen.inner_tiled"] == 1


def test_a_reduction_never_sees_the_padding():
    body = "%y = arith.minimumf %x0, %o0 : f32\nlinalg.yield %y"
    indexing = ["(i, j) -> (i, j)", "(i, j) -> (i)"]
    source = generic(ENCODED[:1], [tensor([21])], indexing, body, ["parallel", "reduction"])
    x = -1 - np.abs(whole(np.random.default_rng(0), SHAPES[0]))
    np.testing.assert_array_equal(run(source, LHS.pack(x, -99))[0], x.min(1))


def test_encodings_cross_a_call(tmp_path):
    callee = set_encoding((21, 35), "f32", encoding(0)).replace("@main", "private @pack")
    body = f"%r0 = call @pack(%arg0) : (tensor<21x35xf32>) -> {ENCODED[0]}"
    text = opt(tmp_path, callee + function(["tensor<21x35xf32>"], body, ENCODED[:1]), MATERIALIZE)
    x = whole(np.random.default_rng(0), SHAPES[0])
    np.testing.assert_array_equal(run(text, x)[0], LHS.pack(x))


def test_encodings_print_as_they_read(tmp_path):
    sized = encoding(1, sizes=[4, "?", 8])
    text = opt(
        tmp_path, matmul(tensor((4, 8), "f32", LHS), tensor((8, 2), "f32", sized), tensor((4, 2)))
    )
    assert "iteration_sizes = [4, ?, 8]" in text
    assert opt(tmp_path, text) == text


@pytest.mark.parametrize(
    ("encoded", "message"),
    [
        (encoding(3), "operand_index is 0, 1 or 2, got 3"),
        (encoding(0, ["f32"]), "3 element_types"),
        (encoding(0, sizes=[1]), "one size for each of 3 loops"),
        (encoding(0).replace("matmul", "conv"), "op_type conv is not supported"),
        (encoding(0).replace("(m, k)", "(m)"), "give operand 0 rank 1, not 4x4xf32"),
        (LHS._replace(tiles=[64, 16]), "must multiply to the tiles [64, 16]"),
        (LHS._replace(permutation=[0, 0, 1, 2, 3]), "does not permute the factors"),
        (LHS._replace(axes=[0, 2]), "inner_dims_pos [0, 2] must be distinct axes below rank 2"),
        (LHS._replace(order=[0, 1, 2]), "a layout for rank 3 cannot hold 4x4"),
        (LHS._replace(tiles='"wide"'), "encoding_info needs the lists"),
    ],
    ids=range(10),
)
def test_a_bad_encoding_is_refused_at_its_place(encoded, message):
    refused = refusal(tcomp.parse, set_encoding((4, 4), "f32", encoded))
    assert message in refused
    assert ":1:" in refused


def test_an_op_that_knows_no_layouts_is_refused():
    lhs = ENCODED[0]
    source = tcomp.parse(function([lhs], f'%r0 = "ttir.exp"(%arg0) : ({lhs}) -> {lhs}', [lhs]))
    assert ":2:1: error: ttir.exp: cannot take an encoded tensor" in refusal(tcomp.compile, source)
