"""The summary's count of the arithmetic in matmuls and convolutions."""

import runpy

import numpy as np
import pytest

import tcomp
from tests.harness import ROOT, SAMPLES, cli, graph_of
from tests.transforms.dma.test_compute import matmul as on_memrefs

TARGETS = ("wormhole", "cpu", "sm_80", "npu1")
ROW = np.arange(5, dtype=np.float32)[None]


def flops(source, **options):
    return tcomp.compile(source, **options).summary()["programs"][0]["flops"]


def layers(x, grouped, depthwise, transposed, dense):
    x = x.conv2d(grouped, groups=2, padding=1).conv2d(depthwise, groups=16)
    return x.conv_transpose2d(transposed, stride=2) @ dense


def attention(query, key):
    return query.scaled_dot_product_attention(key, key)


MODELS = {
    "windows": (
        (layers, (1, 5, 6, 4), (16, 2, 3, 3), (16, 1, 2, 2), (16, 3, 2, 2), (3, 7)),
        30 * 16 * 18 + 20 * 16 * 4 + 20 * 16 * 12 + 80 * 3 * 7,
    ),
    "attention": ((attention, (1, 4, 5, 32), (1, 2, 9, 32)), 2 * 4 * 5 * 9 * 32),
    "broadcast": ((lambda a, b: a @ b, (2, 1, 3, 5), (4, 5, 7)), 2 * 4 * 3 * 5 * 7),
    "vectors": ((lambda a, b: a @ b, (3, 5), (5,)), 15),
    "short dots": ((lambda a, b: a @ b, (100_000, 1, 3), (100_000, 3, 1)), 300_000),
    "constants": ((lambda x: x + x._graph.constant(ROW) @ x._graph.constant(ROW.T), (1, 1)), 5),
    "no matmul": ((lambda a, b: (a * b).sum(-1) + a.rms_norm().sum(-1), (3, 5), (3, 5)), 0),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_target_gives_the_same_total(name):
    model, multiply_adds = MODELS[name]
    graph = graph_of(*model, dtype="bf16")
    totals = {target: sum(flops(graph, target=target).values()) for target in TARGETS}
    assert totals == dict.fromkeys(TARGETS, 2 * multiply_adds)


def test_what_the_device_refuses_is_the_hosts():
    graph = graph_of(lambda a, b: (a @ b, a.astype("f16") @ b.astype("f16")), (3, 5), (5, 7))
    assert flops(graph, target="npu1") == {"device": 210, "host": 210}


def test_matmuls_that_share_their_tiles_of_zeros_keep_their_own_sizes():
    graph = graph_of(lambda a, b, c: (a @ b @ c).exp(), (3, 5), (5, 7), (7, 2))
    assert flops(graph, target="gfx942") == {"device": 2 * (105 + 42), "host": 0}


@pytest.mark.parametrize("name", ["wormhole", "npu1", "sm_80", "gfx942", "gfx1100"])
def test_a_binary_of_format_1(name):
    binary = tcomp.load(ROOT / "tests" / "binary" / "format1" / f"{name}.tcb")
    assert binary.summary()["programs"][0]["flops"] == {"device": 2 * 3 * 8 * 5, "host": 0}


LOOP = """
func.func @main(%x: tensor<4x4xf32>, %given: tensor<i32>) -> tensor<4x4xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, tensor<4x4xf32>
  cond {
    %below = stablehlo.compare LT, %i, END : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %below : tensor<i1>
  } do {
    %next = stablehlo.add %i, %i : tensor<i32>
    %z = stablehlo.dot %y, %x : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<4x4xf32>
  }
  return %0#1 : tensor<4x4xf32>
}"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("end", "trips"), [("%nine", 4), ("%given", 1)])
def test_a_loop_counts_each_trip_unless_they_depend_on_data(target, end, trips):
    counts = flops(tcomp.parse(LOOP.replace("END", end)), target=target)
    assert sum(counts.values()) == trips * 2 * 4**3


def test_loops_on_memrefs():
    assert flops(tcomp.parse(on_memrefs("i8", "i32"))) == {"device": 2 * 16 * 24 * 8, "host": 0}


def test_a_design_whose_cores_loop_for_ever():
    build = runpy.run_path(str(SAMPLES / "aie" / "whole_array_matmul.py"))["whole_array_matmul"]
    assert flops(build(512, 128, 256)) == {"device": 2 * 512 * 128 * 256, "host": 0}


def test_inspect_shows_each_sides_share():
    out = cli("inspect", ROOT / "tests" / "binary" / "format1" / "sm_80.tcb").out
    assert (
        "FLOPs of matmuls and convolutions\n    device  240  100.00%\n    host    0    0.00%" in out
    )
