"""StableHLO with `?` in its types, at the shapes that a user gives, against numpy."""
# ruff: noqa: E501  (An op is one line.)

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tcomp
from tests.harness import assert_checks, cli, normal, refusal

M, V, N = "tensor<?x?xf32>", "tensor<?xf32>", "tensor<i32>"
ONE, TWO = "tensor<1xi32>", "tensor<2xi32>"

SIZES = f"""
  %rows = stablehlo.get_dimension_size %x, dim = 0 : ({M}) -> {N}
  %columns = stablehlo.get_dimension_size %x, dim = 1 : ({M}) -> {N}
  %r = stablehlo.reshape %rows : ({N}) -> {ONE}
  %c = stablehlo.reshape %columns : ({N}) -> {ONE}
  %shape = stablehlo.concatenate %r, %c, dim = 0 : ({ONE}, {ONE}) -> {TWO}
  %zeros = stablehlo.constant dense<0> : {TWO}
  %ones = stablehlo.constant dense<1> : {TWO}
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
"""
CALLEES = f"""
func.func private @flat(%n: {N}, %a: {M}) -> {V} {{
  %0 = stablehlo.reshape %n : ({N}) -> {ONE}
  %1 = stablehlo.dynamic_reshape %a, %0 : ({M}, {ONE}) -> {V}
  return %1 : {V}
}}
func.func private @count(%a: {M}) -> {N} {{
  %0 = stablehlo.get_dimension_size %a, dim = 0 : ({M}) -> {N}
  %1 = stablehlo.get_dimension_size %a, dim = 1 : ({M}) -> {N}
  %2 = stablehlo.multiply %0, %1 : {N}
  return %2 : {N}
}}
func.func private @sum(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {{
  %0 = stablehlo.add %a, %b : tensor<f32>
  return %0 : tensor<f32>
}}
func.func private @endless(%a: {M}) -> {M} {{
  %0 = call @endless(%a) : ({M}) -> {M}
  return %0 : {M}
}}
"""


def program(body, gives=M):
    """Of a matrix `%x`. It returns `%y`."""
    head = f'func.func @main(%x: {M} {{ttir.name = "x"}}) -> {gives} {{'
    return tcomp.parse(f"{head}{SIZES}{body}\n  return %y : {gives}\n}}{CALLEES}")


