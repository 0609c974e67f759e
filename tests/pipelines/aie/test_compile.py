"""TTIR and linalg on the array."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from xdsl.ir import Block

import tcomp
from tcomp.core.dtypes import DType
from tcomp.dialects.aie.device import memref_type
from tcomp.layout.access import Access
from tcomp.targets.aie import CORE
from tcomp.transforms.aie import mapping, transfers
from tcomp.transforms.common.inline import Inline
from tests.harness import assert_checks, cli, refusal
from tests.pipelines.aie.programs import attention, graph, matmul, ragged_mlp, random_graph


def summary(source, **options):
    return tcomp.compile(source, **{"target": "npu1", **options}).summary()["programs"][0]


def emitted(source, tmp_path, *flags):
    (path := tmp_path / "source.mlir").write_text(str(source))
    status, out, err = cli("compile", path, "--emit", "aie", *flags)
    assert status == 0, err
    return out


def test_identity_on_four_by_eight_cores_gives_b_exactly(tmp_path):
    b = np.repeat(np.arange(256, dtype=np.float32), 256).reshape(256, 256)
    source = matmul(256, 256, 256)
    (c,) = tcomp.compile(source, target="npu2").run(np.eye(256, dtype=np.float32), b)
    np.testing.assert_array_equal(c, b)
    assert emitted(source, tmp_path, "--target", "npu2").count("aie.core(") == 32


@pytest.mark.parametrize(
    "case", [(1, 300, 70, "f32"), (97, 101, 103, "bf16"), (24, 4096, 40, "bf16"), (1, 7, 1, "i8")]
)
def test_matmuls(case):
    assert_checks(matmul(*case), target="npu1", fallback=False)


@pytest.mark.parametrize("dtype", ["i8", "i16", "i32"])
def test_integer_sums_wrap_as_numpy_does(dtype):
    info, random = np.iinfo(f"int{dtype[1:]}"), np.random.default_rng(0)
    a, b = (random.integers(info.min, info.max, s, info.dtype) for s in ((13, 700), (700, 5)))
    (c,) = tcomp.compile(matmul(13, 700, 5, dtype), target="npu1").run(a, b)
    np.testing.assert_array_equal(c, a @ b)


def test_bf16_sums_are_kept_in_f32():
    ones = np.ones((64, 4096), ml_dtypes.bfloat16)
    (c,) = tcomp.compile(matmul(64, 4096, 64, "bf16"), target="npu1").run(ones, ones.T)
    assert (c == 4096).all()


def test_whole_array_matmul_moves_no_more_than_upstreams_design():
    # There, with tiles of 64x64x32: A four times, B twice, and C once, if C is bf16.
    assert summary(matmul(512, 512, 512, "bf16"))["transfers"]["bytes"] <= 7 * 512 * 512 * 2


@pytest.mark.parametrize("model", [ragged_mlp, attention])
def test_models_leave_only_their_softmax_on_the_host(model):
    assert_checks(model(), target="npu1")
    assert [entry["op"] for entry in summary(model())["on_host"]] == ["ttir.softmax"]


@pytest.mark.parametrize("seed", range(4))
def test_random_ops(seed):
    assert_checks(random_graph(np.random.default_rng(seed)), target="npu1", fallback=False)


def test_long_sequences_reuse_their_descriptors(monkeypatch):
    monkeypatch.setattr(mapping, "CORE", replace(CORE, memory_bytes=1200))
    source = graph(lambda a, b: a @ b, (3, 40, 9), (3, 9, 40), dtype="i32")
    assert summary(source)["transfers"]["descriptors"] > 4 * 12  # Four for each of 12 channels.
    assert_checks(source, target="npu1")


def test_a_transfer_may_start_where_none_of_its_strides_leads():
    a = mapping.Operand((2, 0, 1), DType.F32)
    nest = mapping.Nest((20011, 4, 3), (a,), a._replace(axes=(0, 1, 2)))
    plan = mapping.Mapping(nest, 4, by_row=0, by_column=1, tile=(2502, 1, 1))
    block = Block(arg_types=[memref_type(plan.padded(each)) for each in nest.operands])
    fifos = [[f"{side}{column}" for column in range(4)] for side in ("in", "out")]
    ops = list(transfers.sequence(plan, "npu1", block.args, fifos))
    for fifo, pattern in zip(fifos[0], transfers.patterns(plan, 0), strict=True):
        walks = [op.access for op in ops if op.operands and op.metadata.string_value() == fifo]
        np.testing.assert_array_equal(
            np.concatenate([walk.addresses() for walk in walks]),
            Access.of(pattern.offset, pattern.transformation_dims).addresses(),
        )
        assert len(walks) == (1 if fifo == "in0" else 2)


def test_a_core_transposes_what_no_descriptor_can(tmp_path):
    x = np.random.default_rng(0).integers(-128, 128, (67, 130), np.int8)
    source = graph(lambda x: x.permute(1, 0), x.shape, dtype="i8")
    np.testing.assert_array_equal(
        tcomp.compile(source, target="npu1", fallback=False).run(x)[0], x.T
    )
    assert "linalg.generic" in emitted(source, tmp_path)


def test_a_scalar_is_broadcast():
    assert_checks(
        graph(lambda x, y: x * y, (9, 31), (), dtype="bf16"), target="npu1", fallback=False
    )


def test_alike_ops_share_a_design():
    program = summary(graph(lambda x, w: x @ w @ w @ w, (8, 8), (8, 8)))
    assert (program["ops"], program["load_time_ops"]) == ({"aiex.launch": 3}, {"aie.device": 1})


@pytest.mark.parametrize("seed", range(8))
def test_a_binary_is_the_same_whether_or_not_every_core_is_spelt_out(seed, tmp_path):
    source = [ragged_mlp(), attention(), random_graph(np.random.default_rng(seed))][min(seed, 2)]
    tcomp.compile(source, target="npu2").save(short := tmp_path / "short.tcb")
    # A user's pass gets to see every core.
    tcomp.compile(source, target="npu2", passes=[Inline()]).save(spelt := tmp_path / "spelt.tcb")
    assert short.read_bytes() == spelt.read_bytes()


def test_what_is_emitted_reads_back_and_runs(tmp_path):
    source = graph(lambda a, b, c: (a @ b + c).softmax(-1), (5, 9), (9, 7), (5, 7), dtype="bf16")
    text = emitted(source, tmp_path)
    assert str(tcomp.parse(text)) == text
    assert_checks(tcomp.parse(text))
    inputs = [
        np.random.default_rng(0).normal(size=s).astype(ml_dtypes.bfloat16)
        for s in ((5, 9), (9, 7), (5, 7))
    ]
    direct, again = (
        tcomp.compile(s, target="npu1").run(*inputs) for s in (source, tcomp.parse(text))
    )
    np.testing.assert_array_equal(direct, again)


def test_linalg_products_start_from_their_outputs():
    source = tcomp.parse("""
        func.func @f(%a: tensor<5x9xi8>, %b: tensor<7x9xi8>, %c: tensor<5x7xi16>)
            -> tensor<5x7xi16> {
          %0 = linalg.matmul_transpose_b ins(%a, %b : tensor<5x9xi8>, tensor<7x9xi8>)
              outs(%c : tensor<5x7xi16>) -> tensor<5x7xi16>
          return %0 : tensor<5x7xi16>
        }""")
    assert_checks(source, target="npu1", fallback=False)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (matmul(4, 4, 4, "f64"), "f32, bf16, i8, i16, i32"),
        (graph(lambda a, b: a > b, (4,), (4,)), "not i1"),
        (graph(lambda a: a.sum(0), (4, 4)), "no reduction but a matmul"),
    ],
)
def test_the_host_runs_the_rest_and_says_why(source, reason):
    assert_checks(source, target="npu1")
    assert reason in refusal(tcomp.compile, source, target="npu1", fallback=False)
    assert any(reason in entry["reason"] for entry in summary(source)["on_host"])
