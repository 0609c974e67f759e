"""TTNN in the forms that tt-mlir has written it: its values, and its memory."""

import json
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.core import blockfloat
from tcomp.frontend.source import load
from tcomp.ir.functions import programs
from tcomp.pipelines.driver import load_ttir
from tests.harness import assert_checks, cli, normal, refusal
from tests.runtime.ttnn_text import tensor

SIZE = 64 * 64 * 4
T, ROWS = tensor(64, 64), tensor(64, 64, tiled=False)
TYPES = {
    "T": T,
    "ROWS": ROWS,
    "HOST": tensor(64, 64, "system_memory"),
    "HOSTROWS": tensor(64, 64, "system_memory", tiled=False),
    "HALF": T.replace("f32", "bf16"),
    "INT": T.replace("f32", "si32"),
    "BLOCKS": T.replace("f32>", "bfp_bf8>").replace("xf32", "x!ttcore.tile<32x32, bfp_bf8>"),
    "PLAIN": "tensor<64x64xf32>",
    "ID": "tensor<ui32, #ttnn.trace_id>",
    "DEVICE": "!ttnn.device",
    "WEIGHT": "{ttcore.argument_type = #ttcore.argument_type<parameter>}",
}
X, W = normal(64, 64), normal(64, 64, seed=1)


def written(text, **types):
    """`free %x : T` is short for a deallocate, and a word in capitals for one of the types."""
    text = re.sub(r"free (%\w+) : (\w+)", r'"ttnn.deallocate"(\1) : (\2) -> ()', text)
    text = re.sub(r"ttnn\.(\w+)\((?!%d, 0)", r'"ttnn.\1"(', text)
    return re.sub(r"\b[A-Z][A-Z1]*\b", lambda word: (TYPES | types).get(word[0], word[0]), text)


def dump(functions, cpu=None, *, xla=False, **types):
    attributes = "attributes {mhlo.num_replicas = 1 : i32}" if xla else ""
    hoisted = f"ttcore.cpu_module {{ builtin.module {{\n{cpu}\n}} }}" if cpu else ""
    device = f"builtin.module {attributes} {{ ttcore.device @default_device = <chipIds = [0]>"
    text = f"module @m {{ ttcore.device_module {{ {device}{functions} }} }}\n{hoisted} }}\n"
    return written(text, **types)


def results_of(text, *arrays, engines=()):
    """Which every engine gives alike, and which the reference confirms."""
    binary = tcomp.compile(source := tcomp.parse(text))
    assert_checks(source, *arrays)
    results = binary.to("numpy").run(*arrays)
    for other in (binary.run(*arrays, strict=True), *(binary.to(e).run(*arrays) for e in engines)):
        for got, wanted in zip(other, results, strict=True):
            np.testing.assert_array_equal(got, wanted)
    return results


def peaks_of(text):
    (program,) = tcomp.compile(tcomp.parse(text)).summary()["programs"]
    return program["peak_bytes"]


CACHED = """
func.func @doubled(%w: HOST) -> T attributes {const_eval} {
  %d = ttnn.get_device() : () -> DEVICE
  %0 = ttnn.to_device(%w, %d) : (HOST, DEVICE) -> T
  free %w : HOST
  %1 = ttnn.add(%0, %0) : (T, T) -> T
  free %0 : T
  return %1 : T
}
func.func @main(%x: T, %w: HOST WEIGHT) -> T {
  %0 = ttcore.load_cached(@doubled, [%w]) : (HOST) -> T
  free %w : HOST
  %1 = ttnn.add(%x, %0) : (T, T) -> T
  free %0 : T
  free %x : T
  %2 = ttnn.neg(%1) : (T) -> T
  %3 = ttnn.add(%1, %2) : (T, T) -> T
  %4 = ttnn.add(%1, %3) : (T, T) -> T
  free %1 : T
  free %3 : T
  return %4 : T
}"""


def test_a_cached_function_follows_its_arguments():
    binary = tcomp.compile(tcomp.parse(dump(CACHED)))
    for weight in (W, -X):
        np.testing.assert_array_equal(binary.run(X, weight)[0], X + 2 * weight)
    np.testing.assert_array_equal(results_of(dump(CACHED), X, W)[0], X + 2 * W)


