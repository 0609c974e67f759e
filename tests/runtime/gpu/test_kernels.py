"""Generated kernels, in the emulator and on this machine's GPU if it has one."""

import dataclasses
import re

import numpy as np
import pytest

import tcomp
from tcomp.core.dtypes import DType, convert
from tcomp.runtime.devices.gpu.emulator import Emulator
from tcomp.runtime.devices.gpu.listing import listing
from tcomp.targets import ASSEMBLY, gpu, mma
from tests.harness import SAMPLES, assert_checks, cli, graph_of, refusal, verdict_of
from tests.runtime.gpu import models
from tests.runtime.gpu.gpus import devices_for


def assert_gives(expected, source, *arrays, target="sm_80"):
    binary = tcomp.compile(source, target=target, fallback=False)
    for device in devices_for(target):
        (result,) = binary.to(device).run(*arrays)
        np.testing.assert_array_equal(result, convert(expected, DType.of(result.dtype)))


def whole(dtype, *shape):
    """Small whole numbers, whose sums are exact in any order."""
    return convert(np.random.default_rng(shape).integers(-2, 3, shape), DType.of(dtype))


def assert_multiplies(target, dtype, m, n, k):
    a, b = whole(dtype, m, k), whole(dtype, k, n)
    product = graph_of(lambda a, b: a @ b, a.shape, b.shape, dtype=dtype)
    assert "iree_codegen.inner_tiled" in str(tcomp.compile(product, target=target).summary())
    assert_gives(a.astype(int) @ b.astype(int), product, a, b, target=target)


def kernels_of(source, target):
    text = listing(tcomp.compile(source, target=target)._package)
    return re.findall(r"(\w+)_\w+<<<", text), text


@pytest.mark.parametrize("target", ASSEMBLY)
def test_a_ragged_product_goes_round_its_ring_of_stages(target):
    assert_multiplies(target, "bf16", 70, 50, 1200)


def test_a_model_checks():
    assert_checks(models.mlp("f16"), target="sm_80", device="emulator", fallback=False)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
def test_two_axes_of_a_layout_swapped_give_wrong_sums(monkeypatch, target):
    """The compiler is told that the left operand's two axes of lanes lie the other way round."""
    true = mma.find_intrinsic

    def swapped(name):
        left, *others = true(name).fragments
        left = left._replace(lane_strides=left.lane_strides[::-1])
        return dataclasses.replace(true(name), fragments=(left, *others))

    product = graph_of(lambda a, b: a @ b, (70, 64), (64, 50), dtype="f16")
    for module in (gpu, mma):
        monkeypatch.setattr(module, "find_intrinsic", swapped)
    assert verdict_of(product, target=target) == "ok"  # The simulation undoes any swizzle.
    assert verdict_of(product, target=target, device="emulator") == "FAILED"


def test_a_lane_loads_128_bits():
    _, text = kernels_of(graph_of(lambda a, b: a @ b, (64, 64), (64, 64), dtype="f16"), "sm_80")
    assert set(re.findall(r"ld\.shared\S+", text)) == {"ld.shared.v4.b32"}


def test_a_stored_binary_keeps_its_64_bit_layout(monkeypatch):
    shallow = mma.TiledMMA.of("NV_MMA_SYNC_F32_16x8x16_F16", intrinsics_n=2, intrinsics_k=2)
    monkeypatch.setattr(type(gpu.GPUS["sm_80"]), "_tiled", lambda *_: shallow)
    assert_multiplies("sm_80", "f16", 40, 30, 100)


def test_epilogues_repacking_and_softmax_take_no_kernels_of_their_own():
    b = models.Builder("bf16")
    x = b.linear(b.linear(b.input(128, 64), 256).gelu(), 128).softmax(-1)
    kinds, _ = kernels_of(b.giving(b.norm(b.linear(x, 64))), "sm_80")
    assert kinds == ["loops", "matmul", "matmul", "loops", "matmul", "loops"]


@pytest.mark.parametrize(
    ("shape", "axis", "target"),
    [((3, 1000), 1, "gfx942"), ((70, 5), 0, "sm_80"), ((2, 70_001), 1, "sm_80")],
    ids=["by warps", "across rows", "in pieces"],
)
def test_sums(shape, axis, target):
    x = whole("f32", *shape)
    assert_gives(x.sum(axis), graph_of(lambda x: x.sum(axis), shape), x, target=target)


