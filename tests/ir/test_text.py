"""Places, aliases and older spellings."""

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tests.harness import SAMPLES, cli, function, normal, refusal

T = "tensor<4xf32>"
NEG = f'%0 = "ttir.neg"(%a) : ({T}) -> {T}'


def places(source):
    (program,) = lower(load_ttir(source), Options(optimize=False)).programs
    return [(op.name, op.location) for op in program.ops if op.name != "ttnn.deallocate"]


def test_what_an_op_becomes_keeps_its_line():
    found = [(name, place.line, place.column) for name, place in places(SAMPLES / "broadcast.mlir")]
    assert found == [("ttnn.reshape", 3, 3), ("ttnn.repeat", 3, 3), ("ttnn.maximum", 4, 3)]


@pytest.mark.parametrize(
    ("written", "aliases", "origin"),
    [
        ('loc("layer")', "", "layer"),
        ("loc(#b)", '#a = loc("m.py":3:4 to :9)\n#b = loc("neg"(#a))', "neg at m.py:3:4"),
        ('loc(fused<"why">["m.py":1:2, "n.py":3:4])', "", "m.py:1:2"),
        ('loc(callsite("in.py":1:2 at "out.py":3:4))', "", "in.py:1:2"),
        ('loc("caf\\C3\\A9")', "", "café"),
    ],
)
def test_a_source_location_is_kept_beside_ours(written, aliases, origin):
    text = function(f"%a: {T}", NEG).replace(NEG, f"{NEG} {written}") + aliases
    ((_, place),) = places(tcomp.parse(text))
    assert (place.line, place.origin) == (2, origin)


def test_layouts_print_as_aliases_and_read_back(tmp_path):
    assert cli("compile", SAMPLES / "mlp.mlir", "--emit", "ttnn", "-o", tmp_path / "a").status == 0
    text = (tmp_path / "a").read_text()
    assert text.count("#ttnn.ttnn_layout<") < text.count(", #ttnn_layout") / 3
    assert cli("opt", tmp_path / "a").out == text
    assert cli("check", tmp_path / "a").status == 0


@pytest.mark.parametrize(
    ("empty", "attributes"),
    [
        (
            "tensor.empty()",
            "<{operandSegmentSizes = array<i32: 2, 1>, operand_constraints = [#c]}>",
        ),
        ("tensor.empty()", "<{operandSegmentSizes = array<i32: 2, 1>}>"),
        ("ttir.empty()", ""),
    ],
)
def test_destination_operands_are_dropped(empty, attributes):
    text = "#c = #tt.operand_constraint<dram|l1|tile>\n" + function(
        f"%a: {T}",
        f"%e = {empty} : {T}",
        f'%0 = "ttir.add"(%a, %a, %e) {attributes} : ({T}, {T}, {T}) -> {T}',
    )
    source = tcomp.parse(text)
    assert '"ttir.add"(%arg0, %arg0) :' in str(source)
    assert "empty" not in str(source)
    np.testing.assert_array_equal(tcomp.compile(source).run(normal(4))[0], 2 * normal(4))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([NEG.replace("%a", "%1"), NEG.replace("%0", "%1")], "%1 is used but not defined above"),
        ([NEG.replace("neg", 'neg"(%a) {note = "' + "x" * 500 + "\n")], "not closed"),
        ([NEG.replace(" : ", " {n = 300 : i8} : ")], "300"),
        ([NEG.replace(" : ", " {n = " + "[" * 5000 + "} : ")], "nested too deeply"),
        ([NEG.replace(" : ", " {n = loc(#gone)} : ")], "#gone is not defined"),
        ([NEG.replace(" : ", " {n = array<i0: 0>} : ")], "from 1 to 128 bits, got i0"),
        ([NEG.replace(" : ", " {n = array<f80: 1.0>} : ")], "of this type is not supported"),
        ([NEG.replace(" : ", " {n = affine_map<() -> (4 mod 0)>} : ")], "divides by zero"),
    ],
)
def test_faults_that_xdsl_accepts_or_crashes_on(lines, words):
    message = refusal(tcomp.parse, function(f"%a: {T}", *lines, NEG.replace("%0", "%9")))
    assert message.startswith("<text>:2:")
    assert words in message
    assert len(message) < 300


def test_a_file_of_comments_has_nothing_to_compile():
    assert "no public function" in refusal(tcomp.compile, tcomp.parse("// nothing\n"))


def test_every_unknown_op_is_listed_at_once():
    lines = [NEG.replace("neg", name).replace("%0", f"%{i}") for i, name in enumerate("xyx")]
    message = refusal(tcomp.parse, function(f"%a: {T}", *lines))
    assert "ttir.x: 2 uses, first at <text>:2:" in message
    assert "ttir.y: 1 use, first at <text>:3:" in message


def test_recursion_is_refused():
    text = function(f"%a: {T}", f"%0 = call @main(%a) : ({T}) -> {T}")
    assert "@main calls @main" in refusal(tcomp.compile, tcomp.parse(text))


def test_a_repeated_line_is_read_as_if_it_were_new():
    def subtract(result, a, b, note=""):
        return f'%{result} = "ttir.subtract"(%{a}, %{b}) {note}: ({T}, {T}) -> {T}'

    lines = [subtract(*names) for names in ("0aa", "1ab", "2b1", "322")]
    lines += [subtract(4, 2, 3) + ' loc("late")', subtract(5, 4, "a"), subtract(6, 5, 0)]
    text = function(f"%a: {T}, %b: {T}", *lines)
    source, a, b = tcomp.parse(text), normal(4), normal(4, seed=1)
    np.testing.assert_array_equal(tcomp.interpret(source, a, b)[0], b - (a - b) - a)
    assert [(at.line, at.origin) for _, at in places(source)][4:6] == [(6, "late"), (7, "")]
    mistyped = text.replace(f"%b: {T}", f"%b: {T}, %c: tensor<5xf32>").replace("%4, %a", "%4, %c")
    assert refusal(tcomp.parse, mistyped).startswith("<text>:7:")
    twice = text.replace("%5 =", "%4 =")
    assert refusal(tcomp.parse, twice).startswith("<text>:7:")


def test_a_repeated_line_has_a_region_of_its_own():
    def total(result, x):
        return (
            f"%{result} = stablehlo.reduce(%{x} init: %zero) applies stablehlo.add "
            f"across dimensions = [0] : ({T}, tensor<f32>) -> tensor<f32>"
        )

    zero = "%zero = stablehlo.constant dense<0.0> : tensor<f32>"
    last = "%2 = stablehlo.subtract %0, %1 : tensor<f32>"
    source = tcomp.parse(function(f"%a: {T}, %b: {T}", zero, total(0, "a"), total(1, "b"), last))
    a, b = np.arange(4, dtype=np.float32), np.ones(4, np.float32)
    assert tcomp.compile(source).run(a, b)[0] == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"builtin.module"() : () -> ()', "must have one region, got 0"),
        ('"builtin.module"() ({}, {}) : () -> ()', "must have one region, got 2"),
        ('"builtin.module"() ({}) : () -> ()', "no public function"),
        ('"func.func"() : () -> ()', "must have one region, got 0"),
        ('aie.device(npu1) { "func.func"() ({}) : () -> () }', "sym_name"),
        ('func.func @f() { "ttir.empty"() : () -> () return }', "ttir.empty"),
    ],
)
def test_a_generic_op_that_lacks_a_part_is_refused(text, words):
    assert words in refusal(lambda: tcomp.compile(tcomp.parse(text)))