CASES = {
    "iota and broadcast": (
        f"""%i = stablehlo.dynamic_iota %c, dim = 0 : ({ONE}) -> {V}
        %b = stablehlo.dynamic_broadcast_in_dim %i, %shape, dims = [1] : ({V}, {TWO}) -> {M}
        %y = stablehlo.add %x, %b : {M}""",
        lambda x: x + np.arange(x.shape[1]),
    ),
    "a slice": (
        f"""%steps = stablehlo.constant dense<[1, 2]> : {TWO}
        %y = stablehlo.real_dynamic_slice %x, %ones, %shape, %steps : ({M}, {TWO}, {TWO}, {TWO}) -> {M}""",
        lambda x: x[1:, 1::2],
    ),
    "a slice that starts where the data says": (
        f"""%corner = stablehlo.slice %x [0:1, 0:2] : ({M}) -> tensor<1x2xf32>
        %pair = stablehlo.reshape %corner : (tensor<1x2xf32>) -> tensor<2xf32>
        %same = stablehlo.compare EQ, %pair, %pair : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
        %start = stablehlo.convert %same : (tensor<2xi1>) -> {TWO}
        %sizes = stablehlo.subtract %shape, %ones : {TWO}
        %limit = stablehlo.add %start, %sizes : {TWO}
        %y = stablehlo.real_dynamic_slice %x, %start, %limit, %ones : ({M}, {TWO}, {TWO}, {TWO}) -> {M}""",
        lambda x: x[1:, 1:],
    ),
    "padding": (
        f"%y = stablehlo.dynamic_pad %x, %zero, %ones, %shape, %zeros : ({M}, tensor<f32>, {TWO}, {TWO}, {TWO}) -> {M}",
        lambda x: np.pad(x, [(1, n) for n in x.shape]),
    ),
    "a tuple": (
        f"""%both = stablehlo.tuple %rows, %x : tuple<{N}, {M}>
        %y = stablehlo.get_tuple_element %both[1] : (tuple<{N}, {M}>) -> {M}""",
        lambda x: x,
    ),
    "a scan": (
        f"""%start = stablehlo.dynamic_iota %c, dim = 0 : ({ONE}) -> {V}
        %s:2 = chlo.scan(%x) inits (%start) dimension = 0 {{
        ^bb0(%row: {V}, %sum: {V}):
          %next = stablehlo.add %row, %sum : {V}
          stablehlo.return %next, %next : {V}, {V}
        }} : ({M}, {V}) -> ({M}, {V})
        %y = stablehlo.negate %s#0 : {M}""",
        lambda x: -(x.cumsum(0) + np.arange(x.shape[1])),
    ),
    "one function at two shapes": (
        f"""%t = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1] : ({M}, {M}) -> {M}
        %n = call @count(%x) : ({M}) -> {N}
        %m = call @count(%t) : ({M}) -> {N}
        %a = call @flat(%n, %x) : ({N}, {M}) -> {V}
        %b = call @flat(%m, %t) : ({N}, {M}) -> {V}
        %all = stablehlo.concatenate %a, %b, dim = 0 : ({V}, {V}) -> {V}
        %total = stablehlo.add %n, %m : {N}
        %both = stablehlo.broadcast_in_dim %total, dims = [] : ({N}) -> {ONE}
        %unit = stablehlo.slice %ones [0:1] : ({TWO}) -> {ONE}
        %row = stablehlo.concatenate %unit, %both, dim = 0 : ({ONE}, {ONE}) -> {TWO}
        %y = stablehlo.dynamic_reshape %all, %row : ({V}, {TWO}) -> {M}""",
        lambda x: np.concatenate([x.ravel(), (x @ x.T).ravel()])[None],
    ),
    "a loop that carries a size": (
        f"""%first = stablehlo.constant dense<0> : {N}
        %l:3 = stablehlo.while(%i = %first, %s = %shape, %a = %x) : {N}, {TWO}, {M} cond {{
          %more = stablehlo.compare LT, %i, %rows : ({N}, {N}) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        }} do {{
          %step = stablehlo.constant dense<1> : {N}
          %next = stablehlo.add %i, %step : {N}
          %ramp = stablehlo.dynamic_iota %s, dim = 0 : ({TWO}) -> {M}
          %b = stablehlo.add %a, %ramp : {M}
          stablehlo.return %next, %s, %b : {N}, {TWO}, {M}
        }}
        %y = stablehlo.negate %l#2 : {M}""",
        lambda x: -(x + len(x) * np.arange(len(x))[:, None]),
    ),
    "a window as long as a row": (
        f"""%window = stablehlo.constant dense<[0, 1]> : {TWO}
        %wide = stablehlo.multiply %shape, %window : {TWO}
        %sizes = stablehlo.maximum %wide, %ones : {TWO}
        %none = stablehlo.constant dense<0> : tensor<2x2xi32>
        %y = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%x, %zero, %sizes, %ones, %ones, %ones, %none) {{called_computations = [@sum]}} : ({M}, tensor<f32>, {TWO}, {TWO}, {TWO}, {TWO}, tensor<2x2xi32>) -> {M}""",
        lambda x: x.sum(1, keepdims=True),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_sizes_follow_the_arguments(name):
    body, expected = CASES[name]
    source = program(body)
    for x in (normal(2, 5), normal(3, 2)):
        binary = tcomp.compile(source, target="cpu", input_shapes={"x": x.shape})
        for (result,) in (binary.run(x), tcomp.interpret(source, x)):
            np.testing.assert_allclose(result, expected(x).astype("f4"), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            f"""%tall = stablehlo.compare GE, %rows, %columns : ({N}, {N}) -> tensor<i1>
            stablehlo.custom_call @shape_assertion(%tall, %rows, %columns) {{error_message = "{{0}} is below {{1}}"}} : (tensor<i1>, {N}, {N}) -> ()
            %y = stablehlo.abs %x : {M}""",
            ":11:13: error: 2 is below 5",
        ),
        (f"%y = stablehlo.dot %x, %x : ({M}, {M}) -> {M}", "stablehlo.dot: "),
        (
            f"%y = stablehlo.dynamic_reshape %x, %ones : ({M}, {TWO}) -> {M}",
            "2x5xf32 has 10 elements",
        ),
        (
            f"%m = stablehlo.negate %shape : {TWO}\n%y = stablehlo.dynamic_iota %m, dim = 0 : ({TWO}) -> {M}",
            "cannot be negative, got [-2, -5]",
        ),
        (
            f"""%corner = stablehlo.slice %x [0:1, 0:1] : ({M}) -> tensor<1x1xf32>
            %whole = stablehlo.convert %corner : (tensor<1x1xf32>) -> tensor<1x1xi32>
            %s = stablehlo.broadcast_in_dim %whole, dims = [0, 1] : (tensor<1x1xi32>) -> tensor<1x2xi32>
            %sizes = stablehlo.reshape %s : (tensor<1x2xi32>) -> {TWO}
            %y = stablehlo.dynamic_iota %sizes, dim = 0 : ({TWO}) -> {M}""",
            "must follow from the inputs' shapes",
        ),
        (
            f"%t = stablehlo.abs %x : ({M}) -> tensor<?x4xf32>\n%y = stablehlo.abs %x : {M}",
            "declared tensor<?x4xf32>, but comes out as tensor<2x5xf32>",
        ),
        (f"%y = stablehlo.iota dim = 0 : {M}", "does not follow from its operands"),
        (f"%y = call @endless(%x) : ({M}) -> {M}", "recursion is not supported"),
        (f"%y = call @absent(%x) : ({M}) -> {M}", "@absent is not defined"),
    ],
)
def test_what_fails_at_these_shapes_is_refused(body, message):
    assert message in refusal(tcomp.compile, program(body), input_shapes={"x": (2, 5)})


