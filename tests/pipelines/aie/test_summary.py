"""What a program holds in the host's memory."""

import numpy as np

import tcomp
from tests.pipelines.aie.programs import graph, matmul


def summary(source):
    (program,) = tcomp.compile(source, target="npu1").summary()["programs"]
    assert list(program["peak_bytes"]) == ["dram", "l2", "l1"]
    return program


def sizes(program):
    return [(t["logical_bytes"], t["stored_bytes"]) for t in program["largest_tensors"]]


def test_a_design_holds_its_arguments():
    program = summary("samples/aie/dma_transpose.mlir")
    held = [4 * np.prod(port["shape"]) for port in program["inputs"]]
    assert program["peak_bytes"]["dram"] == sum(held)
    assert sizes(program) == [(size, size) for size in held]


def test_whole_tiles_are_read_in_place():
    program = summary(matmul(64, 32, 128))
    assert program["peak_bytes"]["dram"] == 4 * (64 * 32 + 32 * 128 + 64 * 128)
    assert sizes(program) == [(32768, 32768), (16384, 16384), (8192, 8192)]


def test_a_ragged_tensor_has_a_padded_copy():
    program = summary(graph(lambda x: x.abs(), (15,)))  # One element for each of 16 cores.
    assert sizes(program) == [(60, 64), (60, 64), (60, 60), (60, 60)]
    assert program["peak_bytes"]["dram"] == 248


def test_tensors_die_but_arguments_and_weights_stay():
    g = tcomp.Graph()
    x = g.input((64, 64), "f32").softmax(0).softmax(1).softmax(0).softmax(1)
    g.output(x @ g.constant(np.eye(64, dtype=np.float32)))
    assert summary(g)["peak_bytes"]["dram"] == 4 * 16384


def test_a_program_that_launches_nothing_still_holds_its_tensors():
    program = summary(graph(lambda x: x.softmax(0), (8, 8)))
    assert program["peak_bytes"] == {"dram": 512, "l2": 0, "l1": 0}
    assert sizes(program) == [(256, 256)] * 2
