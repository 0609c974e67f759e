"""The script as a file and as a program."""

import ast
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tcomp.backend.python.collectives import EXCHANGES
from tcomp.backend.python.excerpt import excerpt_for, kernel_for
from tcomp.backend.python.function import HAND_WRITTEN
from tcomp.backend.python.spelling import literal
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects.host import Host
from tcomp.dialects.ttnn import TTNN
from tcomp.targets.tenstorrent import IN_DRAM
from tcomp.targets.ttnn import ROWS
from tcomp.targets.ttnn.row import Code, Site
from tcomp.testing import assert_close
from tcomp.transforms.ttir.convert_to_ttnn import TWINS
from tcomp.transforms.ttir.decompose import _RULES as DECOMPOSED
from tests.backend.python.models import MLP, MODELS, SHARDED
from tests.backend.python.standin import Device
from tests.harness import cli

TWO_PROGRAMS = """
func.func @double(%x: tensor<2x3xf32> {ttir.name = "x"}) -> tensor<2x3xf32> {
  %0 = "ttir.add"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @main(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %0 = "ttir.neg"(%x) : (tensor<4xi32>) -> tensor<4xi32>
  return %0, %x : tensor<4xi32>, tensor<4xi32>
}
"""
GRAPH, ARRAYS = MLP.source("f32"), MLP.arrays("f32")
_CHOICES = {
    **dict.fromkeys(["min", "max", "scale"], (2.0, 4.0)),
    "scales_terms": (False, True),
    "input_width": (8, 9),
    "begins": ((0, 0), (1, 1)),
    "scatter_reduce_type": ("sum", "prod"),
}
"""Two values for each attribute that a pair of sizes cannot stand in for."""


def run_as_program(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["model.py", *words])
    runpy.run_path("model.py", run_name="__main__")


def test_every_op_has_a_spelling():
    """Of those that we lower to. Some that only tt-mlir writes have none."""
    spelt = {name for name in (*ROWS, *HAND_WRITTEN, *EXCHANGES) if name.startswith("ttnn.")}
    lowered = {twin.name for op, twin in TWINS.items() if op not in DECOMPOSED}
    lowered.discard("ttnn.sharded_constant")  # A binary has it as a constant.
    assert lowered <= spelt <= {op.name for op in TTNN.operations}


@pytest.mark.parametrize("op", [op for op in TTNN.operations if op.name in ROWS.keys() - EXCHANGES])
def test_no_attribute_is_dropped(op):
    """But for those that choose how the library works, and those that it needs no telling."""
    hints = {"use_multicore", "reallocate_halo_output", "config_tensors_in_dram", "pad_value"}
    implied = {"operandSegmentSizes", "shape", "numericStable", "stable", "sorted"}
    implied |= {"blind_is_nan"}  # With a sink, as here, no query is blind.
    implied |= {"dilation"} if op.name == "ttnn.avg_pool2d" else set()  # Only the host takes one.
    implied |= {"activation"} if op.name.startswith("ttnn.conv") else set()  # A script refuses it.
    implied |= {"batch_offset"} if op.name == "ttnn.update_cache" else set()  # It has all users.
    definition = op.get_irdl_definition()
    operands = [Code(name) for name, _ in definition.operands if name != "device"]
    choices = dict.fromkeys(definition.properties, ((1, 1), (2, 2))) | _CHOICES
    attributes = {name: choices[name][0] for name in definition.properties}

    shapes = [(1, 1, 4, 4)] * 2 if "attention" in op.name else [(4, 4)]

    def spelt(**changes):
        spec = TensorSpec((4, 4), DType.F32)
        site = Site("f", operands, shapes, attributes | changes, spec, IN_DRAM)
        return literal(ROWS[op.name].spell(site))

    for name in attributes.keys() - hints - implied:
        assert spelt(**{name: choices[name][1]}) != spelt(), name


def test_every_op_has_a_whole_function_for_the_host():
    """`excerpt_for` raises for any name that it cannot define."""
    names = {op.name for op in (*TTNN.operations, *Host.operations)}
    for name in names - {*HAND_WRITTEN, *EXCHANGES}:
        row, kernel = ROWS.get(name), kernel_for(name)
        if function := (row and row.on_host) or (kernel and kernel.function):
            imports, definitions = excerpt_for(code := f"run = {function}")
            exec("\n".join([imports, *definitions, code]), {})
        assert function or not row, name


