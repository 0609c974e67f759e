"""Each row of TTNN against numpy: by the reference, by the runtime, and once it is printed."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.checker.reference import interpreter
from tcomp.core.dtypes import DType
from tcomp.frontend import text
from tcomp.ir.functions import programs
from tests.harness import refusal
from tests.ops.ttnn import PROGRAMS
from tests.ops.ttnn.program import Step, laid_out, spec

NAMED = {program.name: program for program in PROGRAMS}

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_right(program, results):
    wide = [x.astype(float) if DType.of(x.dtype).is_float else x for x in program.arrays()]
    for got, wanted in zip(listed(results), listed(program.oracle(*wide)), strict=True):
        step = DType.of(got.dtype).epsilon if DType.of(got.dtype).is_float else 0
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.astype(float), wanted, 1e-5 + step, 1e-5 * bool(step))


def parsed(source):
    return text.parse(text.pieces_of(source, "model.mlir"))


@each_program
def test_the_runtime_computes_it(program):
    assert_right(program, tcomp.compile(program.source()).run(*program.arrays()))


@each_program
def test_the_reference_computes_it_once_it_is_printed_and_read_back(program):
    (function,) = programs(parsed(text.to_text(parsed(program.text()))))
    assert_right(program, interpreter.interpret(function, program.arrays()))


def _with(name, old, new):
    program = NAMED[name]
    assert old in program.text()
    return program.text().replace(old, new)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("subtract-exp", "= exp", "= i0", "got i0"),
        ("subtract-exp", "= exp", "= power", "power takes 1 parameter, got []"),
        ("gt-neg-eqz", "= neg", "= tanh", "tanh needs floats, got i32"),
        ("conv2d-relu", '"relu"', "<op_type = elu, params = [1.0 : f32]>", "got 'elu'"),
        ("conv2d-relu", '"relu"', "#ttnn.other<7>", "the activation must be one of"),
        ("conv3d-prepared", "c_in_block = 4>", "c_in_block = 3>", "in blocks of 3"),
        ("matmul-named", "activation =", "ttnn.fused_swiglu =", "SwiGLU is not supported"),
        ("rotary_embedding-token", "2 : ui32", "9 : ui32", "of at least 10 rows"),
        ("decode-no-positions", "is_causal = false", "is_causal = true", "position, got none"),
        ("rows_gather", "10, 5>", "9, 5>", "sizes [9, 5] do not fill 2x10x5"),
        ("dropout", "seed = 3 : ui32", "prob = 0.5 : f32", "training is not supported"),
        ("batch_norm", "training = false", "training = true", "training is not supported"),
        ("paged_update_cache", "<{}>", "<{share_cache = true}>", "its own cache"),
        ("rotary_embedding_llama", "rotary_embedding_llama", "paged_update_cache", "a page table"),
        ("round", "ttnn.round", "ttnn.paged_fill_cache", "it is a paged-attention op"),
        ("round", "ttnn.round", "ttnn.all_to_all_combine", "it is a mixture-of-experts op"),
    ],
)
def test_what_it_cannot_compute_is_refused(name, old, new, message):
    with pytest.raises(tcomp.Error, match=re.escape(message)) as caught:
        parsed(_with(name, old, new))
    assert caught.value.location.line > 2


def test_a_destination_is_freed_in_its_results_stead():
    """So only one of the two counts."""
    added = NAMED["add-destination"]
    kind, steps = laid_out("3x4"), (*added.steps, Step("neg", "1", "", "3x4"))
    source = added._replace(steps=steps).text()
    source = source.replace("return", f'"ttnn.deallocate"(%0) : ({kind}) -> ()\nreturn')
    (summary,) = tcomp.compile(tcomp.parse(source)).summary()["programs"]
    assert summary["peak_bytes"]["dram"] == 4 * 32 * 32 * 4


def test_prepared_weights_take_the_memory_that_they_declare():
    plain, padded = (
        tcomp.compile(program.source()).summary()["programs"][0]["peak_bytes"]["dram"]
        for program in PROGRAMS
        if program.name in ("conv2d-prepared", "conv2d-padded")
    )
    assert padded - plain == 2 * 32 * 32 * 4


def test_a_prepared_weight_is_neither_taken_nor_given():
    padded = NAMED["conv2d-padded"]
    taken = padded._replace(steps=(padded.steps[2]._replace(operands="a b c device"),))
    taken = taken.text().replace(laid_out("rows 6x2x3x2"), laid_out("1x1x96x32"))
    assert "pass it as 6x2x3x2" in refusal(tcomp.compile, tcomp.parse(taken))
    given = padded._replace(steps=padded.steps[:1]).source()
    assert "only a convolution can read its result" in refusal(tcomp.compile, given)


@pytest.mark.parametrize("name", ["round", "reduce_precision", "mulhi"])
def test_ttir_has_the_same_op(name):
    program = NAMED[name]
    ((_, operands, attributes, result),) = program.steps
    kind, names = f"tensor<{spec(result)}>", [f"%{each}" for each in operands.split()]
    source = f"""func.func @main({", ".join(f"{each}: {kind}" for each in names)}) -> {kind} {{
      %0 = "ttir.{name}"({", ".join(names)}) <{{{attributes}}}>
        : ({", ".join([kind] * len(names))}) -> {kind}
      return %0 : {kind}
    }}"""
    assert_right(program, tcomp.compile(tcomp.parse(source)).run(*program.arrays()))


def test_an_unpaged_cache_is_updated_in_place():
    program = NAMED["paged_update_cache"]
    (summary,) = tcomp.compile(program.source()).summary()["programs"]
    assert summary["peak_bytes"]["dram"] < (6 + 2 + 1) * 32 * 32 * 4


def test_a_fused_step_may_underflow():
    """In f32 the sigmoid is 0, and the product then is too."""
    source = _with("multiply-abs-rsqrt", "op_type = abs", "op_type = neg").replace("rsqrt", "silu")
    a, b = NAMED["multiply-abs-rsqrt"].arrays()
    b[0] = 90
    assert tcomp.check(tcomp.parse(source), a * 4096, b).ok