def test_a_name_for_no_result_is_refused():
    body = f"%none:0 = call @count(%x) : ({M}) -> {N}\n%y = stablehlo.abs %none : {M}\n%z"
    assert "at least 1 result" in refusal(program, body)


ROWS = "tensor<?x3xf32>"
ADD = f"""func.func @main(%a: {ROWS} {{ttir.name = "a"}}, %b: {ROWS} {{ttir.name = "b"}}) -> {ROWS} {{
  %0 = stablehlo.add %a, %b : {ROWS}
  return %0 : {ROWS}
}}"""


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (None, "input 'a' has the dynamic shape [?, 3], input 'b' has"),
        ({"a": (2, 3)}, "--input-shape b=8x3 or input_shapes={'b': (8, 3)}"),
        ({"a": (2, 3), "c": (2, 3)}, "no input 'c'"),
        ({"a": (2, 3), "b": (2, 3), "c": (1,)}, "given for 'c', but there is no such input"),
        ({"a": (2, 3), "b": (6,)}, "is given [6]: its rank is 2"),
        ({"a": (2, 3), "b": (2, 4)}, "is given [2, 4]: dimension 1 is static, and 3"),
        ({"a": (2, 3), "b": (5, 3)}, "got 2x3 and 5x3"),
        ({"a": (2, 3), "arg0": (1, 3)}, "are one input"),
        ({"a": (2**60, 3), "b": (2, 3)}, "a tensor may have"),
        ({"a": (-1, 3)}, "not negative, got 'a': (-1, 3)"),
        ({"a": "2x3"}, "tuple of sizes"),
        ([(2, 3)], "takes a dict"),
    ],
)
def test_wrong_shapes_are_refused(shapes, message):
    assert message in refusal(tcomp.compile, tcomp.parse(ADD), input_shapes=shapes)


