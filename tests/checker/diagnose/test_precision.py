import numpy as np
import pytest

import tcomp
from tcomp.checker.reference import bfp
from tcomp.core import blockfloat
from tcomp.core.dtypes import DType, convert
from tests.checker.diagnose.layer import layer
from tests.harness import SAMPLES, assert_checks, cli, function, graph_of, normal, refusal

W, X = normal(70, 40), normal(5, 70, seed=1)


@pytest.mark.parametrize("format", blockfloat.FORMATS)
def test_the_references_block_floats_are_the_packers(format):
    random = np.random.default_rng(0)
    values = normal(200, 40) * np.exp2(
        random.integers(-135, 120, (200, 1)) + random.integers(0, 6, 40)
    )
    values = np.concatenate([values, random.integers(-256, 256, (50, 40))]).astype(np.float32)
    values[0, 0], values[1, 17] = np.inf, np.nan
    np.testing.assert_array_equal(bfp.rounded(values, format), blockfloat.rounded(values, format))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("format", blockfloat.FORMATS)
def test_a_weight_is_rounded_and_stored_packed(format, optimize, strict, tmp_path):
    graph = graph_of(lambda x: x @ x._graph.constant(W.T).T, X.shape)
    tcomp.compile(graph, weight_dtype=format, optimize=optimize).save(tmp_path / "a.tcb")
    data = (tmp_path / "a.tcb").read_bytes()
    assert blockfloat.pack(W, format).tobytes() in data
    assert len(data) - 6 * blockfloat.tile_bytes(format) < W.size, "there is another copy"
    (result,) = tcomp.load(tmp_path / "a.tcb").run(X, strict=strict)
    tcomp.testing.assert_close(result, X @ blockfloat.rounded(W, format))


@pytest.mark.parametrize(
    "options",
    [{"dtype": "bf16"}, {"weight_dtype": "bfp4"}, {"dtype": "bf16", "weight_dtype": "bfp8"}],
)
@pytest.mark.parametrize("strict", [False, True])
def test_lower_precisions_pass_their_check_and_keep_the_declared_types(options, strict):
    for source in (layer(), SAMPLES / "mlp.mlir"):
        assert_checks(source, strict=strict, fallback=False, **options)
        (program,) = tcomp.compile(source, **options).summary()["programs"]
        assert {port["dtype"] for port in program["inputs"] + program["outputs"]} == {"f32"}


def test_bf16_computes_in_bf16():
    (result,) = tcomp.compile(graph_of(lambda x: x * x, X.shape), dtype="bf16").run(X)
    half = convert(X, DType.BF16).astype(np.float32)
    np.testing.assert_array_equal(result, convert(half * half, DType.BF16).astype(np.float32))


def test_a_mask_of_the_lowest_f32_stays_finite_in_bf16():
    graph = graph_of(lambda x: (x > 0).astype("f32") * float(np.finfo(np.float32).min), X.shape)
    assert np.isfinite(tcomp.compile(graph, dtype="bf16").run(X)[0]).all()
    assert_checks(graph, X, dtype="bf16")


def two_weights():
    graph = tcomp.Graph()
    x = graph.input((8, 64), name="x")
    loud, quiet = (graph.input((64, 64), name=name) for name in ("loud", "quiet"))
    graph.output(x @ quiet * 0.01 + x @ loud)
    return graph


def test_weights_are_ranked_by_their_effect_on_the_results():
    ranked = tcomp.check(two_weights(), weight_dtype="bfp4").weights
    assert list(ranked) == ["loud", "quiet"]
    assert ranked["loud"] / ranked["quiet"] == pytest.approx(100, rel=0.3)


def test_ops_are_ranked_by_their_effect_on_the_results():
    """The first subtraction loses the most digits, but hardly counts."""

    def formula(x):
        return ((x + 512) - 512) * 1e-6 + (x.tanh() + 8) * 1

    text = str(tcomp.check(graph_of(lambda x: formula(x).exp(), (64,)), dtype="bf16"))
    ranked = [line.split()[1] for line in text.partition("adds to the results:\n")[2].splitlines()]
    assert ranked.index("ttir.exp") < ranked.index("ttir.tanh")
    assert "ttir.subtract" not in ranked[: ranked.index("ttir.tanh")]


def test_a_weight_is_overridden_by_name_or_pattern(tmp_path):
    (tmp_path / "a.mlir").write_text(str(two_weights()))
    for name in ("loud", "l*"):
        out = cli(
            "check", tmp_path / "a.mlir", "--weight-dtype=bfp4", f"--weight-dtype={name}=bf16"
        ).out
        assert "quiet  bfp4" in out
        assert "loud  bfp4" not in out
    assert "nearest are loud" in refusal(
        tcomp.compile, two_weights(), weight_dtype={"lowd": "bfp8"}
    )