@pytest.mark.parametrize(("xla", "tensors"), [(False, 5), (True, 6)])
def test_what_the_runtime_retains_stays_counted(xla, tensors):
    """%0 though it is freed, %1 to %4 of which %2 never is, and under tt-xla %x."""
    assert peaks_of(dump(CACHED, xla=xla))["dram"] == tensors * SIZE


def test_a_retained_tensor_is_still_forgotten():
    text = dump(CACHED.replace("ttnn.add(%1, %3)", "ttnn.add(%0, %3)"))
    assert "was deallocated at <text>:14" in refusal(tcomp.compile, tcomp.parse(text))


def test_a_cached_function_may_return_its_argument():
    text = """
    func.func private @same(%w: T) -> (T, T) { return %w, %w : T, T }
    func.func @main(%w: T) -> T {
      %0, %1 = ttcore.load_cached(@same, [%w]) : (T) -> (T, T)
      free %w : T
      %2 = ttnn.multiply(%0, %1) : (T, T) -> T
      free %0 : T
      free %1 : T
      return %2 : T
    }"""
    np.testing.assert_array_equal(results_of(dump(text), W)[0], W * W)
    assert peaks_of(dump(text))["dram"] == 2 * SIZE


def test_one_forced_free_serves_for_all_views():
    text = """
    func.func @main(%x: T) -> T {
      %0 = ttnn.neg(%x) : (T) -> T
      free %x : T
      %1 = ttnn.reshape(%0) <{shape = [64 : i32, 64 : i32]}> : (T) -> T
      %2 = ttnn.abs(%1) : (T) -> T
      ttnn.deallocate(%1) <{force = true}> : (T) -> ()
      %3 = ttnn.neg(%2) : (T) -> T
      free %2 : T
      return %3 : T
    }"""
    np.testing.assert_array_equal(results_of(dump(text), X)[0], -abs(X))
    assert peaks_of(dump(text))["dram"] == 2 * SIZE


TRACED = """
func.func @traced(%x: T, %w: T) -> T attributes {ttnn.trace} {
  %0 = ttnn.subtract(%x, %w) : (T, T) -> T
  return %0 : T
}"""
EXECUTE = """
func.func @execute(%id: ID) {
  %d = ttnn.get_device() : () -> DEVICE
  ttnn.execute_trace(%d, %id) <{blocking = false, cq_id = 0 : ui32}> : (DEVICE, ID) -> ()
  return
}"""
TRACES = {
    "June 2025": TRACED
    + """
    func.func @main(%x: T, %w: T WEIGHT) -> T {
      %d = ttnn.get_device() : () -> DEVICE
      %0 = ttnn.trace(%d, 0, true, @traced, [%x, %w]) : (T, T) -> T
      return %0 : T
    }""",
    "July 2025": TRACED
    + EXECUTE
    + """
    func.func @capture(%x: T, %w: T) -> (ID, T, T, T) {
      %d = ttnn.get_device() : () -> DEVICE
      %slot = ttnn.empty(%d) <{shape = #ttnn.shape<64x64>}> : (DEVICE) -> T
      %host = ttnn.from_device(%x) : (T) -> HOST
      ttnn.write_tensor(%host, %slot) <{blocking = false, cq_id = 0 : ui32}> : (HOST, T) -> ()
      %0 = call @traced(%slot, %w) : (T, T) -> T
      %id = ttnn.begin_trace_capture(%d) <{cq_id = 0 : ui32}> : (DEVICE) -> ID
      %1 = call @traced(%slot, %w) : (T, T) -> T
      ttnn.end_trace_capture(%d, %id) <{cq_id = 0 : ui32}> : (DEVICE, ID) -> ()
      return %id, %0, %slot, %1 : ID, T, T, T
    }
    func.func @main(%x: T, %w: T WEIGHT) -> T {
      %d = ttnn.get_device() : () -> DEVICE
      %0 = ttnn.capture_or_execute_trace(%d, %x, %w)
        <{capture_callee = @capture, execute_callee = @execute}> : (DEVICE, T, T) -> T
      free %x : T
      return %0 : T
    }""",
    "August 2026": EXECUTE
    + """
    func.func private @traced(%x: T, %w: T, %out: T) {
      %0 = ttnn.subtract(%x, %w) : (T, T) -> T
      ttnn.copy(%0, %out) : (T, T) -> ()
      free %0 : T
      return
    }
    func.func private @slots(%w: T) -> (T, T, T) {
      %d = ttnn.get_device() : () -> DEVICE
      %0 = ttnn.empty(%d) <{shape = #ttnn.shape<64x64>}> : (DEVICE) -> T
      %1 = ttnn.empty(%d) <{shape = #ttnn.shape<64x64>}> : (DEVICE) -> T
      return %0, %w, %1 : T, T, T
    }
    func.func private @capture(%host: HOST, %x: T, %w: T, %out: T) -> ID {
      %d = ttnn.get_device() : () -> DEVICE
      ttnn.write_tensor(%host, %x) : (HOST, T) -> ()
      %id = ttnn.begin_trace_capture(%d) : (DEVICE) -> ID
      call @traced(%x, %w, %out) : (T, T, T) -> ()
      ttnn.end_trace_capture(%d, %id) : (DEVICE, ID) -> ()
      return %id : ID
    }
    func.func @main(%x: HOST, %w: T WEIGHT) -> T {
      %d = ttnn.get_device() : () -> DEVICE
      %0 = ttnn.capture_or_execute_trace(%d, %x, %w) <{
        allocate_slots_callee = @slots, capture_callee = @capture, execute_callee = @execute,
        operandSegmentSizes = array<i32: 1, 2, 0>}> : (DEVICE, HOST, T) -> T
      return %0 : T
    }""",
}


