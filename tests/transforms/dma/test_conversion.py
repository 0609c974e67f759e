"""What the conversion writes, and what it and the verifier refuse."""

from pathlib import Path

import numpy as np
import pytest

import tcomp
from tcomp.transforms.dma.convert_to_dma import ConvertToDma
from tests.harness import cli, refusal
from tests.transforms.dma.sources import Function, after, assert_gives, dmas, numbered, packed

SAMPLE = Path(__file__).parents[3] / "samples" / "view_chain.mlir"


def test_a_dropped_axis_keeps_its_offset():
    function = Function()
    row = function.subview(function.buffer([8, 16]), [3, 0], [1, 16], dropped=[0])
    function.copy(row, function.buffer([16], 1))
    assert dmas(after(str(function), ConvertToDma())) == [("[0] [16] [1]", "[48] [16] [1]")]
    assert_gives(str(function), function.values, [function.values[0], function.values[0][3]])


def test_an_offset_that_no_stride_divides_gets_a_dimension():
    function = Function()
    column = function.subview(function.buffer([8, 16]), [0, 3], [8, 1], dropped=[1])
    function.copy(column, function.buffer([8], 1))
    assert dmas(after(str(function), ConvertToDma()))[0][1] == "[3, 0] [1, 8] [1, 16]"
    assert_gives(str(function), function.values, [function.values[0], function.values[0][:, 3]])


def test_a_scalar_is_not_the_whole_buffer():
    function = Function()
    first = function.subview(function.buffer([4]), [0], [1], dropped=[0])
    function.copy(function.buffer([]), first)
    assert_gives(str(function), function.values, [np.int32([5, 2, 3, 4]), np.int32(5)])


@pytest.mark.parametrize(
    "pack",
    [
        "iree_linalg_ext.pack %a outer_dims_perm = [1, 2, 0] inner_dims_pos = [] inner_tiles = []"
        " into %b : (memref<2x3x4xi32> memref<3x4x2xi32>)",
        '"iree_linalg_ext.pack"(%a, %b) <{outer_dims_perm = array<i64: 1, 2, 0>,'
        " inner_dims_pos = array<i64>, static_inner_tiles = array<i64>,"
        " operandSegmentSizes = array<i32: 1, 1, 0, 0>}>"
        " : (memref<2x3x4xi32>, memref<3x4x2xi32>) -> ()",
    ],
)
def test_the_older_pack_with_a_cycle_and_no_tiles(pack):
    source = f"func.func @f(%a: memref<2x3x4xi32>, %b: memref<3x4x2xi32>) {{\n{pack}\nreturn }}"
    assert "linalg.pack %arg0" in after(source)
    a = numbered([2, 3, 4])
    assert_gives(source, [a, numbered([3, 4, 2])], [a, a.transpose(1, 2, 0)])


def test_the_sample_works_with_every_command(tmp_path):
    images, tiles = numbered([1440], "f32"), np.zeros((4, 4, 4, 8), np.float32)
    expected = packed(images.reshape(2, 20, 36)[1, 2:18, 2:34], [0, 1], [4, 8], [0, 1])
    converted, legal = tmp_path / "converted.mlir", tmp_path / "legal.mlir"
    assert cli("opt", SAMPLE, "--iree-amdaie-convert-to-dma", "-o", converted).status == 0
    assert cli("compile", SAMPLE, "--emit", "dma", "-o", legal).status == 0
    assert cli("compile", legal, "--emit", "dma").out == legal.read_text()
    for path in (SAMPLE, converted, legal):
        binary = assert_gives(path.read_text(), [images, tiles], [images, expected])
        assert binary.summary()["programs"][0]["transfers"] == {"descriptors": 1, "bytes": 2048}
        for command in ("check", "run", "inspect"):
            assert cli(command, path).status == 0
    assert not tiles.any()


A = "memref<8x16xi32>"
ROWS = "memref<4x16xi32, strided<[16, 1], offset: ?>>"
HALF = "memref<8x8xi32, strided<[16, 1]>>"


def function_of(*lines):
    head = f"func.func @f(%a: {A}, %half: {HALF}, %n: index) {{"
    return "\n".join([head, *lines, "return }"])


@pytest.mark.parametrize(
    "op, rule",
    [
        (
            f"expand_shape %a [[0, 1], [2]] output_shape [3, 4, 16] : {A} into memref<3x4x16xi32>",
            "axis 0 of 8x16 has 8 elements, but 3x4 has 12",
        ),
        (
            f"expand_shape %a [[0, 1], [2]] output_shape [4, 2, 16] : {A} into memref<2x4x16xi32>",
            "output_shape is [4, 2, 16]",
        ),
        (f"collapse_shape %a [[0, 1]] : {A} into memref<100xi32>", "but 8x16 has 128"),
        (f"collapse_shape %a [[1, 0]] : {A} into memref<128xi32>", "in order"),
        (f"collapse_shape %half [[0, 1]] : {HALF} into memref<64xi32>", "only contiguous axes"),
        (f"subview %a[6, 0] [4, 16] [1, 1] : {A} to {ROWS}", "indices 6 to 9 on axis 0 of 8x16"),
        (f"subview %a[0, 0] [4, 16] [3, 1] : {A} to {ROWS}", "indices 0 to 9"),
        (f"subview %a[-1, 0] [4, 16] [1, 1] : {A} to {ROWS}", "out of bounds"),
        (f"subview %a[7, 0] [4, 16] [-1, 1] : {A} to {ROWS}", "must be positive"),
        (f"subview %a[1, 0] [4, 16] [1, 1] : {A} to memref<4x16xi32>", "offset 16, but its type"),
        (f"subview %a[%n, 0] [4, 16] [1, 1] : {A} to memref<4x16xi32>", "offset ?, but its type"),
        (f"subview %a[0, 0] [8, 8] [1, 1] : {A} to memref<8x8xi32>", "strides [16, 1]"),
        (f"subview %a[0, 0] [2, 16] [1, 1] : {A} to memref<16xi32>", "cannot give 16"),
        (f"subview %a[0] [4] [1] : {A} to memref<4xi32>", "got 1, 1 and 1"),
        (f"subview %a[0, 0] [%n, 16] [1, 1] : {A} to {ROWS}", "sizes must be static"),
        (f"cast %a : {A} to memref<8x16xf32>", "keeps the element type"),
        (f"cast %a : {A} to memref<8x16xi32, 1>", "memory space"),
        (f"cast %a : {A} to memref<16x8xi32>", "8x16 cannot become 16x8"),
        (f"load %a[%n] : {A}", "takes 2 subscripts, got 1"),
    ],
)
def test_a_wrong_view_is_refused_at_its_line(op, rule):
    message = refusal(tcomp.parse, function_of(f"%v = memref.{op}"))
    assert message.startswith("<text>:2:1: error: memref.") and rule in message
