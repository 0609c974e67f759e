"""What tt-mlir's verifier and runtime ask of `--emit ttir` and `--emit ttnn`."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tcomp
from tcomp.core.options import Options
from tcomp.frontend.text import to_text
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.testing import assert_close
from tests.backend.python.models import DECODE, MLP, SINK
from tests.harness import cli, function, graph_of, normal

PRECISE = "#ttnn.device_compute_kernel_config<math_fidelity = hifi4, fp32_dest_acc_en = true>"
STAGES = ("ttir", "ttnn")


@pytest.fixture
def emit(tmp_path):
    def run(source, stage, *flags):
        (tmp_path / "a.mlir").write_text(str(source))
        return cli("compile", tmp_path / "a.mlir", "--emit", stage, *flags)

    return run


@pytest.fixture
def text(emit):
    """What is printed with no complaint. It has no word of our own."""

    def run(*words):
        status, out, err = emit(*words)
        assert (status, err) == (0, "")
        assert not re.search(r"tcomp\.|gelu_tanh|approximate|blind_is_nan|scales_terms", out)
        return out

    return run


def line_of(name, text):
    return next(line for line in text.splitlines() if f'"{name}"' in line)


def results(text, *arrays):
    return tcomp.compile(tcomp.parse(text)).run(*arrays)


def cast(source, result):
    source, result = (f"tensor<4x{dtype}>" for dtype in (source, result))
    return function(f"%a: {source}", f'%0 = "ttir.typecast"(%a) : ({source}) -> {result}')


def test_binary_ops_have_their_activation_lists(text):
    ttnn = text(graph_of(lambda a, b: (a + b, a.maximum(b), a < b, a.atan2(b)), (4,), (4,)), "ttnn")
    lists = "input_tensor_a_activations = [], input_tensor_b_activations = [], activations = []"
    assert all(lists in line_of(f"ttnn.{name}", ttnn) for name in ("add", "maximum", "lt"))
    assert "activations" not in line_of("ttnn.atan2", ttnn)


def test_ops_have_a_compute_config(text):
    def build(x, w, images, kernel):
        reduced = x.sum(-1), x.mean(0), x.max(-1), x.min(0)
        return *reduced, x @ x, x.linear(x, w), x.softmax(), x.rms_norm(w), images.conv2d(kernel)

    ttnn = text(graph_of(build, (32, 32), (32,), (1, 8, 8, 4), (4, 4, 3, 3)), "ttnn", "-O0")
    for name in ("sum", "mean", "max", "min", "matmul", "linear", "softmax", "rms_norm", "conv2d"):
        assert f"compute_config = {PRECISE}" in line_of(f"ttnn.{name}", ttnn)


@pytest.mark.parametrize("stage", STAGES)
def test_defaults_that_are_not_ours_are_written(text, stage):
    x, top, places = "tensor<2x64xbf16>", "tensor<2x5xbf16>", "tensor<2x{}xui16>".format
    source = f"""func.func @main(%a: {x}) -> ({top}, {places(5)}) {{
      %0 = "ttir.softmax"(%a) <{{dimension = -1 : si32}}> : ({x}) -> {x}
      %1, %2 = "ttir.sort"(%0) : ({x}) -> ({x}, {places(64)})
      %3, %4 = "ttir.topk"(%1) <{{k = 5 : i32}}> : ({x}) -> ({top}, {places(5)})
      return %3, %4 : {top}, {places(5)}
    }}"""
    emitted = text(source, stage)
    assert "numericStable = true" in line_of(f"{stage}.softmax", emitted)
    assert "stable = true" in line_of(f"{stage}.sort", emitted)
    topk = line_of(f"{stage}.topk", emitted)
    assert "sorted = true" in topk
    assert f"dim = -1 : {'i32' if stage == 'ttir' else 'si32'}" in topk


def test_attributes_have_the_types_that_tt_mlir_takes(text):
    source = function(
        "%a: tensor<4x4xf32>",
        '%0 = "ttir.index"(%a) <{dim = 0, begin = 0, end = 2, step = 1}> '
        ": (tensor<4x4xf32>) -> tensor<2x4xf32>",
        '%1 = "ttir.leaky_relu"(%0) <{parameter = 0.5}> : (tensor<2x4xf32>) -> tensor<2x4xf32>',
        '%2 = "ttir.softmax"(%1) <{dimension = 1}> : (tensor<2x4xf32>) -> tensor<2x4xf32>',
    )
    assert "dim = 0 : i32, begin = 0 : i32, end = 2 : i32, step = 1 : i32" in text(source, "ttir")
    for stage in STAGES:
        emitted = text(source, stage)
        assert "parameter = 5.000000e-01 : f32" in emitted
        assert "dimension = 1 : si32" in emitted


def test_a_round_trip_through_a_type_is_not_to_be_folded(text):
    ttir = text(graph_of(lambda x: x.typecast("bf16").typecast("f32"), (4,)), "ttir")
    assert "conservative_folding = true" in ttir


def test_a_transposed_convolution_has_four_paddings(text):
    graph = graph_of(lambda x, w: x.conv_transpose2d(w, padding=(2, 1)), (1, 8, 8, 4), (4, 4, 3, 3))
    arrays = normal(1, 8, 8, 4), normal(4, 4, 3, 3)
    ttnn = text(graph, "ttnn")
    assert " padding = array<i32: 2, 1, 2, 1>" in ttnn
    assert_close(*results(ttnn, *arrays), *tcomp.compile(graph).run(*arrays))


@pytest.mark.parametrize(("count", "dtype"), [(50257, "ui16"), (65505, "ui32")])
def test_topk_declares_the_indices_that_the_library_gives(text, count, dtype):
    ttnn = text(graph_of(lambda x: x.topk(1), (1, count), dtype="bf16"), "ttnn")
    assert f"tensor<1x1x{dtype}," in line_of("ttnn.topk", ttnn)
    _, index = results(ttnn, np.eye(1, count, count - 1).astype(bfloat16))
    assert index.item() == count - 1


def test_functions_say_what_they_are_for(text):
    kinds = re.findall(r'tt\.function_type = "(\w+)"', text(MLP.source("bf16"), "ttnn"))
    assert kinds == ["const_eval", "forward_device"]


def test_one_head_of_keys_does_not_get_every_core(text):
    graph = tcomp.Graph()
    q, k = graph.input((1, 1, 8, 64), "bf16"), graph.input((1, 1, 128, 64), "bf16")
    graph.output(q.scaled_dot_product_attention_decode(k, k, graph.input((1,), "i32")))
    assert "compute_with_storage_grid_size = #ttnn.core_coord<8, 4>" in text(graph, "ttnn")
    assert "compute_with_storage_grid_size=[8, 4]" in text(graph, "python").partition("\n")[2]


@pytest.mark.parametrize("stage", STAGES)
def test_tanh_gelu(text, stage):
    graph = graph_of(lambda x, w: (x @ w).gelu(approximate="tanh"), (32, 32), (32, 32))
    arrays = normal(32, 32), np.eye(32, dtype="f")
    emitted = text(graph, stage)
    assert "gelu" not in emitted
    assert_close(*results(emitted, *arrays), *tcomp.interpret(graph, *arrays), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("model", [SINK, DECODE], ids=lambda model: model.name)
def test_what_the_library_scales_has_a_scale_of_one(text, stage, model):
    graph, arrays = model.source("bf16"), model.arrays("bf16")
    emitted = text(graph, stage)
    assert "scale = 1.000000e+00 : f32" in emitted
    assert_close(*results(emitted, *arrays), *tcomp.compile(graph).run(*arrays))


@pytest.mark.parametrize(
    ("model", "terms"), [(SINK, [3]), (DECODE, [4, 5])], ids=["sink", "decode"]
)
def test_ttnn_text_means_what_the_library_does(model, terms):
    graph, arrays = model.source("f32"), model.arrays("f32")
    lower(module := load_ttir(graph), Options())
    (expected,) = tcomp.interpret(graph, *arrays)
    assert_close(*results(dump := to_text(module), *arrays), expected, atol=1e-5)

    divided = [array / np.float32(0.125) if i in terms else array for i, array in enumerate(arrays)]
    theirs = dump.replace(", scales_terms = false", "")
    assert_close(*results(theirs, *divided), expected, atol=1e-5)


@pytest.mark.parametrize("is_fused", [True, False], ids=["nan", "zeros"])
def test_a_query_that_sees_nothing(text, is_fused):
    def build(q, k, mask):
        if is_fused:
            return (q @ k.transpose() + mask).softmax() @ k
        return q.scaled_dot_product_attention(k, k, mask)

    shape = (1, 1, 32, 32)
    ttnn = text(graph_of(build, shape, shape, shape, dtype="bf16"), "ttnn")
    assert re.search(r'"ttnn.scaled_dot_product_attention".*"ttnn.where"', ttnn, re.DOTALL)
    q, k, mask = (normal(*shape, seed=seed).astype(bfloat16) for seed in range(3))
    mask[..., 3, :], mask[..., 4, 1:] = -np.inf, -np.inf
    (result,) = (each[0, 0].astype("f") for each in results(ttnn, q, k, mask))
    np.testing.assert_array_equal(result[3], np.full(32, np.nan if is_fused else 0))
    np.testing.assert_array_equal(result[4], k[0, 0, 0].astype("f"))


@pytest.mark.parametrize("dtype", ["i32", "f32"])
def test_remainder_is_the_same_with_the_sign_of_the_divisor(text, dtype):
    """tt-mlir lowers TTIR's to the library's, as the replacement does here."""
    t = f"tensor<5x{dtype}>"
    source = function(f"%a: {t}, %b: {t}", f'%0 = "ttir.remainder"(%a, %b) : ({t}, {t}) -> {t}')
    arrays = np.array([[17, -17, 17, -17, -6], [3, 3, -3, -3, 3]], f"{dtype[0]}4")
    ttir = text(source, "ttir")
    for emitted in (ttir, ttir.replace("ttir.remainder", "ttnn.remainder")):
        assert tcomp.interpret(tcomp.parse(emitted), *arrays)[0].tolist() == [2, -2, 2, -2, 0]


def test_group_norm_is_a_layer_norm(text):
    graph = graph_of(lambda x, w: x.group_norm(2, w, w, axis=3), (2, 3, 5, 8), (8,), dtype="bf16")
    arrays = normal(2, 3, 5, 8).astype(bfloat16), normal(8).astype(bfloat16)
    ttnn = text(graph, "ttnn")
    assert "group_norm" not in ttnn
    assert_close(*results(ttnn, *arrays), *tcomp.interpret(graph, *arrays))


def test_a_cache_is_filled_for_one_user_at_a_time(text):
    shapes = (4, 2, 64, 32), (2, 2, 5, 32)
    graph = graph_of(lambda cache, x: cache.fill_cache(x, batch_offset=1), *shapes)
    arrays = [normal(*shape) for shape in shapes]
    ttnn = text(graph, "ttnn")
    assert re.findall(r"batch_offset = (\d)", ttnn) == ["1", "2"]
    np.testing.assert_array_equal(*results(ttnn, *arrays), *tcomp.interpret(graph, *arrays))


@pytest.mark.parametrize(
    ("source", "result", "given", "expected", "flags"),
    [
        ("f32", "i1", np.float32([0, -2, 0.5, 0]), [0, 1, 1, 0], []),
        ("i1", "f32", np.array([0, 1, 1, 0], bfloat16), [0, 1, 1, 0], []),
        ("i16", "f32", np.int32([-300, 0, 1, 300]), [-300, 0, 1, 300], []),
        ("f16", "f32", np.float32([-2, 0, 1025, 1]), [-2, 0, 1025, 1], []),
        ("i32", "i8", np.int32([200, -129, 127, -128]), [-56, 127, 127, -128], []),
        ("f32", "i8", np.float32([200, -129, 1.9, -1.9]), [127, -128, 1, -1], []),
        ("i32", "i64", np.int32([-5, 0, 1, 2**31 - 1]), [-5, 0, 1, 2**31 - 1], []),
        ("ui32", "i64", np.uint32([5, 0, 1, 2**32 - 1]), [5, 0, 1, 2**32 - 1], []),
        ("f32", "i64", np.float32([-5.5, 0, 1, 1e6]), [-5, 0, 1, 10**6], ["--narrow"]),
        ("i64", "f64", np.int32([-5, 0, 1, 10**6]), [-5, 0, 1, 10**6], ["--narrow"]),
    ],
)
def test_only_types_that_the_runtime_holds(text, source, result, given, expected, flags):
    ttnn = text(cast(source, result), "ttnn", "--no-fallback", *flags)
    assert not re.search(r"(x|, )(i1|i8|i16|i64|f16|f64)\b", ttnn)
    assert results(ttnn, given)[0].astype("d").tolist() == expected


def test_what_needs_64_bits_is_refused(emit):
    status, out, err = emit(cast("f32", "i64"), "ttnn")
    assert (status, out) == (2, "")
    assert re.search(r"a\.mlir:2:\d+: error: .* not i64; --narrow gives it", err)


def test_an_op_on_the_host_is_not_printed_in_silence(emit):
    graph = graph_of(lambda x: x.sort()[0], (2, 8))
    status, out, err = emit(graph, "ttnn")
    assert status == 0
    assert re.search(
        r"warning: .*a\.mlir:\d+:\d+: tt-mlir cannot run .* ttnn\.sort: .*--narrow", err
    )
    np.testing.assert_array_equal(*results(out, normal(2, 8)), np.sort(normal(2, 8)))


def test_finished_ttnn_that_means_more_than_tt_mlir_reads_is_refused(emit):
    lower(module := load_ttir(SINK.source("bf16")), Options())
    status, _, err = emit(to_text(module), "ttnn")
    assert status == 2
    assert "tt-mlir has no word for a sink" in err


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: a.typecast("f32") * 0.5,
        lambda a, b: (a.maximum(b) * b, a < b, a.sum(0), a.abs().argmax(0)),
        lambda a, b: (a.typecast("f32") * 300.5).typecast(a.dtype),
        lambda a, b: (a.pad([(1, 1)], -3), *a.sort(0)),
    ],
)
def test_short_integers_give_the_same_bits_if_taken_as_unsigned(text, build, bits):
    graph = graph_of(build, (6,), (6,), dtype=f"i{bits}")
    arrays = np.array([[-128, -56, -1, 0, 100, 127], [3, -70, 1, -1, 100, -128]], f"int{bits}")
    expected, ttir = tcomp.interpret(graph, *arrays), text(graph, "ttir")
    unsigned = re.sub(rf"xs?i{bits}>", f"xui{bits}>", ttir)
    for source, given in ((ttir, arrays), (unsigned, arrays.view(f"uint{bits}"))):
        for got, wanted in zip(results(source, *given), expected, strict=True):
            np.testing.assert_array_equal(got.view(wanted.dtype), wanted)


def test_no_option_is_ignored_in_silence_for_ttir(emit):
    assert "change nothing here" in emit(graph_of(abs, (4,)), "ttir", "--dtype=bf16").err
    counting = function("%a: tensor<4xi32>", "%0 = stablehlo.popcnt %a : tensor<4xi32>")
    status, _, err = emit(counting, "ttir", "--no-fallback")
    assert (status, "fallback is off" in err) == (2, True)