@pytest.mark.parametrize(("era", "tensors"), [*zip(TRACES, (3, 4, 4), strict=True)])
def test_a_trace_runs_its_function_and_keeps_its_slots(era, tensors):
    text = dump(TRACES[era])
    assert [each.sym_name.data for each in programs(load(tcomp.parse(text)))] == ["main"]
    np.testing.assert_array_equal(results_of(text, X, W)[0], X - W)
    assert peaks_of(text)["dram"] == tensors * SIZE


def test_a_cache_that_a_trace_updates_is_new_after_it():
    def batched(rows):
        flat = tensor(rows, 32).replace("(d0, d1) -> (d0, d1)", "(d0, d1, d2, d3) -> (d2, d3)")
        return flat.replace("tensor<", "tensor<1x1x")

    text = """
    func.func private @traced(%cache: CACHE, %x: NEW) {
      ttnn.fill_cache(%cache, %x) <{batch_offset = 0 : i32}> : (CACHE, NEW) -> ()
      return
    }
    func.func private @capture(%cache: CACHE, %x: NEW) -> ID {
      %d = ttnn.get_device() : () -> DEVICE
      %id = ttnn.begin_trace_capture(%d) : (DEVICE) -> ID
      call @traced(%cache, %x) : (CACHE, NEW) -> ()
      return %id : ID
    }
    func.func @main(%cache: CACHE, %x: NEW) -> CACHE {
      %d = ttnn.get_device() : () -> DEVICE
      ttnn.capture_or_execute_trace(%d, %cache, %x)
        <{capture_callee = @capture, execute_callee = @execute}> : (DEVICE, CACHE, NEW) -> ()
      return %cache : CACHE
    }"""
    text = dump(EXECUTE + text, xla=True, CACHE=batched(64), NEW=batched(32))
    cache, new = normal(1, 1, 64, 32), normal(1, 1, 32, 32, seed=1)
    wanted = np.concatenate([new, cache[:, :, 32:]], axis=2)
    np.testing.assert_array_equal(results_of(text, cache, new)[0], wanted)


CALLER = """
func.func private @hoisted_f_decl(HOSTROWS, HOSTROWS, HOSTROWS) -> HOSTROWS
func.func @main(%x: HOSTROWS, %w: HOSTROWS) -> HOSTROWS {
  %out = ttnn.zeros() <{shape = #ttnn.shape<64x64>}> : () -> HOSTROWS
  %0 = call @hoisted_f_decl(%x, %w, %out) : (HOSTROWS, HOSTROWS, HOSTROWS) -> HOSTROWS
  free %x : HOSTROWS
  free %w : HOSTROWS
  return %0 : HOSTROWS
}"""
BODIES = {
    "ttir": '%0 = "ttir.subtract"(%x, %w) : (PLAIN, PLAIN) -> PLAIN',
    "with a destination": '%0 = "ttir.subtract"(%x, %w, %out) : (PLAIN, PLAIN, PLAIN) -> PLAIN',
    "stablehlo": "%0 = stablehlo.subtract %x, %w : PLAIN",
    "linalg": "%e = tensor.empty() : PLAIN\n"
    "%0 = linalg.sub ins(%x, %w : PLAIN, PLAIN) outs(%e : PLAIN) -> PLAIN",
}