def test_a_static_source_takes_only_its_own_shapes():
    source = tcomp.parse(ADD.replace("?", "2"))
    assert_checks(source, input_shapes={"a": (2, 3)})
    assert "dimension 0 is static" in refusal(tcomp.compile, source, input_shapes={"a": (4, 3)})
    assert "the inputs are 'a', 'b'" in refusal(tcomp.inspect, source, input_shapes={"x": (2, 3)})


def test_a_name_is_for_every_program_unless_it_names_one():
    shapes = {"a": (2, 3), "b": (2, 3), "long.a": (7, 3), "long.b": (7, 3)}
    together = tcomp.parse(f"{ADD.replace('main', 'short')}\n{ADD.replace('main', 'long')}")
    for source in ({"short": tcomp.parse(ADD), "long": tcomp.parse(ADD)}, together):
        binary = tcomp.compile(source, input_shapes=shapes)
        for name, x in (("short", normal(2, 3)), ("long", normal(7, 3))):
            np.testing.assert_array_equal(binary.run(x, x, function=name)[0], 2 * x)
        np.testing.assert_array_equal(tcomp.interpret(source, x, x, function="long")[0], 2 * x)
    others = {"long": tcomp.parse(ADD), "wide": tcomp.parse(ADD.replace("x3x", "x4x"))}
    assert "input 'wide.a'" in refusal(partial(tcomp.interpret, function="long"), others, x, x)


def test_a_cache_may_be_left_out_of_the_arrays():
    cache, role = "tensor<3xf32>", "ttcore.kv_cache, tf.aliasing_output = 0 : i32"
    source = tcomp.parse(f"""func.func @main(%c: {cache} {{{role}}}, %x: {ROWS}) -> ({cache}, {ROWS}) {{
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : ({ROWS}, tensor<f32>) -> {cache}
      %next = stablehlo.add %c, %sum : {cache}
      return %next, %x : {cache}, {ROWS}
    }}""")
    assert_checks(source, normal(2, 3))
    assert_checks(source, normal(3), normal(4, 3))


def test_the_commands_take_shapes_from_flags_or_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("add.mlir").write_text(ADD)
    np.savez("in.npz", a=(a := normal(5, 3)), b=(b := normal(5, 3, seed=1)))
    flags = ["--input-shape", "a=5x3", "--input-shape", "b=5x3"]
    assert cli("compile", "add.mlir", *flags).status == 0
    for words in (["run", "add.tcb"], ["run", "add.mlir"], ["check", "add.mlir"]):
        assert cli(*words, "--input", "in.npz", "-o", "out.npy").status == 0
        np.testing.assert_array_equal(np.load("out.npy"), a + b)
        Path("out.npy").unlink()
    assert cli("check", "add.mlir", *flags).status == 0
    assert "5x3xf32" in cli("compile", "add.mlir", "--emit", "ttir", *flags).out
    (summary,) = json.loads(cli("inspect", "add.mlir", "--json", *flags).out)["programs"]
    assert summary["outputs"][0]["shape"] == [5, 3]
    for words, message in (
        (["run", "add.mlir"], "add.mlir:1:17: error: input 'a' has the dynamic shape"),
        (["run", "add.tcb", *flags], "compiled already"),
        (["inspect", "add.tcb", *flags], "compiled already"),
        (["compile", "add.mlir", "--input-shape", "a=5,3"], "as in x=1x128"),
        (["compile", "add.mlir", *flags, "--input-shape", "a=4x3"], "two shapes"),
    ):
        outcome = cli(*words)
        assert outcome.status == 2 and message in outcome.err