def test_block_floats_in_ttnn_text_read_back(tmp_path):
    (tmp_path / "a.mlir").write_text(str(graph_of(lambda x: x @ W, X.shape)))
    text = cli("compile", tmp_path / "a.mlir", "--weight-dtype=bfp8", "--emit=ttnn").out
    assert "tensor<70x40x!ttcore.tile<32x32, bfp_bf8>" in text
    (result,) = tcomp.compile(tcomp.parse(text)).run(X)
    tcomp.testing.assert_close(result, X @ blockfloat.rounded(W, "bfp8"))
    assert "need TTIR" in refusal(tcomp.compile, tcomp.parse(text), dtype="bf16")


@pytest.mark.parametrize("dtype", [None, "bf16"])
def test_each_pass_rounds_a_constant_once(dtype):
    graph = graph_of(lambda x: x @ W, X.shape)
    assert_checks(graph, weight_dtype="bfp4", dtype=dtype, each_pass=True)


BATCH = normal(3, 5, 70)


@pytest.mark.parametrize(
    ("x", "product", "expected"),
    [
        (X.T, lambda x, w: w.T @ x, lambda q: q(W.T) @ X.T),
        (X, lambda x, w: x @ w[:, 3:30], lambda q: X @ q(W[:, 3:30])),
        (BATCH, lambda x, w: x @ w.broadcast_to((3, 70, 40)), lambda q: BATCH @ q(W)),
        (X, lambda x, w: x @ w @ w.T, lambda q: X @ q(W) @ q(W.T)),
    ],
    ids=["on the left", "sliced", "broadcast", "tied"],
)
def test_the_weight_is_found_and_nothing_else_is_rounded(x, product, expected):
    graph = graph_of(lambda x: product(x, x._graph.constant(W)), x.shape)
    (result,) = tcomp.compile(graph, weight_dtype="bfp4").run(x)
    tcomp.testing.assert_close(result, expected(lambda w: blockfloat.rounded(w, "bfp4")))
    assert_checks(graph, x, weight_dtype="bfp4", strict=True)


def test_a_program_with_no_weights_gets_a_warning():
    with pytest.warns(UserWarning, match="changes nothing"):
        tcomp.compile(graph_of(lambda x: x.relu(), X.shape), weight_dtype="bfp8")


def ttnn_tensor(element, mesh=""):
    shard = f"memref<1x1x!ttcore.tile<32x32, {element}>, #ttnn.buffer_type<dram>>"
    layout = f"(d0, d1) -> (d0, d1), <1x1>, {mesh}{shard}, <interleaved>"
    return f"tensor<32x32xbf16, #ttnn.ttnn_layout<{layout}>>"


@pytest.mark.parametrize(
    ("op", "before", "after", "format"),
    [
        ("typecast", "bfp_bf8", "bf16", "bfp8"),
        ("abs", "bf16", "bfp_bf4", "bfp4"),
        ("to_memory_config", "bf16", "bfp_bf8", "bfp8"),
    ],
)
def test_any_tensor_of_block_floats_is_rounded(op, before, after, format):
    before, after = ttnn_tensor(before), ttnn_tensor(after)
    text = function(f"%a: {before}", f'%0 = "ttnn.{op}"(%a) : ({before}) -> {after}')
    binary, x = tcomp.compile(tcomp.parse(text)), convert(abs(normal(32, 32)), DType.BF16)
    np.testing.assert_array_equal(binary.run(x)[0], blockfloat.rounded(x, format))


@pytest.mark.parametrize("mesh", ['mesh = <"m">, ', 'mesh = #ttcore.tensor_mesh<"m">, '])
def test_a_cast_written_by_hand_rounds_in_both_modes(mesh):
    before, after = ttnn_tensor("bf16", mesh), ttnn_tensor("bfp_bf4")
    text = function(f"%a: {before}", f'%0 = "ttnn.typecast"(%a) : ({before}) -> {after}')
    binary, x = tcomp.compile(tcomp.parse(text)), convert(normal(32, 32), DType.BF16)
    for strict in (False, True):
        np.testing.assert_array_equal(
            binary.run(x, strict=strict)[0], blockfloat.rounded(x, "bfp4")
        )


def test_other_targets_have_no_block_floats():
    assert "not npu1" in refusal(tcomp.compile, two_weights(), weight_dtype="bfp8", target="npu1")