def hoisting(body):
    head = "func.func @hoisted_f(%x: PLAIN, %w: PLAIN, %out: PLAIN) -> PLAIN"
    return dump(CALLER, f"{head} {{\n{body}\nreturn %0 : PLAIN }}")


@pytest.mark.parametrize("kind", BODIES)
def test_a_hoisted_function_runs_on_the_host(kind):
    text = hoisting(BODIES[kind])
    np.testing.assert_array_equal(results_of(text, X, W)[0], X - W)
    assert peaks_of(text)["dram"] == 0
    assert "hoisted it to the CPU" in refusal(tcomp.compile, tcomp.parse(text), fallback=False)


def test_host_code_in_llvm_is_inspected_and_not_run(tmp_path):
    (path := tmp_path / "late.mlir").write_text(dump(CALLER, "llvm.func @hoisted_f() { }"))
    (program,) = json.loads(cli("inspect", path, "--json").out)["programs"]
    assert program["ops"]["host.lowered"] == 1
    for command in ("run", "check"):
        assert "ttnn_runtime_" in cli(command, path).err
    assert "already lowered to LLVM" in refusal(tcomp.compile, path)


def lone(op, operands, result, properties="", **types):
    names = [f"%a{i}" for i in range(len(operands))]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, operands, strict=True))
    call = f"ttnn.{op}({', '.join(names)}) <{{{properties}}}> : ({', '.join(operands)}) -> {result}"
    text = f"func.func @main({arguments}) -> {result} {{\n%0 = {call}\nreturn %0 : {result} }}"
    return written(text, **types)


DRAM = "#ttnn.memory_config<#ttnn.buffer_type<dram>, <interleaved>>"


@pytest.mark.parametrize(
    ("properties", "fault"),
    [
        ("dtype = #ttcore.supportedDataTypes<f32>, layout = #ttnn.layout<tile>", None),
        (f"output_dtype = #tt.supportedDataTypes<f32>, memory_config = {DRAM}", None),
        ("compute_config = #ttnn.device_compute_kernel_config<math_fidelity = hifi4>", None),
        ("dtype = #ttcore.supportedDataTypes<bf16>", "type says f32"),
        ("layout = #ttnn.layout<row_major>", "type says tile"),
        (f"memory_config = {DRAM.replace('dram', 'l1')}", "type says dram"),
        (f"memory_config = {DRAM.replace('interleaved', 'width_sharded')}", "says interleaved"),
    ],
)
def test_properties_that_repeat_the_result_must_agree_with_it(properties, fault):
    text = lone("add", ["T", "T"], "T", properties)
    if fault:
        assert re.match(rf"<text>:2:.*{fault}", refusal(tcomp.parse, text))
    else:
        np.testing.assert_array_equal(tcomp.compile(tcomp.parse(text)).run(X, W)[0], X + W)


INTEGERS, HALVES = (X * 100).astype(np.int32), W.astype(bfloat16)


