"""Whole programs on GPUs."""

import dataclasses

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tcomp.targets import mma
from tests.harness import assert_checks, cli, ops_of, refusal
from tests.ops.table import CASES
from tests.pipelines.gpu.sources import whole

TILED = "iree_codegen.inner_tiled"
HAS_F32 = ("gfx908", "gfx90a", "gfx942", "gfx950")
SAMPLE = ("gfx942", "gfx1100", "sm_80")
"""One GPU for each kind of instruction. The slow tests take the others."""

each_gpu = pytest.mark.parametrize("target", SAMPLE)


def weight(graph, dtype, *shape):
    values = np.random.default_rng(shape).normal(0, shape[0] ** -0.5, shape)
    return graph.constant(convert(values, DType.of(dtype)))


def mlp(dtype="f32", batch=(19,), activation="gelu"):
    graph = tcomp.Graph()
    x = graph.input((*batch, 45), dtype)
    x = getattr(x @ weight(graph, dtype, 45, 37) + weight(graph, dtype, 37), activation)()
    graph.output(x @ weight(graph, dtype, 37, 10) + weight(graph, dtype, 10))
    return graph


def attention(dtype):
    graph = tcomp.Graph()
    x = graph.input((2, 13, 24), dtype)
    q, k, v = (
        (x @ graph.input((24, 24), dtype)).reshape((2, 13, 3, 8)).permute((0, 2, 1, 3))
        for _ in range(3)
    )
    heads = (q @ k.permute((0, 1, 3, 2)) * 0.35).softmax(-1) @ v
    joined = heads.permute((0, 2, 1, 3)).reshape((2, 13, 24))
    graph.output(x + joined @ weight(graph, dtype, 24, 24))
    return graph


def product(dtype, m, n, k):
    graph = tcomp.Graph()
    graph.output(graph.input((m, k), dtype) @ graph.input((k, n), dtype))
    return graph


@each_gpu
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_ragged_mlp_stays_packed(target, dtype):
    assert_checks(mlp(dtype), target=target, fallback=False, strict=dtype == "f16")
    ops = ops_of(mlp(dtype), target=target)
    if dtype == "f16" or target in HAS_F32:
        assert (ops["linalg.pack"], ops[TILED], ops["linalg.unpack"]) == (1, 2, 1)
    else:
        assert ops == {"linalg.matmul": 2, "linalg.generic": 2}
    assert ops["linalg.generic"] == 2


@each_gpu
def test_attention_runs_on_the_device(target):
    dtype = "f32" if target in HAS_F32 else "f16"
    assert_checks(attention(dtype), target=target, fallback=False, strict=True)
    assert ops_of(attention(dtype), target=target)[TILED] == 6


@pytest.mark.parametrize("case", [c for c in CASES if "attention" in c.name], ids=lambda c: c.name)
def test_attention_as_one_op_has_its_products_on_the_device(case):
    assert ops_of(case.source("f32"), target="gfx942")[TILED] == 2


def test_layers_that_an_exporter_flattened_stay_packed():
    graph = tcomp.Graph()
    x = graph.input((2, 7, 20), "f32")
    for _ in range(2):
        x = (x.reshape((14, 20)) @ weight(graph, "f32", 20, 20)).reshape((2, 7, 20)).tanh()
    graph.output(x)
    assert_checks(graph, target="gfx942")
    assert ops_of(graph, target="gfx942")["linalg.unpack"] == 1


@pytest.mark.parametrize(("rank", "tiled"), [(23, 2), (24, 0)])
def test_a_product_of_very_high_rank_runs(rank, tiled):
    graph = mlp(batch=(1,) * (rank - 2) + (3,))
    assert_checks(graph, target="gfx942")
    assert ops_of(graph, target="gfx942").get(TILED, 0) == tiled


def test_weights_are_packed_at_load():
    (program,) = tcomp.compile(mlp(), target="gfx942").summary()["programs"]
    assert program["load_time_ops"]["linalg.pack"] == 4
    assert program["transfers"] == {"descriptors": 2, "bytes": 4 * 19 * (45 + 10)}
    assert program["peak_bytes"]["dram"] > 4 * (48 * 48 + 48 * 16)


def test_the_summary_shows_what_packed_tensors_stand_for():
    (program,) = tcomp.compile(mlp(), target="gfx942").summary()["programs"]
    padded = {(19, 45): 32 * 48, (45, 37): 48 * 48, (19, 37): 32 * 48, (37, 10): 48 * 16}
    padded[19, 10] = 32 * 16
    sizes = {
        (tuple(each["shape"]), each["logical_bytes"], each["stored_bytes"])
        for each in program["largest_tensors"]
        if each["logical_bytes"] < each["stored_bytes"]
    }
    assert sizes == {((m, n), 4 * m * n, 4 * count) for (m, n), count in padded.items()}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("activation", ["exp", "reciprocal", "log"])
