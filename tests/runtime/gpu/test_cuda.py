"""`to("cuda")` and `--device cuda`. Tests that take `cuda` run on a real GPU where there is one."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import tcomp
from tcomp.runtime.devices.gpu.cuda import driver
from tests.harness import cli, graph_of, normal, refusal


def integers(*shape, seed=0):
    """So small that every sum here is exact in bf16, in any order."""
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(ml_dtypes.bfloat16)


WEIGHT = integers(40, 24, seed=99)


def layer():
    graph = tcomp.Graph()
    graph.output((graph.input((5, 40), "bf16") @ graph.constant(WEIGHT)).relu())
    return graph


@cache
def compiled(target="sm_80"):
    return tcomp.compile(layer(), target=target)


def assert_right(binary, seed=0):
    x = integers(5, 40, seed=seed)
    (y,) = binary.run(x)
    assert y.dtype == x.dtype
    np.testing.assert_array_equal(np.float32(y), np.maximum(np.float32(x) @ np.float32(WEIGHT), 0))
    return y


def test_each_target_that_the_gpu_runs_gives_the_right_values(cuda):
    for launched, target in enumerate(cuda.card.chips):
        assert_right(compiled(target).to("cuda"))
        assert cuda.count("cuGraphLaunch") > launched


def test_a_later_run_is_its_arguments_one_launch_and_its_results(cuda):
    binary = compiled().to("cuda:0")
    first = assert_right(binary)
    kept = first.copy()
    cuda.calls.clear()
    assert_right(binary, seed=1)
    made = [name for name, _ in cuda.calls if not name.startswith(("cuCtx", "cuStreamSync"))]
    assert made == ["cuMemcpyHtoDAsync_v2", "cuGraphLaunch", "cuMemcpyDtoHAsync_v2"]
    assert cuda.uploaded == integers(5, 40).nbytes
    assert first.tobytes() == kept.tobytes()


def test_threads_share_a_binary_from_its_first_run(cuda):
    binary = compiled().to("cuda")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: assert_right(binary, seed).tobytes(), range(16)))
    assert len(set(results)) == 16


def test_a_copy_outlives_its_original(cuda):
    assert_right(binary := compiled().to("cuda"))
    binary = copy.deepcopy(binary)
    assert_right(binary, seed=1)


def test_an_argument_need_not_be_contiguous(cuda):
    binary = tcomp.compile(graph_of(lambda x: x * x + x, (3, 7)), target="sm_80").to("cuda")
    x = np.float32(integers(7, 6)).T[::-2]
    np.testing.assert_array_equal(binary.run(x)[0], x * x + x)


T, STEP = "tensor<4x8xf32>", "tensor<i32>"
SORTED = f"""
func.func @main(%x: {T}) -> {T} {{
  %square = stablehlo.multiply %x, %x : {T}
  %sorted = "stablehlo.sort"(%square) <{{dimension = 1 : i64}}> ({{
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }}) : ({T}) -> {T}
  %y = stablehlo.maximum %sorted, %x : {T}
  return %y : {T}
}}"""
LOOP = f"""
func.func @main(%x: {T}, %n: {STEP}) -> {T} {{
  %zero = stablehlo.constant dense<0> : {STEP}
  %one = stablehlo.constant dense<1> : {STEP}
  %start = stablehlo.negate %x : {T}
  %r:2 = stablehlo.while(%i = %zero, %y = %start) : {STEP}, {T} cond {{
    %more = stablehlo.compare LT, %i, %n : ({STEP}, {STEP}) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %next = stablehlo.add %i, %one : {STEP}
    %z = stablehlo.add %y, %y : {T}
    stablehlo.return %next, %z : {STEP}, {T}
  }}
  %end = stablehlo.subtract %r#1, %x : {T}
  return %end : {T}
}}"""


def test_a_host_op_between_kernels(cuda):
    binary = tcomp.compile(tcomp.parse(SORTED), target="sm_80").to("cuda")
    for seed in range(2):
        x = normal(4, 8, seed=seed)
        np.testing.assert_array_equal(binary.run(x)[0], np.maximum(np.sort(x * x), x))
    assert cuda.count("cuGraphLaunch") == 4


def test_a_loop_allocates_nothing_for_a_step(cuda):
    binary, x = tcomp.compile(tcomp.parse(LOOP), target="sm_80").to("cuda"), normal(4, 8)
    binary.run(x, np.int32(2))
    cuda.calls.clear()
    for steps in (0, 1, 5):
        np.testing.assert_array_equal(binary.run(x, np.int32(steps))[0], -x * 2**steps - x)
    assert cuda.count("cuGraphLaunch") and not cuda.count("cuMemAlloc_v2")


def test_the_run_command(cuda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tcomp.compile(tcomp.parse(SORTED), target="sm_80").save("a.tcb")
    np.save("x.npy", x := normal(4, 8))
    outcome = cli("run", "a.tcb", "--device", "cuda", "--input", "x.npy", "-o", "y.npy")
    assert outcome.status == 0, outcome.err
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(np.sort(x * x), x))
    assert cuda.count("cuGraphLaunch")


def test_the_check_command(cuda, tmp_path):
    (source := tmp_path / "a.mlir").write_text(str(layer()))
    outcome = cli("check", source, "--target", "sm_80", "--device", "cuda", "--no-fallback")
    assert outcome.status == 0, outcome.out + outcome.err
    assert cuda.count("cuGraphLaunch")


def test_no_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "LIBRARY", str(tmp_path / "libcuda.so.1"))
    monkeypatch.setattr(driver, "load", driver.load.__wrapped__)
    assert "found no NVIDIA driver" in refusal(compiled().to, "cuda")
    compiled().save(tmp_path / "a.tcb")
    outcome = cli("run", tmp_path / "a.tcb", "--device", "cuda")
    assert outcome.status and "found no NVIDIA driver" in outcome.err


def test_no_such_gpu(cuda):
    assert "there is no cuda:99: the NVIDIA driver sees " in refusal(compiled().to, "cuda:99")


@pytest.mark.parametrize("target", ["gfx942", "wormhole", "cpu"])
def test_a_binary_for_another_vendor(target):
    said = refusal(compiled(target).to, "cuda")
    assert target in said and "sm_80" in said


@pytest.mark.parametrize(
    ("target", "machine", "words"),
    [
        ("sm_80", {"count": 0}, "there is no cuda:0: the NVIDIA driver sees 0 GPUs"),
        ("sm_80", {"version": 10_020}, "CUDA 11.0 or later, and this one is for CUDA 10.2"),
        ("sm_90", {"version": 11_080}, "CUDA 12.0 or later, and this one is for CUDA 11.8"),
        ("sm_80", {"capability": (7, 5)}, "has 7.5; tcomp has no target for it"),
        ("sm_90", {"capability": (8, 6)}, "9.0 or later, and cuda:0 (Stand-in) has 8.6; compile"),
        ("sm_90a", {"capability": (8, 0)}, "has 8.0; compile for sm_80"),
        ("sm_90a", {"capability": (10, 0)}, "exactly, and cuda:0 (Stand-in) has 10.0; compile for"),
    ],
)
def test_a_machine_that_cannot_run_the_binary(standin, target, machine, words):
    standin(**machine)
    assert words in refusal(compiled(target).to, "cuda")


@pytest.mark.parametrize(
    ("target", "machine"),
    [
        ("sm_80", {"capability": (8, 0), "version": 11_000}),
        ("sm_90a", {"version": 12_000}),
        ("sm_90", {"capability": (12, 0)}),
    ],
)
def test_the_oldest_driver_and_a_later_gpu(standin, target, machine):
    standin(**machine)
    assert_right(compiled(target).to("cuda"))


def test_the_second_gpu(standin):
    standin(count=2)
    binaries = [compiled().to(f"cuda:{ordinal}") for ordinal in (1, 0)]
    for binary in binaries * 2:
        assert_right(binary)


def test_a_full_gpu_runs_the_binary_once_it_has_room(standin):
    machine = standin(memory=128)
    binary = compiled().to("cuda")
    said = refusal(assert_right, binary)
    assert "cuda:0 (Stand-in) is out of memory" in said and "128 B of its 128 B is free" in said
    machine.memory = 1 << 30
    assert_right(binary)


def test_dropping_a_binary_gives_its_memory_back_at_once(standin):
    machine = standin()
    assert_right(binary := compiled().to("cuda"))
    assert machine.alive["memory"]
    del binary
    assert not machine.alive