@pytest.mark.parametrize(
    ("op", "operands", "result", "arrays", "wanted"),
    [
        ("neg", ["ROWS"], "ROWS", [X], -X),
        ("add", ["T", "HALF"], "T", [X, HALVES], X + HALVES.astype(np.float32)),
        ("add", ["T", "ROWS"], "T", [X, W], X + W),
        ("multiply", ["INT", "T"], "T", [INTEGERS, W], INTEGERS.astype(np.float32) * W),
        ("divide", ["INT", "INT"], "T", [INTEGERS, INTEGERS * 0 + 8], INTEGERS / 8),
        ("gt", ["INT", "INT"], "HALF", [INTEGERS + 2**30, INTEGERS * 0 + 2**30], INTEGERS > 0),
        ("where", ["HALF", "INT", "INT"], "INT", [HALVES, INTEGERS, -INTEGERS], INTEGERS),
        ("to_layout", ["ROWS"], "HALF", [X], X.astype(bfloat16)),
        ("to_layout", ["ROWS"], "INT", [X * 9], (X * 9).astype(np.int32)),
        ("neg", ["HALF"], "BLOCKS", [HALVES], blockfloat.rounded(-HALVES, "bfp8")),
        ("neg", ["BLOCKS"], "HALF", [HALVES], -blockfloat.rounded(HALVES, "bfp8")),
    ],
)
def test_what_the_library_takes_beyond_our_own_choices(op, operands, result, arrays, wanted):
    (got,) = results_of(lone(op, operands, result), *arrays, engines=["native"])
    np.testing.assert_array_equal(got.astype(np.float64), wanted.astype(np.float64))


@pytest.mark.parametrize(
    ("op", "operands", "words"),
    [
        ("add", ["T", "INT"], "operands of one type"),
        ("maximum", ["T", "HALF"], "operands of one type"),
        ("exp", ["INT"], "not i32"),
        ("matmul", ["T", "ROWS"], "must be in tile layout"),
    ],
)
def test_what_the_library_refuses(op, operands, words):
    assert words in refusal(tcomp.compile, tcomp.parse(lone(op, operands, "T")))


def test_a_dump_is_held_only_to_what_every_release_refuses():
    f16 = T.replace("f32", "f16")
    text = dump(lone("add", ["NARROW", "INT"], "NARROW", NARROW=f16), xla=True)
    halves = W.astype(np.float16)
    wanted = (halves.astype(np.float32) + INTEGERS).astype(np.float16)
    np.testing.assert_array_equal(results_of(text, halves, INTEGERS)[0], wanted)
    text = dump(lone("matmul", ["INT", "INT"], "INT"), xla=True)
    assert "not i32" in refusal(tcomp.compile, tcomp.parse(text))


SHARD = "memref<1x2x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<l1>>, <height_sharded>"


@pytest.mark.parametrize(
    ("layout", "l1"),
    [
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <2x1, (d0, d1) -> (0, 3, d0)>, {SHARD}>", SIZE),
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <2x1>, {SHARD}, true>", SIZE),
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <2x2, (d0, d1) -> (0, d0, d1)>, {SHARD}>", SIZE),
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, {SHARD}>", SIZE),
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <2x1>, {SHARD.replace('<l1', '<l1_small')}>", SIZE),
        (f"ttnn_layout<(d0, d1) -> (d0, d1), <2x1>, {SHARD.replace('<l1', '<dram')}>", 0),
        (f"ttnn_nd_layout<<2x1>, {SHARD}, <row_major>, <grid_2d>>", SIZE),
    ],
)
def test_layouts(layout, l1):
    """Two tensors in halves. Two of the grids are stale, as only tt-mlir's may be."""
    type_ = f"tensor<64x64xf32, #ttnn.{layout}>"
    text = "#system_desc = unit\n" + lone("assign", ["S"], "S", S=type_)
    np.testing.assert_array_equal(results_of(text, X)[0], X)
    assert l1 <= peaks_of(text)["l1"] and (l1 == 0) == (peaks_of(text)["dram"] > 0)


def test_january_2025():
    text = """
    #device = #tt.device<workerGrid = #tt.grid<8x8, (d0, d1) -> (0, d0, d1)>, chipIds = [0]>
    module attributes {tt.device = #device} {
    func.func @main(%x: HOSTROWS) -> T {
      %d = ttnn.get_device() <{mesh_shape = #ttnn<mesh_shape 1x1>}> : () -> DEVICE
      %0 = ttnn.to_layout(%x, %d) <{layout = #ttnn.layout<tile>}> : (HOSTROWS, DEVICE) -> HOST
      %1 = ttnn.to_device(%0, %d) : (HOST, DEVICE) -> T
      %2 = ttnn.full(%d) <{fillValue = 2.0 : f32}> : (DEVICE) -> T
      %3 = ttnn.empty(%d) <{shape = #ttnn.shape<64x64>}> : (DEVICE) -> T
      %4 = ttnn.multiply(%1, %2, %3) <{operandSegmentSizes = array<i32: 2, 1>}> : (T, T, T) -> T
      free %1 : T
      return %4 : T
    } }"""
    text = written(text, DEVICE="!tt.device<#device>").replace("!ttcore.", "!tt.")
    np.testing.assert_array_equal(results_of(text, X)[0], 2 * X)
    assert peaks_of(text)["dram"] == 3 * SIZE


