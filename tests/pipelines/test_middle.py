"""What the shared optimizer gives each family of targets, and how their summaries name it."""

import pytest

import tcomp
from tests.harness import SAMPLES, assert_checks, cli, graph_of, refusal
from tests.pipelines.aie.programs import graph


def summary(source, target, **options):
    return tcomp.compile(source, target=target, **options).summary()["programs"][0]


def host_ops(source, target):
    return [(entry["op"], entry["reason"]) for entry in summary(source, target)["on_host"]]


def norm_then_gelu(x):
    centered = x - x.sum(-1, keepdims=True) / 8
    y = centered * ((centered * centered).sum(-1, keepdims=True) / 8 + 1e-5).rsqrt()
    return y * 0.5 * (1 + (y * 0.5**0.5).erf())


@pytest.mark.parametrize(
    ("target", "ops", "in_kernels"),
    [
        ("wormhole", {"ttnn.layer_norm", "ttnn.gelu"}, {}),
        ("gfx942", {"linalg.generic"}, {"ttir.layer_norm": 1, "ttir.gelu": 1}),
        ("npu1", {"ttir.layer_norm", "aiex.launch"}, {"ttir.gelu": 1}),
    ],
)
def test_fused_ops_arrive_in_the_binary(target, ops, in_kernels, tmp_path):
    tcomp.compile(graph(norm_then_gelu, (4, 8)), target=target).save(tmp_path / "a.tcb")
    (program,) = tcomp.load(tmp_path / "a.tcb").summary()["programs"]
    assert ops <= program["ops"].keys()
    assert program["fused_in_kernels"] == in_kernels


def test_nothing_is_fused_without_the_optimizer():
    assert not summary(graph(norm_then_gelu, (4, 8)), "gfx942", optimize=False)["fused_in_kernels"]


def test_attention_keeps_both_matmuls_on_a_matrix_unit_that_has_no_f32():
    def attend(q, k, v):
        q, k, v = (x.astype("bf16") for x in (q, k, v))
        return (q @ k).softmax(-1) @ v

    program = summary(graph(attend, *[(16, 16)] * 3), "gfx1100")
    assert program["ops"]["iree_codegen.inner_tiled"] == 2


@pytest.mark.parametrize(
    ("target", "narrow", "on_the_unit"),
    [("gfx908", "bf16", "iree_codegen.inner_tiled"), ("npu1", "f16", "aiex.launch")],
)
def test_a_matmul_stays_wide_where_the_unit_lacks_the_narrow_type(target, narrow, on_the_unit):
    g = tcomp.Graph()
    a, b = (g.input((4, 4), narrow).astype("f32") for _ in range(2))
    g.output(a @ b.transpose(1, 0))
    assert summary(g, target)["ops"][on_the_unit] == 1


@pytest.mark.parametrize(
    ("target", "shape", "dtype", "reason"),
    [
        ("npu1", (4,), "ui8", "the array takes f32, bf16, i8, i16, i32, not ui8"),
        ("gfx942", (0, 4), "f32", "it has an empty tensor, 0x4xf32"),
        ("npu1", (4,), "f16", "the array takes f32, bf16, i8, i16, i32, not f16"),
    ],
)
def test_a_host_op_has_its_ttir_name_and_its_own_reason(target, shape, dtype, reason):
    g = tcomp.Graph()
    g.output(g.input(shape, dtype) * g.input(shape, dtype))
    assert host_ops(g, target) == [("ttir.multiply", reason)]
    assert f"ttir.multiply: {reason}" in refusal(tcomp.compile, g, target=target, fallback=False)


def test_an_op_that_the_host_does_in_several_steps_counts_once():
    source = graph(lambda x: x.prod(0), (4, 4))
    assert host_ops(source, "npu1") == [("ttir.prod", "the array runs no reduction but a matmul")]
    assert "1 op would run" in refusal(tcomp.compile, source, target="npu1", fallback=False)


def test_a_generic_that_the_array_refuses_is_named_for_what_it_was():
    ((name, reason),) = host_ops(graph(lambda a, b: -a > b, (4,), (4,)), "npu1")
    assert name == "ttir.neg + ttir.gt" and "not i1" in reason


def test_a_matmul_on_the_array_is_not_named_for_its_bias_on_the_host():
    ((name, _),) = host_ops(graph(lambda a, b: a @ a + b > 0, (4, 4), (4,)), "npu1")
    assert name == "ttir.add + ttir.gt"


def test_the_array_says_what_is_inside_control_flow():
    source = tcomp.parse("""
        func.func @main(%p: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
          %0 = "stablehlo.if"(%p) ({
            %1 = stablehlo.negate %x : tensor<4xf32>
            stablehlo.return %1 : tensor<4xf32>
          }, {
            stablehlo.return %x : tensor<4xf32>
          }) : (tensor<i1>) -> tensor<4xf32>
          return %0 : tensor<4xf32>
        }""")
    assert ("ttir.neg", "it is inside control flow, which the host runs") in host_ops(
        source, "npu1"
    )


@pytest.mark.parametrize("target", ["cpu", "gfx942", "npu2"])
@pytest.mark.parametrize("flags", [[], ["--weight-dtype=bfp8"]])
def test_finished_ttnn_runs_on_other_families(target, flags, tmp_path):
    ttnn = tmp_path / "mlp.mlir"
    assert cli("compile", SAMPLES / "mlp.mlir", "--emit=ttnn", "-o", ttnn, *flags).status == 0
    assert_checks(ttnn, target=target)


def test_linalg_with_a_host_op_reads_back_for_a_gpu(tmp_path):
    (source := tmp_path / "a.mlir").write_text(str(graph_of(lambda x: x.cumprod(0).exp(), (8, 8))))
    text = cli("compile", source, "--emit", "linalg").out
    assert "ttnn.cumprod" in text
    assert tcomp.compile(tcomp.parse(text)).summary()["target"] == "gfx942"