def test_it_holds_only_what_it_needs(emit):
    assert "gelu" not in emit(GRAPH)
    tree = ast.parse(Path("model.py").read_text(), feature_version=(3, 10))
    imported = {node.module for node in tree.body if isinstance(node, ast.ImportFrom)}
    imported |= {node.names[0].name for node in tree.body if isinstance(node, ast.Import)}
    foreign = {name for name in imported if name.split(".")[0] not in sys.stdlib_module_names}
    assert foreign == {"numpy", "ml_dtypes", "ttnn"}
    on_host = emit(MLP.source("f64"))
    assert "gelu" in on_host
    assert "conv2d" not in on_host


def test_weights_go_to_each_device_once_and_activations_are_freed(emit):
    forward, device = emit(GRAPH)["forward"], Device()
    first = forward(device, *ARRAYS)
    assert device.uploads == 5
    np.testing.assert_array_equal(forward(device, *ARRAYS), first)
    assert (device.uploads, len(device.tensors)) == (6, 4)
    assert device.most_tensors == 4 + 2
    np.testing.assert_array_equal(forward(other := Device(), *ARRAYS), first)
    assert other.uploads == 5


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32", "f64", "i1", "i32", "ui32", "i64"])
@pytest.mark.parametrize("size", [0, 1, 5, 40])
def test_constants_keep_their_values(emit, dtype, size):
    numpy = tcomp.core.dtypes.DType.of(dtype).numpy
    if numpy.kind in "iu":
        values = [np.iinfo(numpy).max, np.iinfo(numpy).min, 1]
    else:
        values = [1 / 3, -0.0, np.inf, -np.inf, np.nan]
    array, g = np.resize(np.array(values, numpy), size), tcomp.Graph()
    g.output(g.constant(array))
    (result,) = emit(g)["forward"](Device())
    assert (result.dtype, result.tobytes()) == (array.dtype, array.tobytes())


def test_results_are_the_callers_to_change(emit):
    g = tcomp.Graph()
    g.output(g.input((3,), "f64"), g.constant(np.arange(3.0)))
    forward, given, device = emit(g)["forward"], np.ones(3), Device()
    for result in forward(device, given):
        result[...] = 9
    np.testing.assert_array_equal(forward(device, given), [[1, 1, 1], [0, 1, 2]])


def test_programs_are_chosen_by_name_or_number(emit):
    forward, x = emit(TWO_PROGRAMS)["forward"], np.arange(4, dtype=np.int32)
    np.testing.assert_array_equal(forward(Device(), x, function="main"), [-x, x])
    np.testing.assert_array_equal(forward(Device(), np.ones((2, 3)), function=0), [[[2] * 3] * 2])
    with pytest.raises(ValueError, match=r"one of {0: 'double', 1: 'main'}"):
        forward(Device(), x)


@pytest.mark.parametrize(
    ("function", "arrays", "complaint"),
    [
        (0, [], r"takes the arrays \['x'\], but got 0"),
        (0, [np.ones((3, 2))], r"'x' needs shape \(2, 3\)"),
        (0, [np.full((2, 3), 1e300)], "values of float32"),
        (1, [np.full(4, 0.5)], "values of int32"),
        (1, [np.full(4, 2**40)], "values of int32"),
    ],
)
def test_wrong_arguments_are_refused(emit, function, arrays, complaint):
    with pytest.raises(ValueError, match=complaint):
        emit(TWO_PROGRAMS)["forward"](Device(), *arrays, function=function)


def test_as_a_program(emit, monkeypatch):
    emit(GRAPH)
    np.save("x.npy", *ARRAYS)
    np.savez("x.npz", arg0=ARRAYS[0])
    np.savez("unnamed.npz", *ARRAYS)
    for inputs in ("x.npy", "x.npz", "unnamed.npz"):
        run_as_program(monkeypatch, "--input", inputs, "-o", f"{inputs}.out.npz")
        with np.load(f"{inputs}.out.npz") as results:
            assert_close(results["out0"], *tcomp.interpret(GRAPH, *ARRAYS))