EARLIER = """module @m {
  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %0 = stablehlo.negate %x : tensor<2xf32>
    return %0 : tensor<2xf32>
  }
}
"""
LATER = "module @m {\n  " + lone("abs", ["T"], "T").replace("\n", "\n  ") + " loc(#loc)\n}\n"
LATER += '#loc = loc("model.py":7:1)\n'
LOGGED = (
    "2026-01-05 10:00:00.000 module_builder.cc:1 1| MLIR Module {}:\n{}--- END OF MLIR MODULE\n"
)


@pytest.mark.parametrize(
    "text",
    [
        f"{EARLIER}// -----\n{LATER}",
        LOGGED.format("shlo", EARLIER) + LOGGED.format("ttnn", LATER) + "1 passed\n",
    ],
)
def test_of_several_stages_the_last_is_read(text):
    np.testing.assert_array_equal(tcomp.compile(tcomp.parse(text)).run(X)[0], abs(X))
    line = text[: text.index("ttnn.abs")].count("\n") + 1
    assert refusal(tcomp.parse, text.replace("ttnn.abs", "ttnn.oops")).startswith(f"<text>:{line}:")


STEERED = """
func.func private @step(%w: T, %x: T) -> T {
  %0 = ttnn.add(%x, %w) : (T, T) -> T
  free %w : T
  free %x : T
  return %0 : T
}
func.func private @keep(%w: T, %x: T) -> T { return %x : T }
func.func private @small(%w: T, %x: T) -> SCALAR {
  %0 = ttnn.max(%x) <{keep_dim = false}> : (T) -> SCALAR
  %1 = ttnn.neg(%0) : (SCALAR) -> SCALAR
  %2 = ttnn.relu(%1) : (SCALAR) -> SCALAR
  return %2 : SCALAR
}
func.func @main(%n: SCALAR, %w: T, %x: T) -> T {
  %0 = OP
  return %0 : T
}"""
SCALAR = tensor(1, 1).replace("1x1xf32", "f32").replace("(d0, d1) -> (d0, d1)", "() -> (0, 0)")
LOOP = '"ttcore.while_loop"(%w, %x) <{{body_program = @step, state_count = 2 : i32, '
LOOP += "output_indices = array<i32: 1>, {}}}> : (T, T) -> T"
BOUNDS = "initial = #ttcore.loop_bound<1>, limit = #ttcore.loop_bound<{}>, "
BOUNDS += "step = #ttcore.loop_bound<{}>"
CASE = '"ttcore.case"(%n, %w, %x) <{branch_programs = [@keep, @step]}> : (SCALAR, T, T) -> T'


def steered(op):
    return dump(STEERED.replace("OP", op), xla=True, SCALAR=SCALAR)


@pytest.mark.parametrize(
    ("op", "n", "steps"),
    [
        (LOOP.format(BOUNDS.format(8, 2)), 0, 4),
        (LOOP.format(BOUNDS.format(-3, 1)), 0, 0),
        (LOOP.format("condition_program = @small"), 0, 5),
        (CASE, 0, 0),
        (CASE, 1, 1),
    ],
)
def test_loops_and_branches(op, n, steps):
    ones = np.ones((64, 64), np.float32)
    (got,) = results_of(steered(op), np.float32(n), ones, -4.5 * ones)
    np.testing.assert_array_equal(got, (steps - 4.5) * ones)


def test_a_loop_counts_what_it_only_reads_once():
    """The three arguments, and the state before and after a step."""
    assert peaks_of(steered(LOOP.format(BOUNDS.format(8, 2))))["dram"] == 4096 + 4 * SIZE


@pytest.mark.parametrize(
    ("bounds", "words"),
    [(BOUNDS.format(8, 0), "must be positive"), (BOUNDS.format("0, 1 : i32", 1), "no scalar")],
)
def test_bounds_that_a_loop_cannot_have(bounds, words):
    assert words in refusal(tcomp.parse, steered(LOOP.format(bounds)))


