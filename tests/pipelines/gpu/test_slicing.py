"""tensor's slices, pads, concats, scatters and extracts, as people write them."""

import numpy as np
import pytest

import tcomp
from tests.harness import refusal
from tests.pipelines.gpu.sources import function, opt, tensor
from tests.pipelines.gpu.test_linalg import both

X = np.arange(24, dtype="f").reshape(4, 6)
A = tensor(X.shape)


def sliced(bounds, shape):
    body = f"%r0 = tensor.extract_slice %arg0{bounds} : {A} to {tensor(shape)}"
    return function([A], body, [tensor(shape)])


def padded(bounds, shape, body="tensor.yield %c : f32"):
    text = f"""%c = arith.constant -1.5 : f32
        %r0 = tensor.pad %arg0 {bounds} {{ ^bb0(%i: index, %j: index): {body} }}
            : {A} to {tensor(shape)}"""
    return function([A], text, [tensor(shape)])


def joined(axis, shape):
    body = f"%r0 = tensor.concat dim({axis}) %arg0, %arg0 : ({A}, {A}) -> {tensor(shape)}"
    return function([A], body, [tensor(shape)])


def scattered(source, indices, axes="[0]", unique="unique"):
    types = [tensor(source), A, tensor(indices, "i32")]
    body = f"""%r0 = tensor.scatter %arg0 into %arg1[%arg2] scatter_dims({axes}) {unique}
        : ({", ".join(types)}) -> {A}"""
    return function(types, body, [A])


def extracting(indices, kinds='"parallel", "parallel"', result=(3, 6), written="i, j"):
    """`%row` is `%arg1[i]`, and the output adds up what is extracted."""
    rows, out = tensor([3], "i32"), tensor(result)
    body = f"""%e = tensor.empty() : {out}
        %f = tensor.empty() : {tensor([6])}
        %r0 = linalg.generic {{iterator_types = [{kinds}], indexing_maps = [
            affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
            affine_map<(i, j) -> ({written})>]}}
            ins(%arg1, %f : {rows}, {tensor([6])}) outs(%e : {out}) {{
        ^bb0(%n: i32, %unused: f32, %o: f32):
            %row = arith.index_cast %n : i32 to index
            %j = linalg.index 1 : index
            %x = tensor.extract %arg0[{indices}] : {A}
            %y = arith.subf %o, %x : f32
            linalg.yield %y : f32
        }} -> {out}"""
    return function([A, rows], body, [out])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (sliced("[1, 0] [2, 3] [2, 2]", (2, 3)), X[1::2, ::2]),
        (padded("low[1, 0] high[2, 3]", (7, 9)), np.pad(X, [(1, 2), (0, 3)], constant_values=-1.5)),
        (joined(1, (4, 12)), np.hstack([X, X])),
    ],
    ids=["slice", "pad", "concat"],
)
def test_moving_elements(source, expected, tmp_path):
    np.testing.assert_array_equal(both(opt(tmp_path, source), X)[0], expected)


ROWS = np.array([3, 0, 3], "i4")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (extracting("%row, %j"), X[ROWS]),
        (extracting("%row, %row"), X[ROWS, ROWS][:, None].repeat(6, 1)),
        (extracting("%row, %j", '"reduction", "parallel"', [6], "j"), X[ROWS].sum(0)),
    ],
    ids=["rows", "diagonal", "reduced"],
)
def test_a_body_may_extract(source, expected, tmp_path):
    np.testing.assert_array_equal(both(opt(tmp_path, source), X, ROWS)[0], -expected)


@pytest.mark.parametrize(
    ("axes", "places", "shape"),
    [([0], [[3], [0]], (2, 1, 6)), ([1], [[5], [2]], (2, 4)), ([0, 1], [[3, 5], [0, 2]], (2,))],
)
def test_a_scatter_writes_slices(axes, places, shape, tmp_path):
    slices, places = -np.arange(np.prod(shape), dtype="f").reshape(shape), np.array(places, "i4")
    source, expected = opt(tmp_path, scattered(shape, places.shape, axes)), X.copy()
    for place, piece in zip(places, slices, strict=True):
        (expected.T if axes == [1] else expected)[tuple(place)] = piece.squeeze()
    np.testing.assert_array_equal(both(source, slices, X, places)[0], expected)
    emulated = tcomp.compile(tcomp.parse(source), target="sm_80").to("emulator")
    np.testing.assert_array_equal(emulated.run(slices, X, places)[0], expected)
    assert "index -3 is outside the" in refusal(emulated.run, slices, X, places * 0 - 3)


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_outside_is_an_error(index):
    module, rows = tcomp.parse(extracting("%row, %j")), np.array([0, index, 1], "i4")
    message = f"index {index} is outside the 4 elements of dimension 0"
    with pytest.raises(tcomp.Error, match=message):
        tcomp.interpret(module, X, rows)
    with pytest.raises(tcomp.Error, match=message):
        tcomp.compile(module, target="sm_80").run(X, rows)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (sliced("[1, 0] [3, 6] [2, 1]", (3, 6)), "3 elements from 1 in steps of 2 would leave"),
        (sliced("[3, 0] [2, 6] [-1, 1]", (2, 6)), "a stride of at least 1"),
        (sliced("[0] [4] [1]", [4]), "the source has rank 2, but offsets is [0]"),
        (sliced("[0, 0] [1, 6] [1, 1]", [6]), "the result must be tensor<1x6xf32>"),
        (padded("low[-1, 0] high[0, 0]", (3, 6)), "padding cannot be negative"),
        (padded("low[1, 0] high[0, 0]", (4, 6)), "the result must be tensor<5x6xf32>"),
        (
            padded("low[0, 0] high[0, 0]", (4, 6), "tensor.yield %i : index"),
            "a scalar from outside",
        ),
        (joined(2, (4, 6)), "dim(2) is not an axis"),
        (joined(0, (4, 12)), "the result must be tensor<8x6xf32>"),
        (extracting("%row"), "needs an index for each of 2 axes, got 1"),
        (scattered([2], [2, 2], "[1, 0]"), "must be some axes of 4x6, in order, got [1, 0]"),
        (scattered([2, 6], [2, 2]), "the indices must hold 1 integer for each place"),
        (scattered([2, 4], [2, 1]), "the source must be tensor<2x6xf32>"),
        (scattered([2, 6], [2, 1], unique=""), "must be marked `unique`"),
    ],
    ids=range(14),
)
def test_faults(source, message):
    assert message in refusal(tcomp.parse, source)