@pytest.mark.parametrize("output", ["x", "x.npz", "model.weights.npz"])
def test_its_results_never_replace_what_it_reads(emit, monkeypatch, capsys, output):
    emit(GRAPH)
    np.savez("x.npz", *ARRAYS)
    with pytest.raises(SystemExit, match="2"):
        run_as_program(monkeypatch, "--input", "x.npz", "-o", output)
    assert "would overwrite" in capsys.readouterr().err


def test_with_no_flags_it_runs_every_program(emit, monkeypatch, capsys):
    emit(TWO_PROGRAMS)
    run_as_program(monkeypatch)
    shown = capsys.readouterr().out
    assert "double out0: float32 (2, 3)" in shown
    assert "main out1: int32 (4,)" in shown
    with pytest.raises(SystemExit, match="2"):
        run_as_program(monkeypatch, "--function", "main", "--input", "absent.npy")


def test_names_stay_text(emit):
    name = r"a\22\22\22 'b'\0Araise SystemExit\0D {0} \5C \C3\A9"
    source = TWO_PROGRAMS.replace('"x"', f'"{name}"').replace("@double", f'@"{name}"')
    source = source.replace("-> tensor<2x3xf32>\n", f'-> tensor<2x3xf32> loc("{name}")\n')
    script = emit(source)
    text = 'a""" \'b\'\nraise SystemExit\r {0} \\ \xe9'
    assert (script["PROGRAMS"][0].name, script["PROGRAMS"][0].inputs[0].name) == (text, text)
    assert script["forward"](Device(), np.ones((2, 3)), function=text)[0].sum() == 12


def test_output_is_reproducible(emit):
    def written():
        emit(GRAPH)
        return Path("model.py").read_bytes(), Path("model.weights.npz").read_bytes()

    assert written() == written()


def test_another_scripts_weights_are_noticed(emit):
    forward = emit(GRAPH)["forward"]
    emit(MODELS[-1].source("f32"))
    with pytest.raises(ValueError, match="was not written with this script"):
        forward(Device(), *ARRAYS)


def test_a_printed_script_has_its_weights_in_this_folder(emit):
    emit(GRAPH)
    Path("model.weights.npz").unlink()
    outcome = cli("compile", "model.mlir", "--emit", "python")
    assert outcome.out == Path("model.py").read_text()
    assert outcome.err.startswith("model.weights.npz: ")
    assert Path("model.weights.npz").exists()


def test_a_failure_leaves_the_old_files(emit):
    emit(TWO_PROGRAMS)
    before = Path("model.py").read_text()
    Path("model.weights.npz").mkdir()
    Path("model.mlir").write_text(str(GRAPH))
    outcome = cli("compile", "model.mlir", "--emit", "python", "-o", "model.py")
    assert outcome.status == 2
    assert "model.weights.npz: error: cannot write" in outcome.err
    assert Path("model.py").read_text() == before


def test_an_op_with_no_spelling_is_refused_at_its_line(emit, monkeypatch):
    emit(TWO_PROGRAMS)
    monkeypatch.delitem(ROWS, "ttnn.neg")
    outcome = cli("compile", "model.mlir", "--emit", "python")
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("model.mlir:7:")
    assert "ttnn.neg cannot be emitted as Python" in outcome.err


def test_other_targets_are_refused(emit):
    emit(TWO_PROGRAMS)
    outcome = cli("compile", "model.mlir", "--emit", "python", "--target", "gfx942")
    assert outcome.status == 2
    assert "for Tenstorrent's targets, not gfx942" in outcome.err


def test_sharded_memory_is_spelt_out(emit):
    emit(SHARDED)["forward"](Device(), np.ones((64, 128), np.float32))
    assert (
        "ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.L1, "
        "ttnn.ShardSpec(ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), "
        "ttnn.CoreCoord(1, 0))]), [64, 64], ttnn.ShardOrientation.ROW_MAJOR))"
    ) in Path("model.py").read_text()
