"""What is checked when a binary is loaded, and when it runs."""

from dataclasses import replace

import numpy as np
import pytest

import tcomp
from tcomp.binary.writer import write
from tests.harness import assert_checks, cli, refusal
from tests.transforms.dma.sources import Function, assert_gives, numbered
from tests.transforms.dma.test_descriptors import cut, program


def edited(tmp_path, source, side, **fields):
    """The path of a binary in whose one transfer these fields are changed."""
    package = tcomp.compile(tcomp.parse(source))._package
    (old,) = package.programs
    *ops, dma = old.ops
    dma = replace(dma, attributes={**dma.attributes, side: {**dma.attributes[side], **fields}})
    with (path := tmp_path / "edited.tcb").open("wb") as file:
        write(replace(package, programs=(replace(old, ops=(*ops, dma)),)), file)
    return path


def test_bytes_move_by_the_descriptors(tmp_path):
    source, arguments, _ = cut([8, 16], [4, 4], (0, 1))
    _, result = tcomp.load(edited(tmp_path, source, "source", strides=(32, 1))).run(*arguments)
    np.testing.assert_array_equal(result, arguments[0][::2, :4])


@pytest.mark.parametrize(
    "side, fields, rule",
    [
        ("source", {"strides": (64, 1)}, "element 0 to 195 is out of bounds"),
        ("source", {"offset": (-4,)}, "out of bounds"),
        ("source", {"offset": (2,)}, "word alignment"),
        ("source", {"sizes": (2, 4)}, "reads 8 of i8, but writes 16 of i8"),
        ("target", {"sizes": (1, 1, 1, 16), "strides": (0, 0, 0, 1)}, "4 dimensions exceed"),
        ("target", {"sizes": (4, 4), "strides": (0, 1)}, "stride of 0"),
        ("target", {"sizes": "many"}, "malformed"),
    ],
)
def test_a_bad_descriptor_is_refused_at_load(tmp_path, side, fields, rule):
    source, _, _ = cut([8, 16], [4, 4], (0, 2), "i8")
    assert rule in refusal(tcomp.load, edited(tmp_path, source, side, **fields))


def windowed(dtype):
    function = Function(dtype)
    window = function.subview(function.buffer([4, 16]), [0, 4], [2, 8], dynamic=[1])
    function.copy(window, function.buffer([2, 8], 1))
    return tcomp.parse(str(function)), function.values


@pytest.mark.parametrize("column", [-1, 9])
def test_an_argument_cannot_move_a_window_into_the_next_row(column):
    source, (image, _, out) = windowed("i32")
    for run in (tcomp.compile(source).run, lambda *arrays: tcomp.interpret(source, *arrays)):
        message = refusal(run, image, column, out)
        assert message.startswith("<text>:2:1") and "out of bounds" in message


def test_an_argument_cannot_split_a_word():
    source, (image, _, out) = windowed("i8")
    binary = tcomp.compile(source)
    np.testing.assert_array_equal(binary.run(image, 8, out)[1], image[:2, 8:])
    assert "word alignment" in refusal(binary.run, image, 3, out)


@pytest.mark.parametrize("dtype", ["i8", "i32"])
def test_generated_offsets_are_in_range(dtype):
    for seed in range(10):
        assert_checks(windowed(dtype)[0], seed=seed)


def test_too_many_iterations_are_refused_before_they_run():
    loops = "scf.forall (%i) in (100000) {", "scf.forall (%j) in (100000) {"
    source = tcomp.parse(program(*loops, "dma(%a[0] [4] [1], %b[0] [4] [1])", "} }"))
    arguments = np.zeros((3, 256), np.int32)
    for message in (refusal(tcomp.compile, source), refusal(tcomp.interpret, source, *arguments)):
        assert message.startswith("<text>:3:1")
        assert "runs 10,000,000,000 times, and the limit is 262,144" in message


STAGED = """func.func @f(%a: memref<4x8192xi32>) -> memref<4x8192xi32> {
  %b = memref.alloc() : memref<4x8192xi32>
  scf.forall (%i) in (4) {
    %core = memref.alloc() : memref<8192xi32, 2>
    %from = memref.subview %a[%i, 0] [1, 8192] [1, 1] : memref<4x8192xi32> to ROW
    %to = memref.subview %b[%i, 0] [1, 8192] [1, 1] : memref<4x8192xi32> to ROW
    memref.copy %from, %core : ROW to memref<8192xi32, 2>
    // MIDDLE
    memref.copy %core, %to : memref<8192xi32, 2> to ROW
  }
  return %b : memref<4x8192xi32>
}""".replace("ROW", "memref<8192xi32, strided<[1], offset: ?>>")


def test_a_loops_buffer_lasts_for_one_iteration():
    a = numbered([4, 8192])
    (summary,) = assert_gives(STAGED, [a], [a, a]).summary()["programs"]
    assert summary["peak_bytes"] == {"dram": 2 * a.nbytes, "l2": 0, "l1": 32768}
    assert [t["stored_bytes"] for t in summary["largest_tensors"]] == [a.nbytes, a.nbytes, 32768]
    assert summary["transfers"] == {"descriptors": 8, "bytes": 2 * a.nbytes}


def test_a_core_has_64_kib(tmp_path):
    source = STAGED.replace("// MIDDLE", "%more = memref.alloc() : memref<8193xi32, 2>")
    assert "<text>:8:5: error: @f does not fit" in refusal(tcomp.compile, tcomp.parse(source))
    (path := tmp_path / "large.mlir").write_text(source)
    assert '"fits": false' in cli("inspect", path, "--json").out


def test_a_freed_buffer_is_not_read():
    source = STAGED.replace("// MIDDLE", "memref.dealloc %core : memref<8192xi32, 2>")
    message = refusal(tcomp.compile, tcomp.parse(source))
    assert message.startswith("<text>:9:5") and "after it was deallocated" in message


def test_the_reference_runs_scalar_code():
    source = tcomp.parse("""func.func @f(%a: memref<8xi32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %zero = arith.constant 0 : i32
      %total = scf.for %i = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> (i32) {
        %x = memref.load %a[%i] : memref<8xi32>
        %next = arith.addi %sum, %x : i32
        %late = arith.cmpi sgt, %i, %c1 : index
        scf.if %late { memref.store %next, %a[%i] : memref<8xi32> }
        scf.yield %next : i32
      }
      memref.store %total, %a[%c0] : memref<8xi32>
      return
    }""")
    (result,) = tcomp.interpret(source, numbered([8]))
    assert result.tolist() == [36, 2, 6, 10, 15, 21, 28, 36]
