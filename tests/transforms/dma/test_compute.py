"""Ops that compute between the copies."""

import numpy as np
import pytest

import tcomp
from tcomp.pipelines.dma import ToDma
from tests.harness import assert_checks, refusal
from tests.transforms.dma.sources import after, assert_gives, numbered

MATMUL = """
func.func @f(%a: memref<16x24xIN>, %b: memref<24x8xIN>, %c: memref<16x8xOUT>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c24 = arith.constant 24 : index
  %zero = arith.constant ZERO : OUT
  %x = memref.alloc() : memref<8x8xIN, 2>
  %y = memref.alloc() : memref<8x8xIN, 2>
  %z = memref.alloc() : memref<8x8xOUT, 2>
  scf.forall (%i) = (0) to (16) step (8) {
    linalg.fill ins(%zero : OUT) outs(%z : memref<8x8xOUT, 2>)
    scf.for %k = %c0 to %c24 step %c8 {
      %p = memref.subview %a[%i, %k] [8, 8] [1, 1] : memref<16x24xIN> to PART
      %q = memref.subview %b[%k, 0] [8, 8] [1, 1] : memref<24x8xIN> to memref<8x8xIN, ROWS>
      linalg.copy ins(%p : PART) outs(%x : memref<8x8xIN, 2>)
      linalg.copy ins(%q : memref<8x8xIN, ROWS>) outs(%y : memref<8x8xIN, 2>)
      linalg.matmul ins(%x, %y : memref<8x8xIN, 2>, memref<8x8xIN, 2>) outs(%z : memref<8x8xOUT, 2>)
    }
    %r = memref.subview %c[%i, 0] [8, 8] [1, 1] : memref<16x8xOUT> to memref<8x8xOUT, ROWS>
    linalg.copy ins(%z : memref<8x8xOUT, 2>) outs(%r : memref<8x8xOUT, ROWS>)
  } {mapping = [#gpu.block<y>]}
  return
}""".replace("PART", "memref<8x8xIN, strided<[24, 1], offset: ?>>").replace(
    "ROWS", "strided<[8, 1], offset: ?>"
)


def matmul(operands, result):
    zero = "0" if result == "i32" else "0.0"
    return MATMUL.replace("IN", operands).replace("OUT", result).replace("ZERO", zero)


def test_a_tiled_matmul_on_a_core():
    a, b = numbered([16, 24], "i8"), numbered([24, 8], "i8")
    expected = [a, b, a.astype(np.int32) @ b]
    for source in (matmul("i8", "i32"), after(matmul("i8", "i32"), ToDma())):
        binary = assert_gives(source, [a, b, numbered([16, 8])], expected, fallback=False)
        assert binary.summary()["programs"][0]["transfers"] == {"descriptors": 14, "bytes": 1280}


@pytest.mark.parametrize("types", [("f32", "f32"), ("bf16", "f32"), ("bf16", "bf16")])
def test_floats_pass_the_check(types):
    assert_checks(tcomp.parse(matmul(*types)))


def test_nothing_computes_in_a_memory_tile_or_across_memories():
    for source in (
        matmul("f32", "f32").replace(", 2>", ", 1>"),
        matmul("i8", "i32").replace("xi32, 2>", "xi32>"),
    ):
        assert "must all be a core's" in refusal(tcomp.compile, tcomp.parse(source))


GATHER = """func.func @f(%table: memref<4x8xi16>, %at: memref<3xi32>, %out: memref<3x8xi16>) {
  scf.forall (%i) in (3) {
    %number = memref.load %at[%i] : memref<3xi32>
    %j = arith.index_cast %number : i32 to index
    %from = memref.subview %table[%j, 0] [1, 8] [1, 1] : memref<4x8xi16> to ROW
    %to = memref.subview %out[%i, 0] [1, 8] [1, 1] : memref<3x8xi16> to ROW
    memref.copy %from, %to : ROW to ROW
    %done = arith.index_cast %i : index to i32
    %sum = arith.addi %done, %number : i32
    memref.store %sum, %at[%i] : memref<3xi32>
  }
  return
}""".replace("ROW", "memref<8xi16, strided<[1], offset: ?>>")


def test_the_host_may_choose_offsets_by_data():
    table, out = numbered([4, 8], "i16"), numbered([3, 8], "i16")
    expected = [table, np.int32([3, 1, 4]), table[[3, 0, 2]]]
    for source in (GATHER, after(GATHER, ToDma())):
        binary = assert_gives(source, [table, np.int32([3, 0, 2]), out], expected)
        assert binary.summary()["programs"][0]["host_ops"] == 2
        assert "out of bounds" in refusal(binary.run, table, np.int32([3, 4, 2]), out)
    assert "fallback is off" in refusal(tcomp.compile, tcomp.parse(GATHER), fallback=False)


def test_a_returned_buffer_may_round():
    assert_checks(
        tcomp.parse("""memref.global "public" @unused : memref<4xi32>
        func.func @f(%a: memref<32x32xf32>) -> memref<32x32xf32> {
          %b = memref.alloc() : memref<32x32xf32>
          linalg.exp ins(%a : memref<32x32xf32>) outs(%b : memref<32x32xf32>)
          return %b : memref<32x32xf32>
        }""")
    )