def test_a_convolution_frees_its_input_in_l1():
    def image(space, **sharding):
        flat = tensor(64, 32, space, **sharding).replace("tensor<", "tensor<1x1x")
        return flat.replace("(d0, d1) -> (d0, d1)", "(d0, d1, d2, d3) -> (d2, d3)")

    text = """
    func.func @main(%x: IMAGE, %w: FILTER) -> IMAGE {
      %d = ttnn.get_device() : () -> DEVICE
      %0 = ttnn.to_memory_config(%x) : (IMAGE) -> SHARDS
      free %x : IMAGE
      %1 = ttnn.conv2d(%0, %w, %d) <{batch_size = 1 : i32, groups = 1 : i32,
        conv2d_config = #ttnn.conv2d_config<deallocate_activation = true>,
        in_channels = 32 : i32, out_channels = 32 : i32, input_height = 8 : i32,
        input_width = 8 : i32, kernel_size = array<i32: 1, 1>, stride = array<i32: 1, 1>,
        padding = array<i32: 0, 0>, dilation = array<i32: 1, 1>}>
        : (SHARDS, FILTER, DEVICE) -> IMAGE
      %2 = ttnn.neg(%1) : (IMAGE) -> IMAGE
      return %2 : IMAGE
    }"""
    weight = tensor(1024, 1, "system_memory", tiled=False).replace(
        "tensor<1024x1", "tensor<32x32x1x1"
    )
    shards = image("l1", sharding="height_sharded", grid=(2, 1))
    module = load_ttir(tcomp.parse(dump(text, IMAGE=image("dram"), SHARDS=shards, FILTER=weight)))
    (conv,) = (op for op in module.walk() if op.name == "ttnn.conv2d")
    assert (conv.next_op.name, *conv.next_op.operands) == ("ttnn.deallocate", conv.operands[0])


PASTED = """#map = affine_map<(d0) -> (d0)>
module @m {
  func.func @main(%x: tensor<2xf32> loc(#loc1)) -> tensor<2xf32> {
    %0 = "ttir.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc(#loc2)
    return %0 : tensor<2xf32> loc(#loc)
  }
}
"""


@pytest.mark.parametrize(
    "saved",
    [
        PASTED,
        re.sub("(?m)^", "2026-01-05T10:00:00.1234567Z ", PASTED),
        re.sub("(?m)^", "(EngineCore_DP0 pid=123) ", PASTED),
        f"Here is my dump:\n```mlir\n{PASTED}```\nThanks!",
        f"2026-01-05 10:00:00.123 (  1.2s) [ A1B2] builder.cc:1007  1| TTIR Module: {PASTED}",
    ],
)
def test_a_dump_is_read_as_it_was_pasted_without_its_locations(saved):
    (result,) = tcomp.compile(tcomp.parse(saved)).run(np.float32([1, -2]))
    np.testing.assert_array_equal(result, [-1, 2])


def test_tt_mlir_may_multiply_matrices_of_f16():
    text = dump(
        """func.func @main(%x: F, %w: F) -> F {
        %0 = ttnn.matmul(%x, %w) : (F, F) -> F
        free %x : F
        return %0 : F }""",
        xla=True,
        F=T.replace("f32", "f16"),
    )
    (result,) = results_of(text, X.astype(np.float16), np.eye(64, dtype=np.float16))
    np.testing.assert_array_equal(result, X.astype(np.float16))


def test_a_boolean_mask_in_ttir_says_which_keys_are_seen():
    text = written(
        """func.func @main(%q: Q, %mask: M) -> Q {
        %0 = "ttir.scaled_dot_product_attention"(%q, %q, %q, %mask)
          <{is_causal = false, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>}> : (Q, Q, Q, M) -> Q
        return %0 : Q }""",
        Q="tensor<1x1x4x8xf32>",
        M="tensor<1x1x4x4xi1>",
    )
    x, own = normal(1, 1, 4, 8), np.eye(4, dtype=bool)[None, None]
    np.testing.assert_allclose(tcomp.interpret(tcomp.parse(text), x, own)[0], x, 1e-6)
