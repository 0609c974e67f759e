"""Every weight counts as on the device for the whole run, however it gets there."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.core import blockfloat
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.runtime.summary import summarize
from tests.harness import assert_checks, normal, refusal

GIB = 2**30


def inspected(source, **options):
    return summarize(lower(load_ttir(source), Options(**options)))["programs"][0]


def chain(layers, width, dtype="bf16", use=lambda x, w: x @ w, x_dtype=None):
    graph = tcomp.Graph()
    x = graph.input((32, width), x_dtype or dtype)
    for _ in range(layers):
        x = use(x, graph.input((width, width), dtype))
    graph.output(x)
    return graph


def quantized(x, w):
    return x @ (w.astype("bf16") * x._graph.input((1, w.shape[1]), "bf16"))


def spread(x, w):
    """As JAX writes it, with the scale as large as the weight."""
    return x @ (w.astype("bf16") * x._graph.input((1, w.shape[1]), "bf16").broadcast_to(w.shape))


@pytest.mark.parametrize(
    ("graph", "options", "least", "most"),
    [
        (lambda: chain(30, 16384, "f16"), {}, 30, 31),
        (lambda: chain(30, 16384, "f16"), {"narrow": True}, 15, 16),
        (lambda: chain(30, 16384, "f64"), {"narrow": True}, 30, 31),
        (lambda: chain(30, 16384, "f32"), {"dtype": "bf16"}, 15, 16),
        (lambda: chain(30, 16384, "i8", quantized, "bf16"), {}, 15, 17),
        (lambda: chain(30, 16384, "i8", spread, "bf16"), {}, 15, 17),
        (lambda: chain(30, 16384, "f16", lambda x, w: (w @ x.T).T.relu()), {}, 30, 31),
        (lambda: chain(30, 16384, "f16"), {"target": "gfx942"}, 15, 17),
        (lambda: chain(30, 16384, "f32"), {"target": "gfx942", "dtype": "bf16"}, 15, 32),
        (lambda: chain(30, 16384, "bf16"), {"target": "sm_80", "optimize": False}, 15, 17),
    ],
)
def test_whatever_its_type(graph, options, least, most):
    assert least * GIB <= inspected(graph(), **options)["peak_bytes"]["dram"] < most * GIB


def test_weights_on_the_left_of_one_input():
    graph = tcomp.Graph()
    x = graph.input((16384, 32), "bf16")
    for _ in range(30):
        graph.output(graph.input((16384, 16384), "i8").astype("bf16") @ x)
    assert inspected(graph)["peak_bytes"]["dram"] >= 14.5 * GIB


def test_experts_that_the_host_picks_from():
    text = """func.func @main(%i: I, %x: tensor<32x16384xbf16>, %w: tensor<32x16384x16384xbf16>)
        -> tensor<32x16384xbf16> {
    %z = stablehlo.constant dense<0> : I
    %0 = stablehlo.dynamic_slice %w, %i, %z, %z, sizes = [1, 16384, 16384]
        : (tensor<32x16384x16384xbf16>, I, I, I) -> tensor<1x16384x16384xbf16>
    %1 = stablehlo.reshape %0 : (tensor<1x16384x16384xbf16>) -> tensor<16384x16384xbf16>
    %2 = stablehlo.dot_general %x, %1, contracting_dims = [1] x [0]
        : (tensor<32x16384xbf16>, tensor<16384x16384xbf16>) -> tensor<32x16384xbf16>
    return %2 : tensor<32x16384xbf16>
    }"""
    summary = inspected(tcomp.parse(text.replace("I", "tensor<i32>")))
    assert 16 * GIB <= summary["peak_bytes"]["dram"] < 18 * GIB


def test_weights_and_a_late_activation_add_up():
    graph = tcomp.Graph()
    x = graph.input((32, 16384), "bf16")
    for _ in range(20):
        x = x @ graph.input((16384, 16384), "bf16")
    graph.output(x.repeat([3 * 1024, 1]).exp())
    assert inspected(graph)["peak_bytes"]["dram"] >= (10 + 6) * GIB


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("kind", ["matrices", "filters", "filter arguments"])
def test_constants_and_filters(kind, optimize):
    graph = tcomp.Graph()
    x = graph.input((1, 2, 2, 256))
    for seed in range(8):
        weight = normal(256, 256, 1, 1, seed=seed)
        if kind == "matrices":
            x = x @ weight[:, :, 0, 0]
        else:
            x = x.conv2d(weight if kind == "filters" else graph.input(weight.shape))
    graph.output(x)
    assert inspected(graph, optimize=optimize)["peak_bytes"]["dram"] >= 8 * 256 * 256 * 4


def test_a_stored_binary_counts_them_too(tmp_path):
    binary = tcomp.compile(chain(8, 1024), weight_dtype="bfp4")
    binary.save(tmp_path / "a.tcb")
    assert tcomp.load(tmp_path / "a.tcb").summary() == binary.summary()
    assert binary.summary()["programs"][0]["peak_bytes"]["dram"] > 8 * 1024 * 576


def marked(mark):
    attributes = f'ttcore.weight_dtype = {mark}, ttir.name = "w"'
    text = f"""func.func @main(%x: T, %w: T {{{attributes}}}) -> T {{
    %0 = "ttir.permute"(%w) <{{permutation = array<i64: 1, 0>}}> : (T) -> T
    %1 = "ttir.matmul"(%x, %0) : (T, T) -> T
    return %1 : T
    }}"""
    return tcomp.parse(re.sub(r"\bT\b", "tensor<32x32xf32>", text))


@pytest.mark.parametrize(
    ("mark", "weight_dtype", "format"),
    [
        ("bfp_bf8", None, "bfp8"),
        ("bfp_bf4", None, "bfp4"),
        ("bfp_bf8", "bfp4", "bfp8"),
        ("bfp_bf8", {"w": "bfp4"}, "bfp4"),
        ("bfp_bf4", {"w": "f32"}, None),
    ],
)
def test_an_arguments_own_weight_dtype(mark, weight_dtype, format):
    source, x, w = marked(f'"{mark}"'), np.eye(32, dtype=np.float32), normal(32, 32)
    (result,) = tcomp.compile(source, weight_dtype=weight_dtype).run(x, w)
    np.testing.assert_array_equal(result, blockfloat.rounded(w.T, format) if format else w.T)
    assert_checks(source, weight_dtype=weight_dtype)


def test_a_weight_dtype_that_cannot_be_obeyed():
    assert 'bfp_bf8, bfp_bf4, bf16, f32, got "bfp_bf2"' in refusal(
        tcomp.compile, marked('"bfp_bf2"')
    )
    with pytest.warns(UserWarning, match="gfx942 has no block floats"):
        tcomp.compile(marked('"bfp_bf8"'), target="gfx942")


@pytest.mark.parametrize("target", ["wormhole", "cpu"])
def test_block_floats_stay_packed_for_a_matmul_in_f16(target):
    weight = np.random.default_rng(0).standard_normal((256, 512)).astype(np.float16)
    g = tcomp.Graph()
    g.output(g.input((32, 256), "f16") @ g.constant(weight))
    options = {"target": target, "weight_dtype": "bfp8"}
    assert tcomp.inspect(g, **options)["weight_bytes"] < 1.2 * weight.size
    assert tcomp.check(g, **options).ok


@pytest.mark.parametrize(("users", "on_host"), [(64, 0), (65, 1)])
def test_more_users_than_cores_decode_on_the_host(users, on_host):
    g = tcomp.Graph()
    query, keys = g.input((1, users, 4, 32), "bf16"), g.input((users, 1, 32, 32), "bf16")
    g.output(query.scaled_dot_product_attention_decode(keys, keys, g.input((users,), "i32")))
    assert tcomp.inspect(g)["programs"][0]["host_ops"] == on_host