def test_a_reduction_with_any_body_takes_its_terms_in_turn():
    horner = tcomp.parse("""
    func.func @main(%x: tensor<3x9xi32>, %y: tensor<3xi32>) -> tensor<3xi32> {
      %0 = linalg.reduce ins(%x : tensor<3x9xi32>) outs(%y : tensor<3xi32>) dimensions = [1]
        (%term: i32, %total: i32) {
          %1 = arith.addi %total, %total : i32
          %2 = arith.subi %1, %term : i32
          linalg.yield %2 : i32
        }
      return %0 : tensor<3xi32>
    }""")
    x, y = whole("i32", 3, 9), whole("i32", 3)
    assert_gives(y * 2**9 - x @ 2 ** np.arange(9)[::-1], horner, x, y)


def test_a_gather_may_index_by_a_reduction_of_its_own_rows():
    x = whole("f32", 6, 40)
    graph = graph_of(lambda x: x.gather(x.argmax(1, True).broadcast_to(6, 40), 1), x.shape)
    assert_gives(np.broadcast_to(x.max(1, keepdims=True), x.shape), graph, x)


def test_a_zero_from_a_relu_is_positive():
    x = np.array([-0.0, 0.0, -1.0], np.float32)
    assert_gives(np.full(3, np.inf), graph_of(lambda x: 1 / x.relu(), x.shape), x)


def test_a_float_that_becomes_one_bit_loses_its_fraction():
    source = tcomp.parse("""
    func.func @main(%x: tensor<4xf32>) -> tensor<4xi1> {
      %e = tensor.empty() : tensor<4xi1>
      %0 = linalg.map ins(%x : tensor<4xf32>) outs(%e : tensor<4xi1>) (%a: f32) {
        %1 = arith.fptosi %a : f32 to i1
        linalg.yield %1 : i1
      }
      return %0 : tensor<4xi1>
    }""")
    x, expected = np.array([0.5, -0.5, -1, -1.5], np.float32), np.array([0, 0, 1, 1], bool)
    assert_gives(expected, source, x)
    np.testing.assert_array_equal(tcomp.interpret(source, x)[0], expected)
    assert_checks(source, x, target="sm_80")


@pytest.mark.parametrize("index", [-1, 50, 2**31 - 1])
def test_an_index_out_of_range_is_the_error_that_the_host_gives(index):
    b = models.Builder("f16")
    graph = b.giving(b.graph.input((4,), "i32").embedding(b.weight(50, 8)))
    binary, ids = tcomp.compile(graph, target="sm_80"), np.array([3, index, 0, 49], np.int32)
    expected = refusal(binary.to("numpy").run, ids)
    assert f"index {index} is outside the 50 rows" in expected
    assert {refusal(binary.to(each).run, ids) for each in devices_for("sm_80")} == {expected}


def test_fits_counts_what_a_run_allocates(monkeypatch):
    """Here the plan takes more than the ops would, one by one."""
    graph, card = models.transformer("bf16"), gpu.GPUS["sm_80"]
    by_ops = tcomp.compile(graph, target="sm_80").summary()["programs"][0]["peak_bytes"]["dram"]
    monkeypatch.setitem(gpu.GPUS, "sm_80", dataclasses.replace(card, memory=by_ops))
    needed = re.search(r"\(([\d,]+) bytes\)", refusal(tcomp.compile, graph, target="sm_80"))
    room = int(needed[1].replace(",", ""))
    monkeypatch.setitem(gpu.GPUS, "sm_80", dataclasses.replace(card, memory=room))
    sizes, allocate = [], Emulator.allocate
    monkeypatch.setattr(Emulator, "allocate", lambda *x: sizes.append(x[1]) or allocate(*x))
    monkeypatch.setattr(Emulator, "record", lambda *_: lambda: None)
    monkeypatch.setattr(Emulator, "download", lambda _, address, array: array.fill(0))
    tcomp.compile(graph, target="sm_80").to("emulator").run(np.zeros((2, 33), np.int32))
    assert by_ops < sum(sizes) == room


@pytest.mark.parametrize(
    ("language", "target", "instruction"),
    [("ptx", "sm_80", "mma.sync.aligned.m16n8k16"), ("amdgcn", "gfx942", "v_mfma_f32_16x16x16")],
)
def test_the_command_prints_them(language, target, instruction):
    done = cli("compile", SAMPLES / "mlp.mlir", "--dtype=bf16", "--emit", language)
    assert f"@mlp, for {target}:" in done.out
    assert instruction in done.out


def test_a_target_without_kernels_is_refused():
    done = cli("compile", SAMPLES / "mlp.mlir", "--target=gfx1100", "--emit=amdgcn")
    assert "--emit amdgcn is for the targets gfx942, gfx90a, not gfx1100" in done.err
    binary = tcomp.compile(SAMPLES / "mlp.mlir", target="gfx950")
    assert "and this is for gfx950" in refusal(binary.to, "emulator")
    assert "unknown device 'cuda:x'" in refusal(binary.to, "cuda:x")