def test_what_a_generic_leaves_in_the_padding_is_not_summed(activation, strict):
    """There, these give 1, infinity and minus infinity."""
    graph = tcomp.Graph()
    x, w = graph.input((5, 7), "f32"), graph.input((7, 7), "f32")
    hidden = getattr(x @ w, activation)()
    graph.output(hidden @ w, hidden.permute((1, 0)) @ hidden)
    arrays = [np.random.default_rng(0).uniform(0.1, 0.5, s).astype("f") for s in ((5, 7), (7, 7))]
    assert_checks(graph, *arrays, target="gfx942", strict=strict)


@np.errstate(invalid="ignore")  # BLAS multiplies its own padding by the infinity.
def test_an_infinity_stays_in_its_row():
    graph = tcomp.Graph()
    x, w = graph.input((5, 7), "f32"), graph.input((7, 7), "f32")
    graph.output(x @ w @ w)
    x, w = np.ones((5, 7), "f"), np.ones((7, 7), "f")
    x[2, 3] = np.inf
    np.testing.assert_array_equal(tcomp.compile(graph, target="gfx942").run(x, w)[0], x @ w @ w)


def test_what_has_no_kernel_is_named_and_runs_on_the_host():
    graph = tcomp.Graph()
    graph.output((graph.input((6, 9), "f32") @ weight(graph, "f32", 9, 4)).cumprod(-1))
    assert_checks(graph, target="gfx90a")
    (program,) = tcomp.compile(graph, target="gfx90a").summary()["programs"]
    assert [(op["op"], op["reason"]) for op in program["on_host"]] == [
        ("ttir.cumprod", "gfx90a has no kernel for it")
    ]
    assert "ttir.cumprod" in refusal(tcomp.compile, graph, target="gfx90a", fallback=False)


def test_without_optimization_each_op_is_alone():
    assert_checks(mlp(), target="gfx942", optimize=False)
    assert ops_of(mlp(), target="gfx942", optimize=False)["linalg.unpack"] == 2


def test_the_linalg_stage_reads_back_and_runs(tmp_path):
    (source := tmp_path / "attention.mlir").write_text(str(attention("f16")))
    lowered = tmp_path / "linalg.mlir"
    assert cli("compile", source, "--target=sm_80", "--emit=linalg", "-o", lowered).status == 0
    assert cli("opt", lowered).out == lowered.read_text()
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 0.3, s).astype("f2") for s in ((2, 13, 24), *[(24, 24)] * 3)]
    assert_checks(lowered, *arrays, target="sm_80")
    first, second = (tcomp.compile(path, target="sm_80").run(*arrays) for path in (source, lowered))
    np.testing.assert_array_equal(first, second)
    assert "gfx942 has no instruction NV_MMA_SYNC" in refusal(tcomp.compile, lowered)


def test_a_program_that_is_too_large_does_not_fit():
    message = refusal(tcomp.compile, product("f16", 100_000, 100_000, 16), target="gfx1201")
    assert "does not fit gfx1201" in message


@pytest.mark.parametrize(("target", "gibibytes"), [("sm_80", 39), ("sm_90", 79)])
def test_a_program_must_leave_room_for_the_driver(target, gibibytes):
    graph = tcomp.Graph()
    graph.output(-graph.input((gibibytes, 1 << 29), "i8"))
    assert f"does not fit {target}" in refusal(tcomp.compile, graph, target=target)


def test_in_strict_mode_a_wrong_swizzle_gives_a_wrong_answer(monkeypatch):
    """The compiler is told that the lanes of a left operand run along K first."""
    true = mma.find_intrinsic("MFMA_F32_16x16x4_F32")
    swapped = true.fragments[0]._replace(lane_strides=(4, 1))
    wrong = dataclasses.replace(true, fragments=(swapped, *true.fragments[1:]))
    a, b = (whole(np.random.default_rng(seed), (16, 16)) for seed in range(2))

    def is_right():
        binary = tcomp.compile(product("f32", 16, 16, 16), target="gfx942")
        return np.array_equal(binary.run(a, b, strict=True)[0], a @ b)

    assert is_right()
    monkeypatch.setattr("tcomp.targets.gpu.find_intrinsic", lambda name: wrong)
    monkeypatch.setattr("tcomp.targets.mma.find_intrinsic", lambda name: wrong)
    assert not is_right()
