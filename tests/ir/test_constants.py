"""Constants keep their bits through text, where xDSL's own parser and printer lose them."""

import tracemalloc

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType
from tests.harness import function, refusal


def constant(literal, spec, trailer=""):
    type_ = f"tensor<{spec}>"
    line = f'%0 = "ttir.constant"() <{{value = {literal} : {type_}}}> : () -> {type_}'
    return tcomp.parse(function("", line) + trailer)


def value_of(source):
    (value,) = tcomp.compile(source).run()
    return value


@pytest.mark.parametrize(
    ("literal", "spec", "expected"),
    [
        ("dense<0xFF800000>", "f32", -np.inf),
        ("dense<0xFF80>", "bf16", -np.inf),
        ("dense<[0x7C00, 1.5]>", "2xf16", [np.inf, 1.5]),
        ("dense<0x7FF8000000000000>", "f64", np.nan),
        ('dense<"0x0000803F00000040">', "2xf32", [1, 2]),
        ('dense<"0x05">', "3xi1", [True, False, True]),
        ('dense<"0xFF00FF">', "3xi1", [True, False, True]),
        ("dense<[255, -1]>", "2xi8", [-1, -1]),
        ("dense<>", "0xf32", []),
    ],
)
def test_literals(literal, spec, expected):
    np.testing.assert_array_equal(value_of(constant(literal, spec)).astype(np.float64), expected)


def test_zeros_of_both_signs_are_no_splat():
    again = tcomp.parse(str(constant("dense<[0.0, -0.0]>", "2xf32")))
    assert np.signbit(value_of(again)).tolist() == [False, True]


@pytest.mark.parametrize("size", [40, 400])
@pytest.mark.parametrize("dtype", [d for d in DType if d is not DType.BOOL])
def test_random_bits_survive_printing(dtype, size):
    bits = np.random.default_rng(size).bytes(size * dtype.itemsize)
    graph = tcomp.Graph()
    graph.output(graph.constant(np.frombuffer(bits, dtype.numpy)))
    (again,) = tcomp.interpret(tcomp.parse(str(graph)))
    assert again.tobytes() == bits


def test_a_splat_stays_one_element(tmp_path):
    tracemalloc.start()
    source = constant("dense<1.5>", "16384x16384xf32")
    tcomp.compile(source).save(tmp_path / "splat.tcb")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(str(source)) < 1000
    assert (tmp_path / "splat.tcb").stat().st_size < 4096
    assert peak < 64 << 20


def test_resources_belong_to_their_own_text():
    def with_blob(blob):
        trailer = f'{{-#\ndialect_resources: {{builtin: {{w: "0x04000000{blob}"}}}}\n#-}}'
        return constant("dense_resource<w>", "1xf32", trailer)

    first, second = with_blob("0000803F"), with_blob("00000040")
    assert [value_of(tcomp.parse(str(source))).item() for source in (first, second)] == [1, 2]


@pytest.mark.parametrize(
    ("literal", "spec", "words"),
    [
        ("dense<[1.0, 2.0]>", "3xf32", "2 values is not laid out as 3xf32"),
        ("dense<[[1, 2, 3], [4]]>", "2x2xi32", "not laid out as 2x2xi32"),
        ("dense<256>", "i8", "256 is out of range for i8"),
        ("dense<1.0e99>", "f32", "out of range for f32"),
        ("dense<1.5>", "i32", "not an integer"),
        ('dense<"0x00">', "2xf32", "takes 8 bytes, got 1"),
        ("dense_resource<gone>", "f32", "resource 'gone' has no data"),
    ],
)
def test_refusals(literal, spec, words):
    message = refusal(constant, literal, spec)
    assert message.startswith("<text>:2:")
    assert words in message
